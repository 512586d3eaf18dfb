"""Makes a home less tidy and less like the others: things stand about, and surfaces change colour and pattern."""

import colorsys
from dataclasses import replace
from random import Random

import numpy as np

from . import furniture as f
from . import solids as s
from .furniture import Pen
from .solids import Home

_PATTERNS = (s.WOOD, s.PLANKS, s.TILES, s.FABRIC, s.STONE, s.BOOKS, s.ART, s.LEAVES, s.RUG, s.PANELS, s.STRIPES)
_FREE_STANDING = (f.table, f.sofa, f.desk, f.plant, f.plant, f.sideboard, f.shelves, f.floor_lamp)


def clutter(home: Home, rng: np.random.Generator) -> Home:
    """Its floor plan no longer holds, so it is only for pictures."""
    pen = Pen(Random(int(rng.integers(2**62))), solids=list(map(tuple, home.solids)))
    extent = home.rooms[-1, 3:5]
    for _ in range(rng.integers(0, 9)):
        piece = pen.rng.choice(_FREE_STANDING)
        facing = pen.rng.choice([(0, 1), (0, -1), (1, 0), (-1, 0)])
        piece(pen.at(tuple(rng.uniform(0, extent)), facing), pen.rng.uniform(*f.SIZES[piece][:2]))
    for _ in range(rng.integers(0, 12)):
        _add_thing(pen, rng.uniform(0, extent), 0, rng.uniform(0.15, 0.5, 3) * [1, 1, 2.5], rng)
    tops = [
        solid for solid in pen.solids if 0.3 < solid[5] < 1.6 and min(solid[3] - solid[0], solid[4] - solid[1]) > 0.3
    ]
    for _ in range(rng.integers(0, 60)):
        top = pen.rng.choice(tops)
        _add_thing(pen, rng.uniform(top[:2], top[3:5]), top[5], rng.uniform(0.03, 0.16, 3) * [1, 1, 2], rng)
    solids = np.array(pen.solids, np.float32)
    # Solids that were alike stay alike, as the parts of one chair do.
    kinds = np.unique(solids[:, s.MATERIAL : s.SHADOW], axis=0, return_inverse=True)[1].ravel()
    for kind in np.flatnonzero(rng.random(kinds.max() + 1) < rng.uniform(0.2, 0.9)):
        solids[kinds == kind, s.COLOUR : s.SHADOW] = _draw_colour(rng)
        if rng.random() < 0.4:
            solids[kinds == kind, s.MATERIAL] = rng.choice([s.PAINT] * 5 + [*_PATTERNS])
    rooms = home.rooms.copy()
    rooms[:, 6:8] = rng.uniform(rooms[:, :2] + 0.4, rooms[:, 3:5] - 0.4)
    rooms[:, 9:] *= rng.uniform(0.3, 2.2)
    return replace(home, solids=solids, rooms=rooms)


def _draw_colour(rng: np.random.Generator) -> s.Vector:
    return colorsys.hsv_to_rgb(rng.random(), 0.9 * rng.random() ** 2, rng.uniform(0.08, 0.9))


def _add_thing(pen: Pen, xy: np.ndarray, z: float, size: np.ndarray, rng: np.random.Generator) -> None:
    """A solid that stands at `xy` on the height `z`. `size` is half its width, half its depth, and its height."""
    x, y = zip(xy - size[:2], xy + size[:2], strict=True)
    shape = int(rng.choice([s.BOX, s.BOX, s.CYLINDER, s.ELLIPSOID]))
    pen.add(x, y, (z, z + size[2]), int(rng.choice([s.PAINT] * 6 + [*_PATTERNS])), _draw_colour(rng), shape)
