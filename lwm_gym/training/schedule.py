"""How long and how fast a model learns."""

import math
from dataclasses import dataclass
from typing import Literal

from ..core.errors import check_count

Preset = Literal["mini", "paper"]


@dataclass(frozen=True)
class Schedule:
    """The length of a run, and its optimiser's settings."""

    steps: int
    batch_size: int
    """Over all processes together."""
    learning_rate: float = 2e-3
    weight_decay: float = 0.05
    optimiser: Literal["muon", "adamw"] = "muon"
    """Muon takes the linear and convolution weights, and leaves the rest to AdamW."""
    beta2: float = 0.95
    clip: float = 1.0
    """The gradient's largest norm."""
    warm_up: int = 100
    """Steps, but at most a tenth of them all."""
    decay: Literal["linear", "cosine", "none"] = "linear"
    """Linear falls over the last 60% of the steps."""
    bfloat16: bool = False
    """Faster on GPUs, and on CPUs that have bfloat16 instructions."""
    seed: int = 0
    save_every: int = 250
    micro_batch_size: int | None = None
    """The most that one process takes at once. Gradients add up to the same step."""
    workers: int | None = None
    """Processes that load data for each one that trains. By default none on a CPU, and 6 for a GPU."""

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size", "save_every", "warm_up"):
            check_count(name, getattr(self, name), 1, 10**9 if name != "batch_size" else 2**16)
        check_count("micro_batch_size", 1 if self.micro_batch_size is None else self.micro_batch_size, 1, 2**16)
        check_count("workers", self.workers or 0, 0, 256)
        check_count("seed", self.seed, 0, 2**32)
        if not (self.learning_rate > 0 and self.clip > 0 and self.weight_decay >= 0 and 0 <= self.beta2 < 1):
            raise ValueError("learning_rate and clip must be above 0, weight_decay 0 or more, and beta2 under 1")

    def rate(self, step: int) -> float:
        """The learning rate at `step`, which counts from 0."""
        done = step / self.steps
        warm_up = min(self.warm_up, self.steps / 10)
        cosine = (1 + math.cos(math.pi * max(0, step - warm_up) / self.steps)) / 2  # as the paper's, it ends above 0
        fall = {"linear": (1 - done) / 0.6, "cosine": cosine, "none": 1}[self.decay]
        return self.learning_rate * min((step + 1) / warm_up, 1, fall)


FREE_SETTINGS = ("save_every", "micro_batch_size", "workers")
"""They do not change the result, so a run may resume with other values."""
