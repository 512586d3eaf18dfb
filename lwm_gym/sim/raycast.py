"""Finds the solid that each ray hits, and whether the lamp shines there."""

import numpy as np

from ..core.kernels import kernel, single
from . import solids as s
from .shading import light, paint
from .solids import Vector
from .tiles import RAYS, SIDE, WORKSPACE, Tiles, Workspace

_FAR = single(1e3)


@kernel
def _reciprocal(value: float) -> float:
    return single(1) / (value if abs(value) > single(1e-8) else single(1e-8))


@kernel
def _millimetres(metres: float) -> np.int32:
    """For a least or greatest value, whose search vectorises only over integers."""
    return np.int32(metres * single(1000))


@kernel
def _aim(tile: Workspace, i: int, dx: float, dy: float, dz: float) -> None:
    tile.dx[i], tile.dy[i], tile.dz[i] = dx, dy, dz
    tile.ix[i], tile.iy[i], tile.iz[i] = _reciprocal(dx), _reciprocal(dy), _reciprocal(dz)


@kernel
def _intersect(solids: np.ndarray, j: int, origin: Vector, tile: Workspace) -> None:
    """Where each ray from `origin` first enters solid `j`, as a multiple of its direction; or _FAR for a miss."""
    x0, y0, z0 = solids[j, 0] - origin[0], solids[j, 1] - origin[1], solids[j, 2] - origin[2]
    x1, y1, z1 = solids[j, 3] - origin[0], solids[j, 4] - origin[1], solids[j, 5] - origin[2]
    if solids[j, s.SHAPE] == s.BOX:
        for i in range(RAYS):
            ax, bx = x0 * tile.ix[i], x1 * tile.ix[i]
            ay, by = y0 * tile.iy[i], y1 * tile.iy[i]
            az, bz = z0 * tile.iz[i], z1 * tile.iz[i]
            enter = max(min(ax, bx), min(ay, by), min(az, bz))
            leave = min(max(ax, bx), max(ay, by), max(az, bz))
            tile.distance[i] = enter if (enter <= leave) & (enter > 0) else _FAR
        return
    # A unit sphere after scaling; a cylinder is one stretched for ever along z, then cut at its ends.
    sx, sy = single(2) / (x1 - x0), single(2) / (y1 - y0)
    sz = single(2) / (z1 - z0) if solids[j, s.SHAPE] == s.ELLIPSOID else single(0)
    cx, cy, cz = single(0.5) * (x0 + x1) * sx, single(0.5) * (y0 + y1) * sy, single(0.5) * (z0 + z1) * sz
    c = cx * cx + cy * cy + cz * cz - single(1)
    for i in range(RAYS):
        dx, dy, dz = tile.dx[i] * sx, tile.dy[i] * sy, tile.dz[i] * sz
        a = dx * dx + dy * dy + dz * dz + single(1e-9)
        b = dx * cx + dy * cy + dz * cz
        square = b * b - a * c
        root = np.sqrt(max(square, single(0)))
        az, bz = z0 * tile.iz[i], z1 * tile.iz[i]
        enter = max((b - root) / a, min(az, bz))
        leave = min((b + root) / a, max(az, bz))
        tile.distance[i] = enter if (square > single(0)) & (enter <= leave) & (enter > single(0)) else _FAR


@kernel
def _keep_nearest(tile: Workspace) -> float:
    """Returns the greatest distance that is left, or a little more."""
    farthest = np.int32(0)
    for i in range(RAYS):
        tile.nearest[i] = min(min(tile.distance[i], tile.nearest[i]), _FAR)  # the outer one makes it always store
        farthest = max(farthest, _millimetres(tile.nearest[i]))
    return single(farthest + 2) / single(1000)


@kernel
def _claim(tile: Workspace) -> bool:
    """Mark as `painting` the rays that end on the solid being tried. Returns whether there are any."""
    count = single(0)
    for i in range(RAYS):
        tile.painting[i] = tile.unpainted[i] if tile.distance[i] <= tile.nearest[i] else single(0)
        count += tile.painting[i]
    for i in range(RAYS):
        tile.unpainted[i] -= tile.painting[i]
    return count > 0


