"""Env steps a second and the time to the first, beside MiniWorld's and another release's. Each runs on one thread."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from .clocks import timed

_OURS = "lwm_gym:LiftedEgo-v0"
_SECONDS = 5
_STARTS = 5
_FIRST_STEP = (
    "import gymnasium; env = gymnasium.make({!r}, **{!r}); env.reset(seed=0); env.step(env.action_space.sample())"
)


class Comparison(NamedTuple):
    """Our figure, and another's from the same run."""

    unit: str
    ours: float
    other: str | None = None
    theirs: float | None = None


def _python(*arguments: str, checkout: Path | None = None) -> str:
    """What a new process prints. It imports the package in `checkout`, if there is one."""
    variables = os.environ | {"OMP_NUM_THREADS": "1", "LP_NUM_THREADS": "0"}
    variables |= {"PYTHONPATH": str(checkout)} if checkout else {}
    done = subprocess.run([sys.executable, "-P", *arguments], env=variables, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(f"a timing failed; MiniWorld needs a display, as under xvfb-run:\n{done.stderr[-2000:]}")
    return done.stdout


def _rate(name: str, count: int, settings: dict[str, Any], checkout: Path | None = None) -> float:
    case = json.dumps([name, count, _SECONDS, settings])
    return float(_python(str(Path(__file__).with_name("probe.py")), case, checkout=checkout).split()[-1])


def time_envs(device: str, against: Path | None) -> Iterator[tuple[str, Comparison]]:
    """`against` is a checkout of another release. MiniWorld is timed if it is installed."""
    if against and not (against / "lwm_gym").is_dir():
        raise FileNotFoundError(f"{against} has no folder lwm_gym; name a checkout of another release")
    unit = "steps a second"
    pose = {"world_model": "sim", "action_mode": "joint", "reward": "pose", "device": device}
    figures = Comparison(unit, _rate(_OURS, 64, pose))
    if find_spec("miniworld"):
        theirs = _rate("miniworld:MiniWorld-ThreeRooms-v0", 0, {"obs_width": 64, "obs_height": 64})
        figures = figures._replace(other="MiniWorld-ThreeRooms", theirs=theirs)
    yield "64 envs, sim, joint, pose reward", figures
    for count, model, mode in product((64, 0), ("sim", "reproject", "peva-mini"), ("joint", "waypoint")):
        settings = {"world_model": model, "action_mode": mode, "device": device}
        figures = Comparison(unit, _rate(_OURS, count, settings))
        if against:
            figures = figures._replace(other=against.name, theirs=_rate(_OURS, count, settings, against))
        yield f"{count or 1} env{'s' * bool(count)}, {model}, {mode}", figures
    programs = (_FIRST_STEP.format(_OURS, {"device": device}), "import torch")
    starts = [[timed(lambda: _python("-c", code))[1] for code in programs] for _ in range(_STARTS)]  # noqa: B023
    ours, theirs = map(median, zip(*starts, strict=True))
    yield "A new process, to its first step", Comparison("seconds", ours, "import torch", theirs)
