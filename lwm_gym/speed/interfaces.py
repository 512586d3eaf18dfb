"""Every interface that users call, at a small size and at ten times that."""

import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ..core.devices import choose_device
from ..core.processes import Place
from ..datasets.dataset import Dataset, Header
from ..envs.lifted_ego import LiftedEgoEnv
from ..envs.recording import RecordEpisodes
from ..evaluation.agents import AgentSpec
from ..evaluation.harness import Evaluation, Setup
from ..importers.mocap.retarget import Hints
from ..importers.replay import import_motion, record_actor
from ..play.session import Session
from ..training.windows import Windows
from .clocks import timed

Work = Callable[[], object]


class Case(NamedTuple):
    """An interface, and how to prepare its work at any size."""

    name: str
    unit: str  # what the size counts
    size: int
    prepare: Callable[[int], Work]


class Figures(NamedTuple):
    """What a case took."""

    unit: str
    size: int
    seconds: float
    seconds_at_ten_times: float


def _times(count: int, work: Callable[[int], object]) -> Work:
    return lambda: [work(number) for number in range(count)]


def _python(code: str) -> None:
    subprocess.run([sys.executable, "-c", code], check=True)


class _Cases:
    def __init__(self, folder: Path, device: str, precision: str) -> None:
        self.folders = (folder / str(number) for number in itertools.count())
        self.runtime: dict[str, Any] = {"device": device, "precision": precision}

    def env(self, **settings: Any) -> LiftedEgoEnv:
        (env := LiftedEgoEnv(**self.runtime, **settings)).reset(seed=0)
        return env

    def dataset(self, recordings: int) -> Path:
        dataset = Dataset.create(next(self.folders), Header())
        for number in range(recordings):
            record_actor(dataset, 9, number, 60, range(200))
        return dataset.folder

    def imports(self, count: int) -> Work:
        return _times(count, lambda _: _python("import lwm_gym"))

    def makes(self, count: int) -> Work:
        make = f"gymnasium.make('lwm_gym:LiftedEgo-v0', **{self.runtime!r})"
        return partial(_python, f"import gymnasium\nfor _ in range({count}): {make}")

    def resets(self, stored: bool, count: int) -> Work:
        env = self.env(tasks=self.dataset(2) if stored else None)
        return _times(count, lambda seed: env.reset(seed=100 + seed))

    def steps(self, mode: str, model: str, count: int, filmed: bool = False) -> Work:
        env: Any = LiftedEgoEnv(mode, model, goals=1, goal_deadline=512, **self.runtime)
        (env := RecordEpisodes(env, next(self.folders)) if filmed else env).reset(seed=0)
        steps = _times(count, lambda _: env.step(np.full(env.action_space.shape, 0.01)))
        return lambda: (steps(), env.close())

    def renders(self, count: int) -> Work:
        env = self.env(render_mode="rgb_array")
        return _times(count, lambda _: env.render())

    def vector(self, mode: str, count: int) -> Work:
        envs = gym.make_vec("LiftedEgo-v0", count, action_mode=mode, tasks=self.dataset(2), **self.runtime)
        envs.reset(seed=0)
        return partial(envs.step, np.full(np.shape(envs.action_space.sample()), 0.01))

    def search(self, text: str, samples: int) -> Work:
        spec = AgentSpec.parse(f"{text},samples={samples},iterations=3", "waypoint")
        return partial(spec.build(env := self.env(action_mode=spec.action_mode)).act, env.episode_state.observation())

    def baseline(self, text: str, count: int) -> Work:
        spec = AgentSpec.parse(text, "waypoint")
        agent = spec.build(env := self.env(action_mode=spec.action_mode))
        return _times(count, lambda _: agent.act(env.episode_state.observation()))

    def loader(self, recordings: int) -> Work:
        folder = self.dataset(recordings)
        return lambda: Windows([folder], 8, 0.3).sample(np.random.default_rng(0).random(64 * recordings), 4)

    def evaluation(self, tasks: int) -> Work:
        specs = [AgentSpec.parse("random", "waypoint")]
        place = Place(0, 1, self.env().device)
        return partial(
            Evaluation(next(self.folders), Setup(str(self.dataset(4))), specs, tasks, place).run, lambda _: None
        )

    def clicks(self, count: int) -> Work:
        session = Session(0, **self.runtime)

        def click(number: int) -> object:
            session.place(number % 4, 200, 300)
            return session.view()

        return _times(count, click)

    def __iter__(self) -> Iterator[Case]:
        yield Case("A new process that imports lwm_gym", "processes", 1, self.imports)
        yield Case("A new process, and gym.make", "envs", 1, self.makes)
        yield Case("reset, generated tasks", "resets", 3, partial(self.resets, False))
        yield Case("reset, a dataset", "resets", 10, partial(self.resets, True))
        for mode, size in (("waypoint", 3), ("joint", 10)):
            for model in ("peva-mini", "reproject", "sim"):
                yield Case(f"step, {mode}, {model}", "steps", size, partial(self.steps, mode, model))
            yield Case(f"A vector env's step, {mode}", "envs", 6, partial(self.vector, mode))
        yield Case("render", "frames", 10, self.renders)
        yield Case("Recorded steps", "steps", 3, partial(self.steps, "waypoint", "peva-mini", filmed=True))
        for text in ("cem", "mppi", "icem", "cma", "refine@joint", "cem@joint"):
            yield Case(f"{text}, 3 iterations", "samples", 24, partial(self.search, text))
        for text in ("random", "unconditioned", "prior-mean", "mean-motion@joint"):
            yield Case(text, "actions", 5, partial(self.baseline, text))
        yield Case("Rendering a dataset", "recordings of 15 s", 3, lambda n: partial(self.dataset, n))
        yield Case("The training loader: opening, and 64 windows each", "recordings", 3, self.loader)
        yield Case("lwm eval, random", "tasks", 4, self.evaluation)
        yield Case("A click on the page, in the server", "clicks", 5, self.clicks)


def time_interfaces(folder: Path, device: str, precision: str, motion: Path | None) -> Iterator[tuple[str, Figures]]:
    """`folder` is scratch space. With a `motion` file, its import is timed too."""
    cases = _Cases(folder, device, precision)
    where = choose_device(device)

    def importing(replays: int) -> Work:
        assert motion is not None
        dataset = Dataset.create(next(cases.folders), Header())
        return partial(import_motion, dataset, motion, "", range(200), replays, 0, Hints())

    for name, unit, size, prepare in [*cases, *[Case("lwm data import", "replays", 2, importing)] * bool(motion)]:
        _, small, large = (timed(prepare(count), where)[1] for count in (size, size, 10 * size))  # the first warms up
        yield name, Figures(unit, size, small, large)
