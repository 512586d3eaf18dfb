"""World models' states: memory, picture sizes, gradients, latents, and poses as reached."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from conftest import ROOT, lwm, make, play, same
from hypothesis import given
from hypothesis import strategies as st

import lwm_gym
from lwm_agents import CEMAgent, RefineAgent, UnconditionedAgent
from lwm_gym import Lookahead, Objective, Scorer, WorldModel, imagine, joint_action, waypoint_action
from lwm_gym.body.poses import actions_along, relative, transform
from lwm_gym.core.batched import Batched
from lwm_gym.core.images import resize
from lwm_gym.core.scatter import sum_at
from lwm_gym.datasets.dataset import Dataset, Header
from lwm_gym.envs import lookahead
from lwm_gym.evaluation.episodes import run_episode
from lwm_gym.importers.replay import record_actor
from lwm_gym.objectives.rotation import RotationCost
from lwm_gym.policy.encoder import ContextEncoder
from lwm_gym.policy.lifting import JointLifting
from lwm_gym.sim.homes import UNSEEN_HOMES, make_home
from lwm_gym.sim.render import render
from lwm_gym.world_models.base import Trajectory
from lwm_gym.world_models.reproject import memory
from lwm_gym.world_models.reproject.depth import DepthNet
from lwm_gym.world_models.simulator import Simulator

LEARNED = ["reproject", "peva-mini"]


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    dataset = Dataset.create(tmp_path_factory.mktemp("unseen"), Header())
    for number in range(6):
        record_actor(dataset, 7, number, 60, UNSEEN_HOMES)
    return dataset.folder


def psnr(first, second):
    return -10 * np.log10(np.square(first / 255 - second / 255).mean() + 1e-10)


def turning(pose, yaws):
    """Joint-mode actions that turn on the spot through the headings `yaws`, from 0."""
    frames = torch.zeros(len(yaws), 6)
    frames[:, 5] = torch.as_tensor(yaws)
    return joint_action(actions_along(transform(torch.cat([0 * pose[:3], pose[3:]]).expand(len(yaws), -1), frames)))


def keyframes(state):
    memories = state.latent if isinstance(state.latent, tuple) else state.latent.memories
    return memories[0].keyframes


@pytest.mark.parametrize("model", LEARNED)
def test_the_first_view_is_still_there_after_nearly_a_circle_or_a_walk_and_back(model, unseen):
    """Neither route ends at the very first camera, so the picture is not merely copied."""
    env = make(action_mode="joint", world_model=model, tasks=unseen, goal_deadline=64)
    first = env.reset(seed=0)[0]["image"]
    pose = env.unwrapped.task.poses[-1]
    walk = pose.repeat(17, 1)
    walk[:, :2] += (2 - torch.linspace(-2, 1.98, 17).abs())[:, None] * torch.stack([pose[5].cos(), pose[5].sin()])
    for actions in (turning(pose, np.linspace(0, 2 * np.pi - 0.01, 41)), joint_action(actions_along(walk))):
        env.reset(seed=0)
        views = [env.step(action)[0]["image"] for action in actions]
        assert psnr(views[-1], first) > 25 > psnr(views[len(views) // 2], first)


def test_what_peva_mini_made_up_stays_where_it_was_put(unseen):
    env = make(action_mode="joint", tasks=unseen, goal_deadline=64)
    env.reset(seed=0)
    yaws = np.r_[np.linspace(0, 3, 11), np.linspace(2.7, 0, 10), np.linspace(0.3, 3, 10)]
    views = [env.step(action)[0]["image"] for action in turning(env.unwrapped.task.poses[-1], yaws)]
    assert psnr(views[9], views[-1]) > 30
    assert keyframes(env.unwrapped.episode_state.situation.state).imagined.any()


def test_a_full_memory_drops_repeats_and_keeps_the_only_view_of_a_place(unseen, monkeypatch):
    monkeypatch.setattr(memory, "CAPACITY", 8)
    env = make(action_mode="joint", world_model="sim", tasks=unseen, goal_deadline=64)
    ahead = Lookahead(env, world_model="reproject")
    observation = env.reset(seed=0)[0]
    outlook = ahead.observe(observation)
    yaws = np.r_[np.linspace(0, 3, 5), 3 + 0.1 * np.sin(np.arange(1, 20))]
    for action in turning(env.unwrapped.task.poses[-1], yaws):
        outlook = ahead.observe(env.step(action)[0], outlook)
    assert len(keyframes(outlook.situation.state)) == 8
    back = replace(outlook.situation.state, pose=relative(env.unwrapped.task.poses[-1:], env.unwrapped.task.origin))
    view = ahead.dynamics.world_model.decode([back])[0, 0].permute(1, 2, 0).numpy() * 255
    assert psnr(view, observation["image"]) > 22


def test_history_reaches_the_model_and_the_agent_and_leaves_the_task_the_same():
    short, long = (make(world_model="reproject", history=history) for history in (0, 12))
    few, many = (env.reset(seed=0, options={"task": 3})[0] for env in (short, long))
    assert same(few["goal_image"], many["goal_image"]) and same(few["past_images"], many["past_images"][..., -9:])
    assert many["past_images"].shape == (64, 64, 3 * 15)
    assert len(keyframes(long.unwrapped.episode_state.situation.state)) > 8
    assert len(keyframes(Lookahead(long).observe(many).situation.state)) > 8


def test_an_agent_remembers_an_episode_and_forgets_it_with_the_next(mode):
    env = make(action_mode=mode, world_model="sim")
    agent = CEMAgent(env, 0, world_model="reproject", samples=2, iterations=1)
    play(env, agent, options={"task": 0})
    assert len(keyframes(agent._outlooks[0][agent.lookahead].situation.state)) > 8
    observation = env.reset(seed=1)[0]
    agent.act(observation)
    remembered = keyframes(agent._outlooks[0][agent.lookahead].situation.state)
    assert remembered.images.equal(keyframes(agent.lookahead.observe(observation).situation.state).images)


@pytest.mark.parametrize("model", LEARNED)
def test_a_large_picture_beats_the_enlarged_small_one_by_3_db(model, unseen):
    envs = [
        make(action_mode="joint", world_model=name, tasks=unseen, image_size=size, cost="pixel")
        for name, size in ((model, 64), (model, 224), ("sim", 224))
    ]
    gains = []
    for seed in range(12):
        frames = []
        for env in envs:
            env.reset(seed=seed)
            frames.append(env.step(joint_action(env.unwrapped.task.actions[0]))[0]["image"])
        enlarged = resize(torch.from_numpy(frames[0]).permute(2, 0, 1), 224, "bicubic").permute(1, 2, 0).numpy()
        gains.append(psnr(frames[1], frames[2]) - psnr(enlarged, frames[2]))
    assert np.mean(gains) > 3


@pytest.mark.parametrize("model", [*LEARNED, "sim"])
@pytest.mark.parametrize("size", [101, 512])
def test_tasks_are_drawn_again_at_any_size_and_the_video_keeps_it(model, size, unseen):
    env = make(action_mode="joint", world_model=model, tasks=unseen, image_size=size, goals=1, render_mode="rgb_array")
    observation = env.reset(seed=0)[0]
    task = env.unwrapped.task
    alone = render(make_home(task.home), task.camera, size, task.poses[-1])[0]
    assert (alone != task.images[-1]).float().mean() < 1e-3  # a batch rounds a few pixels differently on some CPUs
    after = env.step(np.zeros(48))[0]
    assert after in env.observation_space and psnr(after["image"], observation["image"]) > 35
    assert env.render().shape[0] == max(size, 288) + 40


def test_a_model_with_one_size_refuses_another():
    with pytest.raises(ValueError, match="draws only at 64 px"):
        make(world_model=Stateless(), image_size=224)
    with pytest.raises(ValueError, match="image_size must be"):
        make(image_size=10**5)


@pytest.mark.parametrize("cost", ["rotation", "pixel"])
@pytest.mark.parametrize(("mode", "steps"), [("joint", 1), ("waypoint", 1), ("waypoint", 2)])
@pytest.mark.parametrize("model", LEARNED)
def test_finite_differences_agree_with_the_gradient(model, mode, steps, cost):
    env = make(action_mode=mode, world_model=model, cost=cost, goals=1, goal_horizon=8 * steps)
    observation = env.reset(seed=0, options={"task": 1})[0]
    generator = torch.Generator().manual_seed(0)
    if mode == "joint":
        plan = torch.from_numpy(joint_action(0.7 * env.unwrapped.task.actions)).flatten()
    else:
        plan = torch.tensor([0.0, 0.35, 0.05, 0.0, 0.2, 0.3, -0.2, 0.3] * steps)
    directions = torch.nn.functional.normalize(torch.randn(12, len(plan), generator=generator), dim=1)
    (gradient,) = torch.autograd.grad(Scorer(env, observation, 0, common_noise=True)(plan.requires_grad_()[None]), plan)
    errors = []
    for step in (1e-3, 3e-4, 1e-4, 3e-5):  # a long step crosses the cost's kinks, and a short one drowns in rounding
        nudged = torch.cat([plan + step * directions, plan - step * directions]).detach()
        ahead, behind = Scorer(env, observation, 0, common_noise=True)(nudged).reshape(2, -1)
        slopes = (ahead - behind) / (2 * step)
        errors.append(np.linalg.norm(slopes - (directions @ gradient).numpy()) / np.linalg.norm(slopes))
    assert min(errors) < 0.1


def test_the_gradient_reaches_a_hand_that_is_in_view():
    env = make(action_mode="joint", world_model="reproject", cost="pixel", goals=1, tasks="errands")
    hands = slice(3 + 3 * 7, None)
    sizes = []
    for task in (0, 2, 4, 6):
        observation = env.reset(seed=0, options={"task": task})[0]
        plan = torch.from_numpy(joint_action(env.unwrapped.task.actions))[None].requires_grad_()
        Scorer(env, observation)(plan).sum().backward()
        sizes.append(float(plan.grad[..., hands].abs().max()))
    assert max(sizes) > 1e-3 and np.isfinite(sizes).all()


@pytest.mark.parametrize(
    "settings", [{"world_model": "sim"}, {"cost": lambda images, goal: images.float().mean((1, 2, 3))}]
)
def test_a_part_without_gradients_says_so(settings):
    env = make(goals=1)
    with pytest.raises(ValueError, match="no gradient through"):
        Scorer(env, env.reset(seed=0)[0], **settings)(torch.zeros(1, 8, requires_grad=True))


class Stateless:
    image_size, context_frames, camera = 64, 2, Simulator().camera

    def predict(self, context, actions, noise, fidelity):
        steps = torch.arange(1, actions.shape[1] + 1, dtype=torch.uint8)[-1 if fidelity == "fast" else 0 :]
        return (context.images[:, -1:] + steps[:, None, None, None]).expand(len(actions), -1, -1, -1, -1)


@pytest.mark.parametrize("model", [*LEARNED, "sim", Stateless()])
def test_the_second_action_of_a_fast_plan_sees_the_body_move(model):
    seen = []

    class Walk(JointLifting):
        context_frames = 4

        def lift(self, context, actions, noise):
            seen.append(context)
            return torch.nn.functional.pad(torch.full((len(actions), 8, 1), 0.05), (0, 47))

    env = make(world_model=model, policy=Walk(8), goals=1, goal_horizon=16)
    observation = env.reset(seed=0)[0]
    Lookahead(env).score(Lookahead(env).observe(observation), torch.zeros(1, 2, 8, 48), 0, "waypoint")
    imagined = imagine(env, 1)
    imagined.reset(options={"observation": observation})
    imagined.step(np.zeros((1, 8, 48)))
    imagined.step(np.zeros((1, 8, 48)))
    for context in (seen[1], seen[3]):
        assert context.poses[0, :, 0].tolist() == pytest.approx([-0.15, -0.1, -0.05, 0], abs=1e-3)
        assert len(context.images[0].unique(dim=0)) == 4


def test_a_plan_restores_observes_and_encodes_once(monkeypatch):
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: counts.update([name]) or original(*args))

    env = make(action_mode="joint")
    observation = env.reset(seed=0)[0]
    for owner, name in (
        (lookahead, "restore"),
        (ContextEncoder, "tokens"),
        (DepthNet, "forward"),
        (RotationCost, "prepare"),
    ):
        count(owner, name)
    CEMAgent(env, 0, samples=4, search_mode="waypoint", waypoints="pelvis+head").act(observation)
    assert counts == {"restore": 1, "tokens": 1, "forward": 1, "prepare": 1}


def test_caution_does_not_depend_on_how_the_cost_is_wrapped():
    default = make(goals=1, world_model="sim").unwrapped.dynamics.objective
    costs = []
    for cost, caution in ((default, None), (lambda images, goal: default(images, goal), None), (default, 0)):
        env = make(goals=1, world_model="sim", cost=cost)
        agent = CEMAgent(env, 0, samples=16, iterations=1, caution=caution)
        agent.act(env.reset(seed=0)[0])
        costs.append(agent.trace[0].costs)
    assert costs[1] == pytest.approx(costs[0], rel=0.05) and costs[2] != pytest.approx(costs[0], rel=0.05)


def test_a_reset_mask_leaves_the_other_rows_going(mode):
    env = make(action_mode=mode, world_model="reproject", goal_horizon=16)
    first, second = (env.reset(seed=seed)[0] for seed in (0, 1))
    masked, unbroken, fresh = (imagine(env, 3) for _ in range(3))
    actions = masked.prior.sample(np.random.default_rng(0), 3) / 3
    for imagined in (masked, unbroken):
        imagined.reset(seed=0, options={"observation": first})
        stepped = imagined.step(actions)[0]
    mask = np.array([False, True, False])
    observations, info = masked.reset(options={"observation": second, "reset_mask": mask})
    assert same(info["_cost"], mask)
    for key, value in observations.items():
        assert same(value[1], second[key]) and same(value[~mask], stepped[key][~mask])
    fresh.reset(options={"observation": second})
    for imagined in (masked, unbroken, fresh):
        imagined.np_random = np.random.default_rng(1)  # the same noise for the policy
    rewards = [imagined.step(actions)[1] for imagined in (masked, unbroken, fresh)]
    assert rewards[0] == pytest.approx(np.where(mask, rewards[2], rewards[1]), abs=1e-3)


class Walled(Simulator):
    """Nothing passes 0.3 m ahead of the start."""

    def move(self, state, joint_actions):
        poses = WorldModel.move(self, state, joint_actions).poses
        contacts = poses[..., 0] > 0.3
        poses = torch.cat([poses[..., :1].clamp_max(0.3), poses[..., 1:]], -1)
        return Trajectory(
            poses, actions_along(torch.cat([state.pose.expand(len(poses), -1)[:, None], poses], 1)), contacts
        )


def test_the_env_follows_the_poses_that_the_model_reached():
    env = make(action_mode="joint", world_model=Walled())
    env.reset(seed=0)
    steps = [env.step(joint_action([0.2] + [0] * 47)) for _ in range(3)]
    assert steps[-1][0]["odometry"][0] == pytest.approx(0.3)
    assert steps[-1][-1]["collision"] and abs(steps[-1][-1]["joint_actions"][0, 0]) < 0.05


class Effort(Objective):
    needs_pictures = False

    def final_cost(self, rollout, goal):
        return rollout.poses[:, -1, :3].norm(dim=1)

    def running_costs(self, rollout, goal):
        return rollout.joint_actions[..., :3].norm(dim=-1)


def test_running_costs_add_up_over_a_plan_and_come_off_the_reward():
    env = make(cost=Effort(), world_model="sim", goals=1, goal_horizon=16)
    observation = env.reset(seed=0)[0]
    action = waypoint_action(pelvis=(0, 0.45))
    (cost,) = Scorer(env, observation)(np.tile(action, (1, 2)))
    steps = [env.step(action) for _ in range(2)]
    walked = sum(np.linalg.norm(step[-1]["joint_actions"][:, :3], axis=1).sum() for step in steps)
    assert cost == pytest.approx(walked + steps[-1][-1]["cost"], rel=0.03)
    assert -sum(step[1] for step in steps) == pytest.approx(walked + steps[-1][-1]["cost"], rel=1e-4)


def latent_example():
    """The class in the docs, as a user would copy it."""
    page = (ROOT / "docs/extending.md").read_text()
    return next(block.split("```")[0] for block in page.split("```python\n") if "class Colours" in block)


def test_the_docs_latent_model_is_planned_in_by_cem_and_has_no_pictures():
    names = {"__name__": "example"}
    exec(latent_example(), names)
    model = names["Colours"]()
    env = make(action_mode="joint", world_model="sim", goals=1)
    with pytest.raises(ValueError, match="cost='latent'"):
        CEMAgent(env, world_model=model)
    with pytest.raises(ValueError, match="give it to a planner"):
        make(world_model=model)
    agent = CEMAgent(env, 0, world_model=model, cost="latent", search_mode="waypoint")
    agent.act(env.reset(seed=0)[0])
    assert agent.trace[-1].costs.min() < np.median(agent.trace[0].costs)
    RefineAgent(env, 0, world_model=model, cost="latent", samples=4, iterations=3).act(env.reset(seed=0)[0])


PLUGINS = """
import numpy as np, torch
from lwm_gym.core.prior import Prior
from lwm_gym.world_models.simulator import Simulator

