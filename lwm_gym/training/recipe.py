"""All that decides a run's result, which it must therefore repeat to resume."""

import hashlib
from dataclasses import asdict, dataclass, fields
from typing import Any

from torch import nn

from ..core.storage import from_json
from ..networks.checkpoints import Checkpointed, digest_weights
from .objective import TrainingObjective
from .schedule import FREE_SETTINGS, Schedule
from .windows import Windows


@dataclass(frozen=True)
class Recipe:
    """A run's model, schedule and inputs."""

    config: Any
    """The model's."""
    schedule: Schedule
    others: dict[str, Any]
    """Settings, and digests of the inputs, under the names that an error gives them."""

    @classmethod
    def of(
        cls, objective: TrainingObjective[Any], config: Any, schedule: Schedule, settings: dict[str, Any]
    ) -> "Recipe":
        """`settings` are those that neither the objective nor the schedule knows."""
        names = repr([(recording.path.name, recording.length) for recording in objective.train.recordings])
        inputs = {
            "data": hashlib.sha256(names.encode()).hexdigest(),
            "data content": _digest_content(objective.train),
            "init or guide": _digest_checkpoints(objective),
        }
        return cls(config, schedule, objective.settings() | settings | inputs)

    def as_dict(self) -> dict[str, Any]:
        """As `training.pt` stores it."""
        schedule = {key: value for key, value in asdict(self.schedule).items() if key not in FREE_SETTINGS}
        return asdict(self.config) | schedule | self.others

    def changes(self, stored: dict[str, Any]) -> list[str]:
        """The names of what differs from a `stored` recipe.

        A field that the config or the schedule has gained since counts as its default.
        """
        rest = {key: value for key, value in stored.items() if key not in FREE_SETTINGS}
        changed = []
        for record in (self.config, self.schedule):
            names = [field.name for field in fields(record) if field.name not in FREE_SETTINGS]
            try:
                before = from_json(type(record), {name: rest.pop(name) for name in names if name in rest}, "")
            except ValueError:
                return ["kind of model"]
            changed += [name for name in names if getattr(before, name) != getattr(record, name)]
        if rest.keys() - self.others.keys():
            return ["kind of model"]
        return changed + [key for key, value in rest.items() if value != self.others[key]]

    def unrecorded(self, stored: dict[str, Any]) -> list[str]:
        """The names of what the release that wrote `stored` left out of it, and so cannot be compared."""
        return [key for key in self.others if key not in stored]


def _digest_content(windows: Windows) -> str:
    """Of each recording's body and first frame, which tell two imports apart without a read of all their pixels."""
    digest = hashlib.sha256()
    for recording in windows.recordings:
        for tensor in (*recording.body(), recording.read("images", [0])):
            digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()


def _digest_checkpoints(objective: TrainingObjective[Any]) -> list[str]:
    """Of the weights of each model that the objective was given, so that they may move but not change."""
    given = [part for part in vars(objective).values() if isinstance(part, Checkpointed)]
    # The list hides the config from the digest, because a later release may add fields to it.
    return [digest_weights(nn.ModuleList([model])) for model in given]
