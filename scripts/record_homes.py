"""Records the procedural actor once in each of many homes, for the bundled models to train on."""

import os
from functools import partial
from pathlib import Path

import tyro

from lwm_gym.cli.parallel import run_jobs
from lwm_gym.core.errors import check_count
from lwm_gym.datasets.dataset import Dataset, Header
from lwm_gym.importers.replay import record_actor
from lwm_gym.sim.homes import UNSEEN_HOMES


def record(dataset: Dataset, home: int, frames: int, homes: int) -> str:
    """One recording, as a job that has nothing to remark."""
    record_actor(dataset, 0, home, frames, range(homes))
    return ""


def main(out: Path, homes: int = 4000, frames: int = 80) -> None:
    """Run it again to resume."""
    check_count("homes", homes, 1, UNSEEN_HOMES.start)
    dataset = Dataset.create(out, Header())
    jobs = {f"home {home}": partial(record, dataset, home, frames, homes) for home in range(homes)}
    for outcome in run_jobs(jobs, min(os.cpu_count() or 1, 16)):
        if isinstance(outcome, ValueError):
            raise outcome


if __name__ == "__main__":
    tyro.cli(main)
