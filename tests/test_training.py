import shutil
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from conftest import kill_when, launch, lwm, make
from official import save_peva
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lwm_gym.core.noise import seeded_noise
from lwm_gym.core.processes import Place
from lwm_gym.policy.config import PolicyConfig
from lwm_gym.policy.model import Policy
from lwm_gym.training.depth import DepthObjective
from lwm_gym.training.loop import fit
from lwm_gym.training.muon import orthogonalise
from lwm_gym.training.objective import Share
from lwm_gym.training.policy import PolicyObjective, choose_masked
from lwm_gym.training.schedule import Schedule
from lwm_gym.training.windows import Windows
from lwm_gym.world_models.reproject.depth import DepthConfig

ALONE = Place(0, 1, torch.device("cpu"))
SMALL_POLICY = "--model.width 24 --model.layers 1 --model.unet-widths 16 16"


@pytest.fixture(scope="module")
def windows(actor_data):
    return Windows([actor_data], 8, 0.3)


def weights(folder):
    return load_file(folder / "weights.safetensors")


def test_masking_really_happens():
    masked = choose_masked(Share.whole(0, 8000), 0.5).sum(1)
    assert (masked.bincount() / 8000).tolist() == pytest.approx([0.5, 0.125, 0.125, 0.125, 0.125], abs=0.02)


def test_muon_evens_out_singular_values():
    values = torch.linalg.svdvals(orthogonalise(torch.diag(torch.tensor([9.0, 1.0, 0.1]))[None]))
    assert values.min() > 0.6 and values.max() < 1.3


def test_a_stopped_run_resumes_to_the_same_weights(windows, tmp_path):
    objective = DepthObjective(DepthConfig(widths=(8, 8)), windows, None)
    schedule = Schedule(6, 4, save_every=2)

    def stop(step, figures):
        if step == 3:
            raise KeyboardInterrupt

    whole = fit(objective, schedule, tmp_path / "whole", ALONE, lambda *_: None)
    steps = []
    with pytest.raises(KeyboardInterrupt):
        fit(objective, schedule, tmp_path / "cut", ALONE, stop)
    resumed = fit(objective, schedule, tmp_path / "cut", ALONE, lambda step, _: steps.append(step))
    assert steps == [2, 3, 4, 5, 6]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
    with pytest.raises(ValueError, match="another batch_size"):
        fit(objective, replace(schedule, batch_size=8), tmp_path / "cut", ALONE, stop)


@pytest.mark.parametrize("waypoint_input", ["coordinates", "dots"])
def test_a_policy_learns(windows, tmp_path, waypoint_input):
    config = PolicyConfig(waypoint_input=waypoint_input, width=48, layers=1, unet_widths=(32, 32))
    losses = []
    fit(
        PolicyObjective(config, windows, None), Schedule(60, 16, 5e-3, save_every=15), tmp_path, ALONE,
        lambda _, figures: losses.extend([figures["loss"]] if figures else []),
    )  # fmt: skip
    assert losses[-1] < 0.8 * losses[0]


def test_two_processes_micro_batches_and_a_killed_run_all_train_the_same_weights(actor_data, tmp_path):
    job = [
        "train",
        "policy",
        "--data",
        actor_data,
        *f"--steps 12 --batch-size 7 --save-every 1 {SMALL_POLICY} --out".split(),
    ]
    lwm(*job, tmp_path / "one")
    launch(*job, tmp_path / "two")
    lwm(*job, tmp_path / "micro", "--micro-batch-size 2 --workers 1")
    kill_when(
        lambda: (tmp_path / "killed/weights.safetensors").exists() and any(tmp_path.glob("killed/.*")),
        *job,
        tmp_path / "killed",
    )
    assert torch.load(tmp_path / "killed/training.pt")["step"] < 12
    lwm(*job, tmp_path / "killed")
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "one"), atol=0, rtol=0)
    assert not any(tmp_path.glob("killed/.*.pt"))
    lwm(*job, tmp_path / "other", "--seed 1")
    gaps = {
        name: torch.cat(
            [(value - weights(tmp_path / "one")[key]).flatten() for key, value in weights(tmp_path / name).items()]
        )
        .abs()
        .mean()
        for name in ("two", "micro", "other")
    }
    assert max(gaps["two"], gaps["micro"]) < 1e-5 < 1e-3 < gaps["other"]


@pytest.mark.parametrize(
    ("guided", "options"), [(True, ""), (False, "--prediction epsilon --context-size 2 --bfloat16")]
)
def test_the_commands_write_checkpoints_that_the_env_steps(actor_data, tmp_path, guided, options):
    def train(kind, *extra):
        lwm("train", kind, "--data", actor_data, "--out", tmp_path / kind, "--steps 2 --batch-size 4", *extra)
        return tmp_path / kind

    val = ("--val", actor_data) if guided else ()
    guide = ("--guide", train("depth", "--widths 8 8", *val)) if guided else ()
    env = make(
        world_model=train("world-model", "--depth 1 --width 32", *guide, *val, options),
        policy=train("policy", SMALL_POLICY, *val),
    )
    env.reset(seed=0)
    assert env.step(np.zeros(8))[0] in env.observation_space
    for kind, figure in (
        {"depth": "log depth error", "world-model": "PSNR model", "policy": "MJE conditioned"}.items() if guided else ()
    ):
        tags = EventAccumulator(str(tmp_path / kind / "tensorboard")).Reload().Tags()
        assert {"loss", figure} <= set(tags["scalars"]) and tags["images"] == ["samples"]