@kernel
def _row(matrix: np.ndarray, row: int) -> Vector:
    return matrix[row, 0], matrix[row, 1], matrix[row, 2]


@kernel
def _turned(axes: tuple[Vector, ...], x: float, y: float, z: float) -> Vector:
    return (
        axes[0][0] * x + axes[0][1] * y + axes[0][2] * z,
        axes[1][0] * x + axes[1][1] * y + axes[1][2] * z,
        axes[2][0] * x + axes[2][1] * y + axes[2][2] * z,
    )


@kernel
def _mark_outside(boxes: np.ndarray, origin: Vector, normal: Vector, skipped: np.ndarray) -> None:
    """Mark the `boxes` (6, P), as centres and half sizes, that lie wholly behind a plane through `origin`."""
    x, y, z = normal
    level = x * origin[0] + y * origin[1] + z * origin[2]
    for j in range(len(skipped)):
        reach = abs(x) * boxes[3, j] + abs(y) * boxes[4, j] + abs(z) * boxes[5, j]
        skipped[j] |= x * boxes[0, j] + y * boxes[1, j] + z * boxes[2, j] + reach < level


@kernel
def _span(values: np.ndarray) -> tuple[float, float]:
    """The middle of `values` (RAYS,), and a little over half their range."""
    low = high = _millimetres(values[0])
    for i in range(RAYS):
        low = min(low, _millimetres(values[i]))
        high = max(high, _millimetres(values[i]))
    return single(low + high) / single(2000), single(high - low + 4) / single(2000)


@kernel
def _cast_shadows(
    solids: np.ndarray, boxes: np.ndarray, lamp: Vector, spans: tuple, tile: Workspace, between: np.ndarray
) -> None:
    """Which points the `lamp` lights. Only a box that meets the shaft from it to the points' `spans` is tried."""
    (x, wide_x), (y, wide_y), (z, wide_z) = spans
    ix, iy, iz = _reciprocal(x - lamp[0]), _reciprocal(y - lamp[1]), _reciprocal(z - lamp[2])
    for j in range(len(between)):
        tx, ty, tz = (boxes[0, j] - lamp[0]) * ix, (boxes[1, j] - lamp[1]) * iy, (boxes[2, j] - lamp[2]) * iz
        rx, ry, rz = (
            (boxes[3, j] + wide_x) * abs(ix),
            (boxes[4, j] + wide_y) * abs(iy),
            (boxes[5, j] + wide_z) * abs(iz),
        )
        between[j] = max(tx - rx, ty - ry, tz - rz, single(0)) <= min(tx + rx, ty + ry, tz + rz, single(1))
    for i in range(RAYS):
        tile.lit[i] = 1  # until the end, the share of the way that is free
        _aim(tile, i, tile.x[i] - lamp[0], tile.y[i] - lamp[1], tile.z[i] - lamp[2])
    for j in range(len(between)):
        if between[j] and solids[j, s.SHADOW] > 0:
            _intersect(solids, j, lamp, tile)
            for i in range(RAYS):
                tile.lit[i] = min(min(tile.lit[i], tile.distance[i]), single(1))
    for i in range(RAYS):
        tile.lit[i] = single(tile.lit[i] > single(0.995))


