"""Joint and speed limits, and what stops the body in the simulator and in the learned models."""

import math

import numpy as np
import pytest
import torch
from conftest import make
from hypothesis import given
from hypothesis import strategies as st

from lwm_gym.body.camera import Camera
from lwm_gym.body.kinematics import mje
from lwm_gym.body.limits import MAX_STEP, limit_actions
from lwm_gym.body.poses import STANDING, actions_along, euler_to_matrix, integrate, mirror, transform, unpack
from lwm_gym.body.skeleton import HEAD
from lwm_gym.body.success import gaze_error, is_success
from lwm_gym.importers.mocap.files import read_motion
from lwm_gym.sim.actor import act_out
from lwm_gym.sim.contacts import RADIUS
from lwm_gym.sim.homes import make_home
from lwm_gym.world_models.reproject.memory import gather_discs, make_entries
from lwm_gym.world_models.reproject.stopping import MARGIN, _slide

SEEDS = st.integers(0, 2**32 - 1)
HEAD_YAW = 3 + 3 * HEAD + 2
MODELS = ["sim", "reproject", "peva-mini"]


def wild_actions(seed, frames=4):
    return torch.tensor(np.random.default_rng(seed).uniform(-2, 2, (2, frames, 48)), dtype=torch.float32)


def repeated(frames, x=0.0, y=0.0, z=0.0):
    return torch.tensor([x, y, z] + [0.0] * 45).repeat(1, frames, 1)


def begin(model, number=0, **settings):
    """A model, its state and the task, facing a piece of furniture."""
    env = make(action_mode="joint", world_model=model, tasks="reach", split="val", cost="pixel", **settings).unwrapped
    env.reset(seed=0, options={"task": number})
    return env.dynamics.world_model, env.episode_state.situation.state, env.task


def assert_same_poses(first, second):
    torch.testing.assert_close(unpack(first), unpack(second), atol=2e-3, rtol=0)


@given(SEEDS)
def test_limited_actions_are_within_the_limits_and_the_same_frame_by_frame(seed):
    actions = wild_actions(seed)
    limited = limit_actions(STANDING[None], actions)
    path = integrate(STANDING, limited)
    assert limited[..., :3].norm(dim=-1).max() <= MAX_STEP + 1e-5
    assert_same_poses(limit_actions(STANDING[None], limited), limited)
    assert_same_poses(limit_actions(path[:, 1], actions[:, 2:]), limited[:, 2:])


def assert_unaltered(poses):
    for motion in (poses, mirror(poses)):
        actions = actions_along(motion)[:, None]
        assert torch.equal(limit_actions(motion[:-1], actions), actions)


def test_the_actors_motion_is_not_altered():
    assert_unaltered(act_out(make_home(0), 240, np.random.default_rng(0)))


def test_recorded_motion_is_not_altered(mocap):
    for path in sorted(mocap.glob("test/*.bvh"))[::4]:
        assert_unaltered(read_motion(path).resample())


@pytest.mark.parametrize("name", MODELS)
def test_the_head_turns_backwards_only_in_an_unconstrained_model(name):
    actions = repeated(8)
    actions[..., HEAD_YAW] = math.pi / 8
    turns = []
    for constrained in (None, False):
        model, state, _ = begin(name, constrained=constrained)
        turns.append(math.degrees(gaze_error(model.move(state, actions).poses[0, -1], state.pose[0])))
    assert turns[0] < 90
    assert turns[1] > 179


def test_success_counts_the_gaze_that_mje_is_blind_to():
    turned = STANDING.clone()
    turned[HEAD_YAW] = 0.5
    assert mje(turned, STANDING).max() < 1e-6
    assert not is_success(Camera(), turned, STANDING)
    turned[HEAD_YAW] = 0.3
    assert is_success(Camera(), turned, STANDING)


def test_no_motion_leaves_the_simulated_home_or_enters_a_solid():
    model, state, task = begin("sim")
    home = make_home(task.home)

    @given(SEEDS)
    def check(seed):
        moved = model.move(state, wild_actions(seed, frames=8))
        pelvis = transform(moved.poses, task.origin)[..., :3].numpy()
        assert home.clearance(pelvis).min() > RADIUS - 1e-3
        assert pelvis[..., 2].min() > RADIUS - 1e-3
        assert_same_poses(integrate(state.pose, moved.joint_actions), moved.poses)

    check()


