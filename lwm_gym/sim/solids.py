"""What a home is made of: axis-aligned solids with procedural materials. Metres, z up, the floor at z = 0."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.kernels import kernel

Vector = tuple[float, float, float]

BOX, CYLINDER, ELLIPSOID = range(3)  # each fills its bounding box; cylinders stand upright
PAINT, WOOD, PLANKS, TILES, FABRIC, STONE, BOOKS, ART, OUTDOORS, GLOW, LEAVES, RUG, PANELS, STRIPES = range(14)

# Columns of `Home.solids`, after the lower (0-2) and upper (3-5) corners.
SHAPE = 6
MATERIAL = 7
COLOUR = 8
SHADOW = 11

FLOOR_COVERING = 0.05  # anything lower is walked on


@kernel
def clearances(boxes: np.ndarray, rooms: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`Home.clearance` of `points` (P, 3), for kernels."""
    out = np.zeros(len(points), np.float32)
    squares = np.empty(boxes.shape[1], np.float32)
    zero = np.float32(0)
    for p in range(len(points)):
        x, y, z = points[p, 0], points[p, 1], points[p, 2]
        if rooms[0, 0] < x < rooms[-1, 3] and rooms[0, 1] < y < rooms[-1, 4] and z < rooms[0, 5]:
            for b in range(len(squares)):
                dx = max(boxes[0, b] - x, x - boxes[3, b], zero)
                dy = max(boxes[1, b] - y, y - boxes[4, b], zero)
                dz = max(boxes[2, b] - z, z - boxes[5, b], zero)
                squares[b] = dx * dx + dy * dy + dz * dz
            least = squares[0]
            for square in squares:
                least = min(least, square)
            out[p] = np.sqrt(least)
    return out


@dataclass(frozen=True)
class Home:
    """Two furnished rooms side by side along x, joined by a doorway."""

    seed: int
    solids: np.ndarray  # (P, 12) float32
    rooms: np.ndarray  # (2, 12) float32: lower corner, upper corner, lamp position, lamp colour
    handles: np.ndarray  # (M, 5) float32: a free point by an object that a hand may reach, and the xy way to face it

    @property
    def divide(self) -> float:
        """The x of the middle of the wall between the rooms."""
        return float(self.rooms[0, 3] + self.rooms[1, 0]) / 2

    @cached_property
    def boxes(self) -> np.ndarray:
        """(6, O) float32: the lower and upper corners of the walls and furniture, which a body cannot enter."""
        return self.solids[self.solids[:, 5] > FLOOR_COVERING, :6].T.copy()

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) -> (...,) metres to the nearest wall or furniture; 0 inside one, or outside the home."""
        flat = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
        return clearances(self.boxes, self.rooms, flat).reshape(points.shape[:-1])

    def free_range(self, origin: np.ndarray, rays: np.ndarray) -> np.ndarray:
        """(R,): the multiple of each of `rays` (R, 3) at which it first meets a solid's box, from `origin` (3,)."""
        inverse = 1 / np.where(rays == 0, np.float32(1e-9), rays).T[..., None]
        low = (self.solids[:, :3] - origin).T.copy()[:, None] * inverse
        high = (self.solids[:, 3:6] - origin).T.copy()[:, None] * inverse
        enter = np.minimum(low, high).max(0)
        leave = np.maximum(low, high).min(0)
        return np.where((enter <= leave) & (enter > 0), enter, np.inf).min(1)

    def digest(self) -> str:
        """Changes when the home's geometry, materials or lamps do."""
        millimetres = np.round(np.concatenate([self.solids, self.rooms]) * 1000).astype("<i4")
        return hashlib.sha256(millimetres.tobytes()).hexdigest()[:16]
