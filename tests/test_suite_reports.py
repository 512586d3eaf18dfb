"""The figures by group, `lwm suites`, and the stored baselines."""

import csv
import runpy
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, lwm, make
from hypothesis import given
from hypothesis import strategies as st

from lwm_gym.evaluation.baselines import BUNDLED, load_baselines, save_baselines
from lwm_gym.evaluation.breakdown import break_down
from lwm_gym.evaluation.episodes import Episode
from lwm_gym.evaluation.outcomes import Outcome, Stage
from lwm_gym.networks.checkpoints import digest_weights


def episode(number, distance, in_sight, final, walked=0.0):
    outcome = Outcome(Stage(distance, distance, in_sight, distance, False), distance, final, final < 0.15, walked)
    return Episode("a", "joint", False, f"t{number}", f"c{number}", (1, 1, 1), (1, 1, 1), 0, 0, outcomes=(outcome,))


@given(st.floats(0.5, 10), st.floats(0.1, 10))
def test_efficiency_is_the_route_over_the_way_walked_and_nothing_for_a_miss(route, times):
    (met,) = episode(0, route, True, 0.0, times * route).outcomes
    assert met.efficiency == pytest.approx(min(1, 1 / times))
    assert replace(met, success=False).efficiency == 0


def test_goals_are_grouped_by_distance_and_sight():
    run = [episode(0, 0.5, True, 0.1), episode(1, 1.0, True, 0.5), episode(2, 5.0, False, 4.0)]
    figures = {row.group: (row.goals, row.success.value, row.share_of_start.value) for row in break_down([run])}
    assert figures == {
        "all": pytest.approx((3, 1 / 3, 4.6 / 6.5)),
        "0 to 1 m": pytest.approx((1, 1, 0.2)),
        "1 to 2 m": pytest.approx((1, 0, 0.5)),
        "4 m or more": pytest.approx((1, 0, 0.8)),
        "in sight": pytest.approx((2, 0.5, 0.4)),
        "out of sight": pytest.approx((1, 0, 0.8)),
    }


def test_gaps_are_paired_on_the_tasks_that_both_played():
    errors = np.random.default_rng(0).uniform(1, 3, 20)
    first = [episode(number, 3, True, error) for number, error in enumerate(errors)]
    shorter = [episode(number, 3, True, errors[number] + 0.01) for number in range(5, 15)]
    figures = break_down([first, shorter])[1]
    assert figures.goals == 10
    assert figures.mje.high - figures.mje.low > 0.3
    assert figures.mje_gap == pytest.approx((0.01, 0.01, 0.01))
    assert figures.success == pytest.approx((0, 0, 1 - 0.025**0.1))  # Clopper and Pearson's bound for 0 of 10


def test_a_run_is_reported_beside_the_baselines_that_the_script_stored(tmp_path, capsys):
    make_baselines = runpy.run_path(str(ROOT / "scripts/make_baselines.py"))["main"]
    work = tmp_path / "work"
    file = tmp_path / "baselines.json.gz"
    make_baselines(work, ("random",), ("look",), 1, out=file, workers=0)
    (played,) = work.glob("look/episodes/*/0.json")
    stored = played.read_bytes()
    make_baselines(work, ("random",), ("look",), 2, out=file, workers=0)
    assert played.read_bytes() == stored  # which holds the seconds that it took

    def report(*options):
        command = "suites --agent random --only look --num-tasks 3 --workers 0 --baselines"
        lwm(command, file, "--out", *options)
        with (options[0] / "suites.csv").open() as lines:
            return {row["Agent"]: row for row in csv.DictReader(lines) if row["Which goals"] == "all"}

    rows = report(tmp_path / "test")
    assert {name: row["Goals"] for name, row in rows.items()} == {
        "random": "3",
        "standing still": "3",
        "random (stored)": "2",
    }
    assert float(rows["random (stored)"]["MJE gap (m)"]) == pytest.approx(0, abs=1e-4)
    assert "random (stored)" in (tmp_path / "test/report.html").read_text()
    assert "have changed" not in capsys.readouterr().out

    save_baselines([replace(one, run=replace(one.run, digests={})) for one in load_baselines(file)], file)
    report(tmp_path / "test")
    assert "The weights of peva-mini have changed" in capsys.readouterr().out
    assert "random (stored)" not in report(tmp_path / "val", "--split val")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--only serch", "search"),
        ("--quick --num-tasks 2", "either"),
        ("--num-tasks 257", "256"),
        ("--split train", "val"),
        ("--agent scripted", "scripted@joint"),
        (("--baselines", ROOT / "LICENSE"), "not a file of baselines"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(options, message, tmp_path, capsys):
    with pytest.raises(SystemExit):
        lwm("suites --out", tmp_path, *([options] if isinstance(options, str) else options))
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_stored_baselines_are_of_the_bundled_weights():
    env = make().unwrapped
    weights = {"policy": env.policy.weights, "planning_model": env.planning_model.weights}
    for baseline in load_baselines(BUNDLED):
        assert all(baseline.run.digests[name] == digest_weights(model) for name, model in weights.items())
