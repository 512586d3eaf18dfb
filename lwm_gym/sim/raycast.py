"""Ray-casting kernels. Rays come in tiles: a tile skips the solids outside its cone, and its loops vectorise."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..body.camera import Lens, pixel_rays
from ..core.kernels import inlined, kernel
from . import solids as s
from .materials import albedo
from .solids import Vector

_SIDE = 16
_TILE = 256
_SUPERSAMPLE = 2
_FAR = np.float32(1e3)
_ZERO = np.float32(0)
_ONE = np.float32(1)
_HALF = np.float32(0.5)
_SHARE = 1 / _SUPERSAMPLE**2


class Tiles(NamedTuple):
    """An image's rays, in square groups."""

    rays: np.ndarray  # (tiles, 3, 256) unit vectors in the camera frame
    pixels: np.ndarray  # (tiles, 256) the flat pixel that each ray adds to; -1 for padding
    cones: np.ndarray  # (tiles, 4) the axis and half-angle that hold a tile's rays


@lru_cache(maxsize=8)
def make_tiles(lens: Lens, size: int) -> Tiles:
    """For pictures `size` pixels across, with several rays a pixel."""
    fine = size * _SUPERSAMPLE

    def tiled(grid: np.ndarray) -> np.ndarray:
        count = len(grid) // _SIDE
        return grid.reshape(count, _SIDE, count, _SIDE, -1).transpose(0, 2, 4, 1, 3).reshape(count**2, -1, _TILE)

    padding = [(0, -fine % _SIDE)] * 2
    rays = tiled(np.pad(pixel_rays(lens, fine).numpy(), [*padding, (0, 0)], "edge"))
    line = np.arange(fine, dtype=np.int32) // _SUPERSAMPLE
    pixels = tiled(np.pad(line[:, None] * size + line, padding, constant_values=-1))[:, 0]
    axes = rays.mean(-1) / np.linalg.norm(rays.mean(-1), axis=-1, keepdims=True)
    spread = np.arccos(np.einsum("tc,tcr->tr", axes, rays).min(-1).clip(-1, 1)) + np.float32(2e-3)
    return Tiles(np.ascontiguousarray(rays), np.ascontiguousarray(pixels), np.column_stack([axes, spread]))


@inlined
def _misses(axis: Vector, cos: float, sin: float, x: float, y: float, z: float, radius: float) -> bool:
    """Whether a sphere lies wholly outside a cone from the origin."""
    along = x * axis[0] + y * axis[1] + z * axis[2]
    return math.sqrt(max(x * x + y * y + z * z - along * along, 0.0)) * cos - along * sin > radius


@kernel
def _intersect(solid: np.ndarray, origin: np.ndarray, rays: np.ndarray, inverse: np.ndarray, out: np.ndarray) -> None:
    """Where origin + t * rays (3, 256) first enters `solid`: t, or _FAR for a miss, into `out`."""
    x0 = solid[0] - origin[0]
    y0 = solid[1] - origin[1]
    z0 = solid[2] - origin[2]
    x1 = solid[3] - origin[0]
    y1 = solid[4] - origin[1]
    z1 = solid[5] - origin[2]
    if solid[s.SHAPE] == s.BOX:
        for i in range(_TILE):
            ax = x0 * inverse[0, i]
            bx = x1 * inverse[0, i]
            ay = y0 * inverse[1, i]
            by = y1 * inverse[1, i]
            az = z0 * inverse[2, i]
            bz = z1 * inverse[2, i]
            enter = max(min(ax, bx), min(ay, by), min(az, bz))
            leave = min(max(ax, bx), max(ay, by), max(az, bz))
            out[i] = enter if (enter <= leave) & (enter > _ZERO) else _FAR
        return
    # A unit sphere after scaling; a cylinder is one stretched for ever along z, then cut at its ends.
    sx = _ONE / (_HALF * (x1 - x0))
    sy = _ONE / (_HALF * (y1 - y0))
    sz = _ONE / (_HALF * (z1 - z0)) if solid[s.SHAPE] == s.ELLIPSOID else _ZERO
    cx = _HALF * (x0 + x1) * sx
    cy = _HALF * (y0 + y1) * sy
    cz = _HALF * (z0 + z1) * sz
    c = cx * cx + cy * cy + cz * cz - _ONE
    for i in range(_TILE):
        dx = rays[0, i] * sx
        dy = rays[1, i] * sy
        dz = rays[2, i] * sz
        a = dx * dx + dy * dy + dz * dz + np.float32(1e-9)
        b = dx * cx + dy * cy + dz * cz
        square = b * b - a * c
        root = np.sqrt(max(square, _ZERO))
        az = z0 * inverse[2, i]
        bz = z1 * inverse[2, i]
        enter = max((b - root) / a, min(az, bz))
        leave = min((b + root) / a, max(az, bz))
        out[i] = enter if (square > _ZERO) & (enter <= leave) & (enter > _ZERO) else _FAR


