"""Our fast paths against the paper's recipe, on the same weights, precision, kernels and threads."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from lwm_agents import CEMAgent

from ..core.devices import Runtime
from ..core.noise import Noise, normal, seeded_noise
from ..core.records import Context
from ..envs.dynamics import Dynamics
from ..envs.lifted_ego import LiftedEgoEnv
from ..networks.checkpoints import M
from ..objectives.functions import FunctionCost, PixelCost
from ..objectives.rotation import RotationCost
from ..policy.config import PolicyConfig
from ..policy.model import Policy
from ..policy.waypoint_lifting import WaypointLifting
from ..world_models.base import WorldModel, stack_poses
from ..world_models.peva.guided import GuidedPeva, guide_view
from ..world_models.peva.model import Peva, PevaConfig, make_denoiser
from ..world_models.peva.network import NetworkConfig
from ..world_models.reproject.model import Reproject
from ..world_models.simulator import Simulator
from .baseline import all_tokens_denoiser
from .clocks import timed, watching

_PART = 8  # of 64 denoising steps, which all cost the same
_PLANS = 5


@dataclass(frozen=True)
class Timing:
    """The same work by the paper's recipe and by ours."""

    baseline_seconds: float
    seconds: float
    difference: float | None  # between the two outputs, relative to the largest value; None for an approximation
    scaling: str  # how the baseline's time follows from the part that was run


