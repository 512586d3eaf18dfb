"""What a home is made of: axis-aligned solids with procedural materials. Metres, z up, the floor at z = 0."""

import hashlib
from dataclasses import dataclass

import numpy as np

Vector = tuple[float, float, float]

BOX, CYLINDER, ELLIPSOID = range(3)  # each fills its bounding box; cylinders stand upright
PAINT, WOOD, PLANKS, TILES, FABRIC, STONE, BOOKS, ART, OUTDOORS, GLOW, LEAVES, RUG, PANELS, STRIPES = range(14)

# Columns of `Home.solids`, after the lower (0-2) and upper (3-5) corners.
SHAPE = 6
MATERIAL = 7
COLOUR = 8
SHADOW = 11

FLOOR_COVERING = 0.05  # anything lower is walked on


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

    def clearance(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) -> (...,) metres to the nearest wall or furniture; 0 inside one, or outside the home."""
        obstacles = self.solids[self.solids[:, 5] > FLOOR_COVERING]
        spans = zip(np.moveaxis(points, -1, 0)[..., None], obstacles.T[:3].copy(), obstacles.T[3:6].copy(), strict=True)
        squared = sum(np.maximum(low - along, along - high).clip(0) ** 2 for along, low, high in spans)
        indoors = ((points[..., :2] > self.rooms[0, :2]) & (points[..., :2] < self.rooms[-1, 3:5])).all(-1)
        return np.sqrt(np.min(squared, -1)) * (indoors & (points[..., 2] < self.rooms[0, 5]))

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
