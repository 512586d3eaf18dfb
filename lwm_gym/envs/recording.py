"""Writes every frame of every episode to MP4."""

from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
from moviepy.video.io.ffmpeg_writer import FFMPEG_VideoWriter

from ..core.errors import check_count
from ..core.storage import replacing
from .lifted_ego import unwrap


class RecordEpisodes(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Saves `folder/<name>-<number>.mp4` for each episode, numbering on from the files already there.

    Gymnasium's `RecordVideo` would keep one of a waypoint step's eight frames. `paths` lists the finished videos.
    """

    def __init__(self, env: gym.Env[Any, Any], folder: str | Path, name: str = "episode", fps: int = 4) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, folder=folder, name=name, fps=fps)
        super().__init__(env)
        check_count("fps", fps, 1, 240)
        self._inner, self.folder, self.name, self.fps = unwrap(env), Path(folder).expanduser().absolute(), name, fps
        self.folder.mkdir(parents=True, exist_ok=True)
        self.paths: list[Path] = []
        self._open, self._numbers = ExitStack(), count()
        self._writer: FFMPEG_VideoWriter | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._finish()
        result = super().reset(seed=seed, options=options)
        self._waiting = self._inner.render_step()  # a reset that no step follows makes no video
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        panels, self._waiting = self._waiting + self._inner.render_step(), []
        if self._writer is None:
            self._path = self._claim_path()
            scratch = self._open.enter_context(replacing(self._path))
            self._writer = self._open.enter_context(FFMPEG_VideoWriter(str(scratch), panels[0].shape[1::-1], self.fps))
        for panel in panels:
            self._writer.write_frame(panel)
        if terminated or truncated:
            self._finish()
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        self._finish()
        super().close()

    def _claim_path(self) -> Path:
        """Creates the file, so that another recorder in the same folder takes the next number."""
        while True:
            path = self.folder / f"{self.name}-{next(self._numbers):04d}.mp4"
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                return path

    def _finish(self) -> None:
        if self._writer is not None:
            self._writer = None
            self._open.close()
            self.paths.append(self._path)
