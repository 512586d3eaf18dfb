"""An agent's best, median and worst episodes, as video."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..body.waypoints import COLOURS, NAMES
from ..evaluation.episodes import Episode
from ..evaluation.statistics import measure_name
from ..viz.overlay import ORANGE, WHITE
from .page import Media, Section
from .wording import counted

Film = Callable[[int], Path]
"""Given an episode's index in its run, the path of its video, which may not exist."""

BODY_KEY = {
    "the agent's body": WHITE,
    "the goal pose": ORANGE,
    **{name.replace("_", " "): colour for name, colour in zip(NAMES, COLOURS, strict=True)},
}
_PANELS = (
    "From left to right, a video shows the view when the action was chosen, with any waypoints as dots; the view as "
    "the body moves; the goal image; and the body beside the goal pose, which the agent never sees."
)


def _choose(run: Sequence[Episode]) -> dict[str, int]:
    """Each caption's index in `run`. A failed episode is never chosen, and none is chosen twice."""
    finished = [index for index, episode in enumerate(run) if not episode.failure]
    order = sorted(finished, key=lambda index: (run[index].final[2], run[index].task))
    if len(order) < 3:
        return dict(zip(["Best", "Worst"] if len(order) == 2 else ["The only one"], order, strict=False))
    return {"Best": order[0], "Median": order[len(order) // 2], "Worst": order[-1]}


def _video(rank: str, episode: Episode, index: int, film: Film) -> Media:
    change = f"went from {episode.initial[2]:.2f} m to {episode.final[2]:.2f} m"
    caption = f"{rank}: task {episode.task}. {measure_name(not episode.angles)} {change}."
    try:
        if (path := film(index)).exists():
            return Media(caption, "video/mp4", path.read_bytes())
        reason = "None is stored, and `lwm report` cannot make one; `lwm eval` films the first agent that it is given"
    except OSError as error:  # the figures are worth having without it
        reason = f"Making it failed: {error}"
    return Media(f"{caption} There is no video. {reason}.", "video/mp4", b"")


def videos_section(run: Sequence[Episode], film: Film) -> Section:
    """The videos of one agent's `run`. The section says what it leaves out, and why."""
    agent = f"{run[0].agent}, in {run[0].action_mode} mode"
    media = [_video(rank, run[index], index, film) for rank, index in _choose(run).items()]
    if not media:
        return Section("episodes", "Videos", f"There are none, because every episode of {agent}, failed.")
    failed = sum(bool(episode.failure) for episode in run)
    left_out = f" That leaves out {counted(failed, 'episode')} that failed." if failed else ""
    text = f"Chosen by final error from {counted(len(run) - failed, 'episode')} of {agent}.{left_out}"
    if not any(item.data for item in media):
        return Section("episodes", "Videos", text, media=media)
    return Section("episodes", "Videos", f"{text} {_PANELS}", media=media, key=BODY_KEY)