class Small(Simulator):
    def __init__(self):
        super().__init__(48)
    def at_size(self, image_size):
        return self

def brightness(images, goal):
    return (images.float().mean((1, 2, 3)) - goal.float().mean()).abs()

class Glide:
    frames, context_frames, prior = 8, 1, Prior(np.zeros(2), np.ones(2))
    def lift(self, context, actions, noise):
        return torch.nn.functional.pad(0.1 * actions, (0, 46))[:, None].repeat(1, 8, 1)
"""


def test_the_command_line_takes_a_model_a_cost_and_a_policy_from_a_file(tmp_path, capsys):
    (file := tmp_path / "mine.py").write_text(PLUGINS)
    job = [
        f"eval --num-tasks 1 --world-model {file}:Small --cost {file}:brightness --policy {file}:Glide --out",
        tmp_path / "a",
    ]
    lwm(*job, f"--agent cem,samples=2,iterations=1,world_model={file}:Small,cost={file}:brightness")
    assert "mine.py" in capsys.readouterr().out
    file.write_text(PLUGINS.replace("0.1 *", "0.2 *"))
    with pytest.raises(SystemExit):
        lwm(*job)
    assert "another cost file digest" in capsys.readouterr().err
    for name, message in (
        (f"{file}:Smal", "Did you mean 'Small'"),
        (f"{tmp_path}/no.py:Small", "no file"),
        (f"{file}:Glide", "lacks"),
    ):
        with pytest.raises((ValueError, OSError), match=message):
            make(world_model=name)


def test_calls_are_counted_where_they_are_made():
    class Shooting:
        model_calls = 0  # which it never zeroes

        def __init__(self, env):
            self.imagined = lwm_gym.imagine(env, 4)

        def reset(self, seed=None):
            pass

        def act(self, observation):
            self.imagined.reset(options={"observation": observation})
            for _ in range(2):
                self.imagined.step(np.zeros((4, 8)))
            self.model_calls += 4
            return np.zeros(8)

    env = make(world_model="sim", goals=2)
    task = env.unwrapped.tasks.sample(np.random.default_rng(0))
    for agent, calls in ((Shooting(env), 4), (UnconditionedAgent(env), 0)):
        assert [run_episode(env, agent, "", task, 0, 0).model_calls for _ in range(2)] == [calls] * 2


@dataclass(frozen=True)
class Record(Batched):
    own: torch.Tensor
    shared: torch.Tensor
    names: tuple
    setting: str


@given(st.integers(2, 6), st.data())
def test_cutting_a_batch_and_joining_it_again_changes_nothing(count, data):
    record = Record(torch.arange(count), torch.ones(1, 2), tuple(range(count)), "same")
    cut = data.draw(st.integers(1, count - 1))
    joined = Record.join([record.rows(slice(cut)), record.rows(list(range(cut, count)))])
    assert joined.own.equal(record.own) and joined.shared.equal(torch.ones(count, 2))
    assert (joined.names, joined.setting, len(joined)) == (record.names, "same", count)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=12))
def test_sums_by_index_are_bin_counts(cells):
    values = torch.arange(2.0 * len(cells)).view(2, -1)
    expected = [np.bincount(cells, row, 5) for row in values.numpy()]
    assert sum_at(values, torch.tensor(cells), 5).numpy() == pytest.approx(np.array(expected))
