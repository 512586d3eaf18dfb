"""Shortest walking routes on a grid over a home's floor."""

from functools import lru_cache

import numpy as np
import scipy  # which imports its parts on first use

from .homes import make_home
from .solids import FLOOR_COVERING

_CELL = 0.1
_BODY_RADIUS = 0.36


class FloorPlan:
    """The cells where a person can stand, all connected to each other."""

    def __init__(self, seed: int) -> None:
        home = make_home(seed)
        empty = np.ones(np.ceil(home.rooms[-1, 3:5] / _CELL).astype(int) + 1, bool)
        for x0, y0, z0, x1, y1, z1 in home.solids[:, :6]:
            if z1 > FLOOR_COVERING and z0 < 1.95:
                i0, j0, i1, j1 = (max(0, round(value / _CELL)) for value in (x0, y0, x1, y1))
                empty[i0 : i1 + 1, j0 : j1 + 1] = False
        room = scipy.ndimage.distance_transform_edt(empty) * _CELL
        cells = np.argwhere(room > _BODY_RADIUS)
        number = np.full(empty.shape, -1)
        number[*cells.T] = np.arange(len(cells))
        steps = np.array([(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (1, 2), (2, -1), (1, -2)])
        neighbours = number[*(cells[:, None] + steps).transpose(2, 0, 1)]
        start, step = np.nonzero(neighbours >= 0)
        effort = np.linalg.norm(steps[step], axis=1) * (1 + 0.3 / room[*cells[start].T] ** 2)  # people avoid edges
        graph = scipy.sparse.coo_array((effort, (start, neighbours[start, step])), shape=(len(cells),) * 2).tocsr()
        labels = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
        keep = np.flatnonzero(labels == np.bincount(labels).argmax())
        self.points: np.ndarray = cells[keep] * _CELL  # (M, 2) metres
        self._graph = graph[keep][:, keep]

    def nearest(self, xy: np.ndarray) -> int:
        """The number of the point nearest to `xy` (2,)."""
        return int((np.square(self.points[:, 0] - xy[0]) + np.square(self.points[:, 1] - xy[1])).argmin())

    def route(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """(L, 2) metres, between the cells nearest to `start` and `end` (2,)."""
        following = scipy.sparse.csgraph.dijkstra(
            self._graph, directed=False, indices=self.nearest(end), return_predecessors=True
        )[1]
        path = [self.nearest(start)]
        while following[path[-1]] >= 0:
            path.append(following[path[-1]])
        return self.points[path]


floor_plan = lru_cache(maxsize=256)(FloorPlan)
