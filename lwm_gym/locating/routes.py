"""Ways across the floor that keyframes show, in the episode frame. What has not been seen is taken to be passable."""

from functools import lru_cache

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from ..world_models.reproject.keyframes import Keyframes

_CELL = 0.125  # metres
_SIDE = 129  # cells across the map, which has the body at its middle
_FLOOR_BAND = (-2.2, -1.3)  # metres from the height of a standing wearer's camera
_BODY_BAND = (-1.2, 0.15)
_STEPS = np.array([(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, 2), (2, -1), (1, -2)])
R = dict(blocked=40.0, unseen=0.5, blur=1.5, trust=6.0, far=0.3)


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
        self._visited = keyframes.origins[:, :2].cpu().numpy()
        self._floor, blocked = self._survey(keyframes)
        effort = (1 + R["unseen"] * (1 - self._floor) + R["blocked"] * gaussian_filter(blocked, R["blur"]) ** 2).ravel()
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

    def new_place(self) -> np.ndarray:
        """(2,): open floor that is far from everywhere the wearer has been, and yet easy to walk to."""
        unvisited = np.ones((_SIDE, _SIDE), bool)
        unvisited[*self._cells(self._visited).clip(0, _SIDE - 1).T] = False
        novelty = np.minimum(_CELL * distance_transform_edt(unvisited), 5).ravel()
        worth = novelty * (self._floor.ravel() > 0.5) - R["far"] * self._totals - 0.3 * self._effort
        return self._places(worth.argmax())

    def _survey(self, keyframes: Keyframes) -> tuple[np.ndarray, np.ndarray]:
        """(side, side) each, from 0 to 1: how surely a cell is open floor, and how surely something stands in it."""
        points = keyframes.points.mT.flatten(0, 1).cpu().numpy()
        nearness = keyframes.nearness.flatten().cpu().numpy()
        weights = keyframes.usable.flatten().cpu().numpy() * (nearness > 1 / R["trust"])
        heights = points[:, 2] - float(keyframes.origins[:, 2].max())
        cells = self._cells(points[:, :2])

        def count(band: tuple[float, float], blur: float) -> np.ndarray:
            inside = weights * (band[0] < heights) * (heights < band[1])
            return gaussian_filter(np.histogram2d(*cells.T, _SIDE, [(0, _SIDE)] * 2, weights=inside)[0], blur)

        floor = count(_FLOOR_BAND, 2)
        things = count(_BODY_BAND, 0.7)
        return floor / (floor + 0.03), things / (things + 2 * floor + 0.7)

    def _cells(self, places: np.ndarray) -> np.ndarray:
        return np.rint((places - self._here) / _CELL).astype(int) + _SIDE // 2

    def _places(self, cells: np.ndarray | np.intp) -> np.ndarray:
        return self._here + _CELL * (np.stack(np.divmod(cells, _SIDE), -1) - _SIDE // 2)
