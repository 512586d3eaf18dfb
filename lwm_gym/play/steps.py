"""A finished step of an episode, and its pictures, each of which says what made it."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image, ImageDraw

from ..body.skeleton import FPS
from ..envs.episode_state import EpisodeState
from ..viz.overlay import ORANGE, WHITE, font, to_picture, with_waypoints
from ..viz.panel import draw_panels
from ..viz.video import writing_video

SIZE = 448
"""Pixels across the picture that is clicked."""
_FOOTER = 28  # pixels; even, as video needs
_MARGIN = 10
_FONT_SIZE = 15


@dataclass(frozen=True)
class Step:
    """An episode's start, or one step of it. The sources are captions, such as "Drawn by sim"."""

    episode_state: EpisodeState  # a copy that no env steps
    source: str  # of this step's frames
    opening_source: str  # of the frame that its waypoints were placed on
    goal_source: str
    collision: bool | None = None  # None at the start, and where the room is unknown


def draw_view(step: Step, waypoints: np.ndarray, radius: int) -> np.ndarray:
    """The step's last frame (SIZE, SIZE, 3), with dots of `radius` pixels for all `waypoints` (..., 4, 2)."""
    shot = step.episode_state.shot
    picture = _stamped(to_picture(shot.frames[-1], SIZE), step.source)
    return np.array(with_waypoints(picture, torch.tensor(waypoints), radius, shot.crop))


def draw_goal(step: Step) -> np.ndarray:
    """The goal image (SIZE, SIZE, 3)."""
    return np.array(_stamped(to_picture(step.episode_state.shot.goal_image, SIZE), step.goal_source))


def draw_frame(step: Step, frame: int) -> np.ndarray:
    """The RGB panel of the step's frame number `frame`, from 1, with each tile's source beneath it."""
    shot = step.episode_state.shot
    (panel,) = draw_panels(shot._replace(poses=shot.poses[:frame]), first=-1)
    height, width = panel.shape[:2]
    picture = Image.new("RGB", (width, height + _FOOTER), tuple(panel[-1, 0].tolist()))
    picture.paste(Image.fromarray(panel))
    captions = [
        (step.opening_source, WHITE),
        (step.source, WHITE),
        (step.goal_source, WHITE),
        ("Collision in this step" if step.collision else "", ORANGE),
    ]
    pitch = (width - _MARGIN) / len(captions)
    for column, (caption, colour) in enumerate(captions):
        place = (_MARGIN + round(column * pitch), height)
        ImageDraw.Draw(picture).text(place, _fitted(caption, pitch - _MARGIN), colour, font(_FONT_SIZE))
    return np.array(picture)


def make_video(steps: list[Step]) -> bytes:
    """An MP4 file of the panels of all frames, in real time."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "episode.mp4")
        with writing_video(path, FPS) as write:
            for step in steps:
                for frame in range(len(step.episode_state.shot.frames)):
                    write(draw_frame(step, frame + 1))
        return path.read_bytes()


def _stamped(picture: Image.Image, caption: str) -> Image.Image:
    """The caption is in the pixels, so that it is right for a picture that loads late or is saved."""
    draw = ImageDraw.Draw(picture)
    caption = _fitted(caption, picture.width - 2 * _MARGIN)
    draw.rectangle((0, 0, font(_FONT_SIZE).getlength(caption) + 2 * _MARGIN, _FOOTER), "black")
    draw.text((_MARGIN, 5), caption, WHITE, font(_FONT_SIZE))
    return picture


def _fitted(caption: str, width: float) -> str:
    """At most `width` pixels long. The middle goes, since a checkpoint's path ends with what tells it apart."""
    head = caption[: len("Drawn by ")]
    tail = caption[len(head) :]
    while tail and font(_FONT_SIZE).getlength(caption) > width:
        tail = tail[1:]
        caption = f"{head}...{tail}"
    return caption
