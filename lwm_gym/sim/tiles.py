"""Rays are cast in square tiles: a tile skips the solids that it cannot see, and its loops vectorise."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..body.camera import Lens, pixel_rays

SIDE = 16
RAYS = SIDE * SIDE

WORKSPACE = np.dtype(
    [
        (name, np.float32, RAYS)
        for names in (
            ("dx", "dy", "dz"),  # each ray's direction
            ("ix", "iy", "iz"),  # and its reciprocal
            ("distance", "nearest"),  # to the solid being tried, and to the first that the ray hits
            ("unpainted", "painting"),  # 1 until the solid that it hits is painted, and 1 while it is
            ("x", "y", "z", "nx", "ny", "nz"),  # the point that it hits, and the normal there
            ("u", "v", "width", "height"),  # where that lies on its face, and the face's size, in metres
            ("red", "green", "blue", "shaded", "lit"),  # its colour, and 1 where light, and the lamp, matter to it
        )
        for name in names
    ]
)
"""A value for each ray of one tile. In one record, the compiler can see that they do not overlap.

Kernels blend by weights of 0 and 1, because storing under a condition is several times slower on AMD's processors.
"""
Workspace = Any


class Tiles(NamedTuple):
    """An image's rays, in the camera frame. The tiles go by rows, and may reach past the last pixel."""

    rays: np.ndarray  # (tiles, 3, RAYS) unit vectors
    sides: np.ndarray  # (tiles, 4, 3) inward normals of planes through the camera that hold a tile's rays; or zeros


@lru_cache(maxsize=8)
def make_tiles(lens: Lens, size: int) -> Tiles:
    """For pictures `size` pixels across, with 2 × 2 rays a pixel."""
    fine = 2 * size
    grid = np.pad(pixel_rays(lens, fine).numpy(), [(0, -fine % SIDE)] * 2 + [(0, 0)], "edge")
    count = len(grid) // SIDE
    rays = grid.reshape(count, SIDE, count, SIDE, 3).transpose(0, 2, 4, 1, 3).reshape(count**2, 3, RAYS)
    middles = rays.mean(-1)
    middles /= np.linalg.norm(middles, axis=1, keepdims=True)
    across = np.cross(np.array([0, 1, 0], np.float32), middles)
    down = np.cross(middles, across)
    outwards = np.stack([across, -across, down, -down], 1)
    ahead = middles[:, None] @ rays
    slopes = (outwards @ rays / ahead.clip(1e-3)).max(-1, keepdims=True) + np.float32(1e-3)
    sides = (slopes * middles[:, None] - outwards) * (ahead.min(-1, keepdims=True) > 1e-3)
    return Tiles(np.ascontiguousarray(rays), sides.astype(np.float32))
