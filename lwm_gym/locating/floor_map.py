"""A square grid on the floor, with the body at its middle. Places are metres in the episode frame."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from torch import Tensor

CELL = 0.125  # metres
SIDE = 129  # cells across
_SIGHT = 7.0  # metres, beyond which depth is too rough to map by


@dataclass(frozen=True)
class FloorMap:
    """Maps are (SIDE, SIDE), x first. A cell's number counts along them when they are flattened."""

    here: np.ndarray  # (2,)

    def cells(self, places: np.ndarray) -> np.ndarray:
        """(..., 2) -> (..., 2) whole numbers, which may lie off the map."""
        return np.rint((places - self.here) / CELL).astype(int) + SIDE // 2

    def numbers(self, places: np.ndarray) -> np.ndarray:
        """(..., 2) -> (...,): of the nearest cells."""
        return self.cells(places).clip(0, SIDE - 1) @ (SIDE, 1)

    def places(self, numbers: np.ndarray | np.intp) -> np.ndarray:
        """(...,) -> (..., 2)."""
        return self.here + CELL * (np.stack(np.divmod(numbers, SIDE), -1) - SIDE // 2)

    def count(self, points: Tensor, weights: Tensor | None, blur: float) -> np.ndarray:
        """The sum in each cell of the `weights` (...,) of `points` (..., 3), spread over `blur` cells."""
        cells = self.cells(points[..., :2].reshape(-1, 2).cpu().numpy()).clip(-1, SIDE) + 1  # a border takes the rest
        amounts = None if weights is None else weights.flatten().cpu().numpy()
        sums = np.bincount(cells @ (SIDE + 2, 1), amounts, (SIDE + 2) ** 2).reshape(SIDE + 2, SIDE + 2)
        return gaussian_filter(sums[1:-1, 1:-1].astype(float), blur)


def mappable(usable: Tensor, nearness: Tensor) -> Tensor:
    """Keyframes' `usable` and `nearness` (M, g, g) -> (M, g × g): how much each of their points counts."""
    return (usable * (nearness > 1 / _SIGHT)).flatten(1)
