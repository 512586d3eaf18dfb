"""Nymeria's two layouts, written from a known motion, and the real Aria files."""

import json
import os
import shutil
import sys
from functools import partial

import numpy as np
import pytest
import torch
from conftest import lwm, make, third_party
from official import save_peva
from PIL import Image
from scipy.spatial.transform import Rotation
from test_golden import load

from lwm_gym.body.camera import ARIA, Camera, Lens
from lwm_gym.body.kinematics import forward_kinematics, joint_positions
from lwm_gym.body.poses import unpack
from lwm_gym.body.skeleton import DEFAULT_OFFSETS, HEAD
from lwm_gym.body.waypoints import project_waypoints, visible
from lwm_gym.cli.parallel import run_jobs
from lwm_gym.datasets.dataset import Dataset
from lwm_gym.datasets.sources import UNLISTED_NYMERIA
from lwm_gym.datasets.splits import assign
from lwm_gym.importers.nymeria import raw
from lwm_gym.importers.nymeria.sensor import SENSOR_FROM_UPRIGHT, upright_coordinates, upright_lens
from lwm_gym.importers.nymeria.tracking import Trajectory
from lwm_gym.importers.nymeria.vrs import AriaVideo

PARAMS = load("fisheye624")[0]["params"]
BONES = 1.1 * DEFAULT_OFFSETS.double()
START = 69_000 * 10**9
CLOCK_OFFSET = -68_850_123_456_789
SECONDS = 16


def rigid(rotvec, shift):
    matrix = np.tile(np.eye(4), (*np.shape(shift)[:-1], 1, 1))
    matrix[..., :3, :3] = Rotation.from_rotvec(rotvec).as_matrix()
    matrix[..., :3, 3] = shift
    return matrix


DEVICE_FROM_HEAD = rigid([0.4, -1.2, 0.7], [0.05, -0.09, 0.07])
HEAD_FROM_UPRIGHT = rigid([0, 0.2, 0.04], [0.12, 0.05, 0.06])
HEAD_FROM_UPRIGHT[:3, :3] = HEAD_FROM_UPRIGHT[:3, :3] @ [[0, 0, 1], [-1, 0, 0], [0, -1, 0]]


def true_segments(seconds):
    """(T, 23, 4, 4): a walk round a wide circle, looking about and swinging the arms."""
    t = np.asarray(seconds)[:, None]
    wobble = 0.12 * np.sin(t[..., None] * (0.7 + np.arange(45).reshape(15, 3) % 5 / 3))
    wobble[:, HEAD] *= 3
    wobble[:, 8:11, 2] += 1.3
    heading = Rotation.from_rotvec(0.15 * t * [0, 0, 1]).as_matrix()[:, None]
    rotations = heading @ Rotation.from_rotvec(wobble.reshape(-1, 3)).as_matrix().reshape(-1, 15, 3, 3)
    pelvis = np.c_[5 * np.sin(0.15 * t), -5 * np.cos(0.15 * t), 1 + 0 * t]
    segments = np.tile(np.eye(4), (len(t), 23, 1, 1))
    segments[:, :15, :3, :3] = rotations
    segments[:, :15, :3, 3] = forward_kinematics(torch.tensor(pelvis), torch.tensor(rotations), BONES)
    return segments


def wxyz(transforms):
    return (
        Rotation.from_matrix(transforms[..., :3, :3].reshape(-1, 3, 3))
        .as_quat(scalar_first=True)
        .reshape(*transforms.shape[:-2], 4)
    )


def sensor_pixels(now, later):
    """(T, 23, 2): where the sideways 2880 px sensor at `now` sees the joints at `later`, or -1."""
    sensor = now[:, HEAD] @ HEAD_FROM_UPRIGHT @ SENSOR_FROM_UPRIGHT.T
    points = torch.tensor(np.linalg.solve(sensor[:, None], later)[..., :3, 3])
    lens = Lens.from_params(PARAMS.tolist())
    pixels = lens.project(points)
    return pixels.where((lens.in_range(points) & ((pixels > 40) & (pixels < 2840)).all(-1))[..., None], -1).numpy()