def test_the_paper_preset_trains_on_latents_the_same_with_and_without_their_cache(actor_data, tmp_path, vae):
    data = shutil.copytree(actor_data, tmp_path / "data")
    small = "--size None --depth 1 --width 16 --heads 2 --patch-size 2 --image-size 32"
    small += " --max-skip 8 --steps 3 --batch-size 2"
    for name in ("no-cache", "cache"):
        lwm("train world-model --preset paper --data", data, "--vae", vae, small, f"--{name} --out", tmp_path / name)
        assert len(list(data.glob("cache/latents-*/*"))) == 3 * (name == "cache")
    torch.testing.assert_close(weights(tmp_path / "cache"), weights(tmp_path / "no-cache"), atol=1e-5, rtol=0)
    env = make(action_mode="joint", world_model=tmp_path / "cache", tasks=data, fidelity="stepwise")
    env.reset(seed=0)
    assert env.step(np.zeros(48))[0] in env.observation_space and env.unwrapped.dynamics.world_model.camera.crop == 0.75


def test_fine_tuning_starts_from_the_checkpoint_and_refuses_what_does_not_fit(actor_data, tmp_path, vae, capsys):
    job = ("--data", actor_data, "--steps 1 --batch-size 2 --learning-rate 1e-4 --out")
    lwm("train world-model --init peva-mini", *job, tmp_path / "tuned")
    before = make().unwrapped.dynamics.world_model
    after = make(world_model=tmp_path / "tuned").unwrapped.dynamics.world_model
    assert 0 < (before.weights.network.pos_embed - after.weights.network.pos_embed).abs().max() < 1e-3
    assert before.trained_on < after.trained_on
    official = save_peva(tmp_path / "official", vae, inference={"crop": 1})
    for words, message in [
        ("--init peva-mini --width 64", "width cannot be set"),
        ("--init reproject", "this command trains"),
    ]:
        with pytest.raises(SystemExit):
            lwm("train world-model", words, *job, tmp_path / "refused")
        assert message in capsys.readouterr().err
    with pytest.raises(SystemExit):
        lwm("train world-model --init", official, *job, tmp_path / "refused")
    assert "longer than 64 frames" in capsys.readouterr().err and not (tmp_path / "refused").exists()


def test_a_frozen_encoder_stays_as_it_is_and_its_cache_changes_nothing(actor_data, tmp_path):
    windows = Windows([shutil.copytree(actor_data, tmp_path / "data")], 8, 1)
    config = PolicyConfig(frozen_encoder=True, waypoint_input="dots", width=24, layers=1, unet_widths=(8, 8))
    torch.manual_seed(0)
    start = Policy(config)
    losses = []
    for cached in (False, True):
        objective = PolicyObjective(start, windows, None, cached=cached)
        trained = fit(objective, Schedule(2, 4, optimiser="adamw"), tmp_path / str(cached), ALONE, lambda *_: None)
        encoders = (model.vision_encoder.encoder.state_dict() for model in (trained, start))
        torch.testing.assert_close(*encoders, atol=0, rtol=0)
        examples = objective.draw(Share.whole(0, 2))
        assert (examples.tokens is not None) == cached
        losses.append(objective.loss(start, examples, seeded_noise(0, 2)).item())
    # The cache is float16. Weights would not do to compare, because Adam magnifies rounding in tiny gradients.
    tokens = start.vision_encoder.tokens(examples.context.images)
    torch.testing.assert_close(examples.tokens, tokens, atol=1e-4, rtol=1e-3)
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)


def test_the_perceptual_loss_trains_a_guided_model(actor_data, tmp_path, monkeypatch):
    def untrained(name, **options):
        return timm.create_model(name, **options).eval().requires_grad_(False)

    monkeypatch.setattr("lwm_gym.training.perceptual.load_pretrained", untrained)
    job = ("train world-model --init peva-mini --data", actor_data, "--steps 1 --batch-size 3 --out")
    lwm(*job, tmp_path / "plain")
    lwm(*job, tmp_path / "sharp", "--perceptual")
    plain, sharp = (weights(tmp_path / name)["network.pos_embed"] for name in ("plain", "sharp"))
    assert sharp.isfinite().all() and not sharp.equal(plain)


def test_depth_trains_on_the_smallest_pictures(tmp_path):
    lwm("data generate --recordings 1 --frames 12 --image-size 8 --workers 0 --out", tmp_path / "data")
    lwm("train depth --steps 1 --batch-size 2 --data", tmp_path / "data", "--out", tmp_path / "depth")
    assert (tmp_path / "depth/weights.safetensors").is_file()
