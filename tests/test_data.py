"""Datasets, motion import and the benchmark."""

import hashlib
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from conftest import make
from rigs import walking_bvh

from lwm_gym import joint_action
from lwm_gym.body.camera import Camera
from lwm_gym.cli.main import main
from lwm_gym.datasets.dataset import Dataset
from lwm_gym.sim.events import collides
from lwm_gym.sim.homes import make_home
from lwm_gym.tasks.benchmark import HOMES, Manifest, build_benchmark
from lwm_gym.tasks.sources import worth_planning


def test_import_keeps_the_good_files_and_adds_nothing_twice(tmp_path, capsys):
    (source := tmp_path / "ana maría").mkdir()
    (source / "walk.BVH").write_text(walking_bvh().replace("MOTION", "\nMOTION"), "utf-8-sig")
    (source / "notes.bvh").write_text("not motion")
    for _ in range(2):
        with pytest.raises(SystemExit, match="1"):
            main(["data", "import", str(source), "--out", str(tmp_path / "data")])
        assert "notes.bvh" in capsys.readouterr().err
    (recording,) = Dataset(tmp_path / "data").recordings.values()
    assert recording.labels.subject == "ana maría" and recording.labels.location.startswith("home-")
    assert not collides([make_home(recording.labels.home)], recording.read("poses")[None])
    assert make(tasks=tmp_path / "data", goals=1).reset(seed=0)[1]["initial_mje"] == pytest.approx(0.8, abs=0.02)
    with pytest.raises(ValueError, match="try goals=1"):
        make(tasks=tmp_path / "data").reset()


def test_a_damaged_recording_is_named(actor_data, tmp_path):
    path = next(shutil.copytree(actor_data, tmp_path / "data").glob("recordings/*"))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        make(tasks=tmp_path / "data").reset()


@pytest.mark.parametrize(("forward", "worth"), [(1.0, True), (0.05, False), (-1.0, False)])
def test_the_task_filter_wants_a_goal_in_view_and_some_way_off(forward, worth):
    poses = torch.zeros(2, 48)
    poses[:, 3:].view(2, 15, 3)[:, 8:11, 2] = torch.pi / 2  # the right hand is in view
    poses[1, 0] = forward
    assert worth_planning(Camera(), poses, 1).tolist() == [worth]


def test_the_benchmark_is_fixed():
    digests = [hashlib.sha256(Manifest.path(split).read_bytes()).hexdigest()[:16] for split in ("test", "val")]
    assert digests == ["ca5e4ca029c1261c", "6779acc0c8162cc5"]
    test, val = (Manifest.load(split).tasks for split in ("test", "val"))
    assert len(test) == 128 and not {task.subject for task in test} & {task.subject for task in val}
    for tasks in (test, val):
        assert max(Counter(task.clip for task in tasks).values()) <= 4
        assert 0.65 <= np.mean([task.initial_mje for task in tasks]) <= 0.75
        for homes, site in (item for task in tasks for item in task.sites.items()):
            assert site.home in HOMES[homes] and make_home(site.home).digest() == site.home_digest


@pytest.mark.parametrize("homes", HOMES)
def test_the_benchmark_builds_as_its_manifest_says(mocap, tmp_path, homes):
    manifest = Manifest.load("test")
    dataset = build_benchmark(manifest, mocap, homes, tmp_path, image_size=16)
    assert not any(collides([make_home(r.labels.home)], r.read("poses")[None]) for r in dataset.recordings.values())
    env = make(action_mode="joint", world_model="sim", tasks=tmp_path, goals=1, cost="pixel")
    for number, entry in list(enumerate(manifest.tasks))[::4]:
        assert env.reset(options={"task": number})[1]["initial_mje"] == pytest.approx(entry.initial_mje, abs=1e-3)
        assert [env.step(action) for action in joint_action(env.unwrapped.task.actions)][-1][-1]["mje"] < 1e-3


def test_the_benchmark_refuses_other_clips(tmp_path):
    with pytest.raises(ValueError, match="is not the benchmark's"):
        build_benchmark(Manifest.load("val"), tmp_path, "training", tmp_path / "out")
