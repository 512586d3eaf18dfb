"""Finding the goal image's camera, the arms that it shows and the way there; and the planners that use gradients."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import make, play
from hypothesis import given
from hypothesis import strategies as st

from lwm_agents import CEMAgent, CMAAgent, GradientAgent, ICEMAgent, MPPIAgent, RefineAgent
from lwm_gym import Objective, Scorer, check_agent
from lwm_gym.body.camera import Camera
from lwm_gym.body.kinematics import head_frame, joint_positions
from lwm_gym.body.poses import STANDING, euler_to_matrix
from lwm_gym.body.skeleton import DEFAULT_OFFSETS, LEAVES, LEFT_HAND, RIGHT_HAND
from lwm_gym.body.success import SUCCESS_HAND
from lwm_gym.core.noise import seeded_noise
from lwm_gym.loading.registry import HEAD_POLICIES
from lwm_gym.locating import sweep
from lwm_gym.locating.hands import place_arms, reach
from lwm_gym.objectives.base import NoCost
from lwm_gym.objectives.located import LocatedCost
from lwm_gym.objectives.rotation import RotationCost
from lwm_gym.policy.motions import end_in, move_head
from lwm_gym.sim.arms import draw_arms, render_arms
from lwm_gym.sim.homes import make_home
from lwm_gym.sim.render import render_depth

SEEDS = st.integers(0, 2**31)


def suite(name, **settings):
    return make(action_mode="joint", world_model="sim", tasks=name, split="val", **settings)


def reaching(hand, wrist):
    return reach(STANDING[None], DEFAULT_OFFSETS, torch.tensor([hand]), wrist[None], torch.zeros(1))[0]


@given(SEEDS, st.sampled_from([RIGHT_HAND, LEFT_HAND]), st.floats(0.2, 0.53))
def test_an_arm_reaches_any_point_within_its_length_and_nothing_else_moves(seed, hand, metres):
    direction = torch.nn.functional.normalize(torch.randn(3, generator=torch.Generator().manual_seed(seed)), dim=0)
    before = joint_positions(STANDING)
    wrist = before[hand - 2] + metres * direction
    after = joint_positions(reaching(hand, wrist))
    others = [joint for joint in range(15) if joint not in (hand - 1, hand)]
    assert (after[hand] - wrist).norm() < 5e-3 and torch.allclose(after[others], before[others], atol=1e-5)


@given(SEEDS)
def test_an_eased_path_ends_where_it_is_told_and_begins_as_it_did(seed):
    generator = torch.Generator().manual_seed(seed)
    path = STANDING + 0.2 * torch.randn(1, 8, 48, generator=generator)
    end = STANDING + 0.3 * torch.randn(1, 48, generator=generator)
    eased = joint_positions(end_in(path, end))
    moved = (eased - joint_positions(path)).norm(dim=-1).mean(-1)[0]
    assert torch.allclose(eased[:, -1], joint_positions(end), atol=1e-4) and moved[0] < 0.15 * moved[-1]


@given(SEEDS, st.integers(-24, 24), st.integers(-24, 24))
def test_a_swept_camera_scores_the_evidence_in_its_pixels_cells(seed, x, y):
    generator = torch.Generator().manual_seed(seed)
    volume = torch.rand(17, 5, 73, 73, generator=generator)
    colours = torch.rand(12, 3, generator=generator)
    cells = torch.randint(-22, 23, (2, 12, 3), generator=generator)
    expected = torch.zeros(2)
    for turn, pixel in np.ndindex(2, 12):
        forward, left, up = cells[turn, pixel].tolist()
        if max(abs(forward), abs(left)) <= 20 and max(abs(x + forward), abs(y + left)) <= 36:
            cell = volume[min(max(up, -8), 8) + 8, :, 36 + x + forward, 36 + y + left]
            expected[turn] += 2 * cell[3] / (1 + (cell[:3] - colours[pixel]).square().mean() / 0.08**2) - 0.6 * cell[4]
    assert torch.allclose(sweep._score_cameras(volume, colours, cells)[:, 24 + x, 24 + y], expected, atol=1e-4)


def test_the_head_ends_exactly_where_it_is_asked_to_with_the_body_under_it():
    env = suite("look").unwrapped
    env.reset(seed=0)
    places = torch.tensor([[1.0, 0.3, 0.6], [0.0, -0.5, 0.55]])
    axes = euler_to_matrix(torch.tensor([[0.0, 0.2, 0.4], [0.1, 0.0, -1.0]]))
    ends = move_head(HEAD_POLICIES.load("head-mini", env.runtime), env.episode_state.context, places, axes)[:, -1]
    assert torch.allclose(head_frame(ends), torch.cat([places, axes.flatten(1)], 1), atol=1e-4)
    assert ((ends[:, :2] - places[:, :2]).norm(dim=1) < 0.3).all()


@pytest.mark.parametrize(("hand", "wrist"), [(RIGHT_HAND, (0.45, -0.12, 1.45)), (LEFT_HAND, (0.42, 0.2, 1.55))])
def test_the_arm_that_a_picture_shows_is_placed_and_the_other_is_left(hand, wrist):
    truth = reaching(hand, torch.tensor(wrist))
    room = torch.full((3, 64, 64), 0.5)
    picture = draw_arms(room, render_arms(Camera(), 64, truth))
    generator = torch.Generator().manual_seed(0)
    found = place_arms(Camera(), STANDING, DEFAULT_OFFSETS, picture, generator).pose
    misses = (joint_positions(found) - joint_positions(truth)).norm(dim=1)
    assert misses[hand] < SUCCESS_HAND and misses[RIGHT_HAND + LEFT_HAND - hand] < 1e-4
    assert place_arms(Camera(), STANDING, DEFAULT_OFFSETS, room, generator).pose.equal(STANDING)


@pytest.mark.parametrize(("name", "task"), [("walk", 4), ("walk", 23), ("doorway", 2)])
def test_refine_reaches_a_far_goal_in_closed_loop_within_its_budget(name, task):
    env = suite(name)
    agent = RefineAgent(env, 0, world_model="reproject")
    info = play(env, agent, options={"task": task})[-1][3]
    assert info["initial_mje"] > 2 and info["is_success"] and agent.found and not agent.oracle
    assert agent.model_calls == env.unwrapped.model_calls <= 4 * 384


@pytest.mark.parametrize(("task", "glances"), [(1, False), (13, True)])
def test_refine_turns_to_a_goal_and_first_glances_round_if_it_is_out_of_sight(task, glances):
    env = suite("look")
    agent = RefineAgent(env, 0, world_model="reproject")
    info = play(env, agent, options={"task": task})[-1][3]
    assert info["is_success"] and len(agent.iterates[-1].plan) == (4 if glances else 8)


def test_refine_knows_when_the_goal_is_in_another_home_and_keeps_its_budget():
    env = make(action_mode="joint", world_model="reproject", goals=1)
    agent = RefineAgent(env, 0)
    observation = env.reset(seed=0, options={"task": 0})[0]
    agent.plan(observation)
    assert agent.found
    agent.reset(0)
    agent.plan(observation | {"goal_image": env.reset(seed=0, options={"task": 1})[0]["goal_image"]})
    assert agent.found is False and 300 < agent.model_calls <= 384


def test_refine_depends_on_what_a_cost_does_and_not_on_its_type():
    class Leftward(Objective):
        def final_cost(self, rollout, goal):
            return -rollout.poses[:, -1, 1]

    env = make(action_mode="joint", world_model="reproject", goals=1)
    observation = env.reset(seed=0, options={"task": 0})[0]
    rotation = RotationCost(Camera().lens)
    wrapped = RefineAgent(env, 0, cost=lambda images, goal: rotation(images, goal))
    assert np.allclose(wrapped.plan(observation), RefineAgent(env, 0).plan(observation)) and wrapped.found
    agent = RefineAgent(env, 0, cost=Leftward())
    agent.plan(observation)
    assert agent.found is None and agent.iterates[-1].cost < -0.5


def test_refine_explores_to_a_goal_in_the_other_room():
    env = suite("search")
    agent = RefineAgent(env, 0, world_model="reproject")
    assert play(env, agent, options={"task": 24})[-1][3]["is_success"]


@given(SEEDS)
def test_the_located_cost_is_least_at_its_pose_and_rises_all_the_way_from_it(seed):
    generator = torch.Generator().manual_seed(seed)
    goal = STANDING + 0.3 * torch.randn(1, 48, generator=generator)
    away = torch.nn.functional.normalize(torch.randn(3, generator=generator), dim=0)
    ends = goal.repeat(5, 1)
    ends[:, :3] += torch.tensor([0, 0.05, 0.5, 3, 10])[:, None] * away
    score = LocatedCost().aim(Camera(), goal, DEFAULT_OFFSETS[None])
    costs = score.final(SimpleNamespace(poses=ends[:, None]))
    assert costs[0] < 0.01 and (costs.diff() > 0.04).all()


def test_the_located_cost_minds_a_hand_more_if_the_goal_shows_it():
    shown = reaching(RIGHT_HAND, torch.tensor([0.45, -0.12, 1.45]))[None]

    def cost(goal, end):
        return LocatedCost().aim(Camera(), goal, DEFAULT_OFFSETS[None]).final(SimpleNamespace(poses=end[:, None]))

    assert cost(shown, STANDING[None]) > 2 * cost(STANDING[None], shown)


@pytest.mark.parametrize("planner", [CEMAgent, MPPIAgent, ICEMAgent, CMAAgent, GradientAgent])
def test_every_planner_walks_to_a_goal_that_it_located_within_its_budget(planner):
    env = make(world_model="sim", tasks="walk", split="val", goal_deadline=16)
    agent = planner(env, 0, world_model="reproject")
    info = play(env, agent, options={"task": 3})[-1][3]
    assert agent.found and info["mje"] < 0.2 * info["initial_mje"]
    assert agent.model_calls == env.unwrapped.model_calls <= 2 * 384


def test_a_search_with_few_samples_pays_for_locating_in_iterations():
    env = make(world_model="reproject", goals=1)
    agent = CMAAgent(env, 0, samples=4, iterations=96)
    agent.act(env.reset(seed=0, options={"task": 0})[0])
    assert agent.found and len(agent.trace[0].candidates) == 4 and 380 <= agent.model_calls <= 384


@pytest.mark.parametrize("settings", [{"locate": False}, {"cost": "pixel"}, {"samples": 63}])
def test_a_planner_keeps_to_pictures_if_it_is_told_to_or_has_another_cost_or_too_few_calls(settings):
    env = make(world_model="reproject", goals=1)
    agent = CEMAgent(env, 0, **settings)
    agent.act(env.reset(seed=0, options={"task": 0})[0])
    assert agent.found is None and agent.model_calls == 6 * agent.samples


def test_a_scorer_that_locates_ranks_plans_by_how_near_the_goal_they_end():
    env = make(world_model="reproject", goals=1)
    scorer = Scorer(env, env.reset(seed=0, options={"task": 0})[0], seed=0, locate=True)
    plans = scorer.prior.sample(np.random.default_rng(0), 12).clip(-1, 1)
    start = env.unwrapped.episode_state
    errors = []
    for plan in plans:
        env.unwrapped.episode_state = start
        errors.append(env.step(plan[0])[-1]["mje"])
    assert scorer.found and np.corrcoef(scorer(plans), errors)[0, 1] > 0.9
    with pytest.raises(ValueError, match="locating needs"):
        Scorer(env, start.observation(), cost=NoCost(), locate=True)


@pytest.mark.parametrize("hand", [2, 3])
def test_a_hand_clicked_alone_on_a_surface_nearby_touches_it(hand):
    env = make(world_model="sim", tasks="reach", split="val").unwrapped
    misses = []
    for task in (1, 2, 4, 5, 6):  # which face something within 2 m
        env.reset(seed=0, options={"task": task})
        pose = env.task.poses[-1]
        click = (torch.tensor([32, 30]) + 0.5) / 64 - 0.5
        origin, axes = env.camera.extrinsics(pose)
        metres = render_depth(make_home(env.task.home), env.camera, 64, pose)[30, 32]
        action = torch.full((4, 2), -1.0).index_copy(0, torch.tensor([hand]), click[None])
        env.step(action.flatten().numpy())
        wrist = joint_positions(env.episode_state.pose)[LEAVES[hand]]
        misses.append((wrist - origin - metres * axes @ env.camera.lens.unproject(click)).norm())
    assert np.median(misses) < SUCCESS_HAND


def test_reaching_leaves_other_waypoints_to_the_network():
    env = make(world_model="sim", tasks="reach", split="val").unwrapped
    env.reset(seed=0, options={"task": 5})
    actions = torch.tensor([[-1, -1, -1, -1, 0, 0.1, -1, -1], [-1, -1, -1, -1, 0, 0.1, 0.1, 0.1], [-1.0] * 8])
    context = env.policy.encode(env.episode_state.context)
    ours, plain = (one.lift(context, actions, seeded_noise(0, 3)) for one in (env.policy, env.policy.weights))
    assert not torch.allclose(ours[0], plain[0], atol=0.01) and ours[1:].equal(plain[1:])


def test_refine_passes_the_agent_check():
    check_agent(lambda env: RefineAgent(env), make(action_mode="joint", world_model="reproject", goals=1))


def test_gradient_descent_lowers_the_cost_within_its_budget(mode):
    env = make(action_mode=mode, world_model="reproject", goals=1)
    agent = GradientAgent(env, 0, samples=16, iterations=4)
    action = agent.act(env.reset(seed=0, options={"task": 0})[0])
    assert action in env.action_space and agent.model_calls == env.unwrapped.model_calls == 64
    assert agent.iterates[-1].cost < 0.95 * agent.iterates[0].cost


def test_gradient_descent_finds_a_known_minimum_to_a_centimetre():
    class Spot(Objective):
        differentiable = True
        needs_pictures = False

        def final_cost(self, rollout, goal):
            return (rollout.poses[:, -1, :3] - torch.tensor([0.5, -0.3, 0.0])).norm(dim=1)

    env = make(action_mode="joint", world_model="reproject", goals=1, goal_horizon=2, constrained=False)
    observation = env.reset(seed=0)[0]
    agent = GradientAgent(env, 0, cost=Spot(), starts=2)
    agent.act(observation)
    assert agent.iterates[-1].cost < 0.01 < agent.iterates[0].cost


def test_gradient_descent_refuses_a_model_without_gradients():
    with pytest.raises(ValueError, match="no gradient through Simulator"):
        GradientAgent(make(world_model="sim"))
