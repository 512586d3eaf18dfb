"""`SB3Agent` gives a model the observations that it was trained on."""

import gymnasium as gym
import numpy as np
import pytest
from conftest import make
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, VecTransposeImage

from lwm_agents import SB3Agent
from lwm_gym.sb3 import LiftedEgoVecEnv

SETTINGS = {"world_model": "sim", "goals": 2}


def train(algorithm, envs, folder):
    small = {"n_steps": 2, "batch_size": 2, "n_epochs": 1} if algorithm is PPO else {"buffer_size": 4}
    network = {"net_arch": [4], "features_extractor_kwargs": {"cnn_output_dim": 4}}
    model = algorithm("MultiInputPolicy", envs, seed=0, policy_kwargs=network, **small)
    model.learn(2).save(folder / "model")
    return model, {"path": folder / "model.zip", "algorithm": algorithm.__name__}


@pytest.mark.parametrize("algorithm", [PPO, SAC])
@pytest.mark.parametrize("keys", [None, ["poses"]])
def test_vec_normalize_is_applied_or_refused(algorithm, keys, tmp_path):
    transposed = algorithm is SAC  # its buffer needs VecNormalize outermost
    envs = LiftedEgoVecEnv(1, **SETTINGS)
    envs = VecNormalize(VecTransposeImage(envs) if transposed else envs, norm_obs_keys=keys)
    model, saved = train(algorithm, envs, tmp_path)
    envs.save(tmp_path / "statistics.pkl")
    env = make(**SETTINGS)
    with pytest.raises(ValueError, match=r"behind VecNormalize.*vec_normalize="):
        SB3Agent(env, **saved)
    with pytest.raises(ValueError, match=r"VecNormalize.save"):
        SB3Agent(env, **saved, vec_normalize=saved["path"])
    envs.training = False
    envs.seed(3)
    expected = model.predict(envs.reset(), deterministic=True)[0][0]
    observation = env.reset(seed=3)[0]
    action = SB3Agent(env, **saved, vec_normalize=tmp_path / "statistics.pkl").act(observation)
    np.testing.assert_allclose(action, expected, atol=1e-6)
    if keys:
        assert np.abs(SB3Agent(env, **saved, vec_normalize="raw").act(observation) - expected).max() > 1e-4
    else:
        with pytest.raises(ValueError, match="behind VecNormalize"):
            SB3Agent(env, **saved, vec_normalize="raw")


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_model_from_before_some_keys_runs(algorithm, tmp_path):
    keys = ["image", "past_images", "goal_image", "poses", "offsets", "frames_left"]  # those of release 0.2.1
    older = gym.wrappers.FilterObservation(make(**SETTINGS), keys)
    model, saved = train(algorithm, DummyVecEnv([lambda: older]), tmp_path)
    expected = model.predict(older.reset(seed=3)[0], deterministic=True)[0]
    env = make(**SETTINGS)
    np.testing.assert_allclose(SB3Agent(env, **saved).act(env.reset(seed=3)[0]), expected, atol=1e-6)
    with pytest.raises(ValueError, match="other observations"):
        SB3Agent(make(image_size=48, **SETTINGS), **saved)
