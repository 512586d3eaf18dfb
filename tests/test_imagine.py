import numpy as np
import pytest
from conftest import make, same

from lwm_agents import CEMAgent
from lwm_gym import imagine, joint_action
from lwm_gym.core.noise import normal
from lwm_gym.policy.lifting import JointLifting


@pytest.mark.parametrize("world_model", ["peva-mini", "sim"])
def test_planning_leaves_the_next_step_unchanged(mode, world_model):
    env, twin = (make(action_mode=mode, world_model=world_model) for _ in range(2))
    observation, untouched = env.reset(seed=0)[0], twin.reset(seed=0)[0]
    action = CEMAgent(env, seed=0, samples=8, iterations=2).act(observation)
    assert same(observation, untouched)
    assert same(env.step(action), twin.step(action))


def test_it_is_a_vector_env_on_the_same_weights(mode):
    env = make(action_mode=mode)
    imagined = imagine(env, 70)  # more than one chunk
    assert imagined.dynamics.world_model.weights is env.unwrapped.dynamics.world_model.weights
    observation, real_info = env.reset(seed=0)
    batch, start = imagined.reset(seed=0, options={"observation": observation})
    assert same({key: value[69] for key, value in batch.items()}, observation)
    assert start["cost"] == pytest.approx(real_info["cost"])
    batch, rewards, terminated, _, info = imagined.step(imagined.prior.sample(np.random.default_rng(0), 70))
    assert batch in imagined.observation_space
    assert rewards == pytest.approx(start["cost"] - info["cost"])
    assert info["joint_actions"].shape == (70, imagined.frames_per_step, 48)
    assert terminated.tolist() == [mode == "waypoint"] * 70


def test_its_noise_is_not_the_envs():
    class Noisy(JointLifting):
        def lift(self, context, actions, noise):
            return 0.1 * normal(noise, 1, 48)

    env = make(policy=Noisy())
    imagined, action = imagine(env, 2), np.zeros(48)
    imagined.reset(seed=0, options={"observation": env.reset(seed=0, options={"task": 0})[0]})
    first, second = imagined.step([action] * 2)[-1]["joint_actions"]
    real = env.step(action)[-1]["joint_actions"]
    assert min(np.abs(a - b).mean() for a, b in ((first, second), (first, real), (second, real))) > 0.05


def test_an_observation_is_enough_to_restart_a_learned_model():
    env, other = (make(action_mode="joint", world_model="reproject") for _ in range(2))
    imagined = imagine(other, 1)
    imagined.reset(options={"observation": env.reset(seed=0)[0]})
    for action in joint_action(env.unwrapped.task.actions[:6]):
        assert np.abs(imagined.step(action[None])[0]["image"][0].astype(int) - env.step(action)[0]["image"]).max() <= 1


@pytest.mark.parametrize("world_model", ["peva-mini", "reproject", "sim"])
def test_the_true_motion_costs_less_than_standing_still_in_one_jump(world_model):
    env = make(action_mode="joint", goals=1)
    imagined, wins = imagine(env, 2, world_model=world_model, frames_per_step=8), 0
    assert imagined.oracle == (world_model == "sim")
    for task in range(10):
        imagined.reset(seed=0, options={"observation": env.reset(options={"task": task})[0]})
        truth = joint_action(env.unwrapped.task.actions)
        true_cost, still_cost = imagined.step(np.stack([truth, 0 * truth]))[-1]["cost"]
        wins += true_cost < still_cost
    assert wins >= 8


def test_bad_starts_are_refused():
    env = make()
    stale = env.reset(seed=0)[0]
    env.step(np.zeros(8))
    with pytest.raises(ValueError, match="latest observation"):
        imagine(env, 2, world_model="sim").reset(options={"observation": stale})
    with pytest.raises(ValueError, match="starts from an observation"):
        imagine(env, 2).reset()
    with pytest.raises(ValueError, match="'image'"):
        imagine(env, 2).reset(options={"observation": stale | {"image": stale["image"] / 255}})
    with pytest.raises(ValueError, match="num_envs"):
        imagine(env, 10**6)
