"""The shape of an env's tasks, and how one is cut from a motion."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ..body.camera import Camera
from ..body.poses import actions_along
from ..core.images import reframe
from ..core.records import Task


def frames_before(start: int, count: int) -> list[int]:
    """The context's frames, up to `start`. A short past repeats the first."""
    return [max(frame, 0) for frame in range(start + 1 - count, start + 1)]


@dataclass(frozen=True)
class TaskShape:
    """What an env needs its tasks to look like."""

    camera: Camera
    image_size: int
    context_frames: int
    goals: int
    horizon: int  # frames between goals
    history: int = 0  # frames before the context, which a task brings too

    @property
    def frames_shown(self) -> int:
        """The frames of a task's past, and of an observation."""
        return self.history + self.context_frames

    @property
    def span(self) -> int:
        """Frames of reference motion from the start to the last goal."""
        return self.goals * self.horizon

    def frames_of(self, start: int) -> list[int]:
        """The frames that the task which starts at frame `start` shows: its past, and then its goals."""
        return [
            *frames_before(start, self.frames_shown),
            *range(start + self.horizon, start + self.span + 1, self.horizon),
        ]

    def cut(self, clip: str, poses: Tensor, start: int, images: Tensor, offsets: Tensor, home: int | None) -> Task:
        """The task that starts at frame `start` of `poses` (T, 48), with the `images` of `frames_of(start)`."""
        return self.cut_all([clip], poses[None], start, images[None], offsets, [home])[0]

    def cut_all(
        self, clips: list[str], poses: Tensor, start: int, images: Tensor, offsets: Tensor, homes: Sequence[int | None]
    ) -> list[Task]:
        """The same for N clips at once."""
        sizes = [self.frames_shown, self.goals]
        seen, wanted = reframe(images, self.image_size, self.camera.crop).split(sizes, 1)
        past, goals = poses[:, self.frames_of(start)].split(sizes, 1)
        actions = actions_along(poses[:, start : start + self.span + 1])
        return [
            Task(
                f"{clip}@{start}",
                clip,
                seen[n],
                past[n],
                offsets,
                wanted[n],
                goals[n],
                actions[n],
                homes[n],
                self.camera,
            )
            for n, clip in enumerate(clips)
        ]
