"""Turns whatever a user passes as a world model, a policy or a cost into the class that the env works with."""

import inspect
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..body.camera import Camera
from ..core.devices import Runtime
from ..core.errors import unknown
from ..core.protocols import Cost, Lifter, Predictor
from ..objectives.base import Objective
from ..objectives.dino import DinoCost
from ..objectives.dreamsim import DreamSimCost
from ..objectives.functions import FunctionCost, PixelCost
from ..objectives.latent import LatentCost
from ..objectives.rotation import RotationCost
from ..policy.lifting import Lifting, PlainLifting
from ..policy.model import Policy
from ..policy.waypoint_lifting import WaypointLifting
from ..world_models.base import WorldModel
from ..world_models.frames import FrameModel
from ..world_models.peva.guided import GuidedPeva
from ..world_models.peva.model import Peva
from ..world_models.reproject.depth import DepthModel
from ..world_models.reproject.model import Reproject
from ..world_models.simulator import Simulator
from .plugins import find_plugin, is_plugin
from .registry import POLICIES, WORLD_MODELS

WorldModelLike = str | Path | WorldModel | Predictor
PolicyLike = str | Path | Lifting | Lifter
CostLike = str | Objective | Cost
_COSTS = ("rotation", "pixel", "latent", "dino", "dreamsim")


def load_world_model(model: WorldModelLike | DepthModel, runtime: Runtime) -> WorldModel:
    """From a name, a path, a hub id, `file.py:Name` or an object."""
    if model == "sim":
        return Simulator()
    found = _build(model, "world model", runtime)
    if isinstance(found, str | Path):
        found = WORLD_MODELS.load(found, runtime)
    if isinstance(found, WorldModel):
        return found
    if isinstance(found, DepthModel):
        return Reproject(found)
    if isinstance(found, Peva) and found.guide:
        return GuidedPeva(found)
    _require(found, "world model", "WorldModel", ("image_size", "context_frames", "camera", "predict"))
    return FrameModel(found)


def load_policy(policy: PolicyLike, camera: Camera, runtime: Runtime) -> Lifting:
    """The same for a policy, whose waypoints are placed in `camera`'s view."""
    found = _build(policy, "policy", runtime)
    if isinstance(found, str | Path):
        found = POLICIES.load(found, runtime)
    if isinstance(found, Lifting):
        return found
    if isinstance(found, Policy):
        return WaypointLifting(found, camera, WORLD_MODELS.load("reproject", runtime) if found.config.reaches else None)
    _require(found, "policy", "Lifting", ("frames", "context_frames", "prior", "lift"))
    return PlainLifting(found)


def load_cost(cost: CostLike, camera: Camera, runtime: Runtime) -> Objective:
    """From a name, `file.py:Name` or an object, for pictures from `camera`."""
    found = _build(cost, "cost", runtime)
    if isinstance(found, Objective):
        return found
    if callable(found):
        return FunctionCost(found)
    if not isinstance(found, str) or found not in _COSTS:
        raise unknown("cost", found, _COSTS, "'file.py:Name', an Objective, or a function of (images, goal)")
    if found == "rotation":
        return RotationCost(camera.image_lens)
    if found == "pixel":
        return FunctionCost(PixelCost())
    return LatentCost() if found == "latent" else _learned_cost(found, runtime.device)


@lru_cache(maxsize=4)
def _learned_cost(name: str, device: torch.device) -> Objective:
    return DinoCost(device) if name == "dino" else DreamSimCost(device)


def _build(given: Any, kind: str, runtime: Runtime) -> Any:
    """What a plugin's name stands for: a class, or a function that needs no arguments, is called. Else `given`."""
    if not is_plugin(given):
        return given
    found = find_plugin(given, kind)
    if inspect.isclass(found) or inspect.isfunction(found):
        try:
            inspect.signature(found).bind()
        except TypeError as error:
            if kind == "cost" and inspect.isfunction(found):
                return found
            raise ValueError(
                f"the {kind} {given} cannot be built without arguments ({error}); name a function that builds it"
            ) from error
        found = found()
    return found.to(runtime.device).eval() if isinstance(found, nn.Module) else found


def _require(found: object, kind: str, base: str, names: tuple[str, ...]) -> None:
    if missing := [name for name in names if not hasattr(found, name)]:
        raise ValueError(
            f"a {kind} is a name, a path, a subclass of lwm_gym.{base}, or an object with {', '.join(names)}; "
            f"this {type(found).__name__} lacks {', '.join(missing)}"
        )
