"""What world models, liftings and objectives have in common."""

from typing import Self

from torch import nn

from ..body.camera import Camera
from .protocols import Capabilities


class Part:
    """A subclass sets the attributes that apply to it. `Capabilities` says what the first three mean."""

    bytes_per_row: int = 1
    differentiable: bool = False
    trained_on: frozenset[str] = frozenset()
    weights: nn.Module | None = None
    """Its networks, whose digest an evaluation records."""

    def with_camera(self, camera: Camera) -> Self:
        """The same part for frames from `camera`; or itself, if that is its own or it cannot adapt."""
        return self

    def adopt(self, wrapped: object) -> Capabilities:
        """Declare what an object in one of the short forms declares, and return all of that."""
        declared = Capabilities.of(wrapped)
        self.bytes_per_row = declared.bytes_per_row
        self.differentiable = declared.differentiable
        self.trained_on = frozenset(declared.trained_on)
        self.weights = wrapped if isinstance(wrapped, nn.Module) else None
        return declared
