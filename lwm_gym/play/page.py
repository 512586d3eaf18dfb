"""The page's layout and events. Each browser tab has its own `Session`."""

import html
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..body.waypoints import NAMES
from ..core.errors import needs_extra
from .session import Session

with needs_extra("play"):
    import gradio as gr

_LEAVES = [
    f"{name.replace('_', ' ')} ({colour})"
    for name, colour in zip(NAMES, ("red", "green", "blue", "yellow"), strict=True)
]
_HELP = "## lwm-gym\nClick where the body should be in 2 s, then roll out. Points that you leave out are masked."


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise gr.Error(html.escape(str(error)), print_exception=False) from error


def build_page(seed: int, world_model: str, **settings: Any) -> gr.Blocks:
    """`settings` are the env's."""
    frames = Session(seed, world_model=world_model, **settings).env.policy.frames  # bad settings fail here
    picture: dict[str, Any] = {"interactive": False, "format": "png", "buttons": []}
    with gr.Blocks(title="lwm-gym", analytics_enabled=False, delete_cache=(3600, 3600)) as page:
        state = gr.State()
        gr.Markdown(_HELP)
        with gr.Row():
            view = gr.Image(label="Now", elem_id="view", **picture)
            goal = gr.Image(label="Goal", elem_id="goal", **picture)
            with gr.Column():
                leaf = gr.Radio(_LEAVES, value=_LEAVES[0], type="index", label="The next click places the")
                with gr.Row():
                    roll = gr.Button("Roll out", variant="primary", min_width=100)
                    plan, undo, clear, new = (
                        gr.Button(text, min_width=100) for text in ("Plan", "Undo", "Clear", "New task")
                    )
                names = list(dict.fromkeys([world_model, "peva-mini", "reproject", "sim"]))
                model = gr.Radio(names, value=world_model, label="World model")
                status = gr.Textbox(label="Status", elem_id="status", interactive=False)
        frame = gr.Slider(1, frames, frames, step=1, label="Frame of the last step")
        panel = gr.Image(show_label=False, elem_id="panel", **picture)
        with gr.Row():
            save, video = gr.Button("Make the video"), gr.File(label="Video", interactive=False, elem_id="video")
        with gr.Accordion("Your own pictures", open=False), gr.Row():
            uploads = [gr.File(label=label) for label in ("Start picture", "Goal picture")]
            use = gr.Button("Use these pictures")
        shown = [view, goal, panel, frame, leaf, status, video]

        def show(session: Session) -> list[Any]:
            return [session.view(), session.goal(), session.panel(frames), frames, _LEAVES[0], session.status(), None]

        def then_show(change: Callable[..., None]) -> Callable[..., list[Any]]:
            def handler(session: Session, *inputs: Any) -> list[Any]:
                with _reported():
                    change(session, *inputs)
                return show(session)

            return handler

        def begin() -> list[Any]:
            session = Session(seed, world_model=world_model, **settings)
            return [session, *show(session)]

        def place(session: Session, chosen: int, click: gr.SelectData) -> tuple[Any, str]:
            session.place(chosen, *click.index)
            return session.view(), _LEAVES[(chosen + 1) % 4]

        def search(session: Session) -> Iterator[tuple[Any, str]]:
            yield gr.skip(), "Searching."
            with _reported():
                iterations = session.plan()
            for number, (candidates, cost) in enumerate(iterations, 1):
                yield candidates, f"Iteration {number}: lowest cost {cost:.3f}."
                time.sleep(0.5)
            yield session.view(), "Planned. Roll out to try these waypoints."

        def use_pictures(session: Session, start: str | None, end: str | None) -> None:
            if not (start and end):
                raise ValueError("choose both a start picture and a goal picture")
            session.restart(options={"image": start, "goal_image": end})

        # One queue for all events, so that nothing changes a session while a search reads it.
        turns: dict[str, Any] = {"concurrency_id": "models", "show_progress": "hidden"}
        page.load(begin, None, [state, *shown], **turns)
        view.select(place, [state, leaf], [view, leaf], **turns)
        plan.click(search, state, [view, status], **turns)
        changes = {roll: Session.roll_out, undo: Session.undo, clear: Session.clear, new: Session.restart}
        for button, change in changes.items():
            button.click(then_show(change), state, shown, **turns)
        model.input(then_show(Session.use_model), [state, model], shown, **turns)
        use.click(then_show(use_pictures), [state, *uploads], shown, **turns)
        frame.input(Session.panel, [state, frame], panel, trigger_mode="always_last", **turns)
        save.click(lambda session: str(session.video()), state, video, **turns)
    return page