@kernel
def _invert(rays: np.ndarray, inverse: np.ndarray) -> None:
    for axis in range(3):
        for i in range(_TILE):
            inverse[axis, i] = _ONE / (rays[axis, i] if abs(rays[axis, i]) > np.float32(1e-8) else np.float32(1e-8))


@kernel
def _keep_nearest(distance: np.ndarray, index: int, nearest: np.ndarray, hit: np.ndarray) -> None:
    for i in range(_TILE):
        hit[i] = index if distance[i] < nearest[i] else hit[i]
        nearest[i] = min(distance[i], nearest[i])


@inlined
def _shade(solids: np.ndarray, j: int, rooms: np.ndarray, point: Vector, lit: bool) -> Vector:
    """The colour of solid j at `point`, with a lamp, daylight and darker corners."""
    x, y, z = point
    wx = solids[j, 3] - solids[j, 0]
    wy = solids[j, 4] - solids[j, 1]
    wz = solids[j, 5] - solids[j, 2]
    px = x - solids[j, 0]
    py = y - solids[j, 1]
    pz = z - solids[j, 2]
    gx = min(px, wx - px)
    gy = min(py, wy - py)
    gz = min(pz, wz - pz)
    shape = solids[j, s.SHAPE]
    nx = 0.0
    ny = 0.0
    nz = 0.0
    u = px
    v = pz
    width = wx
    height = wz
    if shape == s.ELLIPSOID or (shape == s.CYLINDER and gz > 1e-3):
        nx = (2 * px - wx) / (wx * wx)
        ny = (2 * py - wy) / (wy * wy)
        nz = (2 * pz - wz) / (wz * wz) if shape == s.ELLIPSOID else 0.0
        norm = 1 / math.sqrt(nx * nx + ny * ny + nz * nz + 1e-9)
        nx = nx * norm
        ny = ny * norm
        nz = nz * norm
        u = px + py
        width = wx + wy
    elif shape == s.CYLINDER or gz <= min(gx, gy):
        nz = math.copysign(1.0, 2 * pz - wz)
        v = py
        height = wy
    elif gx < gy:
        nx = math.copysign(1.0, 2 * px - wx)
        u = py
        width = wy
    else:
        ny = math.copysign(1.0, 2 * py - wy)
    material = int(solids[j, s.MATERIAL])
    colour = (float(solids[j, s.COLOUR]), float(solids[j, s.COLOUR + 1]), float(solids[j, s.COLOUR + 2]))
    red, green, blue = albedo(material, colour, u, v, width, height, 37.0 * (solids[j, 0] + solids[j, 1] + wz))
    if material == s.GLOW or material == s.OUTDOORS:
        return red, green, blue
    r = 0 if x < rooms[0, 3] + 0.06 else 1
    lx = rooms[r, 6] - x
    ly = rooms[r, 7] - y
    lz = rooms[r, 8] - z
    squared = lx * lx + ly * ly + lz * lz
    lamp = max(nx * lx + ny * ly + nz * lz, 0.0) / math.sqrt(squared) * 0.52 / (1 + 0.04 * squared) if lit else 0.0
    corner = (
        (1 - abs(nx)) / (1 + 5 * abs(min(x - rooms[r, 0], rooms[r, 3] - x)))
        + (1 - abs(ny)) / (1 + 5 * abs(min(y - rooms[r, 1], rooms[r, 4] - y)))
        + (1 - abs(nz)) / (1 + 5 * abs(min(z, rooms[r, 5] - z)))
    )
    sky = (0.76 + 0.05 * nx + 0.08 * ny + 0.03 * abs(nz)) * (1 - 0.17 * corner)
    return (
        min(red * (sky + lamp * rooms[r, 9]), 1.0),
        min(green * (sky + lamp * rooms[r, 10]), 1.0),
        min(blue * (sky + lamp * rooms[r, 11]), 1.0),
    )


