"""Agreement with vectors from the reference implementation."""

import json
import math
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import roma
import torch
from diffusers.schedulers import scheduling_ddpm
from safetensors import safe_open

from lwm_gym.body.camera import Lens
from lwm_gym.body.kinematics import joint_positions, mje
from lwm_gym.body.poses import accumulate, action_between, actions_along, integrate, pack, relative, unpack
from lwm_gym.body.skeleton import DEFAULT_OFFSETS
from lwm_gym.body.waypoints import draw_dots
from lwm_gym.networks.diffusion import Diffusion
from lwm_gym.policy.config import PolicyConfig
from lwm_gym.policy.model import Policy
from lwm_gym.speed.baseline import all_tokens_denoiser
from lwm_gym.world_models.peva.model import make_denoiser, scale_actions
from lwm_gym.world_models.peva.network import CDiT, NetworkConfig

pytestmark = pytest.mark.golden
FOLDER = Path(os.environ.get("LWM_GOLDEN_DIR", Path(__file__).with_name("golden")))


def load(name):
    """The tensors, the state dict and the sizes."""
    with safe_open(FOLDER / f"{name}.safetensors", "pt") as file:
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (not a dict)
        sizes = SimpleNamespace(**json.loads(file.metadata()["config"]))
    return tensors, {key[3:]: value.float() for key, value in tensors.items() if key.startswith("sd.")}, sizes


def close(actual, expected, tolerance=1e-5):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def close_to_largest(actual, expected, tolerance):
    torch.testing.assert_close(actual, expected, atol=tolerance * expected.abs().max().item(), rtol=0)


def same_pose(actual, expected):
    """As rotations, because angles of ±π are the same."""
    close(unpack(actual), unpack(expected))


@pytest.fixture
def replay_noise(monkeypatch):
    def replay(noise):
        draws = iter(noise)
        monkeypatch.setattr(scheduling_ddpm, "randn_tensor", lambda *args, **kwargs: next(draws))

    return replay


@pytest.fixture(scope="module", params=["concat", "mlp", "embed"])
def peva(request):
    g, state, c = load(f"peva_{request.param}")
    config = NetworkConfig(
        c.depth, c.width, c.heads, c.latent_size, 2, c.context_size,
        conditioning=c.variant, feature_width=c.total_feature_dim or 0, action_size=c.action_dim,
    )  # fmt: skip
    network = CDiT(config).requires_grad_(False)
    network.load_state_dict(state)
    return network, g, c


@pytest.mark.parametrize("forcing", [0, 1])
def test_peva_target_only_forward(peva, forcing):
    network, g, _ = peva
    steps = torch.cat([g["eval.t_cond"], g["eval.t"][:, None]], 1)
    condition = network.window_condition(steps, g["eval.action"], g["eval.rel_t"])
    memory = network.remember(g["eval.x_cond"] if forcing else g["eval.x_clean"][:, :-1], condition[:, :-1])
    close(network(g["eval.x"], condition[:, -1], memory), g[f"eval.out_df{forcing}"])


@pytest.mark.parametrize("forcing", [0, 1])
def test_peva_training_window_and_losses(peva, forcing):
    network, g, _ = peva
    diffusion, clean, noise, t = (
        Diffusion(1000, "linear", "epsilon", False, True),
        *(g[f"train.{key}"] for key in ("x_clean", "noise", "t")),
    )
    close(diffusion.add_noise(clean, noise, t), g["train.x"])
    condition = network.window_condition(t, g["train.action"], g["train.rel_t"])
    memory, tokens = network.remember(g["train.x"] if forcing else clean, condition), network.pos_embed.shape[1]
    pasts = ([(k[:, :, : f * tokens], v[:, :, : f * tokens]) for k, v in memory] for f in range(t.shape[1]))
    output = torch.stack([network(g["train.x"][:, f], condition[:, f], past) for f, past in enumerate(pasts)], 1)
    close(output, g[f"train.out_df{forcing}"])
    squared, bound = diffusion.losses(*(part.flatten(0, 1) for part in (output, clean, noise, t)))
    close(squared.view_as(t), g[f"train.mse_df{forcing}"])
    close(bound.view_as(t), g[f"train.vb_df{forcing}"], 1e-3)  # diffusers' tables are float32


@pytest.mark.parametrize("make", [make_denoiser, all_tokens_denoiser])
def test_peva_sampling_chain(peva, replay_noise, make):
    network, g, c = peva
    denoiser = make(network, g["chain.x_cond"], g["chain.action"], torch.ones(len(g["chain.action"])))
    inputs = [g["chain.x_init"], *g["chain.x_steps"][:-1]]
    for x, t, expected in zip(inputs, g["chain.timesteps"], g["chain.model_out"], strict=True):
        close_to_largest(denoiser(x, t.expand(len(x))), expected, 1e-5)
    replay_noise(g["chain.noise"])
    sample = Diffusion(1000, "linear", "epsilon", False, True).sample(denoiser, inputs[0], c.steps, [])
    close_to_largest(sample, g["chain.x_steps"][-1], 1e-3)


