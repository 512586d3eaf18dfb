"""Colours the points that a tile's rays hit."""

import numpy as np

from ..core.kernels import kernel, single
from . import solids as s
from .materials import albedo
from .solids import Vector
from .tiles import RAYS, Workspace


@kernel
def _find_faces(solids: np.ndarray, j: int, tile: Workspace) -> None:
    """The normal, and the place on its face, of each point that lies on solid `j`."""
    x0, y0, z0 = solids[j, 0], solids[j, 1], solids[j, 2]
    wx, wy, wz = solids[j, 3] - x0, solids[j, 4] - y0, solids[j, 5] - z0
    is_box = solids[j, s.SHAPE] == s.BOX
    is_cylinder = solids[j, s.SHAPE] == s.CYLINDER
    bend_x, bend_y, bend_z = single(1) / (wx * wx), single(1) / (wy * wy), single(1) / (wz * wz)
    for i in range(RAYS):
        px = tile.x[i] - x0
        py = tile.y[i] - y0
        pz = tile.z[i] - z0
        gx = min(px, wx - px)
        gy = min(py, wy - py)
        gz = min(pz, wz - pz)
        level = (is_box & (gz <= min(gx, gy))) | (is_cylinder & (gz <= single(1e-3)))
        faces_x = is_box & (not level) & (gx < gy)
        curved = (not is_box) & (not level)
        nx = (px + px - wx) * bend_x if curved | faces_x else single(0)
        ny = (py + py - wy) * bend_y if not (level | faces_x) else single(0)
        nz = (pz + pz - wz) * bend_z if level | (curved & (not is_cylinder)) else single(0)
        tile.nx[i] += tile.painting[i] * nx
        tile.ny[i] += tile.painting[i] * ny
        tile.nz[i] += tile.painting[i] * nz
        tile.u[i] = px + py if curved else py if faces_x else px
        tile.v[i] = py if level else pz
        tile.width[i] = wx + wy if curved else wy if faces_x else wx
        tile.height[i] = wy if level else wz


@kernel
def _texture(material: int, colour: Vector, salt: float, tile: Workspace, every_ray: bool) -> None:
    for i in range(RAYS):
        if every_ray or tile.painting[i]:
            red, green, blue = albedo(material, colour, tile.u[i], tile.v[i], tile.width[i], tile.height[i], salt)
            tile.red[i] += tile.painting[i] * single(red)
            tile.green[i] += tile.painting[i] * single(green)
            tile.blue[i] += tile.painting[i] * single(blue)


@kernel
def paint(solids: np.ndarray, j: int, tile: Workspace) -> None:
    """The normal and the unlit colour of each point that is `painting`, and so lies on solid `j`."""
    _find_faces(solids, j, tile)
    material = int(solids[j, s.MATERIAL])
    colour = (solids[j, s.COLOUR], solids[j, s.COLOUR + 1], solids[j, s.COLOUR + 2])
    shaded = single(material != s.GLOW and material != s.OUTDOORS)
    for i in range(RAYS):
        tile.shaded[i] += tile.painting[i] * shaded
    salt = 37.0 * (solids[j, 0] + solids[j, 1] + (solids[j, 5] - solids[j, 2]))
    if material == s.PAINT or material == s.GLOW:
        for i in range(RAYS):
            tile.red[i] += tile.painting[i] * colour[0]
            tile.green[i] += tile.painting[i] * colour[1]
            tile.blue[i] += tile.painting[i] * colour[2]
    elif material == s.PLANKS:  # most floors; given a constant, the compiler makes a loop that vectorises
        _texture(s.PLANKS, colour, salt, tile, True)
    else:
        _texture(material, colour, salt, tile, False)


@kernel
def _cornered(normal: float, place: float, low: float, high: float) -> float:
    """From 0 to 1: how near a surface is to the walls at `low` and `high` along one axis, unless it faces them."""
    return (single(1) - abs(normal)) / (single(1) + single(5) * abs(min(place - low, high - place)))


@kernel
def light(rooms: np.ndarray, r: int, tile: Workspace) -> None:
    """Shade the points in room `r`, with its lamp, daylight and darker corners."""
    divide = rooms[0, 3] + single(0.06)
    x0, y0, x1, y1, z1 = rooms[r, 0], rooms[r, 1], rooms[r, 3], rooms[r, 4], rooms[r, 5]
    lamp_x, lamp_y, lamp_z = rooms[r, 6], rooms[r, 7], rooms[r, 8]
    lamp_red, lamp_green, lamp_blue = rooms[r, 9], rooms[r, 10], rooms[r, 11]
    for i in range(RAYS):
        x, y, z = tile.x[i], tile.y[i], tile.z[i]
        scale = single(1) / np.sqrt(tile.nx[i] ** 2 + tile.ny[i] ** 2 + tile.nz[i] ** 2 + single(1e-9))
        nx, ny, nz = scale * tile.nx[i], scale * tile.ny[i], scale * tile.nz[i]
        lx, ly, lz = lamp_x - x, lamp_y - y, lamp_z - z
        squared = lx * lx + ly * ly + lz * lz
        facing = max(nx * lx + ny * ly + nz * lz, single(0))
        lamp = single(0.52) * tile.lit[i] * facing / (np.sqrt(squared) * (single(1) + single(0.04) * squared))
        corner = _cornered(nx, x, x0, x1) + _cornered(ny, y, y0, y1) + _cornered(nz, z, single(0), z1)
        sky = (single(0.76) + single(0.05) * nx + single(0.08) * ny + single(0.03) * abs(nz)) * (
            single(1) - single(0.17) * corner
        )
        weight = tile.shaded[i] if (x >= divide) == (r == 1) else single(0)
        tile.red[i] += weight * (min(tile.red[i] * (sky + lamp * lamp_red), single(1)) - tile.red[i])
        tile.green[i] += weight * (min(tile.green[i] * (sky + lamp * lamp_green), single(1)) - tile.green[i])
        tile.blue[i] += weight * (min(tile.blue[i] * (sky + lamp * lamp_blue), single(1)) - tile.blue[i])
