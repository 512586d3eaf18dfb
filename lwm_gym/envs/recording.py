"""Writes every frame of every episode to a video."""

import base64
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import torch

from ..body.skeleton import POSE_DIM
from ..core.errors import check_choice, check_count
from ..core.images import to_uint8
from ..core.noise import seeded_noise
from ..core.torch_defaults import torch_defaults
from ..loading.parts import WorldModelLike
from ..viz.panel import draw_panels
from ..viz.video import FORMATS, Write, writing_video
from ..world_models.base import State
from .episode_state import EpisodeState
from .lifted_ego import FPS
from .unwrapping import unwrap


class RecordEpisodes(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Saves `folder/<name>-<number>.<format>` for each episode, numbering on from the files already there.

    Gymnasium's `RecordVideo` would keep one of a waypoint step's eight frames. `paths` lists the finished videos, and
    a notebook shows the newest. `imagined_by` names the world model that an agent plans in, and adds what that model
    expected of the executed actions when the goal was set.
    """

    @torch_defaults()
    def __init__(
        self,
        env: gym.Env[Any, Any],
        folder: str | Path,
        name: str = "episode",
        fps: int = FPS,
        format: str = "mp4",
        imagined_by: WorldModelLike | None = None,
    ) -> None:
        settings = {"folder": folder, "name": name, "fps": fps, "format": format, "imagined_by": imagined_by}
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **settings)
        super().__init__(env)
        check_count("fps", fps, 1, 50)
        check_choice("format", format, FORMATS)
        self._inner = unwrap(env)
        self.name = name
        self.fps = fps
        self.format = format
        self._model = None
        if imagined_by is not None:
            self._model = self._inner.load_model(imagined_by).at_size(self._inner.task_shape.image_size)
            if not self._model.has_decoder:
                raise ValueError("imagined_by names a model with no `decode`, which has nothing to show; leave it out")
        self._state: State | None = None
        self.folder = Path(folder).expanduser().absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.paths: list[Path] = []
        self._open = ExitStack()
        self._numbers = count()
        self._last: EpisodeState | None = None
        self._write: Write | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Finishes the video of an episode that is under way."""
        self._finish()
        with self._inner.watch() as seen:
            result = super().reset(seed=seed, options=options)
        self._record(seen)
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Records every step and reset that the wrappers inside make of it."""
        if self._last is None:  # the env was reset before it was wrapped
            self._begin(self._inner.episode_state)
        with self._inner.watch() as seen:
            observation, reward, terminated, truncated, info = super().step(action)
        self._record(seen)
        if terminated or truncated:
            self._finish()
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        """Finishes the video of an episode that is under way, and closes the env."""
        self._finish()
        super().close()

    def _repr_html_(self) -> str | None:
        if not self.paths:
            return None
        data = base64.b64encode(self.paths[-1].read_bytes()).decode()
        if self.format == "gif":
            return f'<img src="data:image/gif;base64,{data}">'
        return f'<video controls loop style="max-width:100%" src="data:video/mp4;base64,{data}"></video>'

    @torch_defaults(grad=False)
    def _record(self, seen: list[EpisodeState]) -> None:
        for episode_state in seen:
            if episode_state.frames_elapsed == 0:
                self._begin(episode_state)
            else:
                self._add_step(episode_state)

    @torch_defaults(grad=False)
    def _begin(self, episode_state: EpisodeState) -> None:
        """Nothing is written yet, so a reset that no step follows makes no video."""
        self._finish()
        self._last = episode_state
        self._state = None
        self._model = self._model and self._model.with_camera(self._inner.camera)
        self._observe(episode_state, self._inner.task_shape.frames_shown)
        self._begin_goal()

    def _begin_goal(self) -> None:
        self._start = self._state
        self._executed = torch.zeros(0, POSE_DIM)

    def _add_step(self, episode_state: EpisodeState) -> None:
        assert self._last is not None
        panels = draw_panels(episode_state.shot, imagined=self._imagine(episode_state))
        if self._write is None:
            self._path = self._claim_path()
            self._write = self._open.enter_context(writing_video(self._path, self.fps))
            opening = self._last.shot
            panels = draw_panels(opening, first=-1, imagined=opening.frames if self._model else None) + panels
        for panel in panels:
            self._write(panel)
        self._last = episode_state
        if episode_state.frames_left == self._inner.deadline:
            self._begin_goal()

    def _observe(self, episode_state: EpisodeState, new_frames: int) -> None:
        """The model remembers what a planner in it would."""
        if self._model is not None:
            seen = episode_state.context.last(min(new_frames, self._inner.task_shape.frames_shown))
            self._state = self._model.observe(self._state, episode_state.shown_to(self._model, seen))

    def _imagine(self, episode_state: EpisodeState) -> torch.Tensor | None:
        """Each frame (T, 3, H, W) of the step that led to `episode_state`, as a planner would have predicted it."""
        if self._model is None or self._start is None:
            return None
        frames = len(episode_state.joint_actions)
        self._observe(episode_state, frames)
        self._executed = torch.cat([self._executed, episode_state.joint_actions])
        executed = self._executed[None].to(self._inner.device)
        return to_uint8(self._model.rollout(self._start, executed, seeded_noise(0, 1), last=frames).frames[0]).cpu()

    def _claim_path(self) -> Path:
        """Creates the file, so that another recorder in the same folder takes the next number."""
        while True:
            path = self.folder / f"{self.name}-{next(self._numbers):04d}.{self.format}"
            with suppress(FileExistsError):
                path.touch(exist_ok=False)
                return path

    def _finish(self) -> None:
        if self._write is not None:
            self._write = None
            try:
                self._open.close()
            finally:
                if self._path.stat().st_size == 0:  # only the claim on its number was written
                    self._path.unlink()
            self.paths.append(self._path)
