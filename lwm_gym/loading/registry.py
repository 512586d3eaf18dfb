"""Turns the names, paths and hub ids that users pass into frozen weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..core.devices import Runtime
from ..core.errors import unknown
from ..networks.checkpoints import BUNDLED, FILES, Checkpointed, load_checkpoint
from ..networks.hub import download_checkpoint, is_hub_id
from ..policy.model import Policy
from ..world_models.peva.model import Peva
from ..world_models.reproject.depth import DepthModel
from .official.peva import load_official_peva
from .official.policy import load_official_policy

_OFFICIAL_SUFFIXES = (".pth", ".pt", ".tar")


@dataclass(frozen=True)
class Kind:
    """A kind of model: its bundled names, its checkpoint classes, and how to read the authors' files."""

    name: str
    bundled: tuple[str, ...]
    classes: tuple[type[Checkpointed], ...]
    load_official: Callable[[Path], Checkpointed]

    def locate(self, name: object) -> Path:
        """The checkpoint's folder, or for the authors' formats its file."""
        if isinstance(name, str) and name in self.bundled:
            return BUNDLED / name
        refusal = unknown(self.name, str(name), self.bundled, "a checkpoint's path or hub id, or an object")
        if not isinstance(name, str | Path):
            raise refusal
        if (path := Path(name).expanduser()).exists():
            return path.parent if path.name in FILES else path
        local = isinstance(name, Path) or path.suffix in _OFFICIAL_SUFFIXES or Path(*path.parts[:1]).exists()
        if not local and is_hub_id(str(name)):
            return download_checkpoint(str(name))
        if local or len(path.parts) > 1 or path.suffix:
            raise FileNotFoundError(f"there is no checkpoint at {path}. {refusal}")
        raise refusal

    def read(self, name: str | Path) -> Any:
        """A copy of its own, on the CPU."""
        path = self.locate(name)
        return self.load_official(path) if path.is_file() else load_checkpoint(path, *self.classes)

    def load(self, name: object, runtime: Runtime) -> Any:
        """Envs share one copy of the weights, until the files change."""
        path = self.locate(name).absolute()
        files = (
            [path, *path.parent.glob("*.y*ml"), *path.parent.glob("*.json"), *path.parent.glob("*.txt")]
            if path.is_file()
            else path.iterdir()
        )
        stamps = frozenset((file.name, file.stat().st_mtime_ns) for file in files if not file.name.startswith("."))
        return _shared(self, path, Runtime(runtime.device, runtime.bfloat16, runtime.compile), stamps)


WORLD_MODELS = Kind(
    "world model", ("peva-mini", "reproject", "reproject-real", "sim"), (Peva, DepthModel), load_official_peva
)
POLICIES = Kind("policy", ("policy-mini",), (Policy,), load_official_policy)
HEAD_POLICIES = Kind("head policy", ("head-mini",), (Policy,), load_official_policy)


@lru_cache(maxsize=8)
def _shared(kind: Kind, path: Path, runtime: Runtime, stamps: frozenset[tuple[str, int]]) -> Any:
    (model := kind.read(path)).deploy(runtime)
    return model
