"""Lays out a home from a seed: a living room with a kitchen, and a bedroom through a doorway."""

from functools import lru_cache
from random import Random

import numpy as np

from . import furniture as f
from . import solids as s
from .furniture import Pen, Piece, Span
from .solids import Home

ALL_TRAINING_HOMES = range(10_000)
"""The seeds that the bundled models may train in."""
TRAINING_HOMES = ALL_TRAINING_HOMES[:200]
"""What "training" names: the homes that they saw most of."""
UNSEEN_HOMES = range(10_000, 10_200)
"""Reserved: no bundled model trains in these. The default tasks use them."""

_WALL = 0.12
_PAINTS = (
    (0.93, 0.90, 0.83), (0.86, 0.88, 0.88), (0.72, 0.80, 0.72), (0.68, 0.77, 0.86),
    (0.92, 0.82, 0.64), (0.85, 0.66, 0.56), (0.80, 0.76, 0.72), (0.52, 0.64, 0.68),
)  # fmt: skip
_EXTRAS = (f.plant, f.floor_lamp, f.picture, f.shelves, f.sideboard, f.plant, f.picture, f.picture)
_LIVING_ROOM = (f.kitchen, f.window, f.sofa, f.door, f.table, f.window, f.television, f.shelves, *_EXTRAS)
_BEDROOM = (f.bed, f.window, f.desk, f.wardrobe, *_EXTRAS)

Footprint = tuple[float, float, float, float]  # x0, y0, x1, y1


@lru_cache(maxsize=256)
def make_home(seed: int) -> Home:
    """The home with this seed. It uses Python's generator, whose stream outlives NumPy upgrades."""
    pen = Pen(rng := Random(seed))
    split = rng.uniform(6.0, 8.5)
    depth = rng.uniform(4.8, 6.5)
    height = rng.uniform(2.55, 2.9)
    spans = ((0.0, split), (split + _WALL, split + rng.uniform(3.4, 4.6)))
    middle = rng.uniform(1.7, depth - 1.7)
    doorway = (middle - 0.55, middle + 0.55)
    taken = [(split - 1.2, doorway[0] - 0.2, split + 1.3, doorway[1] + 0.2)]

    for y in doorway:
        pen.add((split - 0.02, split + _WALL + 0.02), (y - 0.04, y + 0.04), (0, 2.1), s.PAINT, f.WHITE, shadow=False)
    pen.add((split - 0.02, split + _WALL + 0.02), doorway, (2.04, 2.13), s.PAINT, f.WHITE, shadow=False)
    rooms = []
    for index, (x, pieces) in enumerate(zip(spans, (_LIVING_ROOM, _BEDROOM), strict=True)):
        _shell(pen, x, depth, height, doorway, open_side=1 - index)
        for piece in pieces:
            _place(pen, piece, x, depth, taken)
        cx = sum(x) / 2 + rng.uniform(-0.6, 0.6)
        cy = depth / 2 + rng.uniform(-0.6, 0.6)
        rug_x = (x[1] - x[0]) * rng.uniform(0.14, 0.22)
        rug_y = depth * rng.uniform(0.14, 0.2)
        pen.add((cx - rug_x, cx + rug_x), (cy - rug_y, cy + rug_y), (0, 0.01), s.RUG, pen.tint(*f.CLOTHS), shadow=False)
        shade = (cx - 0.25, cx + 0.25), (cy - 0.25, cy + 0.25), (height - 0.14, height + 0.1)
        pen.add(*shade, s.GLOW, (1.0, 0.97, 0.85), s.ELLIPSOID, shadow=False)
        light = pen.tint((1.0, 0.95, 0.85), (1.0, 0.99, 0.96))
        rooms.append((x[0], 0, 0, x[1], depth, height, cx, cy, height - 0.45, *light))
    if rng.random() < 0.35:
        f.island(pen.at((rng.uniform(1.9, split - 3.3), rng.choice([1.9, depth - 2.6])), (0, 1)), 1.3)
    return Home(seed, *(np.array(rows, np.float32) for rows in (pen.solids, rooms, pen.handles)))


def _shell(pen: Pen, x: Span, depth: float, height: float, doorway: Span, open_side: int) -> None:
    """One room's floor, ceiling and walls. The wall at x[open_side] has the doorway."""
    half = _WALL / 2
    wide = (x[0] - half, x[1] + half)
    long = (-half, depth + half)
    if pen.rng.random() < 0.8:
        pen.add(wide, long, (-0.1, 0), s.PLANKS, pen.tint(*f.WOODS), shadow=False)
    else:
        pen.add(wide, long, (-0.1, 0), s.TILES, pen.tint((0.78, 0.74, 0.68), (0.5, 0.52, 0.54)), shadow=False)
    pen.add(wide, long, (height, height + 0.1), s.PAINT, f.WHITE, shadow=False)
    ends = ((x[0] - half, x[0]), (x[1], x[1] + half))
    paint = pen.tint(*_PAINTS)
    accent = pen.tint(*_PAINTS)
    walls = [
        (wide, (-half, 0.0), paint),
        (wide, (depth, depth + half), pen.rng.choice([paint, accent])),
        (ends[1 - open_side], long, accent),
        (ends[open_side], (-half, doorway[0]), paint),
        (ends[open_side], (doorway[1], depth + half), paint),
    ]
    for u, v, colour in walls:
        pen.add(u, v, (0, height), s.PAINT, colour, shadow=False)
        skirting = (u[0] - 0.015, u[1] + 0.015), (v[0] - 0.015, v[1] + 0.015)
        pen.add(*skirting, (0, 0.1), s.PAINT, f.WHITE, shadow=False)
    pen.add(ends[open_side], doorway, (2.1, height), s.PAINT, paint, shadow=False)


def _place(pen: Pen, piece: Piece, x: Span, depth: float, taken: list[Footprint]) -> None:
    """Draw `piece` against a free stretch of wall, if a few tries find one."""
    narrowest, widest, reach = f.SIZES[piece]
    walls = [((x[0], 0.0), (0, 1), x[1] - x[0]), ((x[1], depth), (0, -1), x[1] - x[0])]
    if piece not in (f.window, f.door):  # these stay off the wall between the rooms
        walls += [((x[0], depth), (1, 0), depth), ((x[1], 0.0), (-1, 0), depth)]
    for _ in range(30):
        corner, out, length = pen.rng.choice(walls)
        width = pen.rng.uniform(narrowest, widest)
        local = pen.at(pen.at(corner, out).xy(pen.rng.uniform(0.05, length - width - 0.05), 0), out)
        xs, ys = zip(local.xy(-0.03, 0), local.xy(width + 0.03, reach + 0.25), strict=True)
        if all(max(xs) < x0 or min(xs) > x1 or max(ys) < y0 or min(ys) > y1 for x0, y0, x1, y1 in taken):
            taken.append((min(xs), min(ys), max(xs), max(ys)))
            piece(local, width)
            return
