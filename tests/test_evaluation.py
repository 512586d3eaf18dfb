import csv
import json
import shutil

import numpy as np
import pytest
from conftest import kill_when, launch, lwm
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from lwm_gym.cli.main import main
from lwm_gym.datasets.dataset import Dataset, Header
from lwm_gym.evaluation.intervals import ratio_by_clip
from lwm_gym.importers.replay import record_actor

OWN_AGENT = """
import numpy as np

class Still:
    def __init__(self, env, note=""): pass
    def reset(self, seed=None): pass
    def act(self, observation): return np.zeros(48)
"""


@given(st.lists(st.floats(-5, 5), min_size=2, max_size=12), st.integers(2, 4))
def test_repeating_a_clips_tasks_does_not_narrow_the_interval(values, copies):
    clips = [f"clip{i}" for i in range(len(values))]
    once = ratio_by_clip(np.array(values), np.ones(len(values)), clips)
    assert once.value == pytest.approx(np.mean(values), abs=1e-9)
    assert ratio_by_clip(np.array(values * copies), np.ones(len(values) * copies), clips * copies) == pytest.approx(
        once, abs=1e-9
    )


def test_the_interval_has_the_textbook_width():
    values = np.random.default_rng(0).normal(size=400)
    _, low, high = ratio_by_clip(values, np.ones(400), list(map(str, range(400))))
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.05)


def evaluate(out, *args):
    main(["eval", "--out", str(out), "--world-model", "sim", *map(str, args)])
    rows = json.loads((out / "summary.json").read_text())["rows"]
    return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]


def test_an_extended_run_equals_a_whole_one_and_other_settings_are_refused(tmp_path, capsys, actor_data):
    args = ["--tasks", actor_data, "--agent", "cem,samples=4,iterations=2", "random@joint", "--num-tasks"]
    evaluate(tmp_path / "parts", *args, 2)
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("parts/episodes/*/*.json")}
    cem, random, still = rows = evaluate(tmp_path / "parts", *args, 5)
    assert len(kept) == 4 and all(path.stat().st_mtime_ns == stamp for path, stamp in kept.items())
    assert rows == evaluate(tmp_path / "whole", *args, 5)
    assert (cem["oracle"], cem["model_calls"], cem["action_mode"], random["action_mode"]) == (
        True,
        8,
        "waypoint",
        "joint",
    )
    assert random["gap_to_first"][0] == pytest.approx(random["mje"][0] - cem["mje"][0])
    assert still["share_of_start"] == [1, 1, 1]
    assert "(oracle)" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        evaluate(tmp_path / "parts", *args, 5, "--cost", "pixel")
    assert "another cost" in capsys.readouterr().err


def test_an_agent_from_a_file(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(OWN_AGENT)
    mine, still = evaluate(tmp_path / "out", "--agent", f"{tmp_path}/mine.py:Still@joint,note=[red]", "--num-tasks", 2)
    assert mine["mje"] == pytest.approx(still["mje"], abs=1e-5) and mine["model_calls"] is None
    assert "note=[red]" in capsys.readouterr().out
    (tmp_path / "mine.py").write_text(OWN_AGENT.replace("zeros(48)", "full(48, 0.1)"))
    edited, _ = evaluate(tmp_path / "out", "--agent", f"{tmp_path}/mine.py:Still@joint,note=[red]", "--num-tasks", 2)
    assert abs(edited["mje"][0] - mine["mje"][0]) > 0.01


@pytest.mark.parametrize(
    ("agent", "message"),
    [("cme", "'cem'"), ("cem@joints", "'joint'"), ("cem,sample=3", "Did you mean 'samples'"), ("no.py:A", "no.py")],
)
def test_bad_agents_are_refused_before_anything_is_written(tmp_path, capsys, agent, message):
    with pytest.raises(SystemExit):
        evaluate(tmp_path / "out", "--agent", "random", agent)
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def episodes(out):
    return {
        path.relative_to(out): json.loads(path.read_text()) | {"seconds": 0}
        for path in out.glob("episodes/*/[!.]*.json")
    }


def test_two_shards_and_a_killed_run_give_the_episodes_of_one_process(tmp_path, actor_data):
    job = ["eval", "--tasks", actor_data, *"--agent cem,samples=4,iterations=2 random --num-tasks 7 --out".split()]
    lwm(*job, tmp_path / "one")
    launch(*job, tmp_path / "two")
    kill_when(lambda: len(list(tmp_path.glob("killed/episodes/*/*.json"))) > 2, *job, tmp_path / "killed")
    assert len(episodes(tmp_path / "killed")) < 14
    lwm(*job, tmp_path / "killed")
    one, two, killed = (episodes(tmp_path / name) for name in ("one", "two", "killed"))
    assert len(one) == 14 and one == two == killed
    assert (tmp_path / "two/report.html").exists()


def test_the_figures_by_ground_truth_bound_the_executed_one(tmp_path):
    refine, cem, random, _ = evaluate(
        tmp_path,
        "--num-tasks",
        3,
        "--agent",
        *(f"{a},samples=8,iterations=3" for a in ("refine@joint", "cem")),
        "random",
    )
    assert (
        refine["best_iteration"][0] <= refine["mje"][0] + 1e-4
        and random["best_iteration"] is cem["best_sample"] is None
    )
    searches = [episode for episode in episodes(tmp_path).values() if episode["iterations"]]
    assert len(searches) == 6
    for episode in searches:  # the policy's noise moves a waypoint plan's end by some centimetres
        tolerance = 1e-4 if episode["action_mode"] == "joint" else 0.1
        assert episode["iterations"][2]["mje"] == pytest.approx(episode["final"][2], abs=tolerance)


FLAKY = """
import numpy as np, pathlib

class Flaky:
    def __init__(self, env, note=""): self.tasks = 0
    def reset(self, seed=None): self.tasks += 1
    def act(self, observation):
        if pathlib.Path(__file__).with_name("mended").exists() or self.tasks == 1: return np.full(8, 0.1)
        if self.tasks == 2: raise RuntimeError("<script>document.title = 'run'</script>")
        return np.full(8, np.nan)
"""


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("failed")).joinpath("=flaky.py").write_text(FLAKY)
    job = [
        "eval",
        "--out",
        str(folder / "out"),
        "--agent",
        "=flaky.py:Flaky,note=<b>$x^$</b>",
        "--num-tasks",
        "3",
        "--goals",
        "2",
    ]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="1"):
        patch.chdir(folder)
        main(job)
    return folder, job


