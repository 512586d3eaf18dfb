"""Vector envs and Stable-Baselines3."""

import gymnasium as gym
import numpy as np
import pytest
from conftest import make
from gymnasium.vector import AutoresetMode
from stable_baselines3 import PPO, SAC, HerReplayBuffer
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

from lwm_agents import CEMAgent
from lwm_gym import GoalEnv
from lwm_gym.cli.main import main
from lwm_gym.sb3 import LiftedEgoVecEnv


def alike(first, second):
    """Equal up to the rounding that batching brings, which a model magnifies as it feeds on its own frames."""
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        second = [second[key] for key in first]
        first = list(first.values())
    if isinstance(first, list | tuple) or getattr(first, "dtype", None) == np.dtype(object):
        for pair in zip(first, second, strict=True):
            alike(*pair)
    elif first is None or isinstance(first, str):
        assert first == second
    elif np.asarray(first).dtype == np.uint8:
        assert np.abs(first.astype(int) - second).mean() < 1
    else:
        np.testing.assert_allclose(np.float64(first), np.float64(second), atol=0.01)


@pytest.mark.parametrize("autoreset", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("world_model", ["peva-mini", "sim"])
def test_the_native_vector_env_agrees_with_sync(mode, world_model, autoreset):
    settings = {"action_mode": mode, "world_model": world_model, "goals": 2, "goal_deadline": 1, "device": "cpu"}
    # Whether a waypoint's long stride catches a predicted edge can turn on rounding.
    settings["constrained"] = world_model == "sim" or mode == "joint"
    native = gym.make_vec("LiftedEgo-v0", 3, autoreset_mode=autoreset, **settings)
    plain = gym.make_vec("LiftedEgo-v0", 3, "sync", {"autoreset_mode": autoreset}, **settings)
    assert native.metadata["autoreset_mode"] == autoreset and type(native) is not type(plain)
    alike(native.reset(seed=4), plain.reset(seed=4))
    for actions in np.random.default_rng(0).normal(0, 0.03, (6, *native.action_space.shape)):
        alike(native.step(actions), plain.step(actions))


@pytest.mark.parametrize("autoreset", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(("limit", "truncations"), [(1, True), (2, True), (3, False), (-1, False), (None, False)])
def test_the_native_vector_env_truncates_as_sync_does(limit, truncations, autoreset):
    settings = {"world_model": "sim", "goals": 2, "max_episode_steps": limit, "disable_env_checker": True}
    native = gym.make_vec("LiftedEgo-v0", 2, autoreset_mode=autoreset, **settings)
    plain = gym.make_vec("LiftedEgo-v0", 2, "sync", {"autoreset_mode": autoreset}, **settings)
    alike(native.reset(seed=4), plain.reset(seed=4))
    results = [(native.step(actions), plain.step(actions)) for actions in np.zeros((4, 2, 8))]
    for pair in results:
        alike(*pair)
    assert any(ours[3].any() for ours, _ in results) == truncations


def test_a_truncated_episode_needs_a_reset_without_autoreset():
    envs = gym.make_vec("LiftedEgo-v0", 2, world_model="sim", max_episode_steps=1, autoreset_mode="Disabled")
    envs.reset(seed=0)
    assert envs.step(np.zeros((2, 8)))[3].all()
    with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
        envs.step(np.zeros((2, 8)))
    with pytest.raises(ValueError, match="max_episode_steps must be"):
        gym.make_vec("LiftedEgo-v0", 2, max_episode_steps=0)


@pytest.mark.parametrize("limit", [1, 2])
def test_the_sb3_adapter_truncates_as_sb3_does(mode, limit):
    settings = {"action_mode": mode, "world_model": "sim", "goals": 2, "goal_deadline": 1, "max_episode_steps": limit}
    results = []
    for envs in (LiftedEgoVecEnv(2, **settings), make_vec_env("LiftedEgo-v0", 2, env_kwargs=settings)):
        envs.seed(7)
        envs.reset()
        *_, (*step, infos) = (envs.step(np.zeros((2, *envs.action_space.shape))) for _ in range(2))
        assert [info["TimeLimit.truncated"] for info in infos] == [limit == 1] * 2
        results.append([*step, [info["terminal_observation"] for info in infos]])
    alike(*results)


def test_agents_act_on_batches_across_resets(mode):
    envs = gym.make_vec("LiftedEgo-v0", 2, action_mode=mode, world_model="reproject", goals=1, goal_horizon=2)
    agent = CEMAgent(envs, 0, samples=2, iterations=1)
    observations, _ = envs.reset(seed=0)
    for _ in range(6):
        observations = envs.step(agent.act(observations))[0]
    assert agent.model_calls == 2 * 2 * (3 if mode == "waypoint" else 2)


def test_the_sb3_adapter_agrees_with_subprocesses():
    # Rounding decides whether a body catches the rim of a remembered surface, so contacts are left out.
    settings = {"world_model": "reproject", "goals": 2, "device": "cpu", "constrained": False}
    ours = LiftedEgoVecEnv(2, **settings)
    theirs = make_vec_env("lwm_gym:LiftedEgo-v0", 2, 7, env_kwargs=settings, vec_env_cls=SubprocVecEnv)
    ours.seed(7)
    alike(dict(ours.reset()), dict(theirs.reset()))
    for actions in np.random.default_rng(0).normal(0, 0.2, (4, 2, 8)):
        *mine, infos = ours.step(actions)
        *others, other_infos = theirs.step(actions)
        alike(mine, others)
    alike(*([info["terminal_observation"] for info in both] for both in (infos, other_infos)))
    theirs.close()


def test_a_trained_sb3_model_runs_in_eval(tmp_path, capsys):
    PPO("MultiInputPolicy", LiftedEgoVecEnv(2, world_model="sim"), n_steps=2, batch_size=4).learn(4).save(
        tmp_path / "ppo"
    )
    agent = f"sb3,path={tmp_path / 'ppo.zip'},algorithm=PPO"
    main(["eval", "--out", str(tmp_path / "out"), "--world-model", "sim", "--num-tasks", "2", "--agent", agent])
    assert "algorithm=PPO" in capsys.readouterr().out


def test_her_relabels_with_the_envs_own_cost():
    env = GoalEnv(make(action_mode="joint", world_model="sim", goals=1, goal_horizon=4))
    check_env(env)
    observation = env.reset(seed=0)[0]
    images = np.stack([observation["achieved_goal"], observation["desired_goal"]])
    missed, reached = env.compute_reward(images, images[[1, 1]], None)
    assert missed < reached
    model = SAC(
        "MultiInputPolicy", env, buffer_size=40, learning_starts=8, batch_size=4, replay_buffer_class=HerReplayBuffer
    )
    assert model.learn(12)._n_updates == 4