def random_weights(build: Callable[[], M], runtime: Runtime) -> M:
    """The frozen model that `build` makes from a fixed seed, ready to predict."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        (model := build().eval().requires_grad_(False)).deploy(runtime)
    return model


def _difference(baseline: Tensor, ours: Tensor) -> float:
    return float((baseline - ours).abs().max() / baseline.abs().max())


def repeat(context: Context, count: int) -> Context:
    """A past of its own for each candidate, as the reference keeps."""
    return Context.join([context] * count)


class _Latents(Peva):
    """A PEVA on latents that is timed without its VAE."""

    vae = None


@torch.no_grad()
def time_peva(config: NetworkConfig, frames: int, steps: int, runtime: Runtime) -> Timing:
    """One whole sample after `frames` of context, with random weights."""
    settings = PevaConfig(replace(config, context_size=frames), prediction="epsilon", vae="unused")
    model = random_weights(partial(_Latents, settings), runtime)
    latents = normal(seeded_noise(0, 1), frames + 1, config.in_channels, *[config.input_size] * 2).to(runtime.device)
    inputs = latents[:, :-1], 0.1 * normal(seeded_noise(1, 1), config.action_size).to(latents), latents.new_ones(1)

    slow = all_tokens_denoiser(model.network, *inputs)

    def sample(count: int) -> list[tuple[float, float]]:
        """The baseline's steps fall between ours, so that a machine whose speed drifts slows both alike."""
        fast = make_denoiser(model.network, *inputs)
        turns = cycle(range(64 // _PART))
        records = []

        def both(noisy: Tensor, t: Tensor) -> Tensor:
            output = fast(noisy, t)
            if next(turns) == 0:
                expected, seconds = timed(partial(slow, noisy, t), runtime.device)
                records.append((seconds, _difference(expected, output)))
            return output

        model.diffusion.sample(both, latents[:, -1], count, seeded_noise(0, 1))
        return records

    with model.lower_precision():
        sample(2)  # to warm up
        records, total = timed(partial(sample, steps), runtime.device)
    part, differences = zip(*records, strict=True)
    return Timing(steps * fmean(part), total - sum(part), max(differences), f"{len(part)} of {steps} steps")


@torch.no_grad()
def time_policy(config: PolicyConfig, candidates: int, runtime: Runtime) -> Timing:
    """Lifting `candidates` from one context, with random weights."""
    policy = random_weights(partial(Policy, config), runtime)
    rows = seeded_noise(0, 1)
    shape = (config.context_frames, 3, config.image_size, config.image_size)
    images = (40 * normal(rows, *shape) + 128).clamp(0, 255).byte()
    poses = 0.1 * normal(rows, shape[0], 48)
    context = Context.from_path(images, poses, torch.zeros(1, 15, 3)).to(runtime.device)
    waypoints = 0.2 * normal(seeded_noise(1, candidates), 8).to(runtime.device)
    dynamics = Dynamics(Simulator(), WaypointLifting(policy, config.camera), FunctionCost(PixelCost()), "fast", runtime)
    part = max(1, candidates // 4)

    def lift(context: Context, waypoints: Tensor, noise: Noise) -> Tensor:
        return dynamics.lift(policy.encode(context), waypoints, noise)

    lift(context, waypoints[:1], seeded_noise(2, 1))
    slow, baseline = timed(
        lambda: lift(repeat(context, part), waypoints[:part], seeded_noise(2, candidates)[:part]), runtime.device
    )
    fast, seconds = timed(lambda: lift(context, waypoints, seeded_noise(2, candidates)), runtime.device)
    return Timing(
        baseline * candidates / part, seconds, _difference(slow, fast[:part]), f"{part} of {candidates} candidates"
    )


def _plans(env: LiftedEgoEnv, agent: CEMAgent) -> Callable[[], object]:
    """Plans for a few tasks, warmed up."""
    observations = [env.reset(options={"task": task})[0] for task in range(_PLANS)]
    agent.plan(observations[0])
    return lambda: [agent.plan(observation) for observation in observations]


@torch.no_grad()
def time_plan(env: LiftedEgoEnv, samples: int, iterations: int) -> Timing:
    """A default plan, against the reference's 64 steps for each of 8 frames, with every context encoded anew."""
    seconds = (
        timed(_plans(env, CEMAgent(env, 0, samples=samples, iterations=iterations, locate=False)), env.device)[1]
        / _PLANS
    )
    dynamics = env.dynamics
    world_model = dynamics.world_model
    assert isinstance(world_model, GuidedPeva)
    model = world_model.weights
    guide = world_model.guide
    noise = seeded_noise(0, samples)
    context = repeat(env.episode_state.context, samples)
    waypoints = 0.2 * normal(noise, 8).to(env.device)
    actions, lifting = timed(lambda: dynamics.lift(dynamics.lifting.encode(context), waypoints, noise), env.device)

    def encode() -> Any:
        state = guide.observe(None, context)
        poses = stack_poses(guide.rollout(state, actions[:, :1], noise).states)
        views = guide.look(state.latent, poses, state.offsets)
        view = guide_view(views, guide.arms(poses, state.offsets)[:, 0], model.image_size)
        past = model.encode(context.last(model.window).images)
        with model.lower_precision():
            return model.prepare(past, view, actions[:, 0], actions.new_ones(samples), noise, all_tokens_denoiser)

    denoiser, encoding = timed(encode, env.device)
    with model.lower_precision():
        start = normal(noise, model.channels, *[model.config.network.input_size] * 2).to(env.device)
        model.diffusion.sample(denoiser, start, 2, noise)  # which imports its scheduler
        step = timed(lambda: model.diffusion.sample(denoiser, start, _PART, noise), env.device)[1] / _PART
    cost = RotationCost(model.camera.image_lens)
    scoring = timed(lambda: cost(context.images[:, -1], env.episode_state.goal_image), env.device)[1]
    baseline = iterations * (lifting + actions.shape[1] * (encoding + model.config.reference_steps * step) + scoring)
    return Timing(baseline, seconds, None, f"1 of {iterations} iterations, 1 of 8 frames, {_PART} of 64 steps")


def share_outside(env: LiftedEgoEnv, samples: int, iterations: int) -> dict[str, float]:
    """The shares of a plan's time outside the two models and the cost, and in the world model's reprojection."""
    plan = _plans(env, CEMAgent(env, 0, samples=samples, iterations=iterations, locate=False))
    with (
        watching(Policy, "lift", env.device) as lifting,
        watching(WorldModel, "observe", env.device) as observing,
        watching(WorldModel, "rollout", env.device) as predicting,
        watching(RotationCost, "compare", env.device) as scoring,
        watching(Reproject, "look", env.device) as reprojecting,
    ):
        total = timed(plan, env.device)[1]
    inside = sum(lifting + observing + predicting + scoring)
    return {"outside_models_and_cost": 1 - inside / total, "reprojection": sum(reprojecting) / total}
