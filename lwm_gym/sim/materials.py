"""Procedural surface colours, compiled with numba."""

import numpy as np

from ..core.kernels import kernel, single
from . import solids as s
from .solids import Vector

# The legacy stream is frozen for good. With a row and a column repeated, a cell's neighbours are at fixed distances.
_LATTICE = np.pad(np.random.RandomState(0).rand(64, 64).astype(np.float32), (0, 1), "wrap").ravel()
_ROW = np.uint32(65)
_NEXT = np.uint32(1)


@kernel
def _place(u: float, v: float) -> np.uint32:
    return np.uint32(np.int32(np.floor(u)) & 63) * _ROW + np.uint32(np.int32(np.floor(v)) & 63)


@kernel
def _cell(u: float, v: float) -> float:
    return _LATTICE[_place(u, v)]


@kernel
def _fraction(u: float) -> float:
    return u - np.floor(u)


@kernel
def _noise(u: float, v: float) -> float:
    place = _place(u, v)
    a = single(_fraction(u))
    b = single(_fraction(v))
    near = _LATTICE[place] + a * (_LATTICE[place + _ROW] - _LATTICE[place])
    far = _LATTICE[place + _NEXT] + a * (_LATTICE[place + _ROW + _NEXT] - _LATTICE[place + _NEXT])
    return near + b * (far - near)


@kernel
def albedo(material: int, colour: Vector, u: float, v: float, width: float, height: float, salt: float) -> Vector:
    """The colour at (u, v) metres on a face of that size. `salt` tells solids of one material apart."""
    red, green, blue = colour
    edge = min(u, width - u, v, height - v)
    gain = single(1)
    if material == s.WOOD:
        gain = 0.86 + 0.28 * _noise(u * 14 + salt, v * 1.5)
    elif material == s.PLANKS:
        row = v * single(5)
        board = _cell(u * single(0.7) + single(9) * _cell(row, 3.0), row)
        gain = single(0.78) + single(0.3) * board + single(0.14) * _noise(u + u, v * single(22))
    elif material == s.TILES:
        grout = min(_fraction(u * 2), _fraction(v * 2)) < 0.05
        gain = 0.72 if grout else 0.92 + 0.14 * _cell(u * 2, v * 2)
    elif material == s.FABRIC:
        gain = (0.9 + 0.16 * _noise(u * 7 + salt, v * 7)) * min(1.0, 0.8 + 4 * edge)
    elif material == s.STONE:
        gain = 0.82 + 0.2 * _noise(u * 5 + salt, v * 5) + 0.12 * _noise(u * 17, v * 17)
    elif material == s.PANELS:
        across = _fraction(u / width * max(1, round(width / 0.5)))
        gain = 0.55 if across < 0.04 or edge < 0.012 else 0.95 + 0.1 * _noise(u * 9 + salt, v)
        if 0.1 < across < 0.17 and abs(v - 0.6 * height) < 0.07:
            gain = 0.25
    elif material == s.STRIPES:
        gain = 0.72 + 0.56 * abs(_fraction(u * 8) - 0.5)
    elif material == s.LEAVES:
        gain = 0.45 + 1.1 * _noise(u * 16 + salt, v * 16)
    elif material == s.RUG:
        diamond = abs(_fraction(u * 1.6) - 0.5) + abs(_fraction(v * 1.6) - 0.5)
        if 0.1 < edge < 0.18 or (edge > 0.26 and diamond < 0.26):
            return 0.5 + 0.4 * red, 0.47 + 0.4 * green, 0.4 + 0.4 * blue
        gain = 0.9 + 0.2 * _noise(u * 9, v * 9)
    elif material == s.BOOKS:
        hue = _cell(u * 14, salt)
        tone = 0.3 + 0.6 * _cell(u * 14, salt + 1)
        return tone * (1.1 - 0.8 * hue), tone * (0.35 + 0.5 * _cell(u * 14, salt + 2)), tone * (0.25 + 0.7 * hue)
    elif material == s.ART:
        band = _noise(u * 3 + salt, v * 4 + salt)
        if band > 0.62:
            return 0.92, 0.86, 0.74
        if band < 0.36:
            return blue, 0.8 * red, green
    elif material == s.OUTDOORS:
        if v < 0.15 + 0.5 * _noise(u * 3 + salt, 0.0):
            leaf = _noise(u * 9 + salt, v * 9)
            return 0.3 + 0.25 * leaf, 0.5 + 0.25 * leaf, 0.25 + 0.15 * leaf
        cloud = _noise(u * 2 + salt, v * 4)
        return 0.6 + 0.35 * cloud, 0.8 + 0.17 * cloud, 1.0
    return red * gain, green * gain, blue * gain