def test_failures_show_and_stay_in_the_mean_until_they_are_retried(failed, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(failed[0], tmp_path / "copy"))
    row = json.loads((folder / "out/summary.json").read_text())["rows"][0]
    good, raised, nan = (episode for _, episode in sorted(episodes(folder / "out").items()))
    assert (
        row["failures"] == 2
        and "NaN" in nan["failure"]
        and raised["final"] == pytest.approx(raised["initial"], abs=1e-5)
    )
    assert row["mje"][0] == pytest.approx(np.mean([e["final"][2] for e in (good, raised, nan)]))
    for name in ("summary.csv", "episodes.csv"):
        assert list(csv.reader((folder / "out" / name).read_text().splitlines()))[1][0].startswith("'=flaky")
    (folder / "mended").touch()
    job = [*failed[1][:2], "out", *failed[1][3:]]
    with pytest.raises(SystemExit):
        main(job)
    main([*job, "--retry-failed"])
    assert not any(episode["failure"] for episode in episodes(folder / "out").values())


def test_the_page_needs_no_other_file_and_keeps_names_as_text(failed):
    if not (browser_path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page()
        fetched = []
        page.on("request", lambda request: fetched.append(request.url[:5]))
        page.goto((failed[0] / "out/report.html").as_uri())
        assert page.title() == "lwm-gym evaluation" and page.locator("b, script").count() == 0
        assert "note=<b>$x^$</b>" in page.inner_text("table") and "<script>" in page.inner_text("body")
        assert "the procedural actor's default tasks, in simulated homes" in page.inner_text("body")
        assert "leaves out 2 episodes that failed" in page.inner_text("#episodes")
        assert "goal pose" in page.inner_text("#episodes .key")
        assert (
            page.evaluate(
                "async () => { const v = document.querySelector('video'); await v.play(); return v.duration }"
            )
            > 2
        )
        assert [scheme for scheme in fetched if scheme != "data:"] == ["file:"]


def test_the_bundled_models_training_data_is_refused_unless_asked_for(tmp_path, capsys):
    record_actor(Dataset.create(tmp_path / "data", Header()), 0, 1, 60, range(200))
    job = ("--tasks", tmp_path / "data", "--agent", "random", "--num-tasks", 1)
    with pytest.raises(SystemExit):
        evaluate(tmp_path / "out", *job)
    assert "policy-mini was trained on 1 of the 1" in capsys.readouterr().err
    assert evaluate(tmp_path / "out", *job, "--allow-training-data")


def test_another_programs_files_are_not_overwritten(tmp_path, capsys):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(SystemExit):
        evaluate(tmp_path, "--agent", "random", "--num-tasks", 1)
    assert "use a new folder" in capsys.readouterr().err and (tmp_path / "summary.csv").read_text() == "mine"
