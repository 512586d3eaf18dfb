"""What a page shows of its session, copied out so that it can be read while the session changes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..body.waypoints import visible
from .search import SearchProgress
from .session import Session
from .steps import Step, draw_view

_CANDIDATE_RADIUS = 3


@dataclass(frozen=True)
class Display:
    """One moment of a session. The versions only grow, so a picture's address never comes back for another one."""

    view: np.ndarray  # (SIZE, SIZE, 3)
    view_version: int
    step: Step  # the last
    step_version: int
    text: dict[str, Any]  # as JSON for page.js


def display_of(session: Session, earlier: Display | None, search: SearchProgress | None = None) -> Display:
    """The display that follows `earlier`. During a `search`, its candidates take the waypoints' place."""
    step = session.steps[-1]
    view = session.view() if search is None else draw_view(step, search.candidates, _CANDIDATE_RADIUS)
    text = {
        "world_model": session.world_model,
        "placed": visible(torch.tensor(session.waypoints)).tolist(),
        "frames": len(step.episode_state.shot.frames),
        "steps": [_row(step) for step in session.steps],
    }
    if earlier is None:
        return Display(view, 0, step, 0, text)
    return Display(view, earlier.view_version + 1, step, earlier.step_version + (step is not earlier.step), text)


def _row(step: Step) -> dict[str, Any]:
    """The numbers are text already, because JSON has no NaN."""
    info = step.episode_state.info()
    return {
        "source": step.source,
        "cost": f"{info['cost']:.3g}",
        "mje": f"{info['mje']:.2f} m" if "mje" in info else None,
        "collision": step.collision,
    }