def picture(seconds):
    """A white spot where the pelvis will be in 2 s, drawn sideways at 1408 px and then turned upright."""
    u, v = ((sensor_pixels(true_segments([seconds]), true_segments([seconds + 2]))[0, 0] - 31.5) / 2 - 0.5) / 4
    rows, columns = np.mgrid[:352, :352] + 0.375
    spot = np.hypot(rows - v, columns - u) < 8
    return Image.fromarray(np.rot90(255 * spot.astype(np.uint8), -1)).convert("RGB")


class Video:
    """Stands in for a VRS file, which no library can write."""

    def __init__(self, path):
        self.times = START + np.arange(0, SECONDS * 10**9, 10**9 // 30)
        self.lens = upright_lens(PARAMS.tolist(), 2880, 1408)
        self.device_from_camera = DEVICE_FROM_HEAD @ HEAD_FROM_UPRIGHT

    def device_times(self, times):
        return times + CLOCK_OFFSET

    def picture(self, frame):
        return picture((self.times[frame] - START) / 1e9)


def write_raw(folder, lost=(0, 0), lag=0.0):
    t = np.arange(SECONDS * 240) / 240
    rng = np.random.default_rng(0)
    drift = rigid((1 + 0.004 * t)[:, None] * [0, 0, 1], [3, -2, 0.1] + 0.006 * t[:, None])  # 14° and 0.6 m a minute
    suit = drift[:, None] @ true_segments(t + lag)
    turns = wxyz(suit) + rng.normal(0, 2e-4, (len(t), 23, 4))
    times = START // 1000 + (1e6 * t).astype(np.int64)
    turns[[0, 960, 961], 9], times[500] = 0, times[500] + 3000  # the two known glitches
    (folder / "body").mkdir(parents=True)
    np.savez(
        folder / raw.BODY,
        timestamps_us=times,
        segment_qWXYZ=turns.reshape(len(t), -1),
        segment_tXYZ=suit[..., :3, 3].reshape(len(t), -1),
    )
    t = np.arange(SECONDS * 1000) / 1000
    t = t[(t < lost[0]) | (t >= lost[1])]
    device = true_segments(t)[:, HEAD] @ np.linalg.inv(DEVICE_FROM_HEAD)
    table = np.c_[(START + CLOCK_OFFSET) // 1000 + 1e6 * t, device[:, :3, 3], np.roll(wxyz(device), -1, -1)]
    header = "graph_uid,tracking_timestamp_us," + ",".join(
        f"{n}_world_device" for n in ["tx", "ty", "tz", "qx", "qy", "qz", "qw"]
    )
    (slam := folder / "recording_head/mps/slam").mkdir(parents=True)
    np.savetxt(slam / "closed_loop_trajectory.csv", table, "map-a,%d" + ",%.8f" * 7, header=header, comments="")
    return folder


def write_processed(folder, slim=False, calibrated=True, frames=24):
    t = np.arange(frames) / 4
    now = true_segments(t)
    parts = np.concatenate([wxyz(now), now[..., :3, 3]], -1)
    table = np.full((frames, 65, 23, 2), -1)
    table[:, 40] = sensor_pixels(now, true_segments(t + 2)).round()
    parts, table = (parts[:, :15], table[:, 40].astype(np.int16)) if slim else (np.stack([parts, 0 * parts], 2), table)
    (folder / "images").mkdir(parents=True)
    info = {"all_parts": torch.tensor(parts).float(), "image_projection_matrix": torch.tensor(table)}
    torch.save(info | {"xsens_offsets": torch.cat([BONES.float(), torch.zeros(8, 3)])}, folder / "ep_info.pt")
    if calibrated:
        matrices = np.linalg.solve(now[:, HEAD] @ HEAD_FROM_UPRIGHT @ SENSOR_FROM_UPRIGHT.T, now[:, 0])
        matrices[3] = np.nan
        torch.save({"fisheye_params": PARAMS, "T_C_pelvis": torch.tensor(matrices)}, folder / "camera_data.pt")
    for frame, seconds in enumerate(t):
        picture(seconds).resize((224, 224)).save(folder / f"images/{frame}.png")
    return folder


def assert_waypoints_lie_on_their_spots(recording, pixels):
    poses, offsets = recording.body()
    images = recording.read("images")[:-8, 0].float()
    waypoints = project_waypoints(recording.camera, poses[:-8], poses[8:], offsets)[:, 0]
    ticks = torch.arange(224) + 0.5
    spots = torch.stack([images.sum(1) @ ticks, images.sum(2) @ ticks], 1) / images.sum((1, 2))[:, None]
    seen = visible(waypoints) & (images.sum((1, 2)) > 0.9 * images.sum((1, 2)).max())
    assert seen.sum() > 8 and (224 * (waypoints + 0.5) - spots)[seen].norm(dim=1).max() < pixels


def test_a_known_clock_offset_mount_and_drift_are_recovered(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "AriaVideo", Video)
    lwm(
        "data import",
        write_raw(tmp_path / "20230101_s0_ada_lee_act1_abc123"),
        "--out",
        tmp_path / "data",
        "--workers 0",
    )
    (recording,) = Dataset(tmp_path / "data").recordings.values()
    poses, offsets = recording.body()
    camera = recording.camera
    ticks = 1 + np.arange(recording.length) / 4
    frames = (Video(None).times - START) / 1e9
    truth = true_segments(frames[np.abs(frames - ticks[:, None]).argmin(1)])[:, :15]
    assert np.linalg.norm(joint_positions(poses, offsets).numpy() - truth[..., :3, 3], axis=-1).max() < 0.01
    turns = Rotation.from_matrix((unpack(poses)[1].double().mT.numpy() @ truth[..., :3, :3]).reshape(-1, 3, 3))
    assert np.degrees(turns.magnitude().max()) < 1
    assert np.linalg.norm(camera.position - HEAD_FROM_UPRIGHT[:3, 3]) < 0.01
    assert np.degrees(Rotation.from_matrix(camera.mount(BONES).numpy().T @ HEAD_FROM_UPRIGHT[:3, :3]).magnitude()) < 1
    assert (offsets - BONES).abs().max() < 0.002 and recording.labels.subject == "ada_lee"
    assert_waypoints_lie_on_their_spots(recording, 1.5)


def test_lost_tracking_cuts_a_sequence_and_a_wrong_clock_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "AriaVideo", Video)
    assert [len(take.poses) for take in raw.read_raw(write_raw(tmp_path / "cut", lost=(6.1, 7.9)))] == [21, 28]
    with pytest.raises(ValueError, match="do not turn together"):
        raw.read_raw(write_raw(tmp_path / "late", lag=1.3))


@pytest.mark.parametrize(("slim", "calibrated"), [(False, True), (True, False)])
def test_processed_tracks_line_up_with_or_without_their_calibration(tmp_path, slim, calibrated):
    lwm("data import", write_processed(tmp_path / "track", slim, calibrated), "--out", tmp_path / "data", "--workers 0")
    assert_waypoints_lie_on_their_spots(Dataset(tmp_path / "data").recordings["track"], 1 if calibrated else 2)


class OneCamera:
    image_size, context_frames, camera, predict = 64, 1, Camera(), None


def test_import_split_show_train_and_plan(tmp_path, vae, capsys):
    source = tmp_path / "Nymería data"
    data = tmp_path / "data"
    places = ["Loc_01", "Loc_02", "Loc_06", "Loc_01"]
    names = [f"20230101_s0_person_{number % 2}_act1_x{number}" for number in range(4)]
    write_processed(source / names[0], frames=14)
    for name in (*names[1:], "broken"):
        shutil.copytree(source / names[0], source / name)
    (source / "broken/images/5.png").unlink()
    (source / "dataset_metadata.json").write_text(
        json.dumps({n: {"location": p} for n, p in zip(names, places, strict=True)})
    )
    stamps = []
    for workers in (2, 0):
        with pytest.raises(SystemExit, match="1"):
            lwm("data import", source, "--out", data, "--image-size 32 --workers", workers)
        assert "broken: it has 14 poses, but lacks 1 images, from images/5.png" in capsys.readouterr().err
        stamps.append([path.stat().st_mtime_ns for path in sorted(data.glob("recordings/*"))])
    assert len(stamps[0]) == 4 and stamps[0] == stamps[1]

    lwm("data split", data, "--out", tmp_path, "--by location")
    train, val, test = (
        {r.labels.location for r in Dataset(tmp_path / s).recordings.values()} for s in ("train", "val", "test")
    )
    assert test == {"Loc_06"} and train | val == {"Loc_01", "Loc_02"} and not train & val
    with pytest.raises(SystemExit):
        lwm("data split", data, "--out", tmp_path, "--by subject --val-share 0")
    assert "puts elsewhere" in capsys.readouterr().err
    lwm("data show", data, "--out", tmp_path / "show.png", "--rows 1")
    assert (np.array(Image.open(tmp_path / "show.png")) == (255, 0, 0)).all(-1).sum() > 100  # the pelvis's dots

    lwm(
        "data import",
        write_processed(source / "long", frames=66),
        "--out",
        tmp_path / "long",
        "--image-size 32 --workers 0",
    )
    peva = save_peva(tmp_path / "peva", vae)
    shared = ("--data", tmp_path / "train", "--steps 1 --batch-size 2 --out")
    (peva.with_name("peva.yaml")).write_text(f"lwm_gym: {{heads: 2, steps: 2, vae: {vae}}}")
    lwm(
        "train world-model --init",
        peva,
        "--data",
        tmp_path / "long",
        "--steps 1 --batch-size 2 --out",
        tmp_path / "tuned",
    )
    assert make(action_mode="joint", world_model=tmp_path / "tuned").unwrapped.dynamics.world_model.trained_on == {
        "long",
        UNLISTED_NYMERIA,
    }
    lwm("train policy --model.camera.crop 0.75 --model.image-size 32", *shared, tmp_path / "policy")
    models = (
        "--world-model",
        peva,
        "--policy",
        tmp_path / "policy",
        "--agent cem,samples=2,iterations=1 --num-tasks 1",
    )
    with pytest.raises(SystemExit):
        lwm("eval --tasks", tmp_path / "test", *models, "--out", tmp_path / "results")
    assert "traj_names.txt" in capsys.readouterr().err
    peva.with_name("seen.txt").write_text("\n".join(Dataset(tmp_path / "train").recordings))
    peva.with_name("peva.yaml").write_text(f"lwm_gym: {{heads: 2, steps: 2, vae: {vae}, trained_on: seen.txt}}")
    lwm("eval --tasks", tmp_path / "test", *models, "--out", tmp_path / "results")
    with pytest.raises(SystemExit):
        lwm("eval --tasks", tmp_path / "train", *models, "--out", tmp_path / "leaky")
    assert "--allow-training-data" in capsys.readouterr().err and not (tmp_path / "leaky").exists()
    with pytest.raises(ValueError, match="another camera"):
        make(tasks=data, world_model=OneCamera())
    with pytest.raises(SystemExit):
        lwm("train depth", *shared, tmp_path / "depth")
    assert "has no depth" in capsys.readouterr().err


def test_a_missing_aria_extra_says_where_it_can_be_installed(tmp_path, monkeypatch, capsys):
    (tmp_path / "sequence/recording_head").mkdir(parents=True)
    monkeypatch.setattr(raw, "BodySuit", lambda path: None)
    monkeypatch.setitem(sys.modules, "projectaria_tools.core", None)
    with pytest.raises(SystemExit, match="1"):
        lwm("data import", tmp_path / "sequence", "--workers 0 --out", tmp_path / "data")
    assert "only on Python 3.11 or 3.12" in " ".join(capsys.readouterr().err.split())


def test_a_split_is_whole_and_repeats():
    sides = assign(groups := [f"s{i}" for i in range(50)], [], 0.1, 0.2)
    assert sides == assign(groups[::-1], [], 0.1, 0.2)
    assert [list(sides.values()).count(side) for side in ("train", "val", "test")] == [35, 5, 10]


def test_a_job_that_crashes_its_process_costs_only_itself():
    first, crashed, last = run_jobs({"a": partial(str, 1), "b": partial(os._exit, 1), "c": partial(str, 3)}, 1)
    assert (first, last) == ("1", "3") and "cannot import b: reading it crashed" in str(crashed)


def test_the_typical_camera_is_close_to_a_real_one_and_holds_to_its_corners():
    g = load("fisheye624")[0]
    points = g["points"][g["valid"]] @ torch.tensor(SENSOR_FROM_UPRIGHT[:3, :3])
    real = upright_lens(PARAMS.tolist(), 2880, 1408)
    assert (real.project(points) - points.new_tensor(real.centre) - ARIA.lens.project(points)).norm(dim=1).max() < 0.005
    torch.testing.assert_close(
        real.project(points).numpy(),
        upright_coordinates(g["pixels_1408"][g["valid"]].numpy(), 1408, 1408),
        atol=1e-6,
        rtol=0,
    )
    corner = torch.tensor([0.5, -0.5])
    torch.testing.assert_close(ARIA.lens.project(ARIA.lens.unproject(corner)), corner)


def test_the_real_recording_comes_out_upright_and_projects_as_projectaria_does():
    core = pytest.importorskip("projectaria_tools.core")
    path = third_party("aria/aria_unit_test_timecode_sequence_calib.vrs")
    video = AriaVideo(path)
    provider = core.data_provider.create_vrs_data_provider(str(path))
    rgb = provider.get_stream_id_from_label("camera-rgb")
    calibration = provider.get_device_calibration()
    device_times = provider.get_timestamps_ns(rgb, core.sensor_data.TimeDomain.DEVICE_TIME)
    assert np.abs(video.device_times(video.times) - device_times).max() < 1000

    camera = calibration.get_camera_calib("camera-rgb")
    rays = np.random.default_rng(0).uniform(-0.6, 0.6, (50, 2))
    points = np.c_[rays, np.ones((50, 2))]
    sensor = np.linalg.solve(camera.get_transform_device_camera().to_matrix(), video.device_from_camera @ points.T).T
    theirs = np.array([camera.project(point[:3]) for point in sensor])
    ours = (video.lens.project(torch.tensor(points[:, :3])).numpy() + 0.5) * 1408 - 0.5
    np.testing.assert_allclose(ours, np.c_[1407 - theirs[:, 1], theirs[:, 0]], atol=1e-3)
    sideways = provider.get_image_data_by_index(rgb, 0)[0].to_numpy_array()
    upright = np.array(video.picture(0))
    x, y = ours.round().astype(int).T
    u, v = theirs.round().astype(int).T
    assert (upright[y, x] == sideways[v, u]).all()

    lift = np.array(provider.get_imu_data_by_index(provider.get_stream_id_from_label("imu-right"), 5).accel_msec2)
    imu = calibration.get_imu_calib("imu-right").get_transform_device_imu().to_matrix()
    assert (video.device_from_camera[:3, :3].T @ imu[:3, :3] @ lift)[1] < -8  # gravity pulls down the image


def test_the_real_trajectory_reads_as_projectaria_reads_it():
    core = pytest.importorskip("projectaria_tools.core")
    path = third_party("aria/closed_loop_trajectory.csv")
    ours = Trajectory(path)
    theirs = core.mps.read_closed_loop_trajectory(str(path))
    assert ours.times.tolist() == [round(pose.tracking_timestamp.total_seconds() * 1e6) * 1000 for pose in theirs]
    np.testing.assert_allclose(
        ours.world_from_device(np.arange(len(theirs))),
        [pose.transform_world_device.to_matrix() for pose in theirs],
        atol=1e-6,
    )
