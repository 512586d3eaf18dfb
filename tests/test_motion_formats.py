"""One motion in each kind of file that is read, and the files that are not."""

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import lwm, third_party
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import TO_Z_UP, Take, degrees_apart, read_text, turn, walking_bvh
from scipy.spatial.transform import Rotation

from lwm_gym.body.kinematics import mje
from lwm_gym.body.poses import relative, unpack
from lwm_gym.body.skeleton import HEAD, LEFT_HAND
from lwm_gym.datasets.dataset import Dataset
from lwm_gym.importers.mocap.amc import read_amc
from lwm_gym.importers.mocap.bvh import read_bvh
from lwm_gym.importers.mocap.files import read_motion
from lwm_gym.importers.mocap.retarget import Hints
from lwm_gym.tasks.benchmark import Manifest, build_cmu_benchmark

SEEDS = st.integers(0, 10**6)
KINDS = r"BVH \(.bvh\), Xsens MVNX \(.mvnx\), AMASS \(.npz\) and ASF/AMC"
ARM = ("Shoulder", "Arm", "ForeArm", "Hand")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


def lively(seed, spine):
    """A walker whose trunk, head and arms are each bent and twisted some more."""
    take, rng = Take(spine), np.random.default_rng(seed)
    for joint, role in enumerate(take.roles):
        if role.endswith(("Spine", "Neck", "Head", *ARM)):
            spread = 25 if role.endswith(ARM[1:]) else 4
            take.local[:, joint] = take.local[:, joint] @ turn("xyz", rng.uniform(-spread, spread, 3))
    return take


def xsens(seed):
    take = lively(seed, spine=4)
    return take.pose("LeftForeArm", turn("ZX", [12, 70]))  # nearly straight, so its bend says nothing of its hinge


def as_mvnx(take, lost=(), lost_positions=False):
    limbs = [ARM, ("UpLeg", "Leg", "Foot", "Toe")]
    order = [*range(7), *(take.roles.index(s + part) for limb in limbs for s in ("Right", "Left") for part in limb)]
    points, turns = (part[:, order] for part in take.world())
    wxyz = Rotation.from_matrix((TO_Z_UP @ turns @ TO_Z_UP.T).reshape(-1, 3, 3)).as_quat(scalar_first=True)
    wxyz, points = wxyz.reshape(len(points), -1, 4), points @ TO_Z_UP.T / 100
    for sample in lost:
        wxyz[sample] = 0
        points[sample] *= not lost_positions
    frames = "".join(
        f"<frame><orientation>{' '.join(map(str, quaternions.ravel()))}</orientation>"
        f"<position>{' '.join(map(str, places.ravel()))}</position></frame>"
        for quaternions, places in zip(wxyz, points, strict=True)
    )
    return f'<mvnx><subject frameRate="{take.fps}"><frames>{frames}</frames></subject></mvnx>'


@settings(max_examples=12)
@given(SEEDS, st.sampled_from([0, 90]), st.sampled_from("yz"))
def test_an_xsens_take_is_the_same_as_bvh_and_as_mvnx(folder, seed, hanging, up):
    take = xsens(seed)
    axes = np.tile(turn("x", -90 * (up == "z")), (len(take.names), 1, 1))
    for side, sign in (("Left", 1), ("Right", -1)):  # MVN exports a rest pose with the arms out, or hanging
        axes[[take.roles.index(side + part) for part in ARM[1:]]] = turn("z", sign * hanging) @ axes[0]
    bvh, mvnx = read_text(folder, take.bvh(axes, up)).poses, read_text(folder, as_mvnx(take), "take.mvnx").poses
    assert degrees_apart(unpack(relative(bvh, bvh[0]))[1], unpack(relative(mvnx, mvnx[0]))[1]).max() < 0.2
    assert (relative(bvh, bvh[0]) - relative(mvnx, mvnx[0]))[:, :3].abs().max() < 1e-3


@pytest.mark.parametrize("lost", [(0, 0), (7, 9), (60, 6), (slice(20, 23), 13), 30, (slice(None), 18)])
def test_an_mvnx_dropout_is_filled_in(folder, lost):
    take = xsens(0)
    whole = read_text(folder, as_mvnx(take), "take.mvnx").poses
    mended = read_text(folder, as_mvnx(take, [lost], lost_positions=lost == 30), "take.mvnx").poses
    assert degrees_apart(unpack(whole)[1], unpack(mended)[1]).max() < 3 and mje(whole, mended).max() < 0.03


