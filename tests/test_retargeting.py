"""Retargeting gives the right motion on any rig, or refuses."""

import numpy as np
import pytest
import torch
from conftest import third_party
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import STYLES, Take, degrees_apart, read_text, turn
from scipy.spatial.transform import Rotation

from lwm_gym.body.kinematics import joint_positions
from lwm_gym.body.poses import unpack
from lwm_gym.body.skeleton import CHEST, HEAD, LEFT_HAND, RIGHT_HAND
from lwm_gym.importers.mocap.files import read_motion

CONVENTIONS = st.sampled_from(list(Rotation.create_group("O").as_matrix().round()))
SEEDS = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rigs")
    return lambda text, **hints: read_text(folder, text, **hints).poses


def fault(name):
    return read_motion(third_party(f"bvh/faults/{name}.bvh")).poses


def looking(yaw, pitch, neck_share=0.4):
    take = Take().pose("Neck", turn("YX", [neck_share * yaw, neck_share * pitch]))
    return take.pose("Head", take.local[0, take.roles.index("Neck")].T @ turn("YX", [yaw, pitch]))


def head_error(poses, take):
    return degrees_apart(unpack(poses)[1][:, HEAD], take.segment("Head")).max()


def head_yaw(poses):
    rotations = unpack(poses)[1]
    return Rotation.from_matrix(rotations[:, CHEST].mT @ rotations[:, HEAD]).mean().as_euler("ZYX", degrees=True)[0]


@given(CONVENTIONS, st.integers(-60, 60), st.integers(-40, 60), st.sampled_from([0, 0.4]), st.sampled_from([0, 18]))
def test_a_head_that_stays_turned_is_right_whichever_axis_the_bones_lie_along(read, axes, yaw, pitch, share, tip):
    take = looking(yaw, pitch, share)
    assert head_error(read(take.bvh(take.bone_axes(axes), tip=(0, tip, 0))), take) < 1


@given(CONVENTIONS, CONVENTIONS, st.integers(-40, 40), st.integers(-20, 20))
def test_a_head_with_axes_of_its_own_is_right_or_refused(read, trunk, head, yaw, pitch):
    take = looking(yaw, pitch)
    axes = take.bone_axes(trunk)
    axes[take.roles.index("Head")] = head
    try:
        assert head_error(read(take.bvh(axes)), take) < 1
    except ValueError as error:
        # A quarter turn about the neck can also be someone who looks over their shoulder.
        assert "--head-axes" in str(error) and (head[1] == trunk[1]).all()


@settings(max_examples=12)
@given(SEEDS)
def test_a_rig_with_arbitrary_axes_is_refused_until_its_head_is_explained(read, seed):
    take = looking(0, 0)
    axes = Rotation.random(len(take.names), seed).as_matrix()
    with pytest.raises(ValueError, match=r"which way its head faces.*--head-axes.*--centre-head"):
        read(take.bvh(axes))
    assert head_error(read(take.bvh(axes), centre_head=True), take) < 1
    take = looking(50, 20)
    axes[take.roles.index("Head")] = turn("z", 90)
    assert head_error(read(take.bvh(axes), head_axes=("z", "x")), take) < 1
    calibrated = looking(50, 20).prepend((0, 92, 0))
    assert head_error(read(calibrated.bvh(Rotation.random(len(take.names), seed).as_matrix())), take) < 1


def test_a_head_whose_top_lies_along_none_of_its_axes_is_refused(read):
    take = looking(0, 0)
    axes = take.bone_axes(turn("z", 90))
    axes[take.roles.index("Head")] = turn("zx", [90, 40])
    with pytest.raises(ValueError, match="which way its head faces"):
        read(take.bvh(axes))


def test_real_heads_face_the_right_way(mocap):
    assert head_yaw(fault("head-turned")) == pytest.approx(-51, abs=2)
    assert unpack(fault("bones-along-x"))[1][:, HEAD, 2, 2].acos().rad2deg().mean() < 15
    # A boxer advances side on, and looks where he is going.
    position, rotations = unpack(read_motion(mocap / "test/accad_Male2_E3_Advance.bvh").poses)
    assert torch.cosine_similarity(rotations[:, HEAD, :2, 0].mean(0), (position[-1] - position[0])[:2], 0) > 0.94


@given(st.sampled_from("yz"), st.sampled_from([0, -92]), st.integers(0, 3), st.floats(-30, 30), st.booleans())
def test_someone_who_stands_near_the_origin_is_never_laid_down(read, up, floor, heading, aside, walks):
    take = Take(speed=40 * walks).pose("Hips", turn("y", 90 * heading))
    take.root = (take.root + np.array([aside, floor, aside])) @ turn("y", 90 * heading).T
    try:
        poses = read(take.bvh(up=up))
    except ValueError as error:
        assert "--up" in str(error) and floor and not walks and abs(aside) > 5
        return
    assert unpack(poses)[1][:, 0, 2, 2].min() > 0.99 and poses[0, 2].item() == pytest.approx(0.96, abs=0.02)


