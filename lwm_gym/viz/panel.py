"""One video frame: the waypoints, the view, the goal image, and the body against the goal pose."""

import math
from functools import lru_cache

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor
from torch.nn.functional import pad

from ..body.kinematics import joint_positions, mje
from ..body.poses import euler_to_matrix
from ..body.skeleton import HEAD, LEAVES, PARENTS
from ..body.waypoints import COLOURS
from .overlay import ORANGE, WHITE, font, to_picture, with_waypoints
from .shot import Shot

TILE = 288
"""Pixels across a tile, unless the frames are larger."""
_GAP = 8
_CAPTION = 32
_PAPER = (22, 24, 28)
_STAGE = (36, 39, 46)
_GRID = (60, 64, 74)
_SMOOTHING = 2  # the body is drawn this much larger, because Pillow's lines are jagged
_LENGTHWISE = torch.cartesian_prod(torch.linspace(-6, 6, 25), torch.tensor([-6.0, 6.0]))
_GRID_LINES = torch.cat([_LENGTHWISE, _LENGTHWISE.flip(1)])  # each line's two ends in turn, in metres


def draw_panels(shot: Shot, first: int = 0, imagined: Tensor | None = None) -> list[np.ndarray]:
    """RGB pictures of the shot's frames from `first` on: (328, 1192, 3), or larger for frames that would lose detail.

    `imagined` (T, 3, H, W) adds a tile.
    """
    side = max(TILE, 2 * math.ceil(shot.frames.shape[-1] / 2))  # video needs an even size
    opening = to_picture(shot.opening, side)
    goal = to_picture(shot.goal_image, side)
    if shot.waypoints is not None:
        opening = with_waypoints(opening, shot.waypoints, 7 * side // TILE, shot.crop)
    panels = []
    for number, pose in list(enumerate(shot.poses))[first:]:
        error = (
            ""
            if shot.goal_pose is None or not shot.has_body
            else f", goal pose: MJE {mje(pose, shot.goal_pose, shot.offsets)[2]:.2f} m"
        )
        tiles = {
            "Start" if shot.waypoints is None else "Start and waypoints": opening,
            **({} if imagined is None else {"Imagined": to_picture(imagined[number], side)}),
            "View": to_picture(shot.frames[number], side),
            f"Goal {shot.goal_label}": goal,
            f"Body{error}": _draw_bodies(shot, pose, side),
        }
        panel = Image.new("RGB", (len(tiles) * (side + _GAP) + _GAP, _CAPTION + side + _GAP), _PAPER)
        for column, (caption, tile) in enumerate(tiles.items()):
            panel.paste(tile, (left := _GAP + column * (side + _GAP), _CAPTION))
            panel.paste(_lettering(caption), (left, 0))
        panels.append(np.array(panel))
    return panels


@lru_cache(maxsize=256)
def _lettering(caption: str) -> Image.Image:
    strip = Image.new("RGB", (TILE, _CAPTION), _PAPER)
    ImageDraw.Draw(strip).text((2, 7), caption, WHITE, font(16))
    return strip


def _draw_bodies(shot: Shot, pose: Tensor, side: int) -> Image.Image:
    """From behind, above and to the right of where the body began, over a half-metre grid."""
    size = side * _SMOOTHING
    target = pose if shot.goal_pose is None else shot.goal_pose  # with no goal pose, the body hides its own copy
    start, goal, now = (joint_positions(p, shot.offsets) for p in (shot.start_pose, target, pose))
    floor = float(start[0, 2]) - 0.95
    axes = euler_to_matrix(torch.tensor([0.0, 0.5, float(shot.start_pose[5]) + 1.0]))[:, 1:]
    held = torch.cat([start, goal, now])
    seen = torch.cat([held, held * torch.tensor([1, 1, 0]) + torch.tensor([0, 0, floor])]) @ axes
    middle = (seen.amax(0) + seen.amin(0)) / 2
    metres = max(2.2, float((seen.amax(0) - seen.amin(0)).max()) + 0.8)

    def pixels(points: Tensor) -> list[tuple[float, float]]:
        return [(x, y) for x, y in (size / 2 - (points @ axes - middle) * size / metres).tolist()]

    image = Image.new("RGB", (size, size), _STAGE)
    draw = ImageDraw.Draw(image)
    ends = pixels(pad(_GRID_LINES + start[0, :2].floor(), (0, 1), value=floor))
    for line in zip(ends[::2], ends[1::2], strict=True):
        draw.line(line, _GRID, 2)
    for joints, colour in ((goal, ORANGE), (now, WHITE)):
        points = pixels(joints)
        (foot,) = pixels(torch.tensor([[*joints[0, :2].tolist(), floor]]))
        draw.line([points[0], foot], colour, 2)
        draw.ellipse((foot[0] - 18, foot[1] - 8, foot[0] + 18, foot[1] + 8), outline=colour, width=3)
        for joint, parent in enumerate(PARENTS[1:], 1):
            draw.line([points[parent], points[joint]], colour, 8)
        for leaf, dot in zip(LEAVES, COLOURS, strict=True):
            (u, v) = points[leaf]
            radius = 17 if leaf == HEAD else 11
            draw.ellipse((u - radius, v - radius, u + radius, v + radius), dot, colour, 4)
    return image.reduce(_SMOOTHING)
