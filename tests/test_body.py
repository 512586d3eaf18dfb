"""Properties of the body maths."""

import math

import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from lwm_gym.body.camera import Camera, Lens
from lwm_gym.body.kinematics import joint_positions, mje
from lwm_gym.body.poses import (
    accumulate,
    actions_along,
    euler_to_matrix,
    integrate,
    matrix_to_euler,
    mirror,
    relative,
    transform,
    unpack,
)
from lwm_gym.body.skeleton import DEFAULT_OFFSETS, MIRRORED, PARENTS
from lwm_gym.body.waypoints import project_waypoints, visible


def tensors(*shape, bound=math.pi):
    # Quarter turns are drawn on purpose: they are gimbal lock.
    values = st.floats(-bound, bound) | st.sampled_from([-bound / 2, bound / 2])
    return arrays("float64", shape, elements=values).map(torch.from_numpy)


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-6, rtol=0)


@given(tensors(3))
def test_angles_follow_scipy_and_round_trip(angles):
    matrix = euler_to_matrix(angles)
    close(matrix, torch.from_numpy(Rotation.from_euler("xyz", angles.numpy()).as_matrix()))
    close(euler_to_matrix(matrix_to_euler(matrix)), matrix)


@given(tensors(4, 48))
def test_actions_replay_their_poses_singly_and_combined(poses):
    actions = actions_along(poses)
    close(unpack(integrate(poses[0], actions)), unpack(poses[1:]))
    close(unpack(integrate(poses[0], accumulate(actions)[-1:])), unpack(poses[-1:]))


@given(tensors(2, 48), tensors(48))
def test_actions_and_errors_do_not_depend_on_the_frame(poses, frame):
    moved = transform(poses, frame)
    close(unpack(relative(moved, frame)), unpack(poses))
    close(unpack(actions_along(moved)), unpack(actions_along(poses)))
    close(mje(*moved), mje(*poses))


@given(tensors(48))
def test_bones_keep_their_length_and_mirror(pose):
    joints = joint_positions(pose)
    close((joints[1:] - joints[list(PARENTS[1:])]).norm(dim=-1), DEFAULT_OFFSETS[1:].double().norm(dim=-1))
    close(joint_positions(mirror(pose)), joints[MIRRORED] * torch.tensor([1, -1, 1]))


@given(tensors(5, 2, bound=0.5), st.sampled_from([Lens(), Lens(radial=(0.1, -0.02), tangential=(0.01, 0.02))]))
def test_lens_round_trip(coordinates, lens):
    close(lens.project(3 * lens.unproject(coordinates)), coordinates)


def test_waypoints_point_where_the_body_goes():
    def after(x, y):
        return project_waypoints(Camera(), torch.zeros(48), torch.tensor([x, y] + [0.0] * 46))

    pelvis, head, right_hand, left_hand = ahead = after(2, 0)
    assert visible(ahead).all()
    assert head[1] < pelvis[1] and left_hand[0] < -0.1 and right_hand[0] > 0.1
    assert after(2, 0.5)[0, 0] < -0.1
    assert not visible(after(-2, 0)).any()