@kernel
def _shadows(solids: np.ndarray, rooms: np.ndarray, points: np.ndarray, lit: np.ndarray, scratch: np.ndarray) -> None:
    """Whether each of `points` (3, 256) sees the lamp of its own room, into `lit`."""
    rays = scratch[0:3]
    inverse = scratch[3:6]
    distance = scratch[6]
    low = (points[0].min(), points[1].min(), points[2].min())
    high = (points[0].max(), points[1].max(), points[2].max())
    divide = np.float32(rooms[0, 3] + 0.06)
    lit[:] = True
    for r in range(int(low[0] >= divide), int(high[0] >= divide) + 1):
        lamp = rooms[r, 6:9]
        for axis in range(3):
            for i in range(_TILE):
                rays[axis, i] = points[axis, i] - lamp[axis]
        _invert(rays, inverse)
        for j in range(len(solids)):
            between = solids[j, s.SHADOW] > 0
            for axis in range(3):
                between &= solids[j, axis] < max(high[axis], lamp[axis])
                between &= solids[j, axis + 3] > min(low[axis], lamp[axis])
            if between:
                _intersect(solids[j], lamp, rays, inverse, distance)
                for i in range(_TILE):
                    lit[i] &= (distance[i] > np.float32(0.995)) | ((points[0, i] >= divide) != (r == 1))


@kernel
def cast_home(
    solids: np.ndarray, rooms: np.ndarray, origins: np.ndarray, axes: np.ndarray, tiles: Tiles, out: np.ndarray
) -> None:
    """Add RGB and inverse range (1/m), from cameras at `origins` (N, 3) with `axes` (N, 3, 3), to (N, 4, pixels)."""
    scratch = np.empty((7, _TILE), np.float32)
    points = np.empty((3, _TILE), np.float32)
    rays = scratch[0:3]
    inverse = scratch[3:6]
    distance = scratch[6]
    nearest = np.empty(_TILE, np.float32)
    hit = np.empty(_TILE, np.int32)
    lit = np.empty(_TILE, np.bool_)
    centres = (solids[:, :3] + solids[:, 3:6]) * _HALF
    radii = np.sqrt(((solids[:, 3:6] - centres) ** 2).sum(1))
    for n in range(len(origins)):
        origin = origins[n]
        turn = axes[n]
        spheres = centres - origins[n]
        for t in range(len(tiles.rays)):
            local = tiles.rays[t]
            cone = tiles.cones[t]
            for axis in range(3):
                a = turn[axis, 0]
                b = turn[axis, 1]
                c = turn[axis, 2]
                for i in range(_TILE):
                    rays[axis, i] = a * local[0, i] + b * local[1, i] + c * local[2, i]
            _invert(rays, inverse)
            middle = (turn * cone[:3]).sum(1)
            cone_axis = (middle[0], middle[1], middle[2])
            cos = math.cos(cone[3])
            sin = math.sin(cone[3])
            nearest[:] = _FAR
            hit[:] = -1
            for j in range(len(solids)):
                if not _misses(cone_axis, cos, sin, spheres[j, 0], spheres[j, 1], spheres[j, 2], radii[j]):
                    _intersect(solids[j], origin, rays, inverse, distance)
                    _keep_nearest(distance, j, nearest, hit)
            for axis in range(3):
                for i in range(_TILE):
                    points[axis, i] = origin[axis] + nearest[i] * rays[axis, i]
            _shadows(solids, rooms, points, lit, scratch)
            for i in range(_TILE):
                pixel = tiles.pixels[t, i]
                if pixel >= 0 and hit[i] >= 0:
                    colour = _shade(solids, hit[i], rooms, (points[0, i], points[1, i], points[2, i]), lit[i])
                    for channel in range(3):
                        out[n, channel, pixel] += _SHARE * colour[channel]
                    out[n, 3, pixel] += _SHARE / nearest[i]
