"""Runs agents on the same tasks and seeds, storing each episode as it ends. Any number of processes can share a run."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..core.errors import check_count
from ..core.processes import Place
from ..core.storage import replacing
from ..envs.lifted_ego import LiftedEgoEnv
from ..envs.recording import RecordEpisodes
from ..tasks.choice import find_suite
from ..tasks.sources import DatasetTasks
from ..tasks.suites import SuiteTasks
from .agents import AgentSpec
from .episodes import Actor, AgentFacts, Episode, run_episode, start_episode
from .leakage import refuse_training_data
from .results import Results, Run, load_episode, record_use, save_episode

_USUAL_TASKS = 128


@dataclass(frozen=True)
class Setup:
    """The env that all agents share."""

    tasks: str | None = None
    """look, reach, walk, doorway, search, tour, errands or a dataset folder. By default, the procedural actor's."""
    world_model: str = "peva-mini"
    """peva-mini, reproject, sim, a checkpoint's path or hub id, or file.py:Name."""
    policy: str = "policy-mini"
    """policy-mini, a checkpoint's path or hub id, or file.py:Name."""
    cost: str = "rotation"
    """rotation, pixel, dino, dreamsim, or file.py:Name."""
    goals: int | None = None
    """Goals per episode. By default 1, or a suite's own."""
    goal_horizon: int | None = None
    """Frames from one goal to the next. By default 8, or a suite's own."""
    goal_deadline: int | None = None
    """Frames allowed per goal. By default, the horizon."""
    image_size: int | None = None
    """Pixels across a frame. By default, the world model's own."""
    history: int = 0
    """Earlier frames that each task brings, besides its context."""
    precision: str = "auto"
    """float32 or bfloat16. By default, bfloat16 on a GPU."""
    seed: int = 0
    """Chooses the noise, not the tasks."""
    split: str | None = None
    """Of a suite: test by default, val or train."""
    homes: str = "unseen"
    """Where generated tasks take place: unseen, or training for homes that the bundled models know."""
    constrained: bool | None = None
    """Whether joint limits and surfaces stop the body. By default they do in the bundled models."""
    planning_model: str | None = None
    """The world model that agents look ahead in, if not the one that steps the env."""

    def make_env(self, action_mode: str, place: Place) -> LiftedEgoEnv:
        """The env, on this process's device."""
        settings = {key: value for key, value in asdict(self).items() if key != "seed"}
        if find_suite(self.tasks):
            settings["split"] = self.split or "test"
        elif self.goals is None:
            settings["goals"] = 1
        return LiftedEgoEnv(action_mode, device=str(place.device), **settings)


def choose_tasks(env: LiftedEgoEnv, count: int | None, at_most: bool = False) -> list[int]:
    """Fewer tasks are always the start of more, so a run can be extended. `at_most` lets a dataset have fewer."""
    if isinstance(env.tasks, SuiteTasks) and env.tasks.size:
        count = env.tasks.size if count is None else count
        check_count("num_tasks", count, 1, env.tasks.size)
        return list(range(count))
    available = len(env.tasks) if isinstance(env.tasks, DatasetTasks) else None
    if count is None:
        count = _USUAL_TASKS
        at_most = True
    count = min(count, available) if available and at_most else count
    check_count("num_tasks", count, 1, available or 10**6)
    return list(range(count)) if available is None else np.random.default_rng(0).permutation(available)[:count].tolist()


def _build(spec: AgentSpec, env: LiftedEgoEnv) -> Actor:
    try:
        return spec.build(env)
    except SystemExit as error:  # as from a script's own argument parser; it would end the command without a word
        raise ValueError(
            f"{spec.label} called sys.exit({error.code!r}) while it was imported or built; remove the call, or put a "
            f"script's own code under `if __name__ == '__main__':`\n{traceback.format_exc().rstrip()}"
        ) from error


def _is_due(shelf: Path, number: int, retry_failed: bool) -> bool:
    stored = load_episode(shelf, number)
    return stored is None or (retry_failed and bool(stored.failure))


