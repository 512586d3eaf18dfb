"""Motion files as exporters write them, and as they get damaged."""

import numpy as np
import pytest
import torch
from conftest import third_party
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import STYLES, UPS, walking_bvh
from scipy.spatial.transform import Rotation

from lwm_gym.body.kinematics import joint_positions, mje
from lwm_gym.body.poses import relative, unpack
from lwm_gym.body.skeleton import DEFAULT_OFFSETS, HEAD, LEFT_HAND, RIGHT_HAND
from lwm_gym.cli.main import main
from lwm_gym.datasets.dataset import Dataset
from lwm_gym.importers.mocap.files import read_motion
from lwm_gym.importers.mocap.retarget import Hints


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(text, name="walk.bvh", encoding="utf-8", newline="\n", **hints):
        (path := tmp_path_factory.mktemp("motion") / name).write_text(text, encoding, newline=newline)
        return read_motion(path, Hints(**hints)).resample()

    return read


def assert_walks(poses):
    assert len(poses) == 17 and poses[0, 2].item() == pytest.approx(0.95, abs=0.03)
    assert unpack(poses)[1][:, [0, HEAD], 2, 2].min() > 0.99
    assert relative(poses[8], poses[0])[:3].tolist() == pytest.approx([0.8, 0, 0], abs=0.02)
    joints = joint_positions(relative(poses[0], poses[0]))
    assert joints[RIGHT_HAND, 0] > 0.45 and joints[RIGHT_HAND, 1] < 0 and joints[LEFT_HAND, 1] > 0.65


EXPORTS = st.fixed_dictionaries(
    {
        "scale": st.sampled_from([0.01, 0.3937, 1, 10]),
        "up": st.sampled_from(list(UPS)),
        "order": st.permutations("XYZ").map("".join),
        "fps": st.sampled_from([20, 30, 120]),
        "style": st.sampled_from(list(STYLES)),
        "spine": st.integers(2, 5),
        "a_pose": st.booleans(),
        "positions": st.sampled_from([None, "replace", "add"]),
        "extra_root": st.booleans(),
        "floor": st.sampled_from([0, -92]),
    }
)


