"""One HTML page that needs no other file."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2

from ..core.storage import write_text
from .tables import Table


class Media(NamedTuple):
    caption: str
    kind: str  # "image/png" or "video/mp4"
    data: bytes


@dataclass(frozen=True)
class Section:
    name: str  # for its files
    title: str
    text: str
    table: Table | None = None
    media: Sequence[Media] = ()


def write_page(path: Path, title: str, sections: Sequence[Section], facts: Mapping[str, object]) -> None:
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    templates.filters["base64"] = lambda data: base64.b64encode(data).decode()
    write_text(path, templates.get_template("page.html").render(title=title, sections=sections, facts=facts))
