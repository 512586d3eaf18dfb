"""One HTML page that needs no other file."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import jinja2
from PIL import Image

from ..core.storage import write_text
from ..evaluation.intervals import Estimate
from ..viz.overlay import Colour
from .plots import Bars, Lines, choose_looks
from .tables import Table
from .wording import TERMS


class Media(NamedTuple):
    """A picture or a video. One with no data is shown as its caption, which says why."""

    caption: str
    kind: str  # "image/png" or "video/mp4"
    data: bytes


@dataclass(frozen=True)
class Section:
    """One heading of a page, and what is under it."""

    name: str  # for its files
    title: str
    text: str
    table: Table | None = None
    media: Sequence[Media] = ()
    plots: Sequence[Bars | Lines] = ()
    verdict: str = ""
    key: Mapping[str, Colour] = field(default_factory=dict)  # what each colour in the media stands for
    details: Sequence[tuple[str, str]] = ()  # each a line, and the plain text that it unfolds


def png(picture: Image.Image) -> bytes:
    """The picture's file, in memory."""
    data = io.BytesIO()
    picture.save(data, format="png")
    return data.getvalue()


def write_page(
    path: Path, title: str, introduction: Sequence[str], sections: Sequence[Section], facts: Mapping[str, object]
) -> None:
    """Write the paragraphs of `introduction`, the sections, a glossary, and `facts` as the settings."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    templates.tests["estimate"] = lambda cell: isinstance(cell, Estimate)
    looks = choose_looks([plot for section in sections for plot in section.plots])
    page = templates.get_template("page.html").render(
        title=title, introduction=introduction, sections=sections, looks=looks, terms=TERMS, facts=facts
    )
    write_text(path, page)
