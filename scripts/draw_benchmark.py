"""Draws a benchmark manifest. The committed ones are fixed: this shows how they were made, and draws others."""

import csv
from pathlib import Path

import tyro

from lwm_gym.tasks.benchmark import draw_manifest


def main(mocap: Path, /, out: Path, split: str = "test", count: int = 128, seed: int = 0) -> None:
    """`mocap` holds an index.tsv with the columns path and subject; `split` is the folder to draw from."""
    with (mocap / "index.tsv").open(newline="") as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["path"].startswith(f"{split}/")]
    manifest = draw_manifest(mocap, {row["path"]: row["subject"] for row in rows}, count, seed)
    manifest.save(out)
    distances = [task.initial_mje for task in manifest.tasks]
    print(f"{len(distances)} tasks, mean starting MJE {sum(distances) / len(distances):.3f} m")


if __name__ == "__main__":
    tyro.cli(main)
