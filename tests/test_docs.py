"""The docs site. test_project.py runs the code blocks and commands of every page, the tutorial's among them."""

import re
import subprocess
import sys

import pytest
from conftest import ROOT

import lwm_agents
import lwm_gym


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The build is strict: it fails on a broken link or anchor, and on a page that mkdocs.yml does not list."""
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", str(folder)]
    build = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    return folder


def test_the_api_reference_has_every_public_name_with_its_docstring(site):
    for package, page in ((lwm_gym, "env"), (lwm_agents, "agents")):
        html = (site / f"api/{page}.html").read_text("utf-8")
        headings = re.findall(r'<h2 id="\w+\.(\w+)"', html)
        assert sorted(headings) == sorted(package.__all__)
        text = " ".join(re.findall(r"[A-Za-z]+", re.sub(r"<[^>]*>|&#?\w+;", " ", html)))
        for name in package.__all__:
            summary = getattr(package, name).__doc__.splitlines()[0]
            assert " ".join(re.findall(r"[A-Za-z]+", summary)) in text, name
