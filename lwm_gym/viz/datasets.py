"""A dataset's frames with its own poses drawn over them, to show whether the two line up."""

import numpy as np
from PIL import Image

from ..body.skeleton import FPS
from ..body.waypoints import project_waypoints
from ..core.errors import check_choice, check_count
from ..datasets.dataset import Dataset
from ..tasks.sources import worth_planning
from .overlay import ORANGE, WHITE, Tile, overlay, sheet


def draw_dataset(dataset: Dataset, recording: str | None, rows: int, seed: int) -> Image.Image:
    """Rows of six frames, of the named `recording` or else each of a random one."""
    check_count("rows", rows, 1, 100)
    recordings = dataset.recordings
    rng = np.random.default_rng(seed)
    ahead = 2 * FPS
    tiles: list[list[Tile]] = []
    names = [name for name, one in recordings.items() if one.length > ahead]
    if not names:
        raise ValueError(f"{dataset.folder} has no recording of more than 2 s")
    check_choice("recording", recording or names[0], names)
    for name in [recording] * rows if recording else rng.choice(names, rows, replace=rows > len(names)).tolist():
        one = recordings[name]
        (poses, offsets) = one.body()
        camera = one.camera
        chances = worth_planning(camera, poses, ahead, offsets) + 1e-6  # mostly frames whose goal is in view
        frames = np.sort(rng.choice(len(chances), min(6, len(chances)), replace=False, p=chances / chances.sum()))
        tiles.append([])
        for frame in frames.tolist():
            now = poses[frame]
            later = poses[frame + ahead]
            waypoints = project_waypoints(camera, now, later, offsets)
            bodies = [(now, WHITE), (later, ORANGE)]
            picture = overlay(one.read("images", [frame])[0], camera, now, offsets, bodies, waypoints)
            tiles[-1].append((f"{name[:14]} at {frame / FPS:g} s", picture))
    return sheet(tiles)
