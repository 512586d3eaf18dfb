"""The authors' checkpoint formats, at a tiny size. scripts/check_xxl.py runs the real size."""

import os
import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from conftest import make, play
from official import TINY, save_peva, save_policy
from PIL import Image
from test_golden import close, load

from lwm_agents import CEMAgent
from lwm_gym import Scorer, check_world_model, imagine
from lwm_gym.body.camera import ARIA
from lwm_gym.body.waypoints import visible
from lwm_gym.core.devices import Runtime
from lwm_gym.core.images import reframe
from lwm_gym.core.noise import normal, seeded_noise
from lwm_gym.core.protocols import FIDELITIES
from lwm_gym.loading.official.peva import Inference, load_official_peva
from lwm_gym.loading.official.policy import load_official_policy
from lwm_gym.loading.registry import BUNDLED
from lwm_gym.networks.pretrained import load_pretrained
from lwm_gym.policy.config import PAPER_POLICY, PolicyConfig
from lwm_gym.policy.model import Policy
from lwm_gym.policy.waypoint_lifting import move_waypoints
from lwm_gym.speed.baseline import all_tokens_denoiser
from lwm_gym.speed.ratios import time_policy
from lwm_gym.speed.rollout import time_rollout
from lwm_gym.world_models.peva.model import scale_actions
from lwm_gym.world_models.peva.network import SIZES, CDiT

COUNTS = {"S/2": 32_218_784, "B/2": 121_060_640, "L/2": 420_125_728, "XL/2": 616_844_192, "XXL/2": 976_446_032}


@pytest.fixture
def peva(tmp_path, vae):
    return save_peva(tmp_path, vae)


@pytest.mark.parametrize("size", SIZES)
def test_the_five_sizes_are_recognised_from_their_shapes(tmp_path, size):
    with torch.device("meta"):
        shapes = {key: value.shape for key, value in CDiT(SIZES[size]).state_dict().items()}
    torch.save({"ema": {key: torch.zeros(()).expand(shape) for key, shape in shapes.items()}}, tmp_path / "a.pth.tar")
    model = load_official_peva(tmp_path / "a.pth.tar")
    assert model.config.network == SIZES[size] and sum(p.numel() for p in model.parameters()) == COUNTS[size]
    assert (model.image_size, model.context_frames, model.config.reference_steps) == (224, 7, 64)


@pytest.mark.golden
@pytest.mark.parametrize(("variant", "prefix"), [("concat", "_orig_mod."), ("mlp", ""), ("embed", "_orig_mod.")])
def test_the_references_own_weights_load_and_give_its_output(tmp_path, variant, prefix):
    g, state, c = load(f"peva_{variant}")
    torch.save({"ema": {prefix + key: value for key, value in state.items()}}, tmp_path / "a.pth.tar")
    (tmp_path / "any name.yaml").write_text(
        f"lwm_gym: {{heads: {c.heads}}}\nskip_action_embedding: {variant != 'embed'}"
    )
    network = load_official_peva(tmp_path / "a.pth.tar").network
    steps = torch.cat([g["eval.t_cond"], g["eval.t"][:, None]], 1)
    condition = network.window_condition(steps, g["eval.action"], g["eval.rel_t"])
    close(
        network(g["eval.x"], condition[:, -1], network.remember(g["eval.x_cond"], condition[:, :-1])), g["eval.out_df1"]
    )


def test_a_path_is_all_that_the_env_needs_and_planners_sample_as_the_reference(peva, mode):
    env = make(action_mode=mode, world_model=str(peva), goals=1)
    agent = CEMAgent(env, seed=0, samples=2, iterations=1)
    assert all(step[1] in env.observation_space for step in play(env, agent))
    assert env.observation_space["past_images"].shape == (32, 32, 3 * 6)
    assert env.unwrapped.dynamics.fidelity == imagine(env).dynamics.fidelity == "reference"
    assert imagine(make()).dynamics.fidelity == "fast"


def test_settings_travel_with_the_model(tmp_path, vae):
    path = save_peva(tmp_path, vae, inference={"context_frames": 2, "crop": 1, "translation_scale": [1, 1, 1]})
    load_official_peva(path).save(tmp_path / "ours")
    model = make(world_model=tmp_path / "ours").unwrapped.dynamics.world_model
    assert (model.context_frames, model.camera, model.weights.config.translation_scale) == (2, ARIA, (1, 1, 1))
    check_world_model(model, fidelities=FIDELITIES)


