"""Remakes the pictures of docs/tutorial.md by running its code. Usage: python scripts/draw_tutorial.py"""

import re
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

DOCS = Path(__file__).resolve().parents[1] / "docs"


def main() -> None:
    """Fails if the page shows a picture that its code does not save."""
    page = (DOCS / "tutorial.md").read_text("utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    with TemporaryDirectory() as scratch, chdir(scratch):
        exec(code, {"__name__": "tutorial"})
        for target in re.findall(r"\]\((images/tutorial/[^)]+)\)", page):
            shutil.copyfile(Path(target).name, DOCS / target)


if __name__ == "__main__":
    main()
