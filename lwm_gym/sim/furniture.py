"""Furniture, each piece drawn in a local frame: u along its wall, v out into the room, z up."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from . import solids as s
from .solids import Vector

Span = tuple[float, float]

WOODS = ((0.72, 0.55, 0.36), (0.50, 0.33, 0.20), (0.33, 0.22, 0.15), (0.80, 0.68, 0.50), (0.60, 0.38, 0.22))
CLOTHS = (
    (0.25, 0.36, 0.52), (0.62, 0.26, 0.20), (0.33, 0.46, 0.34), (0.80, 0.62, 0.25),
    (0.45, 0.46, 0.50), (0.82, 0.76, 0.66), (0.18, 0.42, 0.46), (0.48, 0.28, 0.38),
)  # fmt: skip
WHITE = (0.92, 0.91, 0.88)
DARK = (0.10, 0.10, 0.12)
STEEL = (0.66, 0.68, 0.70)


@dataclass
class Pen:
    """Appends solids and handles, given in a local frame, to a home's lists."""

    rng: Random
    origin: tuple[float, float] = (0.0, 0.0)
    out: tuple[int, int] = (0, 1)  # the v axis, along ±x or ±y
    solids: list[tuple[float, ...]] = field(default_factory=list)
    handles: list[tuple[float, ...]] = field(default_factory=list)

    def at(self, origin: tuple[float, float], out: tuple[int, int]) -> "Pen":
        """A pen for the same home, at `origin` on a wall that faces `out`."""
        return Pen(self.rng, origin, out, self.solids, self.handles)

    def xy(self, u: float, v: float) -> tuple[float, float]:
        """Local metres -> the home's."""
        (x, y) = self.origin
        (dx, dy) = self.out
        return x + u * dy + v * dx, y - u * dx + v * dy

    def tint(self, *palette: Vector) -> Vector:
        """A colour from `palette`, varied a little."""
        red, green, blue = (min(1.0, c * self.rng.uniform(0.93, 1.07)) for c in self.rng.choice(palette))
        return red, green, blue

    def add(
        self, u: Span, v: Span, z: Span, material: int, colour: Vector, shape: int = s.BOX, shadow: bool = True
    ) -> None:
        """A solid that fills these spans, in metres."""
        xs, ys = zip(self.xy(u[0], v[0]), self.xy(u[1], v[1]), strict=True)
        self.solids.append((min(xs), min(ys), z[0], max(xs), max(ys), z[1], shape, material, *colour, shadow))

    def round(self, u: float, v: float, radius: float, z: Span, material: int, colour: Vector, shape: int) -> None:
        """A round solid about the upright through (u, v)."""
        self.add((u - radius, u + radius), (v - radius, v + radius), z, material, colour, shape)

    def handle(self, u: float, v: float, z: float) -> None:
        """Mark a point that the actor may reach for."""
        self.handles.append((*self.xy(u, v), z, -self.out[0], -self.out[1]))

    def legs(self, u: Span, v: Span, height: float, colour: Vector) -> None:
        """Four legs, at the corners of these spans."""
        for a in (u[0], u[1] - 0.05):
            for b in (v[0], v[1] - 0.05):
                self.add((a, a + 0.05), (b, b + 0.05), (0, height), s.WOOD, colour)

    def clutter(self, u: Span, v: float, z: float, count: int) -> None:
        """Mugs, bottles, fruit and boxes on a surface, each one a thing to reach for."""
        for i in range(count):
            a = u[0] + (u[1] - u[0]) * (i + self.rng.uniform(0.3, 0.7)) / count
            shape, radius, height = self.rng.choice(
                [(s.CYLINDER, 0.05, 0.11), (s.CYLINDER, 0.04, 0.28), (s.ELLIPSOID, 0.07, 0.13), (s.BOX, 0.08, 0.2)]
            )
            colour = self.tint((0.85, 0.2, 0.15), (0.95, 0.65, 0.1), (0.2, 0.55, 0.3), (0.2, 0.4, 0.75), WHITE)
            self.round(a, v, radius, (z, z + height), s.PAINT, colour, shape)
            self.handle(a, v + radius + 0.15, z + 0.14)


def picture(p: Pen, width: float, low: float = 1.25) -> None:
    """A picture on the wall, from `low` metres up."""
    half = width * p.rng.uniform(0.25, 0.4)
    high = low + p.rng.uniform(0.5, 0.85)
    u = (width / 2 - half, width / 2 + half)
    p.add(u, (0, 0.03), (low, high), s.WOOD, p.tint(DARK, *WOODS), shadow=False)
    p.add((u[0] + 0.04, u[1] - 0.04), (0, 0.035), (low + 0.04, high - 0.04), s.ART, p.tint(*CLOTHS), shadow=False)


