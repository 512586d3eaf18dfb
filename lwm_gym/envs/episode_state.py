"""One env's episode: a row of a batch of `Episodes`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from torch import Tensor

from ..core.records import Context, Task
from ..core.torch_defaults import torch_defaults
from ..viz.shot import Shot
from ..world_models.base import WorldModel
from .dynamics import Dynamics, Situation
from .episodes import Episodes, shown_to
from .observations import Moment, Observation, to_observations
from .reports import one_info


class EpisodeState:
    """It is never altered: a step gives the env another."""

    def __init__(self, batch: Episodes, row: int = 0) -> None:
        self.batch = batch
        self.row = row

    @property
    def task(self) -> Task:
        """The reference motion."""
        return self.batch.tasks[self.row]

    @property
    def dynamics(self) -> Dynamics:
        """What steps it."""
        return self.batch.rules.dynamics

    @property
    def goal(self) -> int:
        """The number of the goal that it is on."""
        return int(self.batch.goals.numbers[self.row])

    @property
    def frames_left(self) -> int:
        """Until the goal's deadline. It is 0 only when the episode has ended."""
        return int(self.batch.frames_left[self.row])

    @property
    def frames_elapsed(self) -> int:
        """Since the episode began."""
        return int(self.batch.frames_elapsed[self.row])

    @property
    def pose(self) -> Tensor:
        """(48,) in the task's frame, where the goal poses are."""
        return self.batch.poses[self.row]

    @property
    def joint_actions(self) -> Tensor:
        """(T, 48) metres and radians: what the last step executed."""
        return self.batch.report.joint_actions[self.row]

    @property
    def goal_image(self) -> Tensor:
        """(3, H, W) uint8, on the env's device."""
        return self.batch.goals.images[self.row]

    @property
    def situation(self) -> Situation:
        """What the next step starts from, as one row."""
        return self._alone.situation

    @property
    def context(self) -> Context:
        """The frames that an observation shows."""
        return self.situation.context

    @cached_property
    def shot(self) -> Shot:
        """What the last step or the reset showed. A step that nobody watched has only its last frames."""
        return self.batch.shots[self.row]()

    @cached_property
    def _alone(self) -> Episodes:
        return self.batch.rows([self.row])

    def shown_to(self, model: WorldModel, context: Context) -> Context:
        """A `context` of this episode as `model` may know it: with the scene only if it is an oracle."""
        return shown_to(model, context, [self.task], self._alone.origins)

    @torch_defaults()
    def under(self, dynamics: Dynamics) -> "EpisodeState":
        """The same episode in another world model, which knows only the frames that an observation shows."""
        return self if dynamics is self.dynamics else EpisodeState(self._alone.under(dynamics))

    @torch_defaults()
    def observation(self) -> Observation:
        """Fresh arrays."""
        return {key: value[0] for key, value in to_observations(moment_of(self._alone)).items()}

    def step_info(self) -> dict[str, Any]:
        """The `info` of the last step or the reset."""
        return one_info(self._alone.report.columns([self.task], self.batch.rules.has_cost), 0)

    @torch_defaults()
    def info(self) -> dict[str, Any]:
        """How far off the body is from the goal that it has now."""
        return one_info(self._alone.present_report().columns([self.task], self.batch.rules.has_cost), 0)


def moment_of(episodes: Episodes) -> Moment:
    """Their observations, as tensors."""
    return Moment(episodes.situation.context, episodes.goals.images, episodes.frames_left, episodes.frames_elapsed)  # type: ignore[arg-type]


def gather(states: Sequence[EpisodeState]) -> Episodes:
    """The batch whose rows are `states`. Nothing is copied if they are one already."""
    sources = {id(state.batch): state.batch for state in states}
    starts = {}
    total = 0
    for key, batch in sources.items():
        starts[key] = total
        total += len(batch)
    return Episodes.join(list(sources.values())).rows([starts[id(state.batch)] + state.row for state in states])
