"""What the training loop needs to know of a kind of model."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from PIL import Image
from torch import Tensor

from ..core.noise import Noise
from ..core.processes import Place
from ..networks.checkpoints import M
from .windows import Windows


@dataclass(frozen=True)
class Share:
    """Some `rows` of a batch. Random numbers are drawn for the whole batch, so that its division changes nothing."""

    rng: np.random.Generator
    size: int
    rows: np.ndarray

    @classmethod
    def whole(cls, seed: int, size: int) -> "Share":
        """All the rows of a batch of `size`."""
        return cls(np.random.default_rng(seed), size, np.arange(size))

    def uniform(self, *shape: int) -> np.ndarray:
        """(rows, *shape), from 0 to 1."""
        return self.rng.random((self.size, *shape))[self.rows]

    def normal(self, *shape: int) -> np.ndarray:
        """(rows, *shape) float32, standard normal."""
        return self.rng.standard_normal((self.size, *shape), np.float32)[self.rows]


class Validation(NamedTuple):
    """Figures by name, and a picture of samples."""

    figures: dict[str, float]
    strip: Image.Image


class TrainingObjective(Protocol[M]):
    """A resumed run must repeat its `settings`, its data, and any checkpoints that it holds as attributes."""

    train: Windows

    def build(self) -> M:
        """The model to start from, on the CPU."""
        ...

    def settings(self) -> dict[str, Any]:
        """Its own settings, which a resumed run must repeat."""
        ...

    def prepare(self, model: M, place: Place) -> None:
        """Called once, before any batch is drawn."""
        ...

    def draw(self, share: Share) -> Any:
        """Tensors on the CPU. It may run in a loader process."""
        ...

    def loss(self, model: M, examples: Any, noise: Noise) -> Tensor:
        """The mean over the rows of what `draw` gave, now on the model's device."""
        ...

    def validate(self, model: M) -> Validation | None:
        """Figures and samples on held-out data, if it has any."""
        ...