class Evaluation:
    """Agents, their tasks, and the results folder `out` that keeps their episodes."""

    def __init__(
        self,
        out: Path,
        setup: Setup,
        specs: Sequence[AgentSpec],
        num_tasks: int | None,
        place: Place,
        allow_training_data: bool = False,
        at_most: bool = False,
    ) -> None:
        check_count("seed", setup.seed, 0, 2**62)
        if not specs:
            raise ValueError("name at least one agent, as in --agent cem")
        self.setup = setup
        self.specs = specs
        self.place = place
        self._envs = {mode: setup.make_env(mode, place) for mode in dict.fromkeys(spec.action_mode for spec in specs)}
        self.env = env = self._envs[specs[0].action_mode]
        self._agents = [_build(spec, self._envs[spec.action_mode]) for spec in specs]
        self.numbers = choose_tasks(env, num_tasks, at_most)
        if not allow_training_data:
            self._refuse_training_data()
        shape = env.task_shape
        settings = asdict(setup) | {"goals": shape.goals, "goal_horizon": shape.horizon}
        settings |= {"goal_deadline": setup.goal_deadline or shape.horizon}
        settings |= {"precision": "bfloat16" if env.runtime.bfloat16 else "float32"}
        settings |= {"image_size": shape.image_size, "constrained": str(env.dynamics.world_model.constrained)}
        settings |= {"planning_model": setup.planning_model or setup.world_model}
        for key in ("tasks", "split", "homes"):  # their digest stands for them, wherever the folder is
            del settings[key]
        self.results = Results.create(out, Run.describe(env, settings))
        self._shelves = [self.results.shelf(f"{s.label}@{s.action_mode} {s.fingerprint()}") for s in specs]

    def _refuse_training_data(self) -> None:
        parts = [
            (self.setup.world_model, self.env.dynamics.world_model.trained_on),
            (self.setup.planning_model or self.setup.world_model, self.env.planning_model.trained_on),
            (self.setup.policy, self.env.policy.trained_on),
            (self.setup.cost, self.env.dynamics.objective.trained_on),
        ]
        for spec, agent in zip(self.specs, self._agents, strict=True):
            parts.append((spec.label, AgentFacts.of(agent).trained_on))
        refuse_training_data(self.env.tasks, self.numbers, parts)

    @property
    def own_tasks(self) -> list[int]:
        """The numbers of the tasks that this process plays."""
        return self.numbers[self.place.rank :: self.place.processes]

    def run(self, done: Callable[[int], None], retry_failed: bool = False) -> None:
        """Play this process's share of the episodes that are not stored yet. `done` is told the tasks finished."""
        if self.place.rank == 0:
            self.record_use()
        for count, number in enumerate(self.own_tasks, 1):
            self.play(number, retry_failed)
            done(count)

    def record_use(self) -> None:
        """Mark these agents as the folder's latest."""
        record_use(self._shelves)

    def unplayed(self, retry_failed: bool = False) -> list[int]:
        """The numbers of the tasks that some agent has yet to play."""
        return [n for n in self.numbers if any(_is_due(shelf, n, retry_failed) for shelf in self._shelves)]

    def play(self, number: int, retry_failed: bool = False) -> None:
        """Play and store the episodes of one task that are not stored yet."""
        task = cache(lambda: self.env.tasks.sample(np.random.default_rng(), number))
        for spec, agent, shelf in zip(self.specs, self._agents, self._shelves, strict=True):
            if _is_due(shelf, number, retry_failed):
                env = self._envs[spec.action_mode]
                save_episode(shelf, number, run_episode(env, agent, spec.label, task(), number, self.setup.seed))

    def collect(self) -> list[list[Episode]]:
        """Each agent's episodes, once every process has run its share."""
        runs = [[load_episode(shelf, number) for number in self.numbers] for shelf in self._shelves]
        if not all(map(all, runs)):
            raise ValueError(
                f"some episodes are not in {self.results.folder}; put it on a disk that all machines share"
            )
        return [[episode for episode in run if episode] for run in runs]

    def film(self, agent: int, number: int) -> Path:
        """The video of one agent's stored episode, replayed from its actions. It does not exist if there were none."""
        shelf = self._shelves[agent]
        if not (path := shelf / f"{number}.mp4").exists() and (episode := load_episode(shelf, number, actions=True)):
            with TemporaryDirectory() as folder:
                with RecordEpisodes(self._envs[episode.action_mode], folder) as env:
                    start_episode(env, self.env.tasks.sample(np.random.default_rng(), number), number, self.setup.seed)
                    for action in episode.actions:
                        env.step(action)
                for made in env.paths:
                    with replacing(path) as scratch:
                        scratch.write_bytes(made.read_bytes())
        return path
