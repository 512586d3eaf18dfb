"""The training loop that all models share: Muon and AdamW, a moving average, and exact resumption."""

import copy
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..core.errors import check_count
from ..core.storage import FORMAT_VERSION, replacing
from ..models.checkpoints import M
from .muon import Muon

Report = Callable[[int, dict[str, float]], None]
"""Told the number of steps done, and the latest figures when there are new ones."""


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    bfloat16: bool = False
    """Faster on GPUs, and on CPUs that have bfloat16 instructions."""
    save_every: int = 250
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size", "save_every"):
            check_count(name, getattr(self, name), 1, 10**9)

    def rate(self, step: int) -> float:
        """A short warm-up, a plateau, and a linear fall over the last 60%."""
        return self.learning_rate * min((step + 1) / min(100, self.steps / 10), 1, (1 - step / self.steps) / 0.6)


class Objective(Protocol[M]):
    def build(self) -> M:
        """A fresh model, on the CPU."""
        ...

    def loss(self, model: M, size: int, rng: np.random.Generator) -> Tensor: ...

    def validate(self, model: M) -> dict[str, float]: ...


def fit(objective: Objective[M], schedule: Schedule, out: Path, device: torch.device, report: Report) -> M:
    """Train, keeping the averaged model as a checkpoint in `out`. Run again to resume."""
    torch.manual_seed(schedule.seed)
    model = objective.build().to(device)
    average = copy.deepcopy(model).eval().requires_grad_(False)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    kernels = dict.fromkeys(p for name, p in model.named_parameters() if _is_kernel(name, p))
    parts: dict[str, Any] = {
        "model": model,
        "average": average,
        "muon": Muon(list(kernels), schedule.weight_decay),
        "adam": torch.optim.AdamW([p for p in trained if p not in kernels], betas=(0.9, 0.95), weight_decay=0),
    }
    recipe = {**asdict(model.config), **asdict(schedule), "save_every": None}
    done, losses, clock = _resume(out, parts, recipe), [], time.perf_counter()
    report(done, {})
    # On a CPU, the fused kernel's backward pass is several times slower than plain matrix products.
    attention = [SDPBackend.MATH] + [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION] * (
        device.type != "cpu"
    )
    for step in range(done, schedule.steps):
        rng = np.random.default_rng([schedule.seed, step])  # so that a resumed run draws the same batches
        torch.manual_seed(int(rng.integers(2**62)))
        with torch.autocast(device.type, torch.bfloat16, enabled=schedule.bfloat16), sdpa_kernel(attention):
            loss = objective.loss(model, schedule.batch_size, rng)
        if not loss.isfinite():
            raise ValueError(f"the loss is {loss.item()} at step {step}; train into a new folder with a lower rate")
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        for optimiser in (parts["muon"], parts["adam"]):
            optimiser.param_groups[0]["lr"] = schedule.rate(step)
            optimiser.step()
        for mean, parameter in zip(average.parameters(), model.parameters(), strict=True):
            mean.lerp_(parameter.detach(), max(1e-4, max(step, 1) ** -0.75))
        losses.append(loss.item())
        figures = {}
        if (step + 1) % schedule.save_every == 0 or step + 1 == schedule.steps:
            figures = {"loss": float(np.mean(losses)), "seconds/step": (time.perf_counter() - clock) / len(losses)}
            with replacing(out / "training.pt") as scratch:
                state = {name: part.state_dict() for name, part in parts.items()}
                torch.save({"format_version": FORMAT_VERSION, "recipe": recipe, "step": step + 1, **state}, scratch)
            average.save(out)
            with torch.no_grad():
                figures |= objective.validate(average)
            losses, clock = [], time.perf_counter()
        report(step + 1, figures)
    average.save(out)  # in case the last run was cut off between its two saves
    return average


def _is_kernel(name: str, parameter: Tensor) -> bool:
    return parameter.requires_grad and name.endswith("weight") and parameter.ndim > 1 and len(parameter) > 1


def _resume(out: Path, parts: dict[str, Any], recipe: dict[str, Any]) -> int:
    """Load the run saved in `out`, if there is one, and return the number of steps that it did."""
    if not (out / "training.pt").exists():
        if (out / "weights.safetensors").exists():
            raise ValueError(f"{out} already holds a checkpoint, without the state to resume it; use a new folder")
        return 0
    state = torch.load(out / "training.pt", "cpu", weights_only=True)
    if changed := [key for key in recipe if state["recipe"].get(key) != recipe[key]]:
        raise ValueError(
            f"{out} holds a run with another {', '.join(changed)}; repeat its settings or use a new folder"
        )
    for name, part in parts.items():
        part.load_state_dict(state[name])
    return state["step"]
