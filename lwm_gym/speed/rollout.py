"""How well a PEVA of the paper's kind uses its device. It is meant for a GPU."""

from dataclasses import replace
from functools import partial

import torch

from lwm_agents import CEMAgent

from ..core.devices import Runtime
from ..core.noise import seeded_noise
from ..envs.lifted_ego import LiftedEgoEnv
from ..loading.official.peva import Inference
from ..policy.config import PolicyConfig
from ..policy.model import Policy
from ..world_models.peva.model import Peva
from ..world_models.peva.network import NetworkConfig
from .clocks import timed
from .ratios import random_weights


def _multiply_rate(runtime: Runtime) -> float:
    """FLOP a second in large square matrix products."""
    side = 8192 if runtime.device.type == "cuda" else 1024
    matrix = torch.randn(side, side, device=runtime.device, dtype=torch.bfloat16 if runtime.bfloat16 else torch.float32)
    return (
        10 * 2 * side**3 / min(timed(lambda: [matrix @ matrix for _ in range(10)], runtime.device)[1] for _ in range(3))
    )


def _frame_flops(model: Peva) -> float:
    """Of the transformer's matrix products for one generated frame. The VAE's are left out, though its time is not."""
    network = model.config.network
    frames = model.window
    steps = model.config.reference_steps
    tokens = network.depth * model.network.pos_embed[0].numel()
    attention = 4 * model.network.pos_embed.shape[1] * (frames + 1)
    return tokens * (steps * (28 * network.width + attention) + 4 * frames * network.width)


@torch.no_grad()
def time_rollout(
    network: NetworkConfig, policy: PolicyConfig, inference: Inference, samples: int, iterations: int, runtime: Runtime
) -> dict[str, float]:
    """With random weights and the real VAE: two exact frames for `samples` candidates, and a whole fast plan."""
    model = random_weights(partial(Peva, inference.configure(network)), runtime)
    lifting = random_weights(partial(Policy, replace(policy, camera=model.camera)), runtime)
    env = LiftedEgoEnv(world_model=model, policy=lifting, goals=1, device=str(runtime.device))
    observation, _ = env.reset(seed=0)
    rows = min(samples, runtime.rows(model.bytes_per_row))
    actions = env.task.actions[None, :2].expand(rows, -1, -1).to(runtime.device)
    exact = partial(model.predict, env.episode_state.context, actions, seeded_noise(0, rows))
    plan = partial(
        CEMAgent(env, 0, samples=samples, iterations=iterations, fidelity="fast", locate=False).plan, observation
    )
    exact("stepwise")  # these two warm up
    plan()
    exact_seconds = timed(partial(exact, "reference"), runtime.device)[1]
    plan_seconds = timed(plan, runtime.device)[1]
    rate = 2 * rows * _frame_flops(model) / exact_seconds
    return {"exact_rollout_share_of_multiply_rate": rate / _multiply_rate(runtime), "fast_plan_seconds": plan_seconds}
