"""One browser tab's work: its commands run in order, in a thread of their own, so no tab waits for another."""

import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from .commands import Command, Place, UseModel, UsePictures
from .display import Display, display_of
from .search import SearchProgress
from .session import Session
from .steps import make_video
from .uploads import open_uploads

_CHANGES: dict[str, Callable[[Session], None]] = {
    "roll_out": Session.roll_out,
    "undo": Session.undo,
    "clear": Session.clear,
    "new_task": Session.new_task,
}


class Tab:
    """Only the tab's thread touches its session. Requests read `state`, `display` and `video`."""

    def __init__(self, open_session: Callable[[], Session], world_models: list[str]) -> None:
        self.display: Display | None = None
        self.video: bytes | None = None
        self._open_session = open_session
        self._session: Session | None = None
        self._world_models = world_models
        self._worker = ThreadPoolExecutor(1, "lwm-play")
        self._lock = threading.Lock()  # so that `state` never mixes two moments
        self._received = 0  # these three are commands' numbers
        self._done = 0
        self._stopped = 0
        self._errors: list[dict[str, Any]] = []
        self._search: dict[str, Any] | None = None

    def submit(self, command: Command) -> None:
        """Queue `command`, unless it is one that the page sent again because the reply was lost."""
        if command.number > self._received:
            self._received = command.number
            self._worker.submit(self._run, command)

    def stop_searches(self, last: int) -> None:
        """End the searches up to command number `last`, each after the iteration that it is in."""
        self._stopped = max(self._stopped, last)

    def close(self) -> None:
        """Drop the commands that wait, and stop a search."""
        self.stop_searches(self._received)
        self._worker.shutdown(wait=False, cancel_futures=True)

    def state(self) -> dict[str, Any]:
        """All but the pictures, as JSON for page.js."""
        with self._lock:
            state = {"done": self._done, "errors": self._errors, "search": self._search, "video": bool(self.video)}
            if (display := self.display) is None:
                return state
        return state | display.text | {"view_version": display.view_version, "step_version": display.step_version}

    def _run(self, command: Command) -> None:
        errors = self._errors
        display = self.display
        try:
            self._session = self._session or self._open_session()
            try:
                self._obey(self._session, command)
            finally:  # a search that failed has left its candidates on display
                display = display_of(self._session, self.display)
        except (Exception, SystemExit) as error:  # a user's own model or cost can raise anything
            errors = [*errors, {"number": command.number, "text": _explain(error)}]
        with self._lock:
            if display and self.display and display.step is not self.display.step:
                self.video = None
            if errors is not self._errors or command.kind not in ("plan", "video", "use_model"):
                self._search = None  # its costs are shown for as long as its waypoints are
            self.display = display
            self._errors = errors
            self._done = command.number

    def _obey(self, session: Session, command: Command) -> None:
        if isinstance(command, Place):
            session.place(command.leaf, command.x, command.y)
        elif isinstance(command, UseModel):
            session.use_model(self._world_models[command.choice])
        elif isinstance(command, UsePictures):
            session.use_pictures(*open_uploads(command.start, command.goal))
        elif command.kind == "plan":
            self._search = None
            session.plan(partial(self._watch, session, command.number))
        elif command.kind == "video":
            self.video = make_video(session.steps)
        elif command.kind in _CHANGES:
            _CHANGES[command.kind](session)

    def _watch(self, session: Session, number: int, search: SearchProgress) -> bool:
        display = display_of(session, self.display, search)
        with self._lock:
            self.display = display
            self._search = {
                "number": number,
                "world_model": session.world_model,
                "lowest_costs": [f"{cost:.3g}" for cost in search.lowest_costs],
                "iterations": search.iterations,
            }
        return number > self._stopped


def _explain(error: BaseException) -> str:
    """A refusal is worded for users already. Anything else is a fault, whose traceback goes to the terminal."""
    if isinstance(error, ValueError | OSError):
        return str(error)
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}. The terminal that runs lwm play has the traceback."