def test_a_long_mvnx_dropout_is_refused(folder):
    with pytest.raises(ValueError, match=r"Head has no orientation for 1\.00 s"):
        read_text(folder, as_mvnx(xsens(0), [(slice(10, 30), HEAD)]), "take.mvnx")


@pytest.mark.parametrize("declared", [80, 82])
def test_a_bvh_frame_count_may_be_off_by_one(folder, declared):
    assert len(read_text(folder, walking_bvh().replace("Frames: 81", f"Frames: {declared}")).poses) == 81
    with pytest.raises(ValueError, match=r"declares 60 frames.*more rows"):
        read_text(folder, walking_bvh().replace("Frames: 81", "Frames: 60"))


def amass(take, width=156, world=TO_Z_UP):
    """The take's joints in SMPL's order."""
    order = "Hips LeftUpLeg RightUpLeg 1 LeftLeg RightLeg 2 LeftFoot RightFoot 3 LeftToe RightToe Neck LeftShoulder "
    order += "RightShoulder Head LeftArm RightArm LeftForeArm RightForeArm LeftHand RightHand"
    local = take.local[:, [int(role) if role.isdigit() else take.roles.index(role) for role in order.split()]]
    local[:, 0] = world @ local[:, 0]
    poses = np.ones((len(local), width))
    poses[:, :66] = Rotation.from_matrix(local.reshape(-1, 3, 3)).as_rotvec().reshape(len(local), 66)
    return {"poses": poses, "trans": take.root @ world.T / 100 + [0, 0.24, 0]}


def read_npz(folder, hints=None, **arrays):
    np.savez(folder / "take.npz", **arrays)
    return read_motion(folder / "take.npz", hints)


@settings(max_examples=12)
@given(SEEDS, st.sampled_from([(72, "mocap_framerate"), (156, "mocap_framerate"), (165, "mocap_frame_rate")]))
def test_amass_gives_the_motion_that_it_holds(folder, seed, layout):
    take = lively(seed, spine=3)
    motion = read_npz(folder, **amass(take, layout[0]), **{layout[1]: 20}, gender="female", betas=np.zeros(16))
    position, rotations = unpack(motion.poses)
    assert motion.fps == 20 and (position[-1] - position[0]).tolist() == pytest.approx([1.34, 0, 0], abs=0.02)
    assert position[0, 2].item() == pytest.approx(0.98, abs=0.03)
    assert degrees_apart(rotations[:, HEAD], take.segment("Head")).max() < 0.2
    assert degrees_apart(rotations[:, LEFT_HAND], take.segment("LeftHand")).max() < 4


def test_amass_is_z_up_unless_the_body_plainly_stands_otherwise(folder):
    lying = Take(speed=0).pose("Hips", turn("yx", [0, -90])).pose("LeftForeArm", np.eye(3))
    lying.root[:, 1] = 12
    for heading in range(0, 360, 90):
        arrays = amass(lying, world=turn("z", heading) @ TO_Z_UP)
        assert unpack(read_npz(folder, **arrays, mocap_framerate=20).poses)[1][:, 0, 2, 0].min() > 0.95
    assert unpack(read_npz(folder, **amass(Take(), world=np.eye(3)), mocap_framerate=20).poses)[1][0, 0, 2, 2] > 0.99


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_amass_runs_no_pickle_and_says_what_is_missing(tmp_path):
    arrays, trap = amass(Take()), np.array([Trap(tmp_path / "ran")])
    assert len(read_npz(tmp_path, **arrays, mocap_frame_rate=20, markers_latent=trap).poses) == 61
    assert read_npz(tmp_path, Hints(fps=30), **arrays).fps == 30
    for message, changes in {
        "plain numbers": {"poses": trap},
        "pass its frame rate with --fps": {},
        r"its poses are \(61, 48\)": {"poses": np.zeros((61, 48))},
        "not numbers": {"trans": np.full((61, 3), np.nan), "mocap_framerate": 20},
        "61 frames at 0 fps": {"mocap_framerate": 0},
    }.items():
        with pytest.raises(ValueError, match=f"take.npz.*{message}"):
            read_npz(tmp_path, **arrays | changes)
    (tmp_path / "take.npz").write_bytes(pickle.dumps(trap))
    with pytest.raises(ValueError, match=KINDS):
        read_motion(tmp_path / "take.npz")
    assert not (tmp_path / "ran").exists()


