"""Datasets, motion import and the benchmark."""

import hashlib
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from conftest import make, third_party
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lwm_gym import joint_action
from lwm_gym.body.camera import Camera
from lwm_gym.body.kinematics import joint_positions, mje
from lwm_gym.body.poses import relative
from lwm_gym.body.skeleton import LEFT_HAND, RIGHT_HAND
from lwm_gym.cli.main import main
from lwm_gym.data.benchmark import HOMES, Manifest, build_benchmark
from lwm_gym.data.bvh import read_bvh
from lwm_gym.data.dataset import Dataset
from lwm_gym.data.tasks import worth_planning
from lwm_gym.sim.homes import make_home
from lwm_gym.sim.placement import is_clear


def limb(side, names, offsets):
    sign = 1 if side == "Left" else -1
    return [
        (side + name, (sign * x, y, z), depth)
        for depth, (name, (x, y, z)) in enumerate(zip(names, offsets, strict=True))
    ]


def walking_bvh(scale=1.0, up="y", order="ZXY", fps=20, prefix=""):
    """Someone walks forward at 0.4 m/s for 4 s, in a T-pose but for the right arm, which points ahead."""
    trunk = [("Hips", (0, 0, 0), 0), ("Spine", (0, 12, 0), 1), ("Chest", (0, 25, 0), 2)]
    joints = [*trunk, ("Neck", (0, 15, 0), 3), ("Head", (0, 10, 0), 4)]
    for side in ("Left", "Right"):
        arm = limb(side, ["Shoulder", "Arm", "ForeArm", "Hand"], [(3, 9, 0), (14, 0, 0), (29, 0, 0), (24, 0, 2)])
        joints += [(name, offset, depth + 3) for name, offset, depth in arm]
    for side in ("Left", "Right"):
        leg = limb(side, ["UpLeg", "Leg", "Foot"], [(9, 0, 0), (0, -44.32, 0), (0, -44.32, 0)])
        joints += [(name, offset, depth + 1) for name, offset, depth in leg]
    turn = Rotation.from_euler("x", 90 * (up == "z"), degrees=True)

    def numbers(values):
        return " ".join(f"{value:.5f}" for value in values)

    lines, channels = ["HIERARCHY"], " ".join(f"{axis}rotation" for axis in order)
    for (name, offset, depth), following in zip(joints, [joint[2] for joint in joints[1:]] + [0], strict=True):
        lines += [
            f"{'JOINT' if depth else 'ROOT'} {prefix}{name}",
            "{",
            f"OFFSET {numbers(scale * turn.apply(offset))}",
        ]
        lines += [f"CHANNELS 3 {channels}" if depth else f"CHANNELS 6 Xposition Yposition Zposition {channels}"]
        lines += ["End Site", "{", "OFFSET 0 0 0", "}"] * (following <= depth) + ["}"] * (depth - following + 1)
    lines += ["MOTION", f"Frames: {4 * fps + 1}", f"Frame Time: {1 / fps:.8f}"]
    ahead = (turn * Rotation.from_euler("y", 80, degrees=True) * turn.inv()).as_euler(order, degrees=True)
    angles = np.concatenate([ahead * (name == "RightArm") for name, _, _ in joints])
    lines += [numbers([*scale * turn.apply((0, 92, 40 * frame / fps)), *angles]) for frame in range(4 * fps + 1)]
    return "\n".join(lines) + "\n"


@given(
    st.sampled_from([0.01, 0.3937, 1, 10]),
    st.sampled_from("yz"),
    st.permutations("XYZ").map("".join),
    st.sampled_from([20, 30, 120]),
    st.sampled_from(["", "mixamorig:"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_a_motion_is_the_same_however_it_was_exported(tmp_path_factory, scale, up, order, fps, prefix, newline):
    path = tmp_path_factory.mktemp("bvh") / "walk.bvh"
    path.write_text(walking_bvh(scale, up, order, fps, prefix), newline=newline)
    poses = read_bvh(path).resample()
    assert len(poses) == 17 and poses[0, 2].item() == pytest.approx(0.93, abs=0.02)
    assert relative(poses[8], poses[0])[:3].tolist() == pytest.approx([0.8, 0, 0], abs=0.02)
    joints = joint_positions(relative(poses[0], poses[0]))
    assert joints[RIGHT_HAND, 0] > 0.45 and joints[RIGHT_HAND, 1] < 0 and joints[LEFT_HAND, 1] > 0.65


@given(st.integers(0, 4000), st.integers(1, 300), st.sampled_from(["", "nan", "}", "1e99", "é"]))
def test_a_damaged_file_gives_finite_poses_or_an_error_that_names_it(tmp_path_factory, start, length, junk):
    path, text = tmp_path_factory.mktemp("bvh") / "walk.bvh", walking_bvh()
    path.write_text(text[:start] + junk + text[start + length :])
    try:
        assert read_bvh(path).poses.isfinite().all()
    except ValueError as error:
        assert "walk.bvh" in str(error)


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
    assert is_clear(make_home(recording.labels.home), recording.read("poses"))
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


@pytest.mark.parametrize(
    ("other", "clip"), [("daz_02_01", "test/cmu_02_01"), ("motionbuilder_12_01", "train/cmu_12_01")]
)
def test_one_recording_on_two_rigs_agrees(mocap, other, clip):
    first, second = (read_bvh(p).resample()[:10] for p in (third_party(f"bvh/cmu_{other}.bvh"), mocap / f"{clip}.bvh"))
    assert mje(relative(first, first), relative(second, second))[:, 2].mean() < 0.05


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
    assert all(is_clear(make_home(r.labels.home), r.read("poses")) for r in dataset.recordings.values())
    env = make(action_mode="joint", world_model="sim", tasks=tmp_path, goals=1, cost="pixel")
    for number, entry in list(enumerate(manifest.tasks))[::4]:
        assert env.reset(options={"task": number})[1]["initial_mje"] == pytest.approx(entry.initial_mje, abs=1e-3)
        assert [env.step(action) for action in joint_action(env.unwrapped.task.actions)][-1][-1]["mje"] < 1e-3


def test_the_benchmark_refuses_other_clips(tmp_path):
    with pytest.raises(ValueError, match="is not the benchmark's"):
        build_benchmark(Manifest.load("val"), tmp_path, "training", tmp_path / "out")
