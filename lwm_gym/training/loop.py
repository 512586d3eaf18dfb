"""The training loop that all models share, on accelerate: a moving average, exact resumption, and TensorBoard."""

import copy
import hashlib
import math
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import send_to_device
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from ..core.noise import Noise, seeded_noise
from ..core.processes import Place
from ..networks.checkpoints import Checkpointed, M
from .muon import Muon
from .objective import Objective, Share
from .schedule import FREE_SETTINGS, Schedule
from .state import load_state, save_state

Report = Callable[[int, dict[str, float]], None]
"""Told the number of steps done, and the latest figures when there are new ones."""


@dataclass(frozen=True)
class _Steps:
    """Item `step` is this process's micro-batches, with their rows. It depends on the seed and the step alone."""

    objective: Objective[Any]
    schedule: Schedule
    place: Place

    def __getitem__(self, step: int) -> list[tuple[list[int], Any]]:
        size, seed = self.schedule.batch_size, [self.schedule.seed, step]
        own = np.array_split(np.arange(size), self.place.processes)[self.place.rank]
        parts = np.array_split(own, math.ceil(len(own) / (self.schedule.micro_batch_size or size)))
        return [(rows.tolist(), self.objective.draw(Share(np.random.default_rng(seed), size, rows))) for rows in parts]


class _Loss(nn.Module):
    """Parallel training and mixed precision both wrap a `forward`."""

    def __init__(self, objective: Objective[Any], model: Checkpointed) -> None:
        super().__init__()
        self.objective, self.model = objective, model

    def forward(self, examples: Any, noise: Noise) -> Tensor:
        return self.objective.loss(self.model, examples, noise)


def fit(objective: Objective[M], schedule: Schedule, out: Path, place: Place, report: Report) -> M:
    """Train, keeping the averaged model as a checkpoint in `out`. Run again to resume."""
    accelerator, cpu = _accelerator(schedule, place), place.device.type == "cpu"
    torch.manual_seed(schedule.seed)
    model = objective.build().to(place.device).train()
    model.trained_on |= {recording.source for recording in objective.train.recordings}
    average = copy.deepcopy(model).eval().requires_grad_(False)
    optimisers = _optimisers(model, schedule)
    parts, recipe = {"model": model, "average": average, **optimisers}, _recipe(objective, model, schedule)
    done = load_state(out, parts, recipe)
    objective.prepare(average, place)
    accelerator.wait_for_everyone()
    learner = accelerator.prepare_model(_Loss(objective, model))
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    workers = (0 if cpu else min(6, os.cpu_count() or 1)) if schedule.workers is None else schedule.workers
    steps, source = range(done, schedule.steps), _Steps(objective, schedule, place)
    loader: Any = DataLoader(source, None, sampler=steps, num_workers=workers, collate_fn=list)  # type: ignore[arg-type]
    # On a CPU, the fused kernel's backward pass is several times slower than plain matrix products.
    attention = [SDPBackend.MATH, *(() if cpu else (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION))]
    losses, clock = [], time.perf_counter()
    report(done, {})
    for step, micro_batches in zip(steps, loader, strict=True):
        noise, total = seeded_noise([schedule.seed, step, 1], schedule.batch_size), torch.zeros((), device=place.device)
        torch.manual_seed(int(np.random.default_rng([schedule.seed, step, 2, place.rank]).integers(2**62)))  # dropout
        model.zero_grad()
        for rows, examples in micro_batches:
            last = rows == micro_batches[-1][0]
            with nullcontext() if last else accelerator.no_sync(learner), sdpa_kernel(attention):
                loss = learner(send_to_device(examples, place.device), [noise[row] for row in rows])
                accelerator.backward(loss := loss * len(rows) * place.processes / schedule.batch_size)
            total += loss.detach()
        losses.append(float(accelerator.reduce(total, "mean")))
        if not (math.isfinite(losses[-1]) and nn.utils.clip_grad_norm_(trained, schedule.clip).isfinite()):
            raise ValueError(
                f"the loss or its gradient is not finite at step {step}; use a new folder and a lower rate"
            )
        for optimiser in optimisers.values():
            optimiser.param_groups[0]["lr"] = schedule.rate(step)
            optimiser.step()
        for mean, parameter in zip(average.parameters(), model.parameters(), strict=True):
            if parameter.requires_grad:
                mean.lerp_(parameter.detach(), max(1e-4, max(step, 1) ** -0.75))
        figures = {}
        if place.rank == 0 and ((step + 1) % schedule.save_every == 0 or step + 1 == schedule.steps):
            figures = {"loss": float(np.mean(losses)), "seconds/step": (time.perf_counter() - clock) / len(losses)}
            save_state(out, parts, recipe, step + 1)
            average.save(out)
            figures = _log(objective, average, out, step + 1, figures)
            losses, clock = [], time.perf_counter()
        report(step + 1, figures)
    if place.rank == 0 and not steps:
        average.save(out)  # in case the last run was cut off between its two saves
    accelerator.wait_for_everyone()
    return average


def _accelerator(schedule: Schedule, place: Place) -> Accelerator:
    if schedule.batch_size < place.processes:
        raise ValueError(f"a batch of {schedule.batch_size} is too small for {place.processes} processes; raise it")
    AcceleratorState._reset_state()  # or the first run in a process would set the precision of all later ones
    accelerator = Accelerator(
        device_placement=False,
        mixed_precision="bf16" if schedule.bfloat16 else None,
        cpu=place.device.type == "cpu",
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    if accelerator.mixed_precision not in ("no", "bf16"):
        raise ValueError(f"{accelerator.mixed_precision} is not supported; launch with --mixed_precision bf16, or no")
    return accelerator


def _optimisers(model: nn.Module, schedule: Schedule) -> dict[str, torch.optim.Optimizer]:
    trained, betas = {name: p for name, p in model.named_parameters() if p.requires_grad}, (0.9, schedule.beta2)
    if schedule.optimiser == "adamw":
        return {"adam": torch.optim.AdamW(trained.values(), betas=betas, weight_decay=schedule.weight_decay)}
    kernels = {name: p for name, p in trained.items() if name.endswith("weight") and p.ndim > 1 and len(p) > 1}
    others = [p for name, p in trained.items() if name not in kernels]
    return {
        "muon": Muon(kernels.values(), schedule.weight_decay),
        "adam": torch.optim.AdamW(others, betas=betas, weight_decay=0),
    }


def _recipe(objective: Objective[Any], model: Checkpointed, schedule: Schedule) -> dict[str, Any]:
    names = repr([(recording.path.name, recording.length) for recording in objective.train.recordings])
    settings = {key: value for key, value in asdict(schedule).items() if key not in FREE_SETTINGS}
    return asdict(model.config) | settings | objective.settings() | {"data": hashlib.sha256(names.encode()).hexdigest()}


@torch.no_grad()
def _log(objective: Objective[M], model: M, out: Path, step: int, figures: dict[str, float]) -> dict[str, float]:
    """Adds the validation's figures, and writes them and its strip for TensorBoard."""
    with SummaryWriter(str(out / "tensorboard")) as writer:
        if validation := objective.validate(model):
            figures = figures | validation.figures
            writer.add_image("samples", np.array(validation.strip), step, dataformats="HWC")
        for name, value in figures.items():
            writer.add_scalar(name, value, step)
    return figures