@settings(max_examples=120)
@given(EXPORTS, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-8-sig"]), st.booleans())
def test_a_motion_is_the_same_however_it_was_exported(read, export, newline, encoding, spaced):
    text = walking_bvh(**export)
    assert_walks(read(text.replace("\n", "\n \n") if spaced else text, newline=newline, encoding=encoding))


def test_a_mirror_image_is_refused_until_it_is_declared(read):
    with pytest.raises(ValueError, match=r"mirror image.*--mirrored"):
        read(walking_bvh(mirrored=True))
    assert_walks(read(walking_bvh(mirrored=True), mirrored=True))


def test_unknown_names_ask_for_a_joint_map_which_then_works(read, tmp_path):
    text = walking_bvh().replace("Head", "Kopf").replace("LeftHand", "Linke")
    with pytest.raises(ValueError, match="--joints left_hand NAME"):
        read(text)
    with pytest.raises(ValueError, match="Did you mean 'Kopf'"):
        read(text, joints={"head": "Kopff"})
    assert_walks(read(text, joints={"head": "Kopf", "left_hand": "Linke"}))
    (tmp_path / "walk.bvh").write_text(text)
    main(
        [
            "data",
            "import",
            str(tmp_path),
            "--out",
            str(tmp_path / "data"),
            *["--joints", "head", "Kopf", "left_hand", "Linke"],
        ]
    )
    assert len(Dataset(tmp_path / "data").recordings) == 1


_DEEP = "HIERARCHY\nROOT a\n{\n" + "JOINT a\n{\nOFFSET 0 1 0\n" * 5000
REFUSED = {
    "travels at 40 m/s": walking_bvh(speed=4000),
    "on an adult's legs": walking_bvh().replace("OFFSET 29.00000", "OFFSET 2900.00000"),
    "over the limits of 1024 joints, 128 deep": _DEEP,
    "limits are 2 to 1,000,000 frames": walking_bvh().replace("Frames: 81", "Frames: 99999999999"),
    "at 0 fps": walking_bvh().replace("0.050000", "0"),
    "at inf fps": walking_bvh().replace("0.050000", "1e-320"),
    "declares 81 frames": "\n".join(walking_bvh().splitlines()[:-5]),
    "line 1 is not BVH": "frame,x,y\n1,2,3\n",
    "ends before its motion": "",
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_come_out_wrong_is_refused(read, message):
    with pytest.raises(ValueError, match=f"walk.bvh.*{message}"):
        read(REFUSED[message])


@given(st.integers(0, 4000), st.integers(0, 300), st.sampled_from(["", "nan", "}", "{", "1e99", "é", "\nJOINT\n", "0"]))
def test_a_damaged_file_gives_finite_poses_or_an_error_that_names_it(read, start, length, junk):
    text = walking_bvh()
    try:
        assert read(text[:start] + junk + text[start + length :]).isfinite().all()
    except ValueError as error:
        assert "walk.bvh" in str(error)


def mvnx(poses, fps, scalar_first=True):
    joints, rotations = joint_positions(poses).numpy(), unpack(poses)[1].numpy()
    legs = joints[:, :1] + np.array([(0, y, z) for y in (-0.08, 0.08) for z in (0, -0.44, -0.8864, -0.93)])
    turns = Rotation.from_matrix(rotations[:, [*range(15), *[0] * 8]].reshape(-1, 3, 3)).as_quat(
        scalar_first=scalar_first
    )
    frames = "".join(
        f'<frame type="{kind}"><orientation>{" ".join(map(str, turn.ravel()))}</orientation>'
        f"<position>{' '.join(map(str, place.ravel()))}</position></frame>"
        for kind, turn, place in zip(
            ["tpose", *["normal"] * len(poses)],
            turns.reshape(len(poses), -1),
            np.concatenate([joints, legs], 1),
            strict=False,
        )
    )
    subject = f'<subject frameRate="{fps}"><frames>{frames}</frames></subject>'
    return f'<mvnx xmlns="http://www.xsens.com/mvn/mvnx">{subject}</mvnx>'


def test_mvnx_gives_the_same_motion(read):
    poses = read(walking_bvh())
    again = read(mvnx(torch.cat([0 * poses[:1], poses]), 4), "walk.MVNX")
    assert mje(again, poses, DEFAULT_OFFSETS)[:, 2].max() < 0.03
    with pytest.raises(ValueError, match="not laid out as Xsens's"):
        read(mvnx(poses, 4, scalar_first=False), "walk.mvnx")
    with pytest.raises(ValueError, match="not MVNX"):
        read(mvnx(poses, 4)[:-200], "walk.mvnx")


@pytest.mark.parametrize(
    ("other", "clip"), [("daz_02_01", "test/cmu_02_01"), ("motionbuilder_12_01", "train/cmu_12_01")]
)
def test_one_recording_on_two_rigs_agrees(mocap, other, clip):
    first, second = (
        read_motion(p).resample()[:10] for p in (third_party(f"bvh/cmu_{other}.bvh"), mocap / f"{clip}.bvh")
    )
    assert mje(relative(first, first), relative(second, second))[:, 2].mean() < 0.05


def test_real_exporters_walks_stand_upright_and_go_forwards():
    for path in third_party("bvh").glob("[ac]*.bvh"):
        poses = read_motion(path).resample()
        assert 0.8 < poses[:, 2].median() < 1.1 and relative(poses[8], poses[0])[0] > 0.5, path


def test_someone_crawling_along_the_origin_is_not_turned_on_their_side(mocap):
    rotations = unpack(read_motion(mocap / "val/accad_Male1_A12_CrawlBackward.bvh").resample())[1]
    assert rotations[:, 0, 2, 0].mean() < -0.7  # the pelvis faces the floor