def write_acclaim(take, asf, amc, seed=0, order="xyz", radians=False):
    """A bone for each joint, which turns about random axes, and a fixed one that leads to it."""
    angles = (
        np.random.default_rng(seed).uniform(-170, 170, (len(take.names), 3)) * (np.arange(len(take.names)) > 0)[:, None]
    )
    names, dofs = ["root", *take.names[1:]], " ".join(f"r{axis}" for axis in order)
    lines = ["# a skeleton", ":units", "angle deg", ":root", f"order TX TY TZ {dofs.upper()}", "axis XYZ", ":bonedata"]
    links = []
    for joint in range(1, len(names)):
        length = np.linalg.norm(take.offsets[joint])
        direction, axis = (" ".join(map(str, values)) for values in (take.offsets[joint] / length, angles[joint]))
        lines += [f"begin\nname to{joint}twist\ndirection {direction}\nlength {length}\naxis 0 0 0 XYZ\nend"]
        lines += [f"begin\nname {names[joint]}\ndirection 0 1 0\nlength 0\naxis {axis} XYZ\ndof {dofs}"]
        lines += ["limits (-180 180)\n(-180 180)\n(-180 180)\nend"]
        links += [f"{names[take.parents[joint]]} to{joint}twist", f"to{joint}twist {names[joint]}"]
    asf.write_text("\n".join([*lines, ":hierarchy", "begin", *links, "end"]))
    axes = turn("xyz", angles)
    values = Rotation.from_matrix((axes.swapaxes(1, 2) @ take.local @ axes).reshape(-1, 3, 3))
    lines = [":FULLY-SPECIFIED", ":RADIANS" if radians else ":DEGREES"]
    for frame, rows in enumerate(values.as_euler(order, degrees=not radians).reshape(len(take.root), -1, 3)):
        lines.append(str(frame + 1))
        for name, row in zip(names, rows, strict=True):
            lines.append(" ".join(map(str, [name, *take.root[frame][: 3 * (name == "root")], *row])))
    amc.write_text("\r\n".join(lines))


@settings(max_examples=12)
@given(SEEDS, st.permutations("xyz").map("".join), st.booleans())
def test_asf_and_amc_give_the_same_motion_as_bvh(folder, seed, order, radians):
    take = lively(seed, spine=3)
    write_acclaim(take, folder / "ana.asf", folder / "ana_walk.amc", seed, order, radians)
    amc, bvh = read_motion(folder / "ana_walk.amc", Hints(fps=20)).poses, read_text(folder, take.bvh()).poses
    assert mje(amc, bvh).max() < 0.01 and degrees_apart(unpack(amc)[1][:, HEAD], take.segment("Head")).max() < 0.2


def test_cmus_own_files_walk_on_planted_feet():
    path = third_party("asf/07_05.amc")
    poses = read_motion(path).resample()
    assert len(poses) == 18 and 0.9 < poses[:, 2].median() < 1 and relative(poses[8], poses[0])[0] > 1.9
    assert unpack(poses)[1][:, [0, HEAD], 2, 2].min() > 0.9
    # A foot on the ground stays where it is only if every rotation down the leg is read correctly.
    animation = read_amc(path, None)
    toes = animation.points[::12, [animation.names.index(name) for name in ("ltoes", "rtoes")]] * 0.0254 / 0.45
    assert toes.diff(dim=0).norm(dim=-1).amin(1).median() < 0.005


def test_a_damaged_or_mismatched_amc_is_refused(tmp_path):
    asf, amc = tmp_path / "07.asf", tmp_path / "07_01.amc"
    write_acclaim(Take(), asf, amc)
    text = amc.read_text()
    for message, damaged in {
        "cut short": text[: text.rindex("LeftHand")],
        "line 5 is not AMC for this skeleton": text.replace("Spine0", "tail"),
        "starts frame 31, not 30": text.replace("\n30\n", "\n31\n"),
    }.items():
        amc.write_text(damaged)
        with pytest.raises(ValueError, match=f"07_01.amc.*{message}"):
            read_motion(amc)
    with pytest.raises(ValueError, match=r"put 08\.asf in the same folder"):
        read_motion(amc.rename(tmp_path / "08_01.amc"))
    with pytest.raises(ValueError, match=r"name its \.amc files"):
        read_motion(asf)


