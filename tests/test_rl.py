"""`lwm rl`, and what makes the env quick for it."""

import subprocess
import sys

import gymnasium as gym
import minari
import numpy as np
import pytest
import timm
import torch
from conftest import lwm, make, same
from diffusers import DDIMScheduler

from lwm_gym.body.kinematics import mje
from lwm_gym.body.poses import integrate
from lwm_gym.networks.diffusion import Diffusion
from lwm_gym.policy.config import PolicyConfig
from lwm_gym.policy.lifting import JOINT_UNITS
from lwm_gym.policy.small_vit import SmallViT, make_encoder
from lwm_gym.tasks import stock
from lwm_gym.tasks.sources import GeneratedTasks


@pytest.mark.parametrize(("algorithm", "mode"), [("PPO", "waypoint"), ("SAC", "joint")])
def test_one_command_trains_an_agent_that_eval_runs(tmp_path, capsys, algorithm, mode):
    command = f"rl train --minutes 0.02 --num-envs 2 --tasks look --algorithm {algorithm} --action-mode {mode} --out"
    lwm(command, tmp_path / "run")
    agent = capsys.readouterr().out.split()[-1]
    lwm("eval --world-model sim --num-tasks 1 --agent", agent, "--out", tmp_path / "out")
    assert "Failed" not in capsys.readouterr().out
    with pytest.raises(SystemExit):
        lwm(command, tmp_path / "run")


def test_an_export_has_every_frame_action_and_error(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    lwm("rl export lwm/test-v0 --agent random --world-model sim --goals 2 --num-tasks 2")
    _, episode = minari.load_dataset("lwm/test-v0").iterate_episodes()
    env = make(action_mode="joint", world_model="sim", goals=2)
    steps = [env.reset(seed=0, options={"task": 1}), *map(env.step, episode.actions)]
    assert len(steps) == 17 and episode.terminations.tolist() == [step[2] for step in steps[1:]]
    assert np.abs(np.stack([step[0]["image"] for step in steps]) / 1 - episode.observations["image"]).mean() < 0.1
    np.testing.assert_allclose([step[-1]["mje"] for step in steps], episode.infos["mje"], atol=1e-3)
    poses = torch.from_numpy(episode.observations["pose"])
    assert mje(integrate(poses[0], torch.from_numpy(episode.actions * JOINT_UNITS).float()), poses[1:]).max() < 1e-3


@pytest.mark.parametrize("number", [0, 1000, stock.SIZE - 1])
@pytest.mark.parametrize("shape", stock.SHAPES)
def test_the_stock_holds_the_numbered_tasks(shape, number):
    (stocked,) = stock.stock_tasks(shape, [number])
    found = GeneratedTasks(shape).sample(np.random.default_rng(), number)
    assert stocked.home == found.home and mje(stocked.goal_poses, found.goal_poses).max() < 0.003
    assert (stocked.goal_images / 1 - found.goal_images).abs().mean() < 1


def test_the_pose_reward_pays_for_a_cost_only_if_one_is_named():
    for settings, has_cost in (({}, False), ({"cost": "rotation"}, True)):
        env = make(world_model="sim", reward="pose", **settings)
        assert ("cost" in env.reset(seed=0)[1]) == ("cost" in env.step(np.zeros(8))[-1]) == has_cost


def test_watching_an_episode_does_not_change_it():
    plain, watched = (make(render_mode=mode) for mode in (None, "rgb_array_list"))
    assert same(plain.reset(seed=1), watched.reset(seed=1))
    for action in np.random.default_rng(0).normal(0, 0.3, (3, 8)):
        ours, theirs = (env.step(action)[0] for env in (plain, watched))
        assert np.abs(ours["past_images"] / 1 - theirs["past_images"]).mean() < 0.1


def test_tensors_give_what_arrays_do():
    results = []
    for tensors in (False, True):
        envs = gym.make_vec("LiftedEgo-v0", 2, world_model="sim", goals=1, tensors=tensors, device="cpu")
        envs.reset(seed=0)
        observation, *outcome, _ = envs.step(torch.zeros(2, 8))
        assert all(torch.is_tensor(part) == tensors for part in (*observation.values(), *outcome))
        results.append([np.asarray(part, np.float32) for part in (*observation.values(), *outcome)])
    assert same(*results)


def test_threads_draw_the_same_pictures():
    envs = gym.make_vec("LiftedEgo-v0", 8, world_model="sim", device="cpu")
    alone = envs.reset(seed=0)[0]["past_images"]
    torch.set_num_threads(3)
    try:
        assert np.abs(envs.reset(seed=0)[0]["past_images"] / 1 - alone).max() <= 1
    finally:
        torch.set_num_threads(1)


def test_a_first_step_imports_no_slow_library_that_it_does_not_use():
    program = "import sys, gymnasium; e = gymnasium.make('lwm_gym:LiftedEgo-v0'); e.reset(); e.step([0] * 8)"
    program += "; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "torch" in modules and not {"timm", "diffusers", "torch._dynamo", "scipy.ndimage", "matplotlib"} & {*modules}


@torch.no_grad()
def test_the_small_encoder_is_timms():
    config = PolicyConfig()
    ours = make_encoder(config.encoder, 64, config.encoder_options)
    theirs = timm.create_model(config.encoder, img_size=64, num_classes=0, **config.encoder_options).eval()
    theirs.load_state_dict(ours.state_dict())
    images = torch.randn(2, 3, 64, 64)
    assert isinstance(ours, SmallViT)
    assert torch.allclose(ours.forward_features(images), theirs.forward_features(images), atol=1e-4)


@pytest.mark.parametrize("steps", [1, 2, 3, 8])
@pytest.mark.parametrize("prediction", ["epsilon", "sample"])
@pytest.mark.parametrize(("length", "betas", "clip"), [(1000, "linear", False), (10, "squaredcos_cap_v2", True)])
def test_few_step_sampling_is_diffusers(length, betas, clip, prediction, steps):
    def denoiser(noisy, t):
        return (0.9 * noisy + t[:, None] / length).sin()

    scheduler = DDIMScheduler(
        length, beta_schedule=betas, prediction_type=prediction, clip_sample=clip, timestep_spacing="trailing"
    )
    scheduler.set_timesteps(steps)
    start = expected = torch.randn(2, 6, generator=torch.Generator().manual_seed(0))
    for t in scheduler.timesteps:
        shown = expected * scheduler.alphas_cumprod[t].sqrt() if prediction == "sample" else expected
        expected = scheduler.step(denoiser(shown, t.expand(2)), t, expected).prev_sample
    ours = Diffusion(length, betas, prediction, clip, False).sample(denoiser, start, steps)
    assert torch.allclose(ours, expected, atol=1e-3, rtol=1e-3)
