"""`python -m lwm_gym` is `lwm`, for launchers that take a module."""

from .cli.main import main

if __name__ == "__main__":
    main()
