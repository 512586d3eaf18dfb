"""What a report says in words: the task, the verdict, and the meaning of each term."""

import math
from collections import Counter
from dataclasses import replace

from ..body.success import SUCCESS_GAZE, SUCCESS_HAND, SUCCESS_MJE
from ..evaluation.results import Run
from ..evaluation.statistics import FEWEST_CLIPS, SIGNIFICANCE, Lead, Row, Summary
from .tables import name_of

_TIE = 1e-6  # metres; float32 rounding is below it

MJE = (
    "MJE is the mean joint error: the distance in metres from the goal pose, averaged over the body's 15 joints, "
    "after the plan is executed. Lower is better."
)
CAMERA_ERROR = (
    "Footage has no true body, so the error is the camera's: its distance in metres from where the goal image was "
    "taken, after the plan is executed. Lower is better. Success is judged on the body that was completed from it."
)
BRACKETS = "Brackets are 95% intervals, from resampling whole clips."
TERMS = {
    "Clip": "One recorded motion. Tasks cut from the same clip are alike, so intervals and tests take it as one unit.",
    "Mode": "What an action is: waypoints, which a policy turns into motion, or the joints' motion itself.",
    "Waypoint": "A point in the image for the pelvis, the head or a hand to move to. A masked one is left free.",
    "Oracle": "A privileged agent: it plans in the simulator, which knows the whole home, or is given the goal pose.",
    "Share of start": "Mean final MJE over mean starting MJE. Standing still scores 1, and lower is better.",
    "Gap": "The agent's figure less the named agent's, on the same tasks. For MJE, above zero is worse.",
    "Success": (
        f"The share of goals that end with an MJE of {SUCCESS_MJE} m or less, the head within "
        f"{math.degrees(SUCCESS_GAZE):.0f}° of the goal's, and any hand that the goal image shows within "
        f"{SUCCESS_HAND} m. Higher is better. Results of lwm-gym 0.2.1 and earlier are judged by their MJE alone."
    ),
    "Path efficiency": (
        "For a goal that was met, the length of the reference motion's route over that of the agent's, at most 1. For "
        "a miss, 0. Higher is better."
    ),
    "Distance band": "The straight line over the floor to a goal, from the start or from the goal before.",
    "In sight": "At least a quarter of what the goal image shows is in view at the start, or at the goal before.",
    "Calls, Seconds": "Calls of the world model and the agent's own time, per goal.",
    "By ground truth": (
        "The MJE had the best iteration, or the best policy sample too, been picked with the hidden goal pose, as the "
        "paper picks them. No agent can pick that way."
    ),
    "Leaf, Intermediate": "MJE over the pelvis, head and hands, and over the other 11 joints.",
    "Significant": f"A p-value below {SIGNIFICANCE} in a two-sided paired permutation test that flips whole clips.",
}


def counted(count: int, noun: str) -> str:
    """As in "1 task" and "2 tasks"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def in_a_sentence(measure: str) -> str:
    """A column's name for the error, as running text has it."""
    return measure if measure.isupper() else measure.lower()


def explain_error(run: Run) -> str:
    """What the run's agents are judged by."""
    return MJE if run.has_bodies else CAMERA_ERROR


def task_set(run: Run) -> str:
    """A sentence that names the run's tasks."""
    unnamed = f"the one with digest {run.digests.get('tasks')}; the release that ran it stored no name"
    return f"Task set: {run.task_set or unnamed}."


def introduction(run: Run) -> list[str]:
    """Paragraphs for a reader who does not know the project."""
    model = run.settings.get("world_model")
    if (planner := run.settings.get("planning_model", model)) != model:
        model = f"{model}, and {planner} for planning"
    return [
        "In each task an agent has a first-person view and a goal image, and must move a human upper body to the pose "
        f"from which the goal image was taken. {explain_error(run)}",
        f"{task_set(run)} World model: {model}. Policy: {run.settings.get('policy')}.",
    ]


def with_distinct_names(summary: Summary) -> Summary:
    """Adds its action mode to the name of an agent that ran in several."""
    uses = Counter(row.agent for row in summary.rows)
    rows = [replace(r, agent=f"{r.agent} ({r.action_mode})") if uses[r.agent] > 1 else r for r in summary.rows]
    return replace(summary, rows=rows)


def verdict(summary: Summary) -> str:
    """Who won, by how much, and whether that lead is significant."""
    overall, *non_oracles = (_describe_lead(summary, lead) for lead in summary.leads)
    return " ".join([f"Best: {overall}", *(f"Best without an oracle: {text}" for text in non_oracles)])


def _quoted(row: Row) -> str:
    return f'"{name_of(row)}"'  # a name may hold commas, or the word "and"


def _describe_lead(summary: Summary, lead: Lead) -> str:
    winner = summary.rows[lead.winner]
    runner_up = summary.rows[lead.runner_up]
    metres, low, high = lead.metres
    error = "a camera error" if winner.degrees else "an MJE"
    if metres < _TIE:
        text = f"a tie between {_quoted(winner)} and {_quoted(runner_up)}, at {error} of {winner.mje.value:.3f} m."
    else:
        size = f"{metres:.3f} m" if metres >= 0.001 else "under 0.001 m"
        interval = "" if low is None else f" [{low:.3f}, {high:.3f}]"
        text = (
            f"{_quoted(winner)}, with {error} of {winner.mje.value:.3f} m. Its lead of {size}{interval} over "
            f"{_quoted(runner_up)} {_significance(lead, summary.clips)}."
        )
    for row in (winner, runner_up):
        if row.failures:
            text += f" Note that {_quoted(row)} failed in {row.failures} of {counted(summary.tasks, 'task')}."
    return text


def _significance(lead: Lead, clips: int) -> str:
    if clips < FEWEST_CLIPS:
        return f"is not significant: the test needs tasks from at least {FEWEST_CLIPS} clips, and has {clips}"
    figure = "p < 0.001" if lead.p_value < 0.001 else f"p = {lead.p_value:.3f}"
    if lead.p_value < SIGNIFICANCE:
        return f"is significant ({figure})"
    caveat = "; the interval excludes zero, but intervals run narrow on few clips" if (lead.metres.low or 0) > 0 else ""
    return f"is not significant ({figure}){caveat}"