@given(
    st.sampled_from(["ana.asf", "ana.amc", "ana.npz"]),
    st.floats(0, 1),
    st.integers(0, 200),
    st.sampled_from([b"", b"nan", b"\nend\n", b"\n7\n", b"1e999", b"\xff\0", b" root ", b"\n:root\n"]),
)
def test_a_damaged_file_gives_finite_poses_or_an_error_that_names_it(folder, name, place, length, junk):
    write_acclaim(Take(seconds=1, fps=5), folder / "ana.asf", folder / "ana.amc")
    np.savez_compressed(folder / "ana.npz", **amass(Take(seconds=1)), mocap_framerate=20)
    content = (folder / name).read_bytes()
    start = int(place * len(content))
    (folder / name).write_bytes(content[:start] + junk + content[start + length :])
    try:
        assert read_motion(folder / name.replace("asf", "amc"), Hints(fps=5)).poses.isfinite().all()
    except ValueError as error:
        assert "cannot import" in str(error)


@pytest.mark.parametrize("name", ["clip.mp4", "take.fbx", "take", "clip.bvh", "clip.npz", "clip.mvnx"])
def test_other_kinds_of_file_are_refused_by_naming_those_that_are_read(tmp_path, name):
    (tmp_path / name).write_bytes(b"\0\0\0\x18ftypmp42\xff\xfe" * 50)
    with pytest.raises(ValueError, match=f"{name}.*{KINDS}") as refusal:
        read_motion(tmp_path / name)
    assert "ftyp" not in str(refusal.value)


def test_a_folder_of_every_kind_imports_without_its_side_files(tmp_path):
    (takes := tmp_path / "takes").mkdir()
    write_acclaim(Take(fps=120), takes / "07.asf", takes / "07_01.amc")
    np.savez(takes / "walk_poses.npz", **amass(Take()), mocap_framerate=20)
    np.savez(takes / "shape.npz", betas=np.zeros(16))
    for sources in ([takes], [takes / "07.asf", takes / "07_01.amc"]):
        lwm("data import", *sources, "--image-size 8 --out", tmp_path / "data")
    assert [recording.length for recording in Dataset(tmp_path / "data").recordings.values()] == [13, 13]


def test_the_cmu_tasks_are_rebuilt_by_name_and_frame(tmp_path):
    (cmu := tmp_path / "subjects/07").mkdir(parents=True)
    for name in ("07.asf", "07_05.amc"):
        shutil.copy(third_party(f"asf/{name}"), cmu)
    motion = read_motion(cmu / "07_05.amc").poses
    task = replace(Manifest.load("test").tasks[0], clip="test/cmu_07_05.bvh", frame=4)
    task = replace(task, initial_mje=float(mje(motion[120], motion[360])[2]))
    manifest = Manifest(0, [task, replace(task, clip="test/accad_Male2_B3_Walk.bvh")])
    (recording,) = build_cmu_benchmark(manifest, tmp_path, "training", tmp_path / "tasks", 8).recordings.values()
    poses = recording.read("poses")
    assert torch.allclose(relative(poses[-1], poses[3]), relative(motion[360], motion[120]), atol=1e-3)
    with pytest.raises(ValueError, match=r"07_05\.amc does not have the benchmark's motion at 1\.25 s"):
        build_cmu_benchmark(Manifest(0, [replace(task, frame=5)]), tmp_path, "training", tmp_path / "other", 8)
    with pytest.raises(FileNotFoundError, match=r"lacks 17_03\.amc, 17_10\.amc"):
        build_cmu_benchmark(Manifest.load("val"), tmp_path, "training", tmp_path / "other", 8)


def test_the_converted_clips_start_at_cmus_first_frame_and_keep_every_sixth(mocap):
    original = read_bvh(third_party("bvh/cmu_motionbuilder_12_01.bvh")).points[1:, 0] * 2.54 / 0.45  # after its T-pose
    assert torch.allclose(original[::6], read_bvh(mocap / "train/cmu_12_01.bvh").points[:, 0], atol=0.01)
