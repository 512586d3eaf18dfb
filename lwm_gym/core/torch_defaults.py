"""Keeps the caller's global torch settings out of our results. Every public edge goes through `torch_defaults`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from .forks import is_fork

_AUTOCAST_DEVICES = ("cpu", "cuda", "mps", "xpu")


@contextmanager
def torch_defaults(grad: bool | None = None) -> Iterator[None]:
    """A context or decorator, in which new tensors are float32 on the CPU, with no autocast and no inference mode.

    Gradients are recorded if `grad` says so, or for None if the caller records them. The caller's settings come back
    afterwards, except that a forked process stays at one thread.
    """
    if torch.get_num_threads() > 1 and is_fork():
        torch.set_num_threads(1)  # OpenMP would wait for ever on the threads of the parent's pool
    grad = torch.is_grad_enabled() if grad is None else grad
    with ExitStack() as stack:  # only what differs is set, since a device context slows every operation
        if (dtype := torch.get_default_dtype()) != torch.float32:
            stack.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        for device in filter(torch.is_autocast_enabled, _AUTOCAST_DEVICES):
            stack.enter_context(torch.autocast(device, enabled=False))
        if torch.is_inference_mode_enabled():  # weights and caches made in it could never pass a gradient
            stack.enter_context(torch.inference_mode(False))
        if torch.is_grad_enabled() != grad:
            stack.enter_context(torch.set_grad_enabled(grad))
        yield
