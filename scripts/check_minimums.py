"""Runs the tests in a scratch venv that holds the lowest version of each dependency that pyproject.toml allows.

Usage: python scripts/check_minimums.py [--venv FOLDER] [pytest's arguments]. Use the lowest Python, too.
"""

import argparse
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
TESTED_EXTRAS = ("human", "play", "sb3")  # the tests have stand-ins for the others


def lowest_versions(project: dict) -> list[str]:
    """The requirements of pyproject.toml's `project` table, each held at its minimum."""
    extras = project["optional-dependencies"]
    requirements = [*project["dependencies"], *(line for extra in TESTED_EXTRAS for line in extras[extra])]
    if unbounded := [line for line in requirements if ">=" not in line]:
        raise ValueError(f"{', '.join(unbounded)} must have a minimum in pyproject.toml, as in 'numpy>=2'")
    return [line.replace(">=", "==", 1) for line in requirements]


def main() -> int:
    """Returns pytest's exit status."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--venv", type=Path, help="a folder to keep the venv in, for the next run")
    options, pytest_arguments = parser.parse_known_args()
    pins = lowest_versions(tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"])
    with TemporaryDirectory() as scratch:
        folder = (options.venv or Path(scratch)).resolve()
        venv.create(folder, with_pip=True)
        python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
        # Packages on PYTHONPATH would take the place of the venv's.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        install = [str(python), "-m", "pip", "install", "--no-compile", "--editable", ".[dev]", *pins]
        subprocess.run(install, cwd=ROOT, env=environment, check=True)
        return subprocess.run([str(python), "-m", "pytest", *pytest_arguments], cwd=ROOT, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
