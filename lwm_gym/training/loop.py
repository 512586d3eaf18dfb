"""The training loop that all models share, on accelerate: a moving average, exact resumption, and TensorBoard."""

import copy
import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import send_to_device
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from ..core.noise import Noise, seeded_noise
from ..core.processes import Place
from ..networks.checkpoints import Checkpointed, M
from .muon import Muon
from .objective import Share, TrainingObjective
from .recipe import Recipe
from .schedule import Schedule
from .state import load_state, lock_run, save_state

Report = Callable[[int, dict[str, float]], None]
"""Told the number of steps done, and the latest figures when there are new ones."""
MicroBatches = list[tuple[list[int], Any]]
"""For each, its rows in the whole batch, and what the objective drew for them."""


@dataclass(frozen=True)
class _Steps:
    """Item `step` is this process's micro-batches. It depends on the seed and the step alone."""

    objective: TrainingObjective[Any]
    schedule: Schedule
    place: Place

    def __getitem__(self, step: int) -> MicroBatches:
        size = self.schedule.batch_size
        seed = [self.schedule.seed, step]
        own = np.array_split(np.arange(size), self.place.processes)[self.place.rank]
        parts = np.array_split(own, math.ceil(len(own) / (self.schedule.micro_batch_size or size)))
        return [(rows.tolist(), self.objective.draw(Share(np.random.default_rng(seed), size, rows))) for rows in parts]


class _Loss(nn.Module):
    """Parallel training and mixed precision both wrap a `forward`."""

    def __init__(self, objective: TrainingObjective[Any], model: Checkpointed) -> None:
        super().__init__()
        self.objective = objective
        self.model = model

    def forward(self, examples: Any, noise: Noise) -> Tensor:
        return self.objective.loss(self.model, examples, noise)


def fit(
    objective: TrainingObjective[M],
    schedule: Schedule,
    out: Path,
    place: Place,
    report: Report,
    settings: dict[str, Any] | None = None,
) -> M:
    """Train, keeping the averaged model as a checkpoint in `out`. Run again to resume.

    `settings` are any that change the result and that the objective does not list. A resumed run must repeat them too.
    """
    accelerator = _accelerator(schedule, place)
    with lock_run(out) if place.rank == 0 else nullcontext():
        torch.manual_seed(schedule.seed)
        # A copy, so that a checkpoint which the objective holds is still the same start for the next call.
        model = copy.deepcopy(objective.build()).to(place.device).train()
        model.trained_on |= {recording.source for recording in objective.train.recordings}
        averaging = AveragedModel(model, multi_avg_fn=_move_average)
        average = cast(M, averaging.module.eval().requires_grad_(False))
        optimisers = _optimisers(model, schedule)
        parts = {"model": model, "average": average, **optimisers}
        recipe = Recipe.of(
            objective, model.config, schedule, {"precision": accelerator.mixed_precision, **(settings or {})}
        )
        done = load_state(out, parts, recipe)
        averaging.n_averaged.fill_(done)
        objective.prepare(average, place)
        accelerator.wait_for_everyone()
        learner = accelerator.prepare_model(_Loss(objective, model))
        steps = range(done, schedule.steps)
        losses = []
        clock = time.perf_counter()
        report(done, {})
        for step, micro_batches in zip(steps, _loader(objective, schedule, place, steps), strict=True):
            losses.append(_backward(accelerator, learner, micro_batches, schedule, step, place))
            for optimiser in optimisers.values():
                optimiser.param_groups[0]["lr"] = schedule.rate(step)
                optimiser.step()
            averaging.update_parameters(model)
            figures = {}
            if place.rank == 0 and ((step + 1) % schedule.save_every == 0 or step + 1 == schedule.steps):
                figures = {"loss": float(np.mean(losses)), "seconds/step": (time.perf_counter() - clock) / len(losses)}
                save_state(out, parts, recipe, step + 1)
                average.save(out)
                figures = _log(objective, average, out, step + 1, figures)
                losses.clear()
                clock = time.perf_counter()
            report(step + 1, figures)
        if place.rank == 0 and not steps:
            average.save(out)  # in case the last run was cut off between its two saves
        accelerator.wait_for_everyone()
    return average


def _loader(
    objective: TrainingObjective[Any], schedule: Schedule, place: Place, steps: range
) -> Iterable[MicroBatches]:
    usual = 0 if place.device.type == "cpu" else min(6, os.cpu_count() or 1)
    workers = usual if schedule.workers is None else schedule.workers
    source: Any = _Steps(objective, schedule, place)
    return DataLoader(source, None, sampler=steps, num_workers=workers, collate_fn=list)


def _backward(
    accelerator: Accelerator,
    learner: nn.Module,
    micro_batches: MicroBatches,
    schedule: Schedule,
    step: int,
    place: Place,
) -> float:
    """Leaves the whole batch's clipped gradient in the learner, and returns its loss."""
    # On a CPU, the fused kernel's backward pass is several times slower than plain matrix products.
    fused = () if place.device.type == "cpu" else (SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)
    noise = seeded_noise([schedule.seed, step, 1], schedule.batch_size)
    torch.manual_seed(int(np.random.default_rng([schedule.seed, step, 2, place.rank]).integers(2**62)))  # dropout
    total = torch.zeros((), device=place.device)
    learner.zero_grad()
    for rows, examples in micro_batches:
        last = rows == micro_batches[-1][0]
        with nullcontext() if last else accelerator.no_sync(learner), sdpa_kernel([SDPBackend.MATH, *fused]):
            loss = learner(send_to_device(examples, place.device), [noise[row] for row in rows])
            loss = loss * len(rows) * place.processes / schedule.batch_size
            accelerator.backward(loss)
        total += loss.detach()
    mean = float(accelerator.reduce(total, "mean"))
    if not (math.isfinite(mean) and nn.utils.clip_grad_norm_(learner.parameters(), schedule.clip).isfinite()):
        raise ValueError(f"the loss or its gradient is not finite at step {step}; use a new folder and a lower rate")
    return mean


def _move_average(means: Any, parameters: Any, updates: Tensor | int) -> None:
    """The decay warms up as the paper's does, so that the average soon forgets the untrained model."""
    get_ema_multi_avg_fn(min(0.9999, 1 - int(updates) ** -0.75))(means, parameters, updates)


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
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    betas = (0.9, schedule.beta2)
    if schedule.optimiser == "adamw":
        return {"adam": torch.optim.AdamW(trained.values(), betas=betas, weight_decay=schedule.weight_decay)}
    kernels = {name: p for name, p in trained.items() if name.endswith("weight") and p.ndim > 1 and len(p) > 1}
    others = [p for name, p in trained.items() if name not in kernels]
    return {
        "muon": Muon(kernels.values(), schedule.weight_decay),
        "adam": torch.optim.AdamW(others, betas=betas, weight_decay=0),
    }


@torch.no_grad()
def _log(
    objective: TrainingObjective[M], model: M, out: Path, step: int, figures: dict[str, float]
) -> dict[str, float]:
    """Adds the validation's figures, and writes them and its strip for TensorBoard."""
    with SummaryWriter(str(out / "tensorboard")) as writer:
        if validation := objective.validate(model):
            figures = figures | validation.figures
            writer.add_image("samples", np.array(validation.strip), step, dataformats="HWC")
        for name, value in figures.items():
            writer.add_scalar(name, value, step)
    return figures
