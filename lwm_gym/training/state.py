"""`training.pt`: all that a run needs to go on exactly where it stopped. One run at a time may write it."""

import copy
import logging
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import filelock
import torch

from ..core.storage import FORMAT_VERSION, read_torch_file, replacing
from .recipe import Recipe

_NAME = "training.pt"
_SCRATCH_FILES = (f".*.{_NAME}", ".*.safetensors", ".tmp??????")  # the last are safetensors' own


def lock_run(out: Path) -> AbstractContextManager[Any]:
    """Keeps other trainers out of `out` until the block ends, or the process dies."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(out / "training.lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise OSError(f"another run is training into {out}; wait for it to end, or use a new folder") from error


def save_state(out: Path, parts: dict[str, Any], recipe: Recipe, step: int) -> None:
    """Save the state dicts of `parts`, as they are after `step` steps."""
    for pattern in _SCRATCH_FILES:  # of a run that was killed while it saved
        for stale in out.glob(pattern):
            stale.unlink()
    state = {name: part.state_dict() for name, part in parts.items()}
    with replacing(out / _NAME) as scratch:
        try:
            torch.save({"format_version": FORMAT_VERSION, "recipe": recipe.as_dict(), "step": step, **state}, scratch)
        except RuntimeError as error:
            raise OSError(f"cannot write {out / _NAME} ({error}); free some disk space, and run again") from error


def load_state(out: Path, parts: dict[str, Any], recipe: Recipe) -> int:
    """Load the run saved in `out`, if there is one, and return the number of steps that it did."""
    if not (out / _NAME).exists():
        if (out / "weights.safetensors").exists():
            raise ValueError(f"{out} already holds a checkpoint, without the state to resume it; use a new folder")
        return 0
    state = read_torch_file(out / _NAME)
    if state.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"{out / _NAME} is not of a format that this release reads; upgrade lwm-gym")
    if changed := recipe.changes(state["recipe"]) or _frozen_changes(parts["model"], state["model"]):
        raise ValueError(
            f"{out} holds a run with another {', '.join(changed)}; repeat its settings or use a new folder"
        )
    if unrecorded := recipe.unrecorded(state["recipe"]):
        logging.getLogger(__name__).warning(
            "%s is from a release that did not record its %s. If yours differ, use a new folder",
            out,
            ", ".join(unrecorded),
        )
    for name, part in parts.items():
        # An optimiser keeps the tensors that it is given, and Windows cannot replace a file while they map it.
        part.load_state_dict(copy.deepcopy(state[name]))
    return state["step"]


def _frozen_changes(model: torch.nn.Module, stored: dict[str, torch.Tensor]) -> list[str]:
    """The frozen parts, such as a guide or a pretrained encoder, whose weights are not the `stored` ones."""
    frozen = {name: weight for name, weight in model.named_parameters() if not weight.requires_grad and name in stored}
    changed = [name for name, weight in frozen.items() if not weight.cpu().allclose(stored[name], atol=1e-6)]
    return sorted({name.partition(".")[0] for name in changed})
