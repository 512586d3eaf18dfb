"""The summary of agents that played the same tasks: each one's means, and who leads."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..body.success import SUCCESS_MJE
from .breakdown import Figures, break_down
from .episodes import Episode
from .intervals import Estimate, p_value_by_clip, ratio_by_clip, widen_unanimous
from .outcomes import Outcome

SIGNIFICANCE = 0.05
FEWEST_CLIPS = 6
"""With fewer, even a lead in every clip has a p-value above `SIGNIFICANCE`."""
STANDING_STILL = "standing still"


def mean_by_clip(values: Sequence[float] | np.ndarray, episodes: Sequence[Episode]) -> Estimate:
    """The mean of a value for each episode."""
    return ratio_by_clip(np.array(values, float), np.ones(len(values)), [episode.clip for episode in episodes])


def measure_name(has_body: bool) -> str:
    """What an episode is judged by."""
    return "MJE" if has_body else "Camera error"


@dataclass(frozen=True)
class Row:
    """One agent's means over the tasks. Errors are in metres."""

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
    success: Estimate | None = None  # the share of goals
    efficiency: Estimate | None = None  # success weighted by path length
    failures: int = 0  # tasks where the agent raised an error or gave a bad action; they are in every mean
    best_iteration: Estimate | None = None  # MJE with each task's iteration chosen by ground truth, as in the paper
    best_sample: Estimate | None = None  # and with the best of that iteration's 64 policy samples too
    degrees: Estimate | None = None  # on footage: the camera's final angle; every MJE above is then the camera's error

    @property
    def measure(self) -> str:
        """What its errors are of."""
        return measure_name(self.degrees is None)


@dataclass(frozen=True)
class Lead:
    """How far the lowest MJE is ahead of the next. `winner` and `runner_up` index the summary's rows."""

    winner: int
    runner_up: int
    metres: Estimate  # paired
    p_value: float


@dataclass(frozen=True)
class Summary:
    """The figures of agents that played the same tasks."""

    tasks: int
    clips: int
    rows: list[Row]
    leads: list[Lead] = field(default_factory=list)  # among all rows; then, if an oracle won, among the non-oracles
    groups: list[Figures] = field(default_factory=list)  # by distance and by sight; `run` indexes the rows


def _final_mje(run: Sequence[Episode]) -> np.ndarray:
    return np.array([episode.final[2] for episode in run])


def _by_ground_truth(run: Sequence[Episode], figure: str) -> Estimate | None:
    """The mean of each task's lowest `figure` over the iterations. A task with none counts as it was executed."""
    values = [[value for it in episode.iterations if (value := getattr(it, figure)) is not None] for episode in run]
    if not any(values):
        return None
    return mean_by_clip([min(some, default=episode.final[2]) for some, episode in zip(values, run, strict=True)], run)


def _success(episode: Episode) -> float:
    """The share of its goals that were met. Episodes of earlier releases can be judged only by their MJE."""
    if not episode.outcomes:
        return episode.final[2] <= SUCCESS_MJE and not episode.failure
    return float(np.mean([outcome.success for outcome in episode.outcomes]))


def _success_rate(run: Sequence[Episode]) -> Estimate:
    """Episodes that store no outcomes keep the interval that their release reported."""
    rate = mean_by_clip(list(map(_success, run)), run)
    return widen_unanimous(rate, [episode.clip for episode in run]) if run[0].outcomes else rate


def _efficiency(run: Sequence[Episode]) -> Estimate | None:
    if not all(episode.outcomes for episode in run):
        return None
    return mean_by_clip(np.array([np.mean([goal.efficiency for goal in episode.outcomes]) for episode in run]), run)


def _row(run: Sequence[Episode], baseline: Sequence[Episode]) -> Row:
    initial = np.array([episode.initial[2] for episode in run])
    leaf, intermediate, final = np.array([episode.final for episode in run]).T
    calls = [episode.model_calls for episode in run if episode.model_calls is not None]
    return Row(
        agent=run[0].agent,
        action_mode=run[0].action_mode or None,
        oracle=run[0].oracle,
        leaf_mje=mean_by_clip(leaf, run),
        intermediate_mje=mean_by_clip(intermediate, run),
        mje=mean_by_clip(final, run),
        share_of_start=ratio_by_clip(final, initial, [episode.clip for episode in run]),
        gap_to_first=mean_by_clip(final - _final_mje(baseline), run),
        model_calls=float(np.mean(calls)) if calls else None,
        seconds=float(np.mean([episode.seconds for episode in run])),
        success=_success_rate(run),
        efficiency=_efficiency(run),
        failures=sum(episode.failure is not None for episode in run),
        best_iteration=_by_ground_truth(run, "mje"),
        best_sample=_by_ground_truth(run, "best_sample"),
        degrees=mean_by_clip(np.degrees([e.angles[1] for e in run if e.angles]), run) if run[0].angles else None,
    )


def _leads(runs: Sequence[Sequence[Episode]]) -> list[Lead]:
    order = sorted(range(len(runs)), key=lambda index: _final_mje(runs[index]).mean())
    pairs = [order[:2]]
    non_oracles = [index for index in order if not runs[index][0].oracle]
    if runs[order[0]][0].oracle and len(non_oracles) > 1:
        pairs.append(non_oracles[:2])
    leads = []
    for winner, runner_up in pairs:
        differences = _final_mje(runs[runner_up]) - _final_mje(runs[winner])
        p_value = p_value_by_clip(differences, [episode.clip for episode in runs[winner]])
        leads.append(Lead(winner, runner_up, mean_by_clip(differences, runs[winner]), p_value))
    return leads


def standing_still(episode: Episode) -> Episode:
    """The same task, for a body that never moves."""
    errors = episode.standing or episode.initial
    outcomes = tuple(Outcome.of_standing(outcome.stage) for outcome in episode.outcomes)
    still = Episode(STANDING_STILL, "", False, episode.task, episode.clip, errors, errors, 0, 0, outcomes=outcomes)
    return replace(still, angles=episode.angles and (episode.angles[0],) * 2)


def summarise(runs: Sequence[Sequence[Episode]]) -> Summary:
    """A row for each agent's episodes, which must be of the same tasks, and one for standing still."""
    first = runs[0]
    if any([episode.task for episode in run] != [episode.task for episode in first] for run in runs):
        raise ValueError("agents can be compared only on the same tasks, in the same order")
    runs = [*runs, list(map(standing_still, first))]
    clips = {episode.clip for episode in first}
    return Summary(len(first), len(clips), [_row(run, first) for run in runs], _leads(runs), break_down(runs))
