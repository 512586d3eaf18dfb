"""The commands, the docs' examples and the import layers."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from conftest import ROOT, lwm
from importlinter.cli import lint_imports
from rigs import walking_bvh
from test_nymeria import write_processed

from lwm_gym.cli.main import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES}
COMMANDS = {page.name: re.findall(r"^lwm (.*)", page.read_text(), re.MULTILINE) for page in PAGES}


def test_demo(tmp_path, capsys):
    main(["demo", "--out", str(tmp_path), "--num-tasks", "1"])
    (video,) = tmp_path.glob("*.mp4")
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("cem", "mppi", "random", "unconditioned", "3 × 24", str(video)))


def test_bench_compares_equal_samples(tmp_path):
    lwm("bench --only peva plan --size S/2 --steps 2 --context-frames 1 --samples 2 --out", tmp_path / "speed.json")
    speeds = json.loads((tmp_path / "speed.json").read_text())
    assert speeds["timings"]["peva_k1"]["difference"] < 1e-4 and speeds["speedup"].keys() == {"peva_k1", "plan"}
    assert 0 < speeds["figures"]["outside_models_and_cost"] < 1


def test_registering_the_env_and_help_need_no_torch():
    code = "import sys, lwm_gym, lwm_gym.cli.main; print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_a_plain_install_has_every_file(tmp_path):
    """The other tests run on an editable install, which finds files that a wheel leaves out."""
    wanted = set()
    for folder, package in ("lwm_gym", "lwm_gym"), ("agents", "lwm_agents"):
        copy = shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        wanted |= {f"{package}/{path.relative_to(copy).as_posix()}" for path in copy.rglob("*") if path.is_file()}
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted


def test_imports_point_one_way():
    assert lint_imports(config_filename=str(ROOT / "pyproject.toml"), no_cache=True) == 0


@pytest.mark.parametrize("page", [name for name, blocks in EXAMPLES.items() if blocks])
def test_the_docs_examples_run(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    if page == "footage.md":
        lwm("data import", request.getfixturevalue("footage") / "cabinet", "--out cabinet")
        capsys.readouterr()
    exec("\n".join(EXAMPLES[page]), {"__name__": "example"})
    assert capsys.readouterr().out


SMALL = {
    "import": "--workers 0",
    "generate": "--recordings 1 --frames 20",
    "train": "--steps 1 --batch-size 3",
    "eval": "--num-tasks 1",
    "suites": "--only look --workers 0 --agent random",
}


@pytest.mark.parametrize("page", [name for name, lines in COMMANDS.items() if lines])
def test_the_docs_commands_run_at_a_small_size(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for number in range(3 * (page == "nymeria.md")):
        track = write_processed(tmp_path / f"nymeria/track{number}", frames=12)
        (track / "metadata.json").write_text(json.dumps({"location": f"Loc_0{number + 4}"}))
    (tmp_path / "takes").mkdir()
    (tmp_path / "takes/walk.bvh").write_text(walking_bvh())
    if page == "training.md":
        lwm("data generate --out data", SMALL["generate"])
    for words in map(str.split, COMMANDS[page]):
        main([*words, *(option for word in words[:2] for option in SMALL.get(word, "").split())])
        assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
