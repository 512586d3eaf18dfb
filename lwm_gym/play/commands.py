"""What the page can ask of its tab. A command's `number` counts from 1, in the order of the visitor's input."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ..body.waypoints import NAMES
from .steps import SIZE
from .uploads import Upload


class _Numbered(BaseModel):
    number: int = Field(ge=1)


class Press(_Numbered):
    """A button that needs no arguments, or the opening of the page."""

    kind: Literal["open", "roll_out", "plan", "undo", "clear", "new_task", "video"]


class Place(_Numbered):
    """A click on a pixel of the view."""

    kind: Literal["place"]
    leaf: int = Field(ge=0, lt=len(NAMES))
    x: int = Field(ge=0, lt=SIZE)
    y: int = Field(ge=0, lt=SIZE)


class UseModel(_Numbered):
    """The choice of a world model."""

    kind: Literal["use_model"]
    choice: int = Field(ge=0)  # its place in the page's list: a name could be any file's, and would be run


class UsePictures(_Numbered):
    """A start picture and a goal picture."""

    kind: Literal["use_pictures"]
    start: Upload | None
    goal: Upload | None


Command = Annotated[Press | Place | UseModel | UsePictures, Field(discriminator="kind")]
