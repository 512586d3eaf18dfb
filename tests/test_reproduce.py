import json
import os
import subprocess
import sys
from pathlib import Path

from conftest import ROOT


def test_the_script_regenerates_every_experiment_at_a_tiny_size(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(
        [ROOT / "scripts/reproduce", "--tiny", "--work", tmp_path], check=True, env=os.environ | {"PATH": path}
    )
    tables = json.loads((tmp_path / "out/report.json").read_text())["tables"]
    sizes = {"main": 16, "iterations": 2, "horizons": 2, "distances": 4, "unseen": 7, "subsets": 6, "policies": 10}
    assert {name: len(rows) for name, rows in tables.items()} == sizes | {"visibility": 10, "decomposition": 3}
    assert all(0 < row["MJE (m)"][0] < 5 for row in tables["main"])
    (sampled,) = (row for row in tables["main"] if row["Best of 64 samples, by ground truth (m)"])
    assert sampled["Best of 64 samples, by ground truth (m)"][0] < sampled["Best iteration, by ground truth (m)"][0]
    assert len(list(tmp_path.glob("out/tables/*.csv"))) == len(tables)
    page = (tmp_path / "out/report.html").read_text()
    assert [page.count(part) for part in ("<video", "<img", "<svg", 'class="bars"', 'class="verdict"')] == [
        2,
        4,
        4,
        3,
        3,
    ]
    assert "These homes are simulated" in page and "mean joint error" in page