def test_real_bodies_stand_and_lie_as_they_did(mocap):
    assert fault("hips-at-zero")[:, 2].min() > 0.9
    for clip in ("val/accad_Male1_A9_LieDown", "val/accad_Male1_A10_LieToCrouch", "test/accad_Male2_A11_Crawl"):
        assert read_motion(mocap / f"{clip}.bvh").poses[:, 2].min() < 0.2, clip


A_POSE = {"LeftArm": turn("z", -45), "RightArm": turn("z", 45), "Neck": turn("x", -16)}


@given(
    st.sampled_from([(0, 92, 0), (0, 0, 0), (0, 105, 0), (300, 92, -100)]),
    st.sampled_from([None, A_POSE]),
    st.sampled_from([1, 2, 10]),
    st.sampled_from([5, 10, 30, 120]),
    st.none() | CONVENTIONS,
    st.booleans(),
)
def test_a_calibration_pose_is_not_motion(read, root, pose, held, fps, convention, last):
    takes = [Take(fps=fps), Take(fps=fps).prepend(root, held, pose)]
    for take in takes * last:
        take.local, take.root = take.local[::-1], take.root[::-1]
    plain, posed = (read(take.bvh(None if convention is None else take.bone_axes(convention))) for take in takes)
    assert len(posed) == len(plain) and (joint_positions(posed) - joint_positions(plain)).abs().max() < 1e-3


def test_a_real_calibration_pose_goes_and_a_real_first_frame_stays():
    poses = fault("t-pose-first")
    assert len(poses) == 24 and joint_positions(poses).diff(dim=0).norm(dim=-1).max() < 0.25
    assert len(fault("hips-at-zero")) == 30


@given(st.integers(2, 5), st.integers(-60, 60), st.integers(-50, 50))
def test_a_twisted_forearm_and_a_bent_wrist_stay_so(read, spine, twist, bend):
    take = Take(spine).pose("LeftHand", turn("XZ", [twist, bend])).pose("RightHand", turn("z", bend))
    rotations = unpack(read(take.bvh()))[1]
    for role, segment in (("LeftHand", LEFT_HAND), ("RightHand", RIGHT_HAND)):
        assert degrees_apart(rotations[:, segment], take.segment(role)).max() < 0.5


def four_legged(leg, arm):
    take = Take().pose("Hips", turn("x", 90)).pose("Neck", turn("x", -60))
    for side, sign in (("Left", 1), ("Right", -1)):
        take.pose(f"{side}UpLeg", turn("x", -90)).pose(f"{side}Arm", turn("y", -sign * 90))
        take.pose(f"{side}ForeArm", np.eye(3))
        for parts, length in ((("Leg", "Foot"), leg), (("ForeArm", "Hand"), arm)):
            bones = [take.roles.index(side + part) for part in parts]
            take.offsets[bones] *= length / np.linalg.norm(take.offsets[bones], axis=1).sum()
    return take


def test_animals_are_refused_and_a_person_on_all_fours_is_not(read):
    with pytest.raises(ValueError, match="only human rigs"):
        read(four_legged(leg=88, arm=90).bvh(), up="y")
    short = four_legged(leg=88, arm=70)
    assert unpack(read(short.bvh(), up="y"))[1][:, 0, 2, 0].max() < -0.9
    with pytest.raises(ValueError, match="four legs"):  # the same pose, as the rig's rest pose
        read(short.bvh(short.world()[1][0].swapaxes(1, 2)), up="y")
    with pytest.raises(ValueError, match="four legs"):
        read(short.bvh().replace("Spine0", "Tail"), up="y")


DECORATIONS = [
    "Troll:{}",
    "L_Smith_{}",
    "{}_JNT",
    "{}.001",
    "DEF-{}",
    "rig|Head_Take|{}",
    "Handy_R_{}_bind",
    "ik_rig_{}",
]


@pytest.mark.parametrize("decoration", DECORATIONS)
def test_decorated_names_are_understood(read, decoration):
    expected = read(Take().bvh())
    for style in STYLES.values():
        assert read(Take(style=lambda *name, style=style: decoration.format(style(*name))).bvh()).equal(expected)


@pytest.mark.parametrize(
    "renamed",
    [
        {"Neck": "lowerneck", "Head": "upperneck"},
        {"Neck": "spine.005", "Head": "spine.006"},
        {"Left": "Lf_", "Right": "Rt_"},
        {"Left": "mixamorigleft", "Right": "mixamorigright", "Hand": "hand", "Foot": "foot", "Head": "mixamorighead"},
    ],
)
def test_other_names_are_understood(read, renamed):
    text = Take().bvh()
    expected = read(text)
    for old, new in renamed.items():
        text = text.replace(old, new)
    assert read(text).equal(expected)


def test_a_neck_is_not_taken_for_a_head_of_unknown_name(read):
    with pytest.raises(ValueError, match="--joints head NAME"):
        read(Take().bvh().replace("Head", "Kopf"))
