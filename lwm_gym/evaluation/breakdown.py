"""Success, path efficiency and MJE over all goals, by distance band, and by whether the goal is in sight."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from .episodes import Episode
from .intervals import Estimate, ratios_by_clip, widen_unanimous
from .outcomes import Outcome, Stage

ALL_GOALS = "all"
BAND_EDGES = (0, 1, 2, 4, math.inf)
"""Metres in a straight line. A band includes its lower edge."""


def _within(low: float, high: float, stage: Stage) -> bool:
    return low <= stage.distance < high


def _band_name(low: float, high: float) -> str:
    return f"{low} m or more" if high == math.inf else f"{low} to {high} m"


GROUPS: dict[str, Callable[[Stage], bool]] = {
    ALL_GOALS: lambda stage: True,
    **{_band_name(*edges): partial(_within, *edges) for edges in pairwise(BAND_EDGES)},
    "in sight": lambda stage: stage.in_sight is True,
    "out of sight": lambda stage: stage.in_sight is False,
}


@dataclass(frozen=True)
class Figures:
    """One agent's means over one group of goals. A gap is its figure less the first agent's, on the same goals."""

    group: str
    run: int  # the agent's place among those compared
    goals: int
    success: Estimate
    efficiency: Estimate
    mje: Estimate  # metres
    share_of_start: Estimate
    success_gap: Estimate
    efficiency_gap: Estimate
    mje_gap: Estimate


def break_down(runs: Sequence[Sequence[Episode]]) -> list[Figures]:
    """Every run's figures in every group that has goals. A run may be of only some of the first run's tasks."""
    first = {episode.task: episode.outcomes for episode in runs[0]}
    figures = []
    for group, belongs in GROUPS.items():
        for number, run in enumerate(runs):
            goals = [
                (episode.clip, own, other)
                for episode in run
                for own, other in zip(episode.outcomes, first[episode.task], strict=False)  # none in earlier releases
                if belongs(other.stage)
            ]
            if goals:
                figures.append(_figures(group, number, *zip(*goals, strict=True)))
    return figures


def _values(outcomes: Sequence[Outcome]) -> np.ndarray:
    """(3, goals): success, efficiency and final MJE."""
    return np.array([(outcome.success, outcome.efficiency, outcome.final) for outcome in outcomes]).T


def _figures(group: str, run: int, clips: Sequence[str], own: Sequence[Outcome], first: Sequence[Outcome]) -> Figures:
    values = _values(own)
    numerators = np.concatenate([values, values[2:], values - _values(first)])
    denominators = np.ones_like(numerators)
    denominators[3] = [max(outcome.initial, 1e-6) for outcome in own]  # a recorded body may not move between goals
    success, *others = ratios_by_clip(numerators, denominators, clips)
    return Figures(group, run, len(own), widen_unanimous(success, clips), *others)
