"""The episodes of the built-in agents on the suites, which ship with the package for others to be compared with."""

import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path

from ..core.storage import as_json, from_json, replacing
from .episodes import Episode
from .results import Results, Run, load_episode

BUNDLED = Path(__file__).with_name("baselines.json.gz")
_DECIMALS = 4


@dataclass(frozen=True)
class Baseline:
    """One agent on the first tasks of one suite."""

    run: Run
    episodes: list[Episode]  # with no actions and no iterations


@dataclass(frozen=True)
class _File:
    baselines: list[Baseline]


def gather_baselines(folder: Path) -> list[Baseline]:
    """The latest version of every agent in the suites' results under `folder`, as far as its tasks run unbroken."""
    baselines = []
    for index in sorted(folder.glob("*/run.json")):
        results = Results(index.parent)
        for agent in sorted(results.agents(), key=lambda agent: (agent.name, agent.action_mode)):
            stored = [load_episode(agent.shelf, number) for number in takewhile(agent.tasks.__contains__, count())]
            episodes = [replace(episode, iterations=()) for episode in stored if episode]
            if not (agent.latest and episodes):
                continue
            if failed := next((episode for episode in episodes if episode.failure), None):
                raise ValueError(f"{agent.name} failed on {failed.task} ({failed.failure}); delete {agent.shelf}")
            baselines.append(Baseline(results.run, episodes))
    return baselines


def save_baselines(baselines: Sequence[Baseline], path: Path) -> None:
    """Rounded and compressed. The same figures give the same bytes."""
    exact = json.dumps(as_json(_File(list(baselines))))
    rounded = json.loads(exact, parse_float=lambda text: round(float(text), _DECIMALS))
    with replacing(path) as scratch:
        scratch.write_bytes(gzip.compress(json.dumps(rounded).encode(), mtime=0))


def load_baselines(path: Path) -> list[Baseline]:
    """The inverse of `save_baselines`."""
    problem = f"{path} is not a file of baselines from scripts/make_baselines.py"
    try:
        fields = json.loads(gzip.decompress(path.read_bytes()))
    except (gzip.BadGzipFile, EOFError, ValueError) as error:
        raise ValueError(f"{problem}: {error}") from error
    return from_json(_File, fields, problem).baselines


def on_tasks_of(run: Sequence[Episode], baselines: Sequence[Baseline]) -> list[Baseline]:
    """Each baseline, cut down to the tasks of `run`. A task's name holds its suite, version and split."""
    tasks = {episode.task for episode in run}
    cut = (replace(one, episodes=[episode for episode in one.episodes if episode.task in tasks]) for one in baselines)
    return [baseline for baseline in cut if baseline.episodes]
