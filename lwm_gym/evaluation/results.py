"""A results folder: `run.json`, and a file per finished episode. Everything else in it is made from those."""

import hashlib
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from torch import nn

from ..core.storage import read_record, write_record
from ..datasets.dataset import file_name
from ..envs.lifted_ego import LiftedEgoEnv
from ..networks.checkpoints import digest_weights
from .episodes import Episode
from .statistics import Summary

_RUN, _EPISODE, _SUMMARY = (f"lwm-gym evaluation {part}" for part in ("run", "episode", "summary"))
_LIBRARIES = ("torch", "numpy", "gymnasium", "diffusers", "timm")


@dataclass(frozen=True)
class Run:
    """Everything but the agents that an episode's result depends on."""

    settings: dict[str, str | int]
    digests: dict[str, str]  # of the weights and the task set
    version: str
    libraries: dict[str, str] = field(default_factory=dict)

    @classmethod
    def describe(cls, env: LiftedEgoEnv, settings: dict[str, str | int]) -> "Run":
        parts = {"world_model": env.dynamics.world_model, "policy": env.policy, "cost": env.dynamics.cost}
        digests = {name: digest_weights(part) for name, part in parts.items() if isinstance(part, nn.Module)}
        libraries = {name: version(name) for name in _LIBRARIES}
        return cls(settings, digests | {"tasks": digest(env.tasks.identity())}, version("lwm-gym"), libraries)

    def facts(self) -> dict[str, str | int]:
        versions = {f"{name} version": value for name, value in ({"lwm-gym": self.version} | self.libraries).items()}
        return self.settings | {f"{name} digest": value for name, value in self.digests.items()} | versions


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.expanduser()
        if not (self.folder / "run.json").is_file():
            raise FileNotFoundError(f"{folder} has no run.json; pass a folder that `lwm eval` wrote")
        self.run = read_record(self.folder / "run.json", {_RUN: Run})

    @classmethod
    def create(cls, folder: Path, run: Run) -> "Results":
        """A new folder, or the existing one if it was made with the same `run`."""
        others = [
            path.name for path in folder.expanduser().glob("[!.]*") if path.stem in ("summary", "episodes", "report")
        ]
        if not (index := folder.expanduser() / "run.json").exists():
            if others:
                raise ValueError(f"{folder} holds {others[0]}, which is not of an evaluation; use a new folder")
            write_record(index, _RUN, run)
        stored, wanted = (results := cls(folder)).run.facts(), run.facts()
        if changed := sorted(key for key in stored | wanted if stored.get(key) != wanted.get(key)):
            raise ValueError(f"{folder} holds results with another {', '.join(changed)}; use a new folder")
        return results

    def shelf(self, agent: str) -> Path:
        """The folder of the episodes of the agent with this full description."""
        return self.folder / "episodes" / f"{file_name(agent)}-{digest(agent)[:6]}"

    def shelves(self) -> dict[Path, set[int]]:
        """Every agent's folder, with the numbers of the tasks that it has finished."""
        folders = sorted(path for path in self.folder.glob("episodes/*") if path.is_dir())
        return {path: {int(file.stem) for file in path.glob("*.json") if file.stem.isdecimal()} for path in folders}

    def save_summary(self, summary: Summary) -> None:
        write_record(self.folder / "summary.json", _SUMMARY, summary)


def save_episode(shelf: Path, task: int, episode: Episode) -> None:
    (shelf / f"{task}.mp4").unlink(missing_ok=True)  # of a failed episode that this one replaces
    write_record(shelf / f"{task}.json", _EPISODE, episode)


def load_episode(shelf: Path, task: int, actions: bool = False) -> Episode | None:
    """Its actions are left out unless asked for, so that many episodes take little memory."""
    if not (path := shelf / f"{task}.json").exists():
        return None
    episode = read_record(path, {_EPISODE: Episode})
    return episode if actions else replace(episode, actions=())
