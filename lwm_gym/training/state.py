"""`training.pt`: all that a run needs to go on exactly where it stopped."""

from pathlib import Path
from typing import Any

import torch

from ..core.storage import FORMAT_VERSION, read_torch_file, replacing

_NAME = "training.pt"


def save_state(out: Path, parts: dict[str, Any], recipe: dict[str, Any], step: int) -> None:
    for stale in [*out.glob(f".*.{_NAME}"), *out.glob(".*.safetensors")]:  # of a run that was killed while it saved
        stale.unlink()
    state = {name: part.state_dict() for name, part in parts.items()}
    with replacing(out / _NAME) as scratch:
        try:
            torch.save({"format_version": FORMAT_VERSION, "recipe": recipe, "step": step, **state}, scratch)
        except RuntimeError as error:
            raise OSError(f"cannot write {out / _NAME} ({error}); free some disk space, and run again") from error


def _differs(stored: Any, wanted: Any) -> bool:
    """Settings that a later release added are not among the stored ones."""
    if isinstance(stored, dict) and isinstance(wanted, dict):
        return any(_differs(value, wanted.get(key)) for key, value in stored.items())
    return bool(stored != wanted)


def load_state(out: Path, parts: dict[str, Any], recipe: dict[str, Any]) -> int:
    """Load the run saved in `out`, if there is one, and return the number of steps that it did."""
    if not (out / _NAME).exists():
        if (out / "weights.safetensors").exists():
            raise ValueError(f"{out} already holds a checkpoint, without the state to resume it; use a new folder")
        return 0
    state = read_torch_file(out / _NAME)
    if state.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"{out / _NAME} is not of a format that this release reads; upgrade lwm-gym")
    if changed := [key for key, value in state["recipe"].items() if _differs(value, recipe.get(key))]:
        raise ValueError(
            f"{out} holds a run with another {', '.join(changed)}; repeat its settings or use a new folder"
        )
    for name, part in parts.items():
        part.load_state_dict(state[name])
    return state["step"]
