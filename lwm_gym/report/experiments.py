"""The files of a report on the paper's experiments: its page, JSON, tables and pictures."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.storage import FORMAT_VERSION, read_json, replacing, write_text
from ..evaluation.results import digest
from .page import Section, write_page

_KIND = "lwm-gym experiments"


def _clashes(path: Path, stem: str, record: Mapping[str, Any]) -> bool:
    """Whether writing `record` would replace files of the report at `path` with figures from other settings."""
    try:
        other = read_json(path, _KIND)
        shares_files = path.stem == stem or bool(other["tables"].keys() & record["tables"].keys())
        return shares_files and other["settings"] != record["settings"]
    except (ValueError, LookupError, TypeError, AttributeError):  # it is not one of ours
        return path.stem == stem


def write_experiments(
    out: Path, only: Sequence[str], introduction: Sequence[str], sections: Sequence[Section], facts: Mapping[str, Any]
) -> Path:
    """Write the report, and return its page. `only` names its experiments, and is empty for all of them.

    A report of some experiments is named after them, and takes a folder of its own sooner than replace the files of a
    report with other settings.
    """
    stem = "-".join(["report", *only])
    tables = {section.name: section.table for section in sections if section.table}
    rows = {name: [dict(zip(t.columns, row, strict=True)) for row in t.rows] for name, t in tables.items()}
    record = {"format": _KIND, "format_version": FORMAT_VERSION, "settings": facts, "tables": rows}
    if only and any(_clashes(path, stem, record) for path in out.glob("report*.json")):
        out /= f"settings-{digest(json.dumps(facts))[:8]}"
    for name, table in tables.items():
        write_text(out / "tables" / f"{name}.csv", table.csv())
    for section in sections:
        for number, (_, kind, data) in enumerate(section.media, 1):
            if data:
                with replacing(out / "pictures" / f"{section.name}-{number}.{kind.partition('/')[2]}") as scratch:
                    scratch.write_bytes(data)
    write_text(out / f"{stem}.json", json.dumps(record, indent=1) + "\n")
    page = out / f"{stem}.html"
    write_page(page, "The paper's experiments in lwm-gym", introduction, sections, facts)
    return page
