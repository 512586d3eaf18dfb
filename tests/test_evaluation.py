import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lwm_gym.cli.main import main
from lwm_gym.evaluation.statistics import ratio_by_clip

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
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("parts/episodes/*/*")}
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