def test_a_rollout_is_the_reference_recipes(peva):
    """Which encodes the whole window again for each frame, and pushes every token through every step."""
    env = make(world_model=peva, goals=1).unwrapped
    env.reset(seed=0)
    model, context = env.dynamics.world_model.weights, env.episode_state.context
    actions = env.task.actions[:3].repeat(2, 1, 1)
    window, noise = context.images.expand(2, -1, -1, -1, -1), seeded_noise(0, 2)
    for action in actions.unbind(1):
        posterior = model.vae.network.encode(window[:, -7:].flatten(0, 1) / 127.5 - 1).latent_dist
        start = normal(noise, 4, 4, 4)
        latents = 0.18215 * (posterior.mean + posterior.std * normal(noise, 7, 4, 4, 4).flatten(0, 1))
        denoiser = all_tokens_denoiser(
            model.network, latents.unflatten(0, (2, 7)), scale_actions(action, (0.5, 1, 1)), torch.ones(2)
        )
        pixels = model.vae.network.decode(model.diffusion.sample(denoiser, start, 3, noise) / 0.18215).sample
        window = torch.cat([window, (pixels[:, None].clamp(-1, 1) * 127.5 + 127.5).round().byte()], 1)
    ours = model.predict(context, actions, seeded_noise(0, 2), "reference")
    assert (ours.float() - window[:, -3:]).abs().max() <= 1 < (ours[0].float() - ours[1]).abs().max()


def test_the_crop_is_pillows():
    image = np.random.default_rng(0).integers(60, 200, (224, 224, 3), np.uint8)
    theirs = np.array(Image.fromarray(image[28:196]).resize((224, 224), Image.Resampling.BICUBIC))
    assert (
        np.abs(
            reframe(torch.from_numpy(image).permute(2, 0, 1), 224, 0.75).permute(1, 2, 0).numpy() - theirs.astype(int)
        ).max()
        <= 1
    )


@pytest.mark.parametrize("settings", [{"memory_gb": 1e-6}, {"precision": "bfloat16"}])
def test_chunks_and_precision_change_only_rounding(peva, settings):
    results = []
    for extra in ({}, settings):
        env = make(world_model=peva, goals=1, cost="pixel", **extra)
        results.append(Scorer(env, env.reset(seed=0)[0], 0, fidelity="fast")(np.linspace(-0.3, 0.3, 40).reshape(5, 8)))
    assert results[1] == pytest.approx(results[0], rel=1e-3 if "memory_gb" in settings else 0.1)
    assert np.ptp(results[0]) > 0


def test_a_rollout_never_reads_back_from_its_device(peva):
    """A meta tensor has no values, so any read of one raises, and so does a tensor left on the CPU."""
    env = make(world_model=peva, goals=1).unwrapped
    env.reset(seed=0)
    (model := load_official_peva(peva)).deploy(Runtime(torch.device("meta")))
    actions = env.task.actions[:2].repeat(3, 1, 1).to("meta")
    for fidelity in ("reference", "fast"):
        assert model.predict(env.episode_state.context.to("meta"), actions, seeded_noise(0, 3), fidelity).is_meta


def test_the_gpu_benchmark_and_the_policys_run_at_a_tiny_size(vae):
    policy = PolicyConfig(image_size=32, waypoint_input="dots", sampling_steps=10)
    figures = time_rollout(TINY, policy, Inference(steps=2, fast_steps=1, vae=str(vae)), 2, 1, Runtime())
    assert all(value > 0 for value in figures.values()) and time_policy(policy, 8, Runtime()).difference < 1e-4


def test_the_bundled_policy_takes_waypoints_through_another_camera(peva):
    real = make(world_model=peva).unwrapped
    ours, theirs = real.policy.weights.config.camera, real.task_shape.camera
    ahead = theirs.lens.project(torch.tensor([1.0, 0, 0]) @ theirs.mount(torch.zeros(1)))
    moved = move_waypoints(torch.cat([ahead, torch.tensor([-1.0, -1] * 3)])[None], theirs, ours).view(4, 2)
    close(ours.lens.unproject(moved[0]) @ ours.mount(moved).T, torch.tensor([1.0, 0, 0]), 1e-4)
    assert visible(moved).tolist() == [True, False, False, False]


class _Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def edit(path, change):
    contents = torch.load(path, weights_only=False)
    change(contents["ema"])
    torch.save(contents, path)


