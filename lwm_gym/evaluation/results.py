"""A results folder: `run.json`, a file per finished episode, and `summary.json`. Running again fills in the rest."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

from torch import nn

from ..core.storage import read_record, write_record
from ..envs.lifted_ego import LiftedEgoEnv
from .episodes import Episode
from .statistics import Summary

_RUN, _EPISODE, _SUMMARY = (f"lwm-gym evaluation {part}" for part in ("run", "episode", "summary"))


@dataclass(frozen=True)
class Run:
    """Everything but the agents that an episode's result depends on."""

    settings: dict[str, str | int]
    digests: dict[str, str]  # of the weights and the task set
    version: str

    @classmethod
    def describe(cls, env: LiftedEgoEnv, settings: dict[str, str | int]) -> "Run":
        parts = {"world_model": env.dynamics.world_model, "policy": env.policy, "cost": env.dynamics.cost}
        digests = {name: _digest_weights(part) for name, part in parts.items() if isinstance(part, nn.Module)}
        return cls(settings, digests | {"tasks": _digest(env.tasks.identity())}, version("lwm-gym"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _digest_weights(model: nn.Module) -> str:
    digest = hashlib.sha256(repr(getattr(model, "config", "")).encode())
    for tensor in model.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


class Results:
    def __init__(self, folder: Path, run: Run) -> None:
        self.folder = folder.expanduser()
        if not (index := self.folder / "run.json").exists():
            write_record(index, _RUN, run)
        stored, wanted = (_flatten(r) for r in (read_record(index, {_RUN: Run}), run))
        if changed := sorted(key for key in stored | wanted if stored.get(key) != wanted.get(key)):
            raise ValueError(f"{folder} holds results with another {', '.join(changed)}; use a new folder")

    def episode(self, agent: str, task: int, run: Callable[[], Episode]) -> Episode:
        """The stored episode, or else that of `run`, which is then stored."""
        readable = re.sub(r"[^\w@=.-]+", "_", agent).strip(".")[:60]
        path = self.folder / "episodes" / f"{readable}-{_digest(agent)[:6]}" / f"{task}.json"
        if not path.exists():
            write_record(path, _EPISODE, run())
        return read_record(path, {_EPISODE: Episode})

    def save_summary(self, summary: Summary) -> None:
        write_record(self.folder / "summary.json", _SUMMARY, summary)


def _flatten(run: Run) -> dict[str, object]:
    fields = asdict(run)
    return {**fields["settings"], **{f"{k} digest": v for k, v in fields["digests"].items()}, "version": run.version}
