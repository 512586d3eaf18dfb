"""Posed footage: importing it, and predicting, planning and training on it."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import lwm, make, play
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from lwm_agents import RefineAgent
from lwm_gym import joint_action
from lwm_gym.body.camera import Camera, Lens, axes_looking, pixel_rays
from lwm_gym.body.poses import STANDING, actions_along, transform
from lwm_gym.datasets.dataset import Dataset
from lwm_gym.importers.footage.body import complete_body, mount_camera
from lwm_gym.importers.footage.lists import read_track
from lwm_gym.sim.homes import make_home
from lwm_gym.sim.render import render

SIZE = 96
CAMERA = Camera(Lens.from_calibration([80, 80, 47.5, 47.5], SIZE, SIZE))
POSES = transform(STANDING, torch.tensor([[2.5 + 0.03 * t, 2 + 0.03 * t, 0, 0, 0, 0.02 * t] for t in range(16)]))
LISTS = ("rgb.txt", "depth.txt", "groundtruth.txt", "calibration.txt")


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """A simulated walk in the TUM layout, at 5 pictures a second, far from the origin and long after 1970."""
    folder = tmp_path_factory.mktemp("footage") / "walk"
    (folder / "my rgb").mkdir(parents=True)
    images, ranges = render(make_home(10_001), CAMERA, SIZE, POSES)
    origins, axes = CAMERA.extrinsics(POSES)
    lines = {name: ["# a comment"] for name in LISTS}
    lines["calibration.txt"].append("80 80 47.5 47.5")
    for frame in range(len(POSES)):
        seconds = 1.7e9 + frame / 5
        Image.fromarray(images[frame].permute(1, 2, 0).numpy()).save(folder / f"my rgb/{frame}.png")
        depth = (5000 * ranges[frame] * pixel_rays(CAMERA.lens, SIZE)[..., 2]).numpy().astype(np.uint16)
        depth[:8] = 0
        Image.fromarray(depth).save(folder / f"depth{frame}.png")
        pose = [*(origins[frame].double().numpy() + 5e5), *Rotation.from_matrix(axes[frame]).as_quat()]
        lines["rgb.txt"].append(f"{seconds:.4f} my rgb/{frame}.png")
        lines["depth.txt"].append(f"{seconds + 0.01:.4f} depth{frame}.png")
        lines["groundtruth.txt"].append(" ".join(f"{value:.6f}" for value in (seconds, *pose)))
    for name, some in lines.items():
        (folder / name).write_text("\n".join(some) + "\n")
    return folder


@pytest.fixture
def folder(filmed, tmp_path):
    return shutil.copytree(filmed, tmp_path / "walk")


def imported(folder, *options):
    out = folder.with_name(f"out-{len(list(folder.parent.iterdir()))}")
    lwm("data import", folder, "--image-size", SIZE, "--out", out, *options)
    return out


def only_recording(out):
    (recording,) = Dataset(out).recordings.values()
    return recording


def edit(path, change):
    path.write_text("\n".join(change(path.read_text().splitlines())))


def test_each_frame_has_its_pictures_camera_and_depth(folder):
    recording = only_recording(imported(folder))
    shown = np.round(np.arange(13) * 1.25 - 1e-3).astype(int)
    images, ranges = render(make_home(10_001), CAMERA, SIZE, POSES)
    found = [(images == image).flatten(1).all(1).nonzero().item() for image in recording.read("images")]
    assert recording.camera == CAMERA and np.abs(np.array(found) - shown).max() <= 1
    origins, axes = CAMERA.extrinsics(recording.read("poses"))
    true_origins, true_axes = CAMERA.extrinsics(POSES[found])
    assert torch.allclose(origins - origins[0], true_origins - true_origins[0], atol=1e-3)
    assert torch.allclose(axes, true_axes, atol=1e-3)
    depth = recording.read("depth").float()
    assert not depth[:, :8].any() and torch.allclose(depth[:, 8:], ranges[found, 8:], atol=0.01)


def test_lists_as_people_save_them_give_the_same_recording(folder):
    clean = only_recording(imported(folder))
    edit(folder / "rgb.txt", lambda lines: [line.replace("/", "\\") for line in lines[::-1]])
    edit(
        folder / "groundtruth.txt",
        lambda lines: [line.replace(" ", ",") for line in [*lines, lines[3], "1 nan 0 0 0 0 0 1"]],
    )
    edit(folder / "depth.txt", lambda lines: ["", *(line.replace(" ", "\t") + " " for line in lines)])
    (folder / "calibration.txt").write_text("80 0 47.5\n0 80 47.5\n0 0 1")
    for name in LISTS:
        (folder / name).write_text((folder / name).read_text(), "utf-8-sig", newline="\r\n")
    assert only_recording(imported(folder)).path.read_bytes() == clean.path.read_bytes()


def test_the_lens_may_come_from_the_command_line_or_be_assumed(folder, capsys):
    (folder / "calibration.txt").unlink()
    (folder / "depth.txt").unlink()
    assert only_recording(imported(folder, "--calibration 80 80 47.5 47.5")).camera == CAMERA
    assert "ordinary" not in capsys.readouterr().err
    assert not only_recording(imported(folder)).has_depth
    assert "ordinary camera" in " ".join(capsys.readouterr().err.split())


def in_millimetres(lines):
    rows = [line.split() for line in lines[1:]]
    return [" ".join([row[0], *(str(1000 * float(word)) for word in row[1:4]), *row[4:]]) for row in rows]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("groundtruth.txt", lambda lines: [*lines, "1 2 3"], "line 18 of"),
        ("groundtruth.txt", lambda lines: [line[1:] for line in lines[1:]], "on one clock"),
        ("groundtruth.txt", in_millimetres, "in metres"),
        ("groundtruth.txt", lambda lines: lines[:6], "no 2 s of it"),
        ("rgb.txt", lambda lines: [line.replace("5.png", "5.jpg") for line in lines], "5.jpg as a picture"),
        ("depth.txt", lambda lines: [line.replace("depth", "my rgb/") for line in lines], "no 16-bit grey"),
        ("calibration.txt", lambda _: ["525 525 319.5 239.5"], "does not fit"),
    ],
)
def test_a_faulty_sequence_is_refused_with_its_cause(folder, capsys, name, change, message):
    edit(folder / name, change)
    with pytest.raises(SystemExit):
        imported(folder)
    assert message in " ".join(capsys.readouterr().err.split())


@given(st.text("0123456789 .-e,#\nnaif", max_size=80))
def test_any_text_is_a_track_or_a_clear_error(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "track.txt").write_text(f"0 0 0 0 0 0 0 1\n{text}")
    try:
        assert np.isfinite(read_track(path).origins).all()
    except ValueError as error:
        assert "track.txt" in str(error)


@given(st.integers(0, 10**6), st.sampled_from([0, 1.57, 3.14]))
def test_a_completed_body_carries_the_camera_and_knows_no_future(seed, roll):
    walk = torch.from_numpy(np.random.default_rng(seed).normal(0, [0.1] * 3 + [0.05, 0.15, 0.4], (12, 6))).cumsum(0)
    origins, axes = walk[:, :3], axes_looking(walk[:, 3:] + torch.tensor([roll, 0, 0]))
    camera = mount_camera(Lens(), axes)
    poses = complete_body(camera, origins, axes)
    found_origins, found_axes = camera.extrinsics(poses.double())
    assert torch.allclose(found_origins - found_origins[0], origins - origins[0], atol=1e-4)
    assert torch.allclose(found_axes, axes, atol=1e-4)
    assert torch.allclose(complete_body(camera, origins[:5], axes[:5]), poses[:5], atol=1e-5)


def test_footage_is_judged_by_its_camera(folder, encoder, capsys):
    tasks = imported(folder)
    env = make(tasks=tasks, goals=1, action_mode="joint", world_model="reproject")
    observation, info = env.reset(seed=0, options={"task": 3})
    assert observation["image"].shape == (SIZE, SIZE, 3) and not any("mje" in key for key in info)
    for action in joint_action(env.unwrapped.task.actions):
        *_, info = env.step(action)
    assert info["camera_error"] < 1e-3 and info["camera_angle"] < 1e-3 and info["initial_camera_error"] > 0.3
    lwm("eval --agent unconditioned --num-tasks 2 --world-model reproject --tasks", tasks, "--out", folder / "out")
    printed = capsys.readouterr().out
    assert "Camera error (m)" in printed and "Angle (°)" in printed and "MJE" not in printed
    assert "Final camera angle" in (folder / "out/episodes.csv").read_text()


def test_a_vector_env_mixes_cameras(folder, encoder):
    tasks = imported(folder)
    lwm("data import", folder, "--fov 80 --image-size", SIZE, "--out", tasks)
    settings = {"tasks": tasks, "goals": 1, "action_mode": "joint", "world_model": "reproject", "device": "cpu"}
    costs = []
    for kind in ("sync", "vector_entry_point"):
        envs = gym.make_vec("LiftedEgo-v0", 3, kind, **settings)
        envs.reset(seed=0)
        costs.append([envs.step(np.full((3, 48), 0.01))[-1]["cost"] for _ in range(2)])
        assert len({env.unwrapped.camera for env in envs.envs}) == 2
    np.testing.assert_allclose(*costs, atol=1e-3)
    with pytest.raises(ValueError, match="several cameras"):
        RefineAgent(envs, 0).act(envs.reset(seed=0)[0])


@pytest.mark.parametrize("command", ["depth --init reproject-real", "world-model --init peva-mini"])
def test_the_bundled_models_are_fine_tuned_on_footage(folder, encoder, command):
    lwm("train", command, "--steps 1 --batch-size 3 --data", imported(folder), "--out", folder / "tuned")
    model = make(world_model=folder / "tuned").unwrapped.dynamics.world_model
    assert any(source.startswith("footage-") for source in model.trained_on)


def test_refine_finds_goals_in_real_footage(tmp_path, footage):
    lwm("data import", footage / "hololens", "--out", tmp_path / "out")
    env = make(tasks=tmp_path / "out", goals=1, action_mode="joint", world_model="reproject")
    ends = [play(env, RefineAgent(env, 0), options={"task": task})[-1][-1] for task in range(10, 160, 30)]
    assert np.median([info["camera_error"] / info["initial_camera_error"] for info in ends]) < 0.5
    assert np.median([info["camera_angle"] / info["initial_camera_angle"] for info in ends]) < 1 / 3

    # Here the head turns further than the lens sees, so nothing matches, and only the goal's edges can orient it.
    agent = RefineAgent(env, 0)
    turning = [start for _, start in env.unwrapped.tasks.starts].index(81)
    info = play(env, agent, options={"task": turning})[-1][-1]
    assert agent.found is False and info["initial_camera_angle"] > 0.9 and info["camera_angle"] < 0.15


def test_a_dark_outermost_row_does_not_spread_over_what_lies_beyond(encoder):
    image = np.full((224, 224, 3), 200, np.uint8)
    image[-1] = image[:, -1] = 60
    env = make(action_mode="joint", world_model="reproject", image_size=224)
    env.reset(seed=0, options={"image": image, "goal_image": image, "fov": 60})
    turned = transform(env.unwrapped.episode_state.pose, torch.tensor([[0, 0, 0, 0, 0, turn] for turn in (0, -0.3)]))
    assert env.step(joint_action(actions_along(turned))[0])[0]["image"].min() > 190
