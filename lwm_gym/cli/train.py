"""`lwm train`: each command writes a checkpoint folder, and resumes when run again with the same settings."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import tyro

from ..core.devices import choose_device
from ..models.checkpoints import load_checkpoint
from ..models.diffusion import Prediction
from ..models.peva.model import GUIDE_CHANNELS, PevaConfig
from ..models.peva.network import NetworkConfig
from ..models.policy.config import PolicyConfig
from ..models.reprojection import Reproject, ReprojectConfig
from ..training.depth import DepthObjective
from ..training.loop import Objective, Schedule, fit
from ..training.policy import PolicyObjective
from ..training.windows import Windows
from ..training.world_model import PevaObjective
from .console import progress_bar, results

Flat = Annotated[Schedule, tyro.conf.arg(name="")]
_POLICY, _DEPTH, _PEVA = Schedule(4000, 256), Schedule(7000, 64), Schedule(5000, 30)
_POLICY_MODEL, _DEPTH_MODEL = PolicyConfig(), ReprojectConfig()


def _windows(data: list[Path], val: Path | None, horizon: int, device: str) -> tuple[Windows, Windows | None]:
    where = choose_device(device)
    return Windows(data, horizon, 0.3, where), Windows([val], horizon, 0, where) if val else None


def _run(objective: Objective[Any], schedule: Schedule, out: Path, device: str) -> None:
    with progress_bar() as progress:
        bar = progress.add_task("Training", total=schedule.steps)

        def report(step: int, figures: dict[str, float]) -> None:
            progress.update(bar, completed=step)
            if figures:
                results.print(f"step {step}", *(f"{k} {v:.4g}" for k, v in figures.items()), sep=", ", soft_wrap=True)

        fit(objective, schedule, out.expanduser(), choose_device(device), report)


def policy(
    data: list[Path],
    out: Path,
    val: Path | None = None,
    schedule: Flat = _POLICY,
    model: PolicyConfig = _POLICY_MODEL,
    device: str = "auto",
) -> None:
    """Train a waypoint policy.

    Args:
        data: Dataset folders.
        out: The checkpoint folder.
        val: A dataset folder to report on at every save.
        device: Where to train.
    """
    _run(PolicyObjective(model, *_windows(data, val, model.horizon, device)), schedule, out, device)


def depth(
    data: list[Path],
    out: Path,
    val: Path | None = None,
    schedule: Flat = _DEPTH,
    widths: tuple[int, ...] = _DEPTH_MODEL.widths,
    device: str = "auto",
) -> None:
    """Train the depth network of a `reproject` world model.

    Args:
        data: Dataset folders.
        out: The checkpoint folder.
        val: A dataset folder to report on at every save.
        widths: Channels at each level of the U-Net.
        device: Where to train.
    """
    _run(DepthObjective(replace(_DEPTH_MODEL, widths=widths), *_windows(data, val, 8, device)), schedule, out, device)


def world_model(
    data: list[Path],
    out: Path,
    val: Path | None = None,
    guide: Path | None = None,
    schedule: Flat = _PEVA,
    depth: int = 4,
    width: int = 128,
    heads: int = 4,
    patch_size: int = 8,
    context_size: int = 1,
    max_skip: int = 8,
    prediction: Prediction = "sample",
    device: str = "auto",
) -> None:
    """Train a PEVA world model on pixels.

    Args:
        data: Dataset folders.
        out: The checkpoint folder.
        val: A dataset folder to report on at every save.
        guide: A checkpoint from `lwm train depth`. The model then corrects its reprojected frames.
        depth: Transformer blocks.
        width: Features per token.
        heads: Attention heads.
        patch_size: Pixels across a token.
        context_size: Past frames that the transformer attends to.
        max_skip: Targets are 1 to this many frames ahead.
        prediction: The clean frame, or the noise with a learned variance as in the paper.
        device: Where to train.
    """
    train, held_out = _windows(data, val, max_skip, device)
    guiding = load_checkpoint(guide, Reproject) if guide else None
    if guiding and (guiding.camera, guiding.image_size) != (train.camera, train.image_size):
        raise ValueError(f"{guide} has another camera or image size than the data; train it on the same folders")
    channels = 3 + GUIDE_CHANNELS * bool(guiding), 3 if prediction == "sample" else 6
    network = NetworkConfig(depth, width, heads, train.image_size, patch_size, context_size, *channels, "mlp", 64)
    config = PevaConfig(network, train.camera, guiding.config if guiding else None, prediction, max_skip)
    _run(PevaObjective(config, guiding, train, held_out), schedule, out, device)


COMMANDS = {"policy": policy, "world-model": world_model, "depth": depth}
