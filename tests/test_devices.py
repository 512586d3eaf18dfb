"""What crosses between the CPU and an accelerator, and what happens without torch's private operators."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from fake_device import DEVICE, FakeDevice

from lwm_gym.core.noise import normal, seeded_noise
from lwm_gym.networks import onednn


def transfers(count, world_model, mode):
    """The uploads and the read-backs of a step in the middle of a goal; and its observation and reward."""
    with FakeDevice() as device:
        settings = {"world_model": world_model, "action_mode": mode, "goal_deadline": 64}
        envs = gym.make_vec("LiftedEgo-v0", count, device="meta", tensors=True, **settings)
        envs.reset(seed=0)
        actions = torch.full(envs.action_space.shape, 0.03).to(DEVICE)
        for _ in range(3):
            device.uploads.clear()
            device.read_backs.clear()
            observation, rewards, *_ = envs.step(actions)
        counted = device.uploads.copy(), device.read_backs.copy()
        assert {value.device for value in (*observation.values(), rewards)} == {DEVICE}
        return *counted, observation["image"].cpu().numpy(), rewards.cpu().numpy()


@pytest.mark.parametrize("world_model", ["peva-mini", "reproject", "sim"])
def test_a_step_makes_a_few_transfers_whatever_the_number_of_envs(world_model, mode):
    uploads, read_backs, images, rewards = transfers(4, world_model, mode)
    assert 0 < uploads.total() <= 6, uploads
    assert 0 < read_backs.total() <= 8, read_backs
    if (world_model, mode) == ("reproject", "joint"):  # which draws no noise, so the CPU's results are the same
        envs = gym.make_vec("LiftedEgo-v0", 4, device="cpu", world_model=world_model, action_mode=mode)
        envs.reset(seed=0)
        *_, (observation, expected, *_) = [envs.step(np.full((4, 48), 0.03)) for _ in range(3)]
        assert np.abs(images.astype(int) - observation["image"]).mean() < 0.5
        np.testing.assert_allclose(rewards, expected, atol=2e-3)


def test_noise_that_is_made_on_a_device_is_normal_and_each_rows_own():
    with FakeDevice():
        values, again = (normal(seeded_noise(3, 4)[first:], 50_000, device=DEVICE).cpu() for first in (0, 2))
    assert torch.equal(values[2:], again)
    assert abs(values.mean()) < 0.01 and abs(values.std() - 1) < 0.01 and abs(values.pow(4).mean() - 3) < 0.1
    assert (torch.cat([values, values.roll(1, 1)]).corrcoef() - torch.eye(8)).abs().max() < 0.02


@torch.no_grad()
def test_layers_fall_back_when_torch_changes_its_private_operator(monkeypatch):
    def changed(*arguments):
        raise RuntimeError("expected other arguments")

    monkeypatch.setattr(onednn, "_SUITS", True)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", changed, raising=False)
    monkeypatch.setattr(onednn, "_works", onednn._works.__wrapped__)
    x, weight = torch.randn(2, 5, 5)
    expected = torch.nn.functional.linear(x, weight)
    assert torch.equal(onednn.dense(x, weight), expected)
    torch.testing.assert_close(
        onednn.dense(x, weight, gelu=True), torch.nn.functional.gelu(expected, approximate="tanh")
    )
