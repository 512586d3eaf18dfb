"""The device is chosen once, at load, and never swapped for another."""

import torch


def choose_device(name: str | torch.device) -> torch.device:
    """The name "auto" is the first CUDA GPU if there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        raise ValueError(f"device {name!r} is not usable ({error}). Valid choices: 'auto', 'cpu', 'cuda:N'.") from error
