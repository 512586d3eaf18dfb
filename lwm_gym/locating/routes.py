"""Ways across the floor that keyframes show, in the episode frame. What has not been seen is taken to be passable."""

from functools import lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from ..world_models.reproject.keyframes import Keyframes
from .floor_map import CELL, SIDE, FloorMap, mappable

_FLOOR_BAND = (-2.2, -1.3)  # metres from the height of a standing wearer's camera
_BODY_BAND = (-1.2, 0.15)
_STEPS = np.array([(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, 2), (2, -1), (1, -2)])
_UNSEEN_EFFORT = 0.5  # added to the 1 that a metre of open floor takes
_BLOCKED_EFFORT = 40.0


@lru_cache(maxsize=1)
def _edges() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The two cells of every step across the map, and its length in metres."""
    cells = np.argwhere(np.ones((SIDE, SIDE)))
    ends = cells[:, None] + _STEPS
    start, step = np.nonzero(((ends >= 0) & (ends < SIDE)).all(-1))
    return start, ends[start, step] @ (SIDE, 1), CELL * np.linalg.norm(_STEPS[step], axis=1)


class Routes:
    """The easiest way from `here` (2,) to every place nearby."""

    def __init__(self, keyframes: Keyframes, here: np.ndarray) -> None:
        self.floor = FloorMap(here)
        points = keyframes.points.mT
        weights = mappable(keyframes.usable, keyframes.nearness)
        heights = points[..., 2] - keyframes.origins[:, 2].max()
        floor = self.floor.count(points, weights * (_FLOOR_BAND[0] < heights) * (heights < _FLOOR_BAND[1]), 2)
        things = self.floor.count(points, weights * (_BODY_BAND[0] < heights) * (heights < _BODY_BAND[1]), 0.7)
        blocked = gaussian_filter(things / (things + 2 * floor + 0.7), 1.5)
        self.is_floor = (floor > 0.02).ravel()
        """Whether floor has been seen in each cell, by number."""
        self.efforts = (1 + _UNSEEN_EFFORT * 0.03 / (floor + 0.03) + _BLOCKED_EFFORT * blocked**2).ravel()
        """Of a metre in each cell, by number."""
        start, end, length = _edges()
        steps = length * (self.efforts[start] + self.efforts[end]) / 2
        graph = coo_array((steps, (start, end)), shape=(SIDE**2,) * 2)
        self.totals, self._previous = dijkstra(graph, False, SIDE**2 // 2, return_predecessors=True)

    def to(self, place: np.ndarray) -> np.ndarray:
        """(L, 2) metres, from here to `place` (2,)."""
        cells = [int(self.floor.numbers(place))]
        while self._previous[cells[-1]] >= 0:
            cells.append(self._previous[cells[-1]])
        return np.vstack([self.floor.here, self.floor.places(np.array(cells[-2:0:-1], int)), place])
