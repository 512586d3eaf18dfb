"""Where and how the networks run. It is chosen once, at load, and never swapped for anything else."""

from dataclasses import dataclass

import torch

from .errors import check_choice
from .forks import is_fork

_CPU_MEMORY = 1.5  # GB
_MOST_ROWS = {"cpu": 64, "cuda": 512}  # more would gain no speed


def choose_device(name: str | torch.device) -> torch.device:
    """The name "auto" is the first CUDA GPU if there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        remedy = "Valid choices: 'auto', 'cpu', 'cuda:N'."
        if is_fork():
            remedy += " A forked worker cannot use its parent's GPU; give make_vec vector_kwargs={'context': 'spawn'}."
        raise ValueError(f"device {name!r} is not usable ({error}). {remedy}") from error


@dataclass(frozen=True)
class Runtime:
    """The device, precision and memory budget that an env's models share."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009 (immutable)
    bfloat16: bool = False
    compile: bool = False
    memory_gb: float = _CPU_MEMORY  # for the candidates that are in a network at once

    @classmethod
    def choose(
        cls, device: str = "auto", precision: str = "auto", compile: bool = False, memory_gb: float | None = None
    ) -> "Runtime":
        """The precision "auto" is bfloat16 on a GPU that has it, and otherwise float32."""
        check_choice("precision", precision, ("auto", "float32", "bfloat16"))
        gpu = (where := choose_device(device)).type == "cuda"
        if memory_gb is None:
            memory_gb = torch.cuda.get_device_properties(where).total_memory / 2e9 if gpu else _CPU_MEMORY
        if not isinstance(memory_gb, int | float) or not 0 < memory_gb < 1e6:
            raise ValueError(f"memory_gb must be a number above 0, got {memory_gb!r}")
        native = gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        return cls(where, precision == "bfloat16" or (precision == "auto" and native), compile, memory_gb)

    def rows(self, bytes_per_row: int) -> int:
        """How many candidates of this size go through the models at once."""
        fitting = int(self.memory_gb * 1e9 / bytes_per_row)
        return max(1, min(fitting, _MOST_ROWS.get(self.device.type, 64)))

    def chunks(self, count: int, bytes_per_row: int) -> list[slice]:
        """`count` candidates, in groups that fit the memory budget."""
        size = self.rows(bytes_per_row)
        return [slice(first, first + size) for first in range(0, count, size)]
