"""`lwm bench`: speed, as ratios from one run."""

from dataclasses import dataclass
from pathlib import Path

import torch

from ..core.devices import choose_device
from ..core.errors import check_choice, check_count
from ..core.storage import write_record
from ..evaluation.speed import Timing, time_peva
from ..models.peva.network import SIZES
from .console import messages, results


@dataclass(frozen=True)
class Speeds:
    size: str
    steps: int
    device: str
    threads: int
    speedup: dict[str, float]
    timings: dict[str, Timing]


def bench(
    size: str = "S/2", context_frames: int = 7, steps: int = 64, out: Path | None = None, device: str = "auto"
) -> None:
    """Time one PEVA sample with the target-only forward pass, and with all frames' tokens at every step.

    Args:
        size: S/2, B/2, L/2, XL/2 or XXL/2, on 28 × 28 latents with random weights.
        context_frames: Past frames.
        steps: Denoising steps.
        out: A JSON file for the figures.
        device: Where to run.
    """
    check_choice("size", size, SIZES)
    check_count("context_frames", context_frames, 1, 64)
    check_count("steps", steps, 2, 1000)
    where, name = choose_device(device), f"peva_k{context_frames}"
    with messages.status("Timing"):
        timing = time_peva(SIZES[size], context_frames, steps, where)
    speedup = timing.baseline_seconds / timing.seconds
    results.print(
        f"{name}, {size}, {steps} steps: all tokens {timing.baseline_seconds:.1f} s, "
        f"target only {timing.seconds:.1f} s, {speedup:.2f}× faster; "
        f"the samples differ by {timing.difference:.0e} of their largest value",
        soft_wrap=True,
    )
    if out:
        speeds = Speeds(size, steps, str(where), torch.get_num_threads(), {name: speedup}, {name: timing})
        write_record(out.expanduser(), "lwm-gym speed benchmark", speeds)