@kernel
def _store(values: np.ndarray, out: np.ndarray, n: int, channel: int, top: int, left: int) -> None:
    """The mean of each pixel's 2 × 2 `values` (RAYS,), into the tile of `out` (N, 4, H, H) with that corner."""
    for row in range(SIDE // 2):
        for column in range(SIDE // 2):
            first = 2 * (row * SIDE + column)
            total = values[first] + values[first + 1] + values[first + SIDE] + values[first + SIDE + 1]
            out[n, channel, np.uint64(top + row), np.uint64(left + column)] = single(0.25) * total


def cast_home(solids: np.ndarray, rooms: np.ndarray, cameras: np.ndarray, tiles: Tiles, out: np.ndarray) -> None:
    """Fill `out` (N, 4, H, H), which is whole tiles across, with RGB and inverse range in 1/m.

    Each of `cameras` (N, 4, 3) is a matrix with the axes as columns, above the origin.
    """
    # A record does not keep its array alive inside a kernel, so the array is made here.
    _cast_home(solids, rooms, cameras, tiles.rays, tiles.sides, out, np.zeros(1, WORKSPACE))


@kernel
def _cast_home(
    solids: np.ndarray,
    rooms: np.ndarray,
    cameras: np.ndarray,
    rays: np.ndarray,
    sides: np.ndarray,
    out: np.ndarray,
    workspace: np.ndarray,
) -> None:
    tile = workspace[0]
    count = len(solids)
    boxes = np.empty((6, count), np.float32)
    for j in range(count):
        for axis in range(3):
            boxes[axis, j] = (solids[j, axis + 3] + solids[j, axis]) / 2
            boxes[axis + 3, j] = (solids[j, axis + 3] - solids[j, axis]) / 2
    gaps = np.empty(count, np.float32)
    marks = np.empty(count, np.int32)
    tried = np.empty(count, np.int32)
    side = SIDE // 2
    columns = out.shape[-1] // side
    divide = rooms[0, 3] + single(0.06)
    for n in range(len(cameras)):
        origin = _row(cameras[n], 3)
        turn = (_row(cameras[n], 0), _row(cameras[n], 1), _row(cameras[n], 2))
        for j in range(count):
            squared = single(0)
            for axis in range(3):
                squared += max(abs(boxes[axis, j] - origin[axis]) - boxes[axis + 3, j], single(0)) ** 2
            gaps[j] = np.sqrt(squared)
        nearest_first = np.argsort(gaps)
        for t in range(len(rays)):
            for i in range(RAYS):
                dx, dy, dz = _turned(turn, rays[t, 0, i], rays[t, 1, i], rays[t, 2, i])
                _aim(tile, i, dx, dy, dz)
                tile.nearest[i] = _FAR
                tile.nx[i] = tile.ny[i] = tile.nz[i] = 0
                tile.red[i] = tile.green[i] = tile.blue[i] = tile.shaded[i] = 0
            marks[:] = 0
            for k in range(4):
                normal = _turned(turn, sides[t, k, 0], sides[t, k, 1], sides[t, k, 2])
                _mark_outside(boxes, origin, normal, marks)
            farthest = _FAR
            found = 0
            for j in nearest_first:
                if gaps[j] > farthest:
                    break
                if not marks[j]:
                    _intersect(solids, j, origin, tile)
                    farthest = _keep_nearest(tile)
                    place = found  # of two solids at one distance, the one listed first shows
                    while place and tried[place - 1] > j:
                        tried[place] = tried[place - 1]
                        place -= 1
                    tried[place] = j
                    found += 1
            for i in range(RAYS):
                tile.x[i] = origin[0] + tile.nearest[i] * tile.dx[i]
                tile.y[i] = origin[1] + tile.nearest[i] * tile.dy[i]
                tile.z[i] = origin[2] + tile.nearest[i] * tile.dz[i]
                tile.unpainted[i] = single(tile.nearest[i] < _FAR)
            for k in range(found):
                _intersect(solids, tried[k], origin, tile)
                if _claim(tile):
                    paint(solids, tried[k], tile)
            for i in range(RAYS):
                tile.nearest[i] = single(1) / tile.nearest[i] if tile.nearest[i] < _FAR else single(0)
            spans = (_span(tile.x), _span(tile.y), _span(tile.z))
            for r in range(int(spans[0][0] - spans[0][1] >= divide), int(spans[0][0] + spans[0][1] >= divide) + 1):
                _cast_shadows(solids, boxes, (rooms[r, 6], rooms[r, 7], rooms[r, 8]), spans, tile, marks)
                light(rooms, r, tile)
            top, left = t // columns * side, t % columns * side
            _store(tile.red, out, n, 0, top, left)
            _store(tile.green, out, n, 1, top, left)
            _store(tile.blue, out, n, 2, top, left)
            _store(tile.nearest, out, n, 3, top, left)
