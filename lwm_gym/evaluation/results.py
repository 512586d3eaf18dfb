"""A results folder: `run.json`, and a file per finished episode. Everything else in it is made from those."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path

from ..core.storage import read_record, write_record
from ..datasets.dataset import file_name
from ..envs.lifted_ego import LiftedEgoEnv
from ..loading.plugins import plugin_file
from ..networks.checkpoints import digest_weights
from ..tasks.sources import DatasetTasks
from .episodes import Episode
from .statistics import Summary
from .task_sets import describe_tasks

_RUN = "lwm-gym evaluation run"
_EPISODE = "lwm-gym evaluation episode"
_SUMMARY = "lwm-gym evaluation summary"
_LAST_USE = "lwm-gym evaluation agent"
_LIBRARIES = ("torch", "numpy", "gymnasium", "diffusers", "timm")


@dataclass(frozen=True)
class Run:
    """Everything but the agents that an episode's result depends on."""

    settings: dict[str, str | int]
    digests: dict[str, str]  # of the weights and the task set
    version: str
    libraries: dict[str, str] = field(default_factory=dict)
    task_set: str = ""  # in words, for the report; the digest is what identifies it
    has_bodies: bool = True  # False on footage, where episodes are judged by the camera

    @classmethod
    def describe(cls, env: LiftedEgoEnv, settings: dict[str, str | int]) -> "Run":
        """The record of a run in `env`, with the versions that are installed now."""
        parts = {"world_model": env.dynamics.world_model, "policy": env.policy, "cost": env.dynamics.objective}
        if env.planning_model is not env.dynamics.world_model:
            parts["planning_model"] = env.planning_model
        digests = {name: digest_weights(part.weights) for name, part in parts.items() if part.weights is not None}
        for name in parts:
            if file := plugin_file(settings.get(name)):
                digests[f"{name} file"] = hashlib.sha256(file.read_bytes()).hexdigest()[:16]
        digests["tasks"] = digest(env.tasks.identity())
        has_bodies = not isinstance(env.tasks, DatasetTasks) or env.tasks.dataset.header.has_bodies
        return cls(settings, digests, version("lwm-gym"), _library_versions(), describe_tasks(env.tasks), has_bodies)

    @property
    def resumable(self) -> bool:
        """Whether the versions that are installed now may add episodes to this run."""
        return self.version == version("lwm-gym") and self.libraries == _library_versions()

    def facts(self) -> dict[str, str | int]:
        """The settings, digests and versions, which must all be equal for two runs to share a folder."""
        versions = {f"{name} version": value for name, value in ({"lwm-gym": self.version} | self.libraries).items()}
        return self.settings | {f"{name} digest": value for name, value in self.digests.items()} | versions


def _library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def digest(text: str) -> str:
    """Sixteen hexadecimal digits that identify `text`."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True)
class LastUse:
    """The last command that named an agent. Each agent has its own file, so commands can run side by side."""

    time: float  # seconds since 1970
    position: int  # among that command's agents


@dataclass(frozen=True)
class StoredAgent:
    """One version of an agent. Editing its file makes another, with the same name and action mode."""

    shelf: Path
    name: str
    action_mode: str
    tasks: frozenset[int]  # the numbers of those that it has finished
    version: int  # from 1, in the order in which they were last run
    latest: bool


class Results:
    """An existing results folder."""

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
        results = cls(folder)
        stored = results.run.facts()
        wanted = run.facts()
        if changed := sorted(key for key in stored | wanted if stored.get(key) != wanted.get(key)):
            raise ValueError(f"{folder} holds results with another {', '.join(changed)}; use a new folder")
        return results

    def shelf(self, agent: str) -> Path:
        """The folder of the episodes of the agent with this full description."""
        return self.folder / "episodes" / f"{file_name(agent)}-{digest(agent)[:6]}"

    def agents(self) -> list[StoredAgent]:
        """Every version of every agent that has an episode. The last command's come first, in its order."""
        files = {shelf: _episode_files(shelf) for shelf in sorted(self.folder.glob("episodes/*/"))}
        uses = {shelf: _last_use(shelf) for shelf in files if files[shelf]}

        def age(shelf: Path) -> tuple[float, float]:
            """Files' times decide only in the folders of earlier releases, which recorded no use."""
            return uses[shelf].time, max(file.stat().st_mtime for file in files[shelf])

        versions: dict[tuple[str, str], list[Path]] = {}
        for shelf in sorted(uses, key=age):
            episode = read_record(files[shelf][0], {_EPISODE: Episode})
            versions.setdefault((episode.agent, episode.action_mode), []).append(shelf)
        agents = []
        for (name, action_mode), shelves in versions.items():
            for number, shelf in enumerate(shelves, 1):
                tasks = frozenset(int(file.stem) for file in files[shelf])
                agents.append(StoredAgent(shelf, name, action_mode, tasks, number, latest=shelf == shelves[-1]))
        return sorted(agents, key=lambda a: (not a.latest, -uses[a.shelf].time, uses[a.shelf].position, a.shelf))

    def save_summary(self, summary: Summary) -> None:
        """Write `summary.json`."""
        write_record(self.folder / "summary.json", _SUMMARY, summary)


def _episode_files(shelf: Path) -> list[Path]:
    return [file for file in shelf.glob("*.json") if file.stem.isdecimal()]


def _last_use_path(shelf: Path) -> Path:
    return shelf.with_name(f"{shelf.name}.json")


def _last_use(shelf: Path) -> LastUse:
    if (path := _last_use_path(shelf)).exists():
        return read_record(path, {_LAST_USE: LastUse})
    return LastUse(time=0, position=0 if any(shelf.glob("*.mp4")) else 1)  # only a command's first agent is filmed


def record_use(shelves: Sequence[Path]) -> None:
    """Mark these as the latest versions of their agents, and the first as the baseline."""
    now = time.time()
    for position, shelf in enumerate(shelves):
        write_record(_last_use_path(shelf), _LAST_USE, LastUse(now, position))


def save_episode(shelf: Path, task: int, episode: Episode) -> None:
    """Store an agent's episode of the task with this number, in place of any earlier one."""
    (shelf / f"{task}.mp4").unlink(missing_ok=True)  # of a failed episode that this one replaces
    write_record(shelf / f"{task}.json", _EPISODE, episode)


def load_episode(shelf: Path, task: int, actions: bool = False) -> Episode | None:
    """Its actions are left out unless asked for, so that many episodes take little memory."""
    if not (path := shelf / f"{task}.json").exists():
        return None
    episode = read_record(path, {_EPISODE: Episode})
    return episode if actions else replace(episode, actions=())
