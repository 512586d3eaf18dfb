"""The shape of an env's tasks, and how one is cut from a motion."""

from collections.abc import Callable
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

    def cut(
        self,
        clip: str,
        poses: Tensor,
        start: int,
        images: Callable[[list[int]], Tensor],
        offsets: Tensor,
        home: int | None,
    ) -> Task:
        """The task that starts at frame `start` of `poses` (T, 48); `images` fetches frames by number."""
        past = frames_before(start, self.frames_shown)
        goals = list(range(start + self.horizon, start + self.span + 1, self.horizon))
        seen, wanted = reframe(images(past + goals), self.image_size, self.camera.crop).split([len(past), len(goals)])
        actions = actions_along(poses[start : start + self.span + 1])
        return Task(
            f"{clip}@{start}", clip, seen, poses[past], offsets, wanted, poses[goals], actions, home, self.camera
        )
