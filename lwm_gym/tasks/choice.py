"""Turns the env's arguments `tasks`, `split`, `homes`, `goals` and `goal_horizon` into a task source."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..body.camera import Camera
from ..core.errors import check_choice, check_count, unknown
from ..core.protocols import TaskSource
from ..core.records import Task
from ..datasets.dataset import Dataset
from ..sim.homes import TRAINING_HOMES, UNSEEN_HOMES
from .shape import TaskShape
from .sources import DatasetTasks, Draw, GeneratedTasks
from .suites import SUITES, Suite, SuiteTasks

TasksLike = str | Path | None
HomesLike = str | Sequence[int]
_USUAL_GOALS = 3
_USUAL_HORIZON = 8  # frames


def find_suite(tasks: TasksLike) -> Suite | None:
    """The suite of that name. A `Path` is always a dataset folder, whatever it is called."""
    return SUITES.get(tasks) if isinstance(tasks, str) else None


def choose_span(tasks: TasksLike, goals: int | None, horizon: int | None) -> tuple[int, int]:
    """The goals in an episode, and the frames between them."""
    if (suite := find_suite(tasks)) is None:
        return _USUAL_GOALS if goals is None else goals, _USUAL_HORIZON if horizon is None else horizon
    if goals not in (None, suite.goals) or horizon not in (None, suite.horizon):
        raise ValueError(
            f"the suite {tasks!r} fixes goals={suite.goals} and goal_horizon={suite.horizon}; leave both out, and "
            "use goal_deadline to allow more or less time"
        )
    return suite.goals, suite.horizon


def load_tasks(
    tasks: TasksLike,
    shape: TaskShape,
    split: str | None = None,
    homes: HomesLike = "unseen",
    takes: Callable[[Camera], bool] | None = None,
) -> TaskSource:
    """A suite's tasks, the actor's for None, its errands for "errands", and otherwise a dataset folder's.

    `takes` says whether the world model can see through another camera than `shape`'s.
    """
    seeds = _choose_homes(homes)
    if find_suite(tasks):
        return SuiteTasks(str(tasks), "train" if split is None else split, shape, seeds)
    if split is not None:
        raise ValueError(f"only a suite has splits; leave split out, or set tasks to one of {', '.join(SUITES)}")
    if tasks is None or tasks == "errands":
        return GeneratedTasks(shape, tasks is not None, seeds or UNSEEN_HOMES)
    if isinstance(tasks, str) and not Path(tasks).expanduser().exists():
        choices = unknown("task set", tasks, [*SUITES, "errands"], "or a dataset folder")
        raise FileNotFoundError(f"there is no dataset.json in {tasks}, so it is an {choices}")
    if seeds is not None:
        raise ValueError("a dataset's recordings have their own homes; leave homes out")
    dataset = Dataset(tasks)
    camera = dataset.header.camera
    if camera != replace(shape.camera, crop=1) and not (takes and takes(camera)):
        raise ValueError(
            f"{dataset.folder} was recorded with another camera than the world model's; "
            "pass a bundled world model, or one that was trained on such recordings"
        )
    return DatasetTasks(dataset, shape)


def footage_size(tasks: TasksLike) -> int | None:
    """The pixels across a dataset's frames, if they are posed footage, whose detail an env then keeps."""
    if tasks is None or find_suite(tasks) or not (Path(tasks).expanduser() / "dataset.json").is_file():
        return None
    header = Dataset(tasks).header
    return None if header.has_bodies else header.image_size


def sample_tasks(source: TaskSource, draws: Sequence[Draw]) -> list[Task]:
    """`source.sample` of each of `draws`."""
    if draws and isinstance(source, GeneratedTasks):
        return source.sample_all(draws)
    return [source.sample(*draw) for draw in draws]


def _choose_homes(homes: HomesLike) -> Sequence[int] | None:
    """The seeds; or None for "unseen", which each source has its own of."""
    if isinstance(homes, str):
        check_choice("homes", homes, ("unseen", "training"))
        return TRAINING_HOMES if homes == "training" else None
    if not isinstance(homes, list | tuple | range | np.ndarray) or len(homes) == 0:
        raise ValueError(f"homes must be 'unseen', 'training' or a list of seeds such as [7, 8], got {homes!r}")
    for seed in (homes[0], homes[-1]) if isinstance(homes, range) else homes:
        check_count("each seed in homes", seed, 0, 2**62)
    return homes if isinstance(homes, range) else tuple(map(int, homes))