def test_poses_actions_and_errors():
    g, _, c = load("kinematics")
    world = pack(g["position"][:, 0], roma.unitquat_to_rotmat(g["quat_wxyz"][:, :15].roll(-1, -1)))
    window, start, offsets = world[c.start : c.start + c.horizon + 1], g["poses"][c.start], g["offsets"][:15]
    close(DEFAULT_OFFSETS, g["default_offsets"][:15])
    same_pose(relative(world, world), g["poses"])
    close(actions_along(window), g["actions"])
    same_pose(action_between(window[:1], window[1:]), g["cumulative"])
    same_pose(accumulate(g["actions"])[-1], g["combined"])
    same_pose(integrate(start, g["actions"]), g["integrated"])
    close(joint_positions(g["integrated"], offsets), g["joints"])
    close(joint_positions(g["integrated"]), g["joints_default"])
    close(scale_actions(g["actions"], (0.5, 1, 1)), g["actions_peva"])
    final, goal = integrate(start, g["pred_actions"])[:, -1], g["integrated"][-1]
    same_pose(final, g["pred_final"])
    close(mje(final, goal, offsets), g["mje"])
    close(mje(final, goal), g["mje_default"])
    close(mje(start, goal, offsets), g["mje_initial"])


def test_waypoint_dots():
    g = load("kinematics")[0]
    image, points = g["draw.image"][None], g["draw.points"]
    assert draw_dots(image, points, (points != -1).any(-1)).equal(g["draw.training"])
    assert draw_dots(image, points, torch.ones(points.shape[:2], dtype=torch.bool)).equal(g["draw.planner"])


def test_fisheye624():
    g, _, c = load("fisheye624")
    lens, points, front = Lens.from_params(g["params"].tolist(), c.max_angle), g["points"], g["in_front"]
    pixels = lens.project(points)
    close(pixels[front], g["pixels"][front])
    close(Lens.from_params(g["params_1408"].tolist()).project(points)[front], g["pixels_1408"][front])
    on_sensor = ((pixels >= -0.5) & (pixels <= c.size - 0.5)).all(-1)
    valid = lens.in_range(points) & on_sensor & ((pixels - g["params"][1:3]).norm(dim=-1) <= c.valid_radius)
    assert valid.equal(g["valid"])
    upright = torch.stack([c.size - 1 - pixels[:, 1], pixels[:, 0]], -1) * 224 / c.size
    close(upright[valid], g["upright_224"][valid])
    close(lens.unproject(pixels[valid]), torch.nn.functional.normalize(points[valid], dim=-1))


def test_policy_head(replay_noise):
    g, state, c = load("policy_head")
    encoder = {"patch_size": 4, "embed_dim": c.encoder_width, "depth": 1, "num_heads": 1}
    config = PolicyConfig(
        image_size=4 * c.grid, context_frames=c.context_size + 1, horizon=c.horizon,
        encoder_options=encoder | {"reg_tokens": c.prefix_tokens - 1}, waypoint_input="dots", pose_input="angles",
        width=c.width, layers=c.layers, heads=c.heads, unet_widths=tuple(c.down_dims), step_width=c.step_embed_dim,
        distance_head=True, prediction="epsilon", clip_sample=True, sampling_steps=10,
    )  # fmt: skip
    policy = Policy(config).eval().requires_grad_(False)
    close(policy.vision_encoder.positional_encoding, state["vision_encoder.positional_encoding"], 1e-3)  # float16
    state |= {"action_mean": g["action_mean"], "action_std": g["action_var"].sqrt()}
    missing, unused = policy.load_state_dict(state, strict=False)
    assert all(key.startswith(("vision_encoder.encoder.", "waypoint_examples")) for key in missing)
    assert all(key.startswith("vision_encoder.sa_layer.") for key in unused)

    goal = policy.vision_encoder.compress_goal_enc(g["goal_tokens"])
    context = policy.vision_encoder.fuse(g["obs_tokens"], g["poses"][..., 3:], goal, g["goal_mask"].bool())
    close(context, g["context"])
    close(policy.dist_pred_net["network"](context), g["distance"])
    close(policy.noise_pred_net(g["sample"], g["t"], context), g["eps"])
    close(policy.diffusion.signal(torch.device("cpu")), (1 - g["betas"]).cumprod(0))
    replay_noise(g["chain.noise"])
    actions = policy.denoise(context, g["chain.x_init"], [])
    close_to_largest(actions, g["chain.actions"], 1e-3)
    assert math.isclose(((actions - policy.action_mean) / policy.action_std).abs().max(), 1, abs_tol=1e-4)
