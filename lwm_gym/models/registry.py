"""Turns the names, paths and objects that users pass into frozen models."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from ..body.camera import Camera
from ..core.errors import unknown
from ..core.protocols import Cost, Lifting, WorldModel
from .checkpoints import load_checkpoint
from .costs import RotationCost, pixel_cost
from .dino import DinoCost
from .peva.model import Peva
from .policy.model import Policy
from .reprojection import Reproject
from .simulator import Simulator

BUNDLED = Path(__file__).parents[1] / "weights"


def _folder(kind: str, name: object, bundled: list[str], also: str) -> Path:
    if isinstance(name, str) and name in bundled:
        return BUNDLED / name
    if isinstance(name, str | Path):
        if (path := Path(name).expanduser()).exists():
            return path.parent if path.name in ("config.json", "weights.safetensors") else path
        if isinstance(name, Path) or len(path.parts) > 1 or path.suffix:
            raise FileNotFoundError(f"there is no checkpoint at {path}. {unknown(kind, str(name), bundled, also)}")
    raise unknown(kind, name, bundled, also)


@lru_cache(maxsize=8)
def _shared(classes: Any, folder: Path, device: torch.device, stamps: tuple[int, ...]) -> Any:
    return load_checkpoint(folder, *classes).to(device)


def _load(folder: Path, device: torch.device, *classes: Any) -> Any:
    """Envs share one copy of the weights, until the files change."""
    return _shared(
        classes, folder.resolve(), device, tuple(path.stat().st_mtime_ns for path in sorted(folder.glob("[!.]*")))
    )


def load_world_model(model: str | Path | WorldModel, device: torch.device) -> WorldModel:
    if isinstance(model, WorldModel):
        return model
    if model == "sim":
        return Simulator()
    folder = _folder("world model", model, ["peva-mini", "reproject", "sim"], "a checkpoint folder, or a WorldModel")
    return _load(folder, device, Peva, Reproject)


def load_policy(policy: str | Path | Lifting, device: torch.device) -> Lifting:
    if isinstance(policy, Lifting):
        return policy
    return _load(_folder("policy", policy, ["policy-mini"], "a checkpoint folder, or a Lifting"), device, Policy)


def load_cost(cost: str | Cost, camera: Camera, device: torch.device) -> Cost:
    if callable(cost):
        return cost
    if cost == "dino":
        return DinoCost().to(device)
    formulas: dict[str, Cost] = {"rotation": RotationCost(camera.lens), "pixel": pixel_cost}
    if not isinstance(cost, str) or cost not in formulas:
        raise unknown("cost", cost, [*formulas, "dino"], "or a function of (images, goal)")
    return formulas[cost]
