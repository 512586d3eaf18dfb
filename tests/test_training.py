from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import make

from lwm_gym.body.waypoints import visible
from lwm_gym.cli.main import main
from lwm_gym.models.policy.config import PolicyConfig
from lwm_gym.models.reprojection import ReprojectConfig
from lwm_gym.training.depth import DepthObjective
from lwm_gym.training.loop import Schedule, fit
from lwm_gym.training.muon import orthogonalise
from lwm_gym.training.policy import PolicyObjective, mask_waypoints
from lwm_gym.training.windows import Windows

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def windows(actor_data):
    return Windows([actor_data], 8, 0.3, CPU)


def test_masking_really_happens():
    torch.manual_seed(0)
    masked = (~visible(mask_waypoints(torch.zeros(8000, 4, 2)))).sum(1)
    assert (masked.bincount() / 8000).tolist() == pytest.approx([0.5, 0.125, 0.125, 0.125, 0.125], abs=0.02)


def test_muon_evens_out_singular_values():
    values = torch.linalg.svdvals(orthogonalise(torch.diag(torch.tensor([9.0, 1.0, 0.1]))))
    assert values.min() > 0.6 and values.max() < 1.3


def test_a_stopped_run_resumes_to_the_same_weights(windows, tmp_path):
    objective, schedule = DepthObjective(ReprojectConfig(widths=(8, 8)), windows, None), Schedule(6, 4, save_every=2)

    def stop(step, figures):
        if step == 3:
            raise KeyboardInterrupt

    whole, steps = fit(objective, schedule, tmp_path / "whole", CPU, lambda *_: None), []
    with pytest.raises(KeyboardInterrupt):
        fit(objective, schedule, tmp_path / "cut", CPU, stop)
    resumed = fit(objective, schedule, tmp_path / "cut", CPU, lambda step, _: steps.append(step))
    assert steps == [2, 3, 4, 5, 6]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
    with pytest.raises(ValueError, match="another batch_size"):
        fit(objective, replace(schedule, batch_size=8), tmp_path / "cut", CPU, stop)


@pytest.mark.parametrize("waypoint_input", ["coordinates", "dots"])
def test_a_policy_learns(windows, tmp_path, waypoint_input):
    config = PolicyConfig(waypoint_input=waypoint_input, width=48, layers=1, unet_widths=(32, 32))
    losses = []
    fit(
        PolicyObjective(config, windows, None), Schedule(60, 16, 5e-3, save_every=15), tmp_path, CPU,
        lambda _, figures: losses.extend([figures["loss"]] if figures else []),
    )  # fmt: skip
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize(
    ("guided", "options"), [(True, []), (False, ["--prediction", "epsilon", "--context-size", "2"])]
)
def test_the_commands_write_checkpoints_that_the_env_steps(actor_data, tmp_path, capsys, guided, options):
    def train(kind, *extra):
        shared = ["--data", actor_data, "--out", tmp_path / kind, "--steps", 2, "--batch-size", 4]
        main(["train", kind, *map(str, (*shared, *extra))])
        return tmp_path / kind

    guide = ["--guide", train("depth", "--widths", 8, 8), "--val", actor_data] if guided else []
    env = make(world_model=train("world-model", "--depth", 1, "--width", 32, *guide, *options), policy=train("policy"))
    assert ("PSNR model" in capsys.readouterr().out) == guided
    env.reset(seed=0)
    assert env.step(np.zeros(8))[0] in env.observation_space
