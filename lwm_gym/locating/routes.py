"""Ways across the floor that keyframes show, in the episode frame. What has not been seen is taken to be passable."""

from functools import lru_cache

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from ..core.images import resize, to_float
from ..world_models.reproject.keyframes import Keyframes

_CELL = 0.125  # metres
_SIDE = 129  # cells across the map, which has the body at its middle
_FLOOR_BAND = (-2.2, -1.3)  # metres from the height of a standing wearer's camera
_BODY_BAND = (-1.2, 0.15)
_STEPS = np.array([(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, 2), (2, -1), (1, -2)])
_SIGHT = 7.0  # metres, beyond which depth is too rough to map by
_UNSEEN_EFFORT = 0.5  # added to the 1 that a metre of open floor takes
_BLOCKED_EFFORT = 40.0
_PALETTE = 8  # cells across a goal image, whose colours are looked for
_SAME_COLOUR = 0.05


@lru_cache(maxsize=1)
def _edges() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two cells of every step across the map, and its length in metres."""
    cells = np.argwhere(np.ones((_SIDE, _SIDE)))
    ends = cells[:, None] + _STEPS
    start, step = np.nonzero(((ends >= 0) & (ends < _SIDE)).all(-1))
    return start, ends[start, step] @ (_SIDE, 1), _CELL * np.linalg.norm(_STEPS[step], axis=1)


class Routes:
    """The easiest way from `here` (2,) to every place nearby."""

    def __init__(self, keyframes: Keyframes, here: np.ndarray) -> None:
        self._here = here
        self._keyframes = keyframes
        points = keyframes.points.mT.flatten(0, 1).cpu().numpy()
        self._points = self._cells(points[:, :2])
        self._weights = (keyframes.usable * (keyframes.nearness > 1 / _SIGHT)).flatten().cpu().numpy()
        heights = points[:, 2] - float(keyframes.origins[:, 2].max())
        floor = self._count(self._weights * (_FLOOR_BAND[0] < heights) * (heights < _FLOOR_BAND[1]), 2)
        things = self._count(self._weights * (_BODY_BAND[0] < heights) * (heights < _BODY_BAND[1]), 0.7)
        self._floor = floor / (floor + 0.03)
        blocked = gaussian_filter(things / (things + 2 * floor + 0.7), 1.5)
        effort = (1 + _UNSEEN_EFFORT * (1 - self._floor) + _BLOCKED_EFFORT * blocked**2).ravel()
        start, end, length = _edges()
        graph = coo_array((length * (effort[start] + effort[end]) / 2, (start, end)), shape=(_SIDE**2,) * 2)
        self._effort = effort
        self._totals, self._previous = dijkstra(graph, False, _SIDE**2 // 2, return_predecessors=True)

    def to(self, place: np.ndarray) -> np.ndarray:
        """(L, 2) metres, from here to `place` (2,)."""
        cells = [int(self._cells(place).clip(0, _SIDE - 1) @ (_SIDE, 1))]
        while self._previous[cells[-1]] >= 0:
            cells.append(self._previous[cells[-1]])
        return np.vstack([self._here, self._places(np.array(cells[-2:0:-1], int)), place])

    def promising_place(self, goal: Tensor) -> tuple[np.ndarray, float]:
        """Open floor (2,) that is new, easy to walk to, and among things coloured as in `goal` (3, H, H) in [0, 1].

        With it comes how alike they are, from 0 to 1.
        """
        keyframes = self._keyframes
        colours = resize(to_float(keyframes.images), keyframes.nearness.shape[-1]).flatten(2).mT.flatten(0, 1)
        gaps = torch.cdist(colours, resize(goal, _PALETTE).flatten(1).T).amin(1)
        alike = (-(gaps / _SAME_COLOUR).square()).exp().cpu().numpy()
        likeness = self._count(self._weights * alike, 5) / (self._count(self._weights, 5) + 0.02)
        unvisited = np.ones((_SIDE, _SIDE), bool)
        unvisited[*self._cells(keyframes.origins[:, :2].cpu().numpy()).clip(0, _SIDE - 1).T] = False
        novelty = np.minimum(_CELL * distance_transform_edt(unvisited), 3)
        worth = (novelty * (0.7 + 3 * likeness) * (self._floor > 0.4)).ravel() - 0.2 * self._totals - 0.3 * self._effort
        best = worth.argmax()
        return self._places(best), float(likeness.flat[best])

    def _count(self, weights: np.ndarray, blur: float) -> np.ndarray:
        """(side, side): the sum in each cell of the points' `weights`, spread over `blur` cells."""
        sums = np.histogramdd(self._points, _SIDE, [(0, _SIDE)] * 2, weights=weights)[0]
        return gaussian_filter(sums, blur)

    def _cells(self, places: np.ndarray) -> np.ndarray:
        return np.rint((places - self._here) / _CELL).astype(int) + _SIDE // 2

    def _places(self, cells: np.ndarray | np.intp) -> np.ndarray:
        return self._here + _CELL * (np.stack(np.divmod(cells, _SIDE), -1) - _SIDE // 2)