DAMAGE = {
    "is cut short": lambda path: path.write_bytes(path.read_bytes()[:-500]),
    "holds code": lambda path: torch.save({"ema": _Payload(path.with_name("ran"))}, path),
    "not a PEVA checkpoint: it has no pos_embed": lambda path: torch.save({"conv.weight": torch.ones(2)}, path),
    "not a PEVA checkpoint: it holds no state dict": lambda path: torch.save({"epoch": 3}, path),
    "blocks.1.mlp.fc1.bias is absent": lambda path: edit(path, lambda w: w.pop("_orig_mod.blocks.1.mlp.fc1.bias")),
    r"proj.bias is \(3,\) but should be \(20,\)": lambda p: edit(
        p, lambda w: w.update({"_orig_mod.x_embedder.proj.bias": torch.ones(3)})
    ),
    "says context_size: 15, but .* show 9": lambda p: p.with_name("peva.yaml").write_text(
        "context_size: 15\nlwm_gym: {heads: 2}"
    ),
    "do not show the number of heads": lambda path: path.with_name("peva.yaml").unlink(),
    "Did you mean 'context_frames'": lambda path: path.with_name("peva.yaml").write_text("lwm_gym: {context_frame: 2}"),
    "cannot read .*peva.yaml": lambda path: path.with_name("peva.yaml").write_text("a: [1"),
    "cannot load the VAE": lambda path: path.with_name("peva.yaml").write_text("lwm_gym: {heads: 2, vae: .}"),
    "takes 72 action values": lambda path: save_peva(path.parent, "", replace(TINY, action_size=72), full_body=True),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_bad_checkpoint_is_named_with_its_fault(peva, message):
    DAMAGE[message](peva)
    with pytest.raises((ValueError, OSError), match=message) as caught:
        make(world_model=peva)
    assert str(peva.parent) in str(caught.value) and not peva.with_name("ran").exists()


@pytest.fixture(scope="module")
def official_policy(tmp_path_factory):
    """The real DINOv3-S+ architecture, under a small head."""
    g, config = load("kinematics")[0], replace(PAPER_POLICY, context_frames=2, width=24, layers=1, unet_widths=(8, 16))
    torch.manual_seed(0)
    policy = Policy(replace(config, distance_head=True)).eval()
    return save_policy(tmp_path_factory.mktemp("policy"), policy, g["action_mean"], g["action_var"]), policy, g


def test_an_official_policy_loads_with_its_statistics_and_clips_its_samples(official_policy, peva):
    path, original, g = official_policy
    env = make(world_model=peva, policy=path, goals=1)
    policy = env.unwrapped.policy.weights
    assert len(policy.vision_encoder.encoder.state_dict()) == 186
    assert policy.vision_encoder.encoder.patch_embed.proj.weight.equal(
        original.vision_encoder.encoder.patch_embed.proj.weight
    )
    assert (imagine(env).prior.mean.tolist(), imagine(env).prior.std.tolist()) == ([0] * 8, [0.3] * 8)
    motions = []
    for action in ([0.1] * 8, [-0.2] * 8):
        env.reset(seed=0)
        motions.append(torch.from_numpy(env.step(action)[-1]["joint_actions"]))
    assert ((motions[0] - g["action_mean"]) / g["action_var"].sqrt()).abs().max().item() == pytest.approx(1, abs=1e-4)
    assert not motions[0].equal(motions[1])
    with pytest.raises(ValueError, match="another camera"):
        make(policy=path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("stats.json", None, "needs one JSON file of action statistics"),
        ("stats.json", '{"pelvis_xyz": {}, "rpy": {}}', "stats.json lacks statistics .*Pelvis"),
        ("config.yaml", None, "no config.yaml beside it"),
        ("config.yaml", "goal_type: 3d5050", "another goal_type"),
        ("config.yaml", "goal_type: draw\nproprioception: false", "says proprioception"),
    ],
)
def test_what_a_policy_lacks_is_named(official_policy, tmp_path, name, text, message):
    for file in official_policy[0].parent.iterdir():
        if file.name != name:
            (tmp_path / file.name).symlink_to(file)
    if text:
        (tmp_path / name).write_text(text)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_official_policy(tmp_path / "ema_9.pth")


def test_a_hub_id_loads_and_a_gated_one_says_what_to_do(tmp_path, monkeypatch):
    def download(hub_id, allow_patterns):
        if hub_id != "lab/open":
            raise PermissionError("403: gated")
        return str(shutil.copytree(BUNDLED / "reproject", tmp_path / "snapshot"))

    def refuse(*args, **kwargs):
        raise OSError("403: gated")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr("timm.create_model", refuse)
    assert make(
        action_mode="joint", world_model="lab/open", policy=SimpleNamespace(frames=8, context_frames=1, prior=0, lift=0)
    ).reset()
    with pytest.raises(FileNotFoundError, match=r"lab/closed.*hf auth login"):
        make(world_model="lab/closed")
    with pytest.raises(OSError, match=r"dinov3.*accept its licence"):
        load_pretrained(PAPER_POLICY.encoder)


def test_dreamsim_is_an_extra_and_gets_images_as_its_source_asks(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setitem(sys.modules, "dreamsim", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[dreamsim\]"):
        make(cost="dreamsim")
    seen = []

    def dreamsim(pretrained, device, cache_dir):
        return SimpleNamespace(embed=lambda images: seen.append(images) or images.flatten(1)[:, ::97] - 0.5), None

    monkeypatch.setitem(sys.modules, "dreamsim", SimpleNamespace(dreamsim=dreamsim))
    env = make(cost="dreamsim")
    assert 0 < env.reset(seed=0)[1]["cost"] < 2
    assert seen[0].shape == (1, 3, 224, 224) and seen[0].min() >= 0 and 0.5 < seen[0].max() <= 1
