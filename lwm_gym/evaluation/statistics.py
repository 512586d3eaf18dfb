"""Means with 95% intervals, bootstrapped by clip because tasks cut from one clip are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .episodes import Episode

_RESAMPLES = 10_000
SUCCESS = 0.15
"""Metres of all-joint MJE, within which a task counts as done."""


class Estimate(NamedTuple):
    """The bounds are None where one clip is all there is."""

    value: float
    low: float | None
    high: float | None


def ratio_by_clip(numerators: np.ndarray, denominators: np.ndarray, clips: Sequence[str]) -> Estimate:
    """sum(numerators) / sum(denominators), all (tasks,), with a percentile interval. Denominators of 1 give a mean."""
    groups = np.unique(clips, return_inverse=True)[1]
    top, bottom = np.bincount(groups, numerators), np.bincount(groups, denominators)
    if len(top) == 1:
        return Estimate(float(top[0] / bottom[0]), None, None)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(top), size=(100, len(top))) for _ in range(_RESAMPLES // 100))
    low, high = np.quantile([top[draw].sum(1) / bottom[draw].sum(1) for draw in draws], [0.025, 0.975]).tolist()
    return Estimate(float(top.sum() / bottom.sum()), low, high)


def mean_by_clip(values: Sequence[float] | np.ndarray, episodes: Sequence[Episode]) -> Estimate:
    """The mean of a value for each episode."""
    return ratio_by_clip(np.array(values, float), np.ones(len(values)), [episode.clip for episode in episodes])


@dataclass(frozen=True)
class Row:
    agent: str
    action_mode: str | None
    oracle: bool
    leaf_mje: Estimate
    intermediate_mje: Estimate
    mje: Estimate
    share_of_start: Estimate  # mean final MJE / mean starting MJE
    gap_to_first: Estimate  # paired, in metres; above zero is worse than the first agent
    model_calls: float | None
    seconds: float
    success: Estimate | None = None  # the share of tasks
    failures: int = 0  # tasks where the agent raised an error or gave a bad action; they are in every mean
    best_iteration: Estimate | None = None  # MJE with each task's iteration chosen by ground truth, as in the paper
    best_sample: Estimate | None = None  # and with the best of that iteration's 64 policy samples too


@dataclass(frozen=True)
class Summary:
    tasks: int
    clips: int
    rows: list[Row]


def _by_ground_truth(run: Sequence[Episode], figure: str) -> Estimate | None:
    """The mean of each task's lowest `figure` over the iterations. A task with none counts as it was executed."""
    values = [[value for it in episode.iterations if (value := getattr(it, figure)) is not None] for episode in run]
    if not any(values):
        return None
    return mean_by_clip([min(some, default=episode.final[2]) for some, episode in zip(values, run, strict=True)], run)


def summarise(runs: Sequence[Sequence[Episode]]) -> Summary:
    """A row for each agent's episodes, which must be of the same tasks, and one for standing still."""
    first = runs[0]
    if any([episode.task for episode in run] != [episode.task for episode in first] for run in runs):
        raise ValueError("agents can be compared only on the same tasks, in the same order")
    clips = [episode.clip for episode in first]
    reference = np.array([episode.final[2] for episode in first])

    def row(run: Sequence[Episode]) -> Row:
        initial, final = np.array([(episode.initial, episode.final) for episode in run]).transpose(1, 2, 0)
        leaf, intermediate, mje, gap = (mean_by_clip(values, run) for values in (*final, final[2] - reference))
        calls = [episode.model_calls for episode in run if episode.model_calls is not None]
        return Row(
            run[0].agent, run[0].action_mode or None, run[0].oracle, leaf, intermediate, mje,
            ratio_by_clip(final[2], initial[2], clips), gap, float(np.mean(calls)) if calls else None,
            float(np.mean([episode.seconds for episode in run])),
            mean_by_clip([episode.final[2] <= SUCCESS and not episode.failure for episode in run], run),
            sum(episode.failure is not None for episode in run), _by_ground_truth(run, "mje"),
            _by_ground_truth(run, "best_sample"),
        )  # fmt: skip

    still = [Episode("standing still", "", False, e.task, e.clip, e.initial, e.initial, 0, 0) for e in first]
    return Summary(len(first), len(set(clips)), [row(run) for run in (*runs, still)])