def test_the_simulated_body_slides_along_the_floor_and_info_reports_it():
    env = make(action_mode="joint", world_model="sim", tasks="walk", split="val", cost="pixel")
    assert not env.reset(seed=0, options={"task": 2})[1]["contact"]
    infos = [env.step(repeated(1, x=0.02, z=-0.5)[0, 0].numpy())[-1] for _ in range(3)]
    assert [infos[0]["contact"], infos[-1]["contact"]] == [False, True]
    assert infos[-1]["joint_actions"][0, :3] == pytest.approx([0.02, 0, 0], abs=0.015)


@given(st.floats(-1.2, 1.2), st.floats(0.2, 1.5))
def test_a_disc_takes_only_the_motion_into_it(heading, speed):
    wall = np.array([[1.0, 0, 0, -1, 0, 0, 50]])
    step = speed * np.array([math.cos(heading), math.sin(heading), 0])
    path = np.arange(17)[:, None, None] * step + np.zeros((3, 3))
    shifts = np.zeros((16, 3))
    hits = np.zeros((16, 4, 5))
    _slide(wall, path, shifts, hits)
    assert path[-1, 0] + shifts[-1] == pytest.approx([1 - MARGIN, 16 * step[1], 0], abs=1e-3)
    assert hits[-1].any()


@pytest.mark.parametrize("name", MODELS[1:])
def test_a_learned_model_stops_at_what_it_has_seen_and_not_at_what_it_has_not(name):
    ahead = repeated(16, x=0.2)
    gaps = []
    for number in range(5):
        model, state, _ = begin(name, number)
        truth = begin("sim", number)
        moved = model.move(state, ahead)
        assert_same_poses(integrate(state.pose, moved.joint_actions), moved.poses)
        assert not model.move(state, -ahead).contacts.any()
        assert not model.with_constraints(False).move(state, ahead).contacts.any()
        gaps.append(abs(moved.poses[0, -1, 0] - truth[0].move(truth[1], ahead).poses[0, -1, 0]))
    assert np.median(gaps) < 0.5  # of 3.2 m


def test_imagined_frames_stop_nothing_and_a_nearer_view_overrules_a_false_surface():
    _, state, _ = begin("reproject")
    (memory,) = state.latent
    seen = memory.keyframes

    def discs_with(imagined, metres_back, nearness):
        origins = seen.origins - metres_back * seen.axes[..., 2]
        nearness = torch.full_like(seen.nearness, nearness)
        parts = (seen.images, nearness, torch.ones_like(nearness), seen.descriptors, origins, seen.axes)
        return gather_discs([memory.add(make_entries(seen.place(memory.lens, *parts, imagined), imagined))])[0]

    def near_the_axis(discs):
        spot = (seen.origins + 0.2 * seen.axes[..., 2]).numpy()
        return (np.linalg.norm(discs[:, :3] - spot, axis=1) < 0.1).sum()

    assert np.array_equal(discs_with(True, 0.1, 1.0), gather_discs([memory])[0])
    assert near_the_axis(discs_with(False, -0.1, 10.0)) > 0
    assert near_the_axis(discs_with(False, 0.3, 2.0)) == 0


def test_gradients_pass_through_limits_and_contact():
    model, state, _ = begin("reproject")
    actions = repeated(16, x=0.2)
    actions[..., HEAD_YAW] = 0.2
    moved = model.move(state, actions.requires_grad_())
    (moved.poses[0, -1, 0] + euler_to_matrix(moved.poses[0, -1, HEAD_YAW - 2 : HEAD_YAW + 1]).sum()).backward()
    assert moved.contacts.any()
    assert actions.grad.isfinite().all()
    assert actions.grad[0, :, HEAD_YAW].abs().max() < 0.1 < actions.grad[0, :, HEAD_YAW - 2].abs().max()  # roll is free
    assert actions.grad[0, 0, 0].abs() < 0.9  # a free body's is 1
