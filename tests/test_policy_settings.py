"""Each setting of an official policy that changes the computation is honoured or refused."""

from dataclasses import replace

import pytest
import torch
import yaml
from official import save_policy

from lwm_gym.body.skeleton import DEFAULT_OFFSETS
from lwm_gym.core.noise import seeded_noise
from lwm_gym.core.records import Context
from lwm_gym.datasets.sources import UNLISTED_NYMERIA
from lwm_gym.loading.official.policy import load_official_policy
from lwm_gym.policy.config import PAPER_POLICY
from lwm_gym.policy.model import Policy

PAPER = {
    "goal_type": "draw",
    "pool_curr_obs": True,
    "datasets": {"nymeria": {"preserve_pose_up_down": False}},
    "goal_body_parts": ["Pelvis", "Head", "R_Hand", "L_Hand"],
    "len_traj_pred": 8,
    "num_diffusion_iters": 10,
    "normalize": True,
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    policy = Policy(replace(PAPER_POLICY, context_frames=1, width=24, layers=1, unet_widths=(8, 16)))
    path = save_policy(tmp_path_factory.mktemp("policy"), policy, torch.zeros(48), torch.ones(48))

    def load_with(settings):
        path.with_name("config.yaml").write_text(yaml.safe_dump(settings))
        return load_official_policy(path)

    return load_with


def test_the_horizon_is_the_runs(load):
    policy = load(PAPER | {"len_traj_pred": 12})
    context = Context.from_path(
        torch.zeros(1, 1, 3, 224, 224, dtype=torch.uint8), torch.zeros(1, 1, 48), DEFAULT_OFFSETS[None]
    )
    assert policy.lift(context, torch.zeros(1, 8), seeded_noise(0, 1)).shape == (1, 12, 48) and policy.frames == 12
    assert policy.trained_on == {UNLISTED_NYMERIA}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pool_curr_obs": False}, "sets pool_curr_obs"),
        ({"datasets": {"nymeria": {"preserve_pose_up_down": True}}}, "sets preserve_pose_up_down"),
        ({"goal_body_parts": ["Pelvis", "Head"]}, "sets goal_body_parts"),
        ({"goal_body_parts": []}, "sets goal_body_parts"),
        ({"datasets": {"nymeria": {"goal_body_parts": "Head"}}}, "sets goal_body_parts"),
        ({"num_diffusion_iters": 100}, "sets num_diffusion_iters"),
        ({"normalize": False}, "sets normalize"),
        ({"len_traj_pred": 7}, "horizon must halve"),
    ],
)
def test_another_computation_is_refused(load, change, message):
    with pytest.raises(ValueError, match=message):
        load(PAPER | change)


def test_absent_settings_mean_what_they_do_to_the_authors(load):
    assert load({"goal_type": "draw", "pool_curr_obs": True}).frames == 8
    with pytest.raises(ValueError, match="has no pool_curr_obs"):
        load({"goal_type": "draw"})