def window(p: Pen, width: float) -> None:
    """A window with curtains."""
    a = 0.25
    b = width - 0.25
    cloth = p.tint(*CLOTHS)
    p.add((a, b), (0, 0.03), (0.9, 2.2), s.PAINT, WHITE, shadow=False)
    for pane in ((a + 0.06, width / 2 - 0.03), (width / 2 + 0.03, b - 0.06)):
        p.add(pane, (0, 0.035), (0.96, 2.14), s.OUTDOORS, WHITE, shadow=False)
    p.add((a, b), (0, 0.12), (0.86, 0.9), s.PAINT, WHITE)
    p.add((a + 0.15, b - 0.15), (0.02, 0.09), (0.15, 0.7), s.STRIPES, WHITE)
    for side in ((0.0, a), (b, width)):
        p.add(side, (0, 0.1), (0.25, 2.3), s.STRIPES, cloth)


def door(p: Pen, width: float) -> None:
    """A closed door."""
    p.add((0, width), (0, 0.03), (0, 2.12), s.PAINT, WHITE, shadow=False)
    p.add((0.08, width - 0.08), (0, 0.045), (0, 2.04), s.WOOD, p.tint(*WOODS), shadow=False)
    p.round(0.17, 0.07, 0.035, (0.98, 1.05), s.PAINT, STEEL, s.ELLIPSOID)
    p.handle(0.17, 0.26, 1.02)


def sofa(p: Pen, width: float) -> None:
    """A sofa against the wall."""
    cloth = p.tint(*CLOTHS)
    p.add((0, width), (0, 0.85), (0.06, 0.44), s.FABRIC, cloth)
    p.add((0, width), (0, 0.22), (0.44, 0.88), s.FABRIC, cloth)
    for arm, cushion in ((0.0, 0.22), (width - 0.18, width - 0.67)):
        p.add((arm, arm + 0.18), (0, 0.86), (0.06, 0.63), s.FABRIC, cloth)
        p.add((cushion, cushion + 0.45), (0.18, 0.42), (0.42, 0.8), s.FABRIC, p.tint(*CLOTHS), s.ELLIPSOID)
    picture(p, width)


def shelves(p: Pen, width: float) -> None:
    """A set of shelves."""
    wood = p.tint(WHITE, *WOODS)
    p.add((0, width), (0, 0.02), (0, 1.95), s.WOOD, wood)
    for side in (0.0, width - 0.03):
        p.add((side, side + 0.03), (0, 0.32), (0, 1.95), s.WOOD, wood)
    for level in range(6):
        z = 0.05 + 0.374 * level
        p.add((0, width), (0, 0.32), (z, z + 0.03), s.WOOD, wood)
        if level < 5:
            start = p.rng.uniform(0.03, 0.3 * width)
            books = (start, start + p.rng.uniform(0.4, 0.65) * width)
            p.add(books, (0.02, 0.27), (z + 0.03, z + p.rng.uniform(0.24, 0.32)), s.BOOKS, WHITE, shadow=False)
            if level:
                p.handle(sum(books) / 2, 0.48, z + 0.15)


def kitchen(p: Pen, width: float) -> None:
    """A run of kitchen units."""
    fronts = p.tint(WHITE, (0.25, 0.35, 0.45), (0.45, 0.55, 0.45), *WOODS[:2])
    run = width - 0.7
    p.add((0, run), (0, 0.58), (0, 0.87), s.PANELS, fronts)
    p.add((0, run), (0, 0.62), (0.87, 0.91), s.STONE, p.tint(WHITE, (0.25, 0.25, 0.27), (0.7, 0.62, 0.5)))
    p.add((0, run), (0, 0.01), (0.91, 1.5), s.TILES, p.tint(WHITE, (0.55, 0.72, 0.75)), shadow=False)
    p.add((0, run), (0, 0.33), (1.5, 2.2), s.PANELS, fronts)
    p.add((0.1, 0.66), (0.08, 0.6), (0.2, 0.92), s.PAINT, DARK)
    p.round(0.38, 0.35, 0.11, (0.92, 1.06), s.PAINT, STEEL, s.CYLINDER)
    p.add((run + 0.02, width), (0, 0.66), (0, 1.85), s.PAINT, p.tint(STEEL, WHITE))
    p.add((run + 0.08, run + 0.11), (0.66, 0.7), (0.8, 1.5), s.PAINT, DARK)
    p.handle(run + 0.1, 0.86, 1.15)
    p.handle(run / 2, 0.52, 1.62)
    p.clutter((0.75, run), 0.4, 0.91, 3)


def television(p: Pen, width: float) -> None:
    """A television on a low cabinet."""
    p.add((0, width), (0, 0.42), (0.05, 0.52), s.PANELS, p.tint(WHITE, *WOODS))
    p.add((0.2, width - 0.2), (0.05, 0.1), (0.7, 0.7 + 0.56 * (width - 0.4)), s.PAINT, DARK)
    p.clutter((0, width), 0.28, 0.52, 2)


def sideboard(p: Pen, width: float) -> None:
    """A waist-high cabinet."""
    p.add((0, width), (0, 0.45), (0.05, 0.85), s.PANELS, p.tint(*WOODS, *CLOTHS[:3]))
    p.clutter((0, width), 0.28, 0.85, 2)
    picture(p, width)


