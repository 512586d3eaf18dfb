"""The web app: the page's files, and a `Tab` for each page that is open.

Pages poll, and no request waits for a model, because a browser's tabs share six connections to a server.
"""

import io
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from PIL import Image

from ..body.skeleton import FPS
from ..core.devices import Runtime
from ..core.errors import needs_extra
from ..loading.parts import load_world_model
from ..loading.registry import WORLD_MODELS
from .commands import Command
from .display import Display
from .session import Session
from .steps import SIZE, draw_frame, draw_goal
from .tab import Tab
from .uploads import MAX_UPLOAD_MB

with needs_extra("play"):
    from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
    from fastapi.middleware.trustedhost import TrustedHostMiddleware

USUAL_IMAGE_SIZE = 224
MAX_TABS = 32
"""Beyond so many episodes, the one that was asked for longest ago is dropped."""
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_UNCACHED = {"Cache-Control": "no-store"}


def make_app(
    seed: int, world_model: str = "peva-mini", image_size: int | None = None, device: str = "auto", **settings: Any
) -> FastAPI:
    """The app, whose tabs all begin with these settings of the env. Bad ones fail here, and not in the page.

    Without an `image_size`, pictures are 224 px across unless the model has only one size.
    """
    if image_size is None:
        image_size = load_world_model(world_model, Runtime.choose(device)).at_size(USUAL_IMAGE_SIZE).image_size
    open_session = partial(Session, seed, world_model, image_size=image_size, device=device, **settings)
    policy = open_session().env.policy
    world_models = list(dict.fromkeys([world_model, *WORLD_MODELS.bundled]))
    app = FastAPI(openapi_url=None, lifespan=_lifespan, dependencies=[Depends(_refuse_other_sites)])
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
    app.include_router(_routes)
    app.state.tabs = {}
    app.state.open_tab = partial(Tab, open_session, world_models)
    app.state.settings = {
        "world_models": world_models,
        "policy": str(settings.get("policy", "policy-mini")),
        "cost": str(settings.get("cost", "rotation")),
        "image_size": image_size,
        "step_seconds": policy.frames / FPS,
        "view_size": SIZE,
        "max_upload_mb": MAX_UPLOAD_MB,
    }
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    for tab in app.state.tabs.values():
        tab.close()


async def _refuse_other_sites(request: Request) -> None:
    """A page from elsewhere could otherwise open tabs here, and push the visitor's own out."""
    origin = request.headers.get("origin")
    if origin is not None and origin.partition("://")[2] != request.headers["host"]:
        raise HTTPException(403, "only the page of lwm play may use this server")


async def _find_tab(request: Request, key: str) -> Tab:
    tabs: dict[str, Tab] = request.app.state.tabs
    if key not in tabs:
        raise HTTPException(410, "this server has no such episode")
    tabs[key] = tabs.pop(key)  # which keeps them in the order of their last use
    return tabs[key]


_FoundTab = Annotated[Tab, Depends(_find_tab)]


async def _find_display(tab: _FoundTab) -> Display:
    if tab.display is None:
        raise HTTPException(404, "this episode has not begun")
    return tab.display


_FoundDisplay = Annotated[Display, Depends(_find_display)]
# Routes that touch the tabs are async, so that they run one at a time. Those that draw run in threads.
_routes = APIRouter()


@_routes.get("/")
@_routes.get("/page.{suffix}")
def _page(suffix: Literal["html", "css", "js"] = "html") -> Response:
    content = Path(__file__).with_name(f"page.{suffix}").read_bytes()
    return Response(content, media_type=_MEDIA_TYPES[suffix], headers=_UNCACHED)


@_routes.post("/tabs")
async def _open(request: Request) -> dict[str, Any]:
    state = request.app.state
    if len(state.tabs) >= MAX_TABS:
        state.tabs.pop(next(iter(state.tabs))).close()
    key = secrets.token_urlsafe()
    state.tabs[key] = state.open_tab()
    return {"key": key, **state.settings}


@_routes.get("/tabs/{key}/state")
async def _state(tab: _FoundTab) -> dict[str, Any]:
    return tab.state()


@_routes.post("/tabs/{key}/commands")
async def _submit(tab: _FoundTab, command: Command) -> dict[str, Any]:
    tab.submit(command)
    return tab.state()


@_routes.post("/tabs/{key}/stop")
async def _stop(tab: _FoundTab, last: int) -> dict[str, Any]:
    tab.stop_searches(last)
    return tab.state()


@_routes.post("/tabs/{key}/close")
async def _close(request: Request, key: str) -> None:
    if tab := request.app.state.tabs.pop(key, None):
        tab.close()


@_routes.get("/tabs/{key}/view.png")
def _view(display: _FoundDisplay) -> Response:
    return _png(display.view)


@_routes.get("/tabs/{key}/goal.png")
def _goal(display: _FoundDisplay) -> Response:
    return _png(draw_goal(display.step))


@_routes.get("/tabs/{key}/panel.png")
def _panel(display: _FoundDisplay, frame: Annotated[int, Query(ge=1)]) -> Response:
    return _png(draw_frame(display.step, frame))


@_routes.get("/tabs/{key}/episode.mp4")
async def _video(tab: _FoundTab) -> Response:
    if (video := tab.video) is None:
        raise HTTPException(404, "the episode has changed since its video was made")
    return Response(video, media_type="video/mp4", headers=_UNCACHED)


def _png(pixels: np.ndarray) -> Response:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png", compress_level=1)
    return Response(file.getvalue(), media_type="image/png", headers=_UNCACHED)