def table(p: Pen, width: float) -> None:
    """With a chair at each end."""
    wood = p.tint(*WOODS)
    u = (0.35, width - 0.35)
    p.add(u, (0.03, 0.83), (0.71, 0.75), s.WOOD, wood)
    p.legs(u, (0.05, 0.8), 0.71, wood)
    for seat, back in (((0.0, 0.42), (0.0, 0.04)), ((width - 0.42, width), (width - 0.04, width))):
        p.add(seat, (0.22, 0.64), (0.42, 0.47), s.WOOD, wood)
        p.add(back, (0.22, 0.64), (0.47, 0.92), s.WOOD, wood)
        p.legs(seat, (0.22, 0.64), 0.42, wood)
    p.clutter(u, 0.62, 0.75, 2)
    picture(p, width)


def desk(p: Pen, width: float) -> None:
    """A desk against the wall."""
    wood = p.tint(WHITE, *WOODS)
    p.add((0, width), (0, 0.65), (0.71, 0.75), s.WOOD, wood)
    p.add((0, 0.42), (0, 0.6), (0, 0.71), s.PANELS, wood)
    p.add((width - 0.04, width), (0, 0.6), (0, 0.71), s.WOOD, wood)
    p.add((0.45, 1.05), (0.12, 0.16), (0.82, 1.2), s.PAINT, DARK)
    p.add((0.7, 0.8), (0.08, 0.12), (0.75, 0.9), s.PAINT, DARK)
    p.clutter((0, width), 0.45, 0.75, 2)
    picture(p, width, 1.45)


def bed(p: Pen, width: float) -> None:
    """With its long side to the wall."""
    wood = p.tint(*WOODS)
    p.add((0, 0.06), (0, 1.25), (0, 1.0), s.WOOD, wood)
    p.add((0, width), (0, 1.25), (0.06, 0.3), s.WOOD, wood)
    p.add((0.06, width - 0.03), (0.02, 1.22), (0.3, 0.5), s.FABRIC, WHITE)
    p.add((0.6, width), (0, 1.27), (0.25, 0.55), s.RUG, p.tint(*CLOTHS))
    p.add((0.08, 0.52), (0.25, 1.0), (0.46, 0.66), s.FABRIC, WHITE, s.ELLIPSOID)
    picture(p, width)


def wardrobe(p: Pen, width: float) -> None:
    """A tall cupboard."""
    p.add((0, width), (0, 0.58), (0, 2.05), s.PANELS, p.tint(WHITE, *WOODS))
    p.handle(width / 2, 0.76, 1.1)


def plant(p: Pen, width: float) -> None:
    """A plant in a pot."""
    p.round(width / 2, 0.3, 0.16, (0, 0.36), s.STONE, p.tint((0.7, 0.38, 0.25), WHITE), s.CYLINDER)
    for z in (0.34, 0.62, 0.92):
        u = width / 2 + p.rng.uniform(-0.06, 0.06)
        radius = p.rng.uniform(0.15, 0.24)
        p.round(u, 0.3, radius, (z, z + 0.48), s.LEAVES, p.tint((0.22, 0.45, 0.18)), s.ELLIPSOID)


def floor_lamp(p: Pen, width: float) -> None:
    """A standing lamp."""
    p.round(width / 2, 0.25, 0.14, (0, 0.06), s.PAINT, DARK, s.CYLINDER)
    p.round(width / 2, 0.25, 0.02, (0, 1.4), s.PAINT, DARK, s.CYLINDER)
    p.round(width / 2, 0.25, 0.19, (1.35, 1.68), s.GLOW, (1.0, 0.88, 0.62), s.CYLINDER)


def island(p: Pen, width: float) -> None:
    """A free-standing kitchen counter."""
    p.add((0.04, width - 0.04), (0.04, 0.66), (0, 0.87), s.PANELS, p.tint(WHITE, *WOODS))
    p.add((0, width), (0, 0.7), (0.87, 0.91), s.STONE, p.tint(WHITE, (0.25, 0.25, 0.27)))
    p.clutter((0, width), 0.5, 0.91, 2)


Piece = Callable[[Pen, float], None]
SIZES: dict[Piece, tuple[float, float, float]] = {  # narrowest, widest, depth
    window: (1.5, 2.2, 0.15),
    door: (1.0, 1.05, 0.6),
    sofa: (1.7, 2.3, 0.9),
    shelves: (0.8, 1.4, 0.35),
    kitchen: (2.6, 3.5, 0.7),
    television: (1.3, 1.8, 0.45),
    sideboard: (0.9, 1.5, 0.45),
    table: (1.8, 2.2, 0.85),
    desk: (1.3, 1.6, 0.65),
    bed: (2.0, 2.1, 1.3),
    wardrobe: (1.0, 1.6, 0.6),
    plant: (0.6, 0.6, 0.55),
    floor_lamp: (0.45, 0.45, 0.45),
    picture: (0.7, 1.3, 0.05),
}
