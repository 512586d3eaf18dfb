"""Says in words which tasks a run used, so that its report can name them without opening them."""

from pathlib import Path
from typing import get_args

from ..core.protocols import TaskSource
from ..datasets.dataset import Dataset
from ..tasks.benchmark import HOMES, Manifest, Split
from ..tasks.sources import DatasetTasks, GeneratedTasks
from ..tasks.suites import VERSION, SuiteTasks


def describe_tasks(tasks: TaskSource) -> str:
    """A phrase that names the task set, and says whether its homes are simulated."""
    if isinstance(tasks, DatasetTasks):
        return describe_dataset(tasks.dataset)
    if isinstance(tasks, GeneratedTasks):
        return f"the procedural actor's {'errands' if tasks.errands else 'default tasks'}, in simulated homes"
    if isinstance(tasks, SuiteTasks):
        homes = "simulated homes of your choice" if tasks.homes else "unseen simulated homes"
        return f"the {tasks.split} split of the suite {tasks.name} (version {VERSION}), in {homes}"
    return type(tasks).__name__


def describe_dataset(dataset: Dataset) -> str:
    """The same for a dataset folder, which may hold a split of the planning benchmark."""
    labels = [recording.labels for recording in dataset.recordings.values()]
    sites = {(label.clip, label.home) for label in labels}
    for split in get_args(Split) if dataset.header.tasks else ():
        entries = Manifest.load(split).tasks
        for homes in HOMES:
            if sites == {(Path(entry.clip).stem, entry.sites[homes].home) for entry in entries}:
                return f"the planning benchmark's {split} split, in simulated homes (the {homes} ones)"
    simulated = [label.home is not None for label in labels]
    if all(simulated):
        return f"the dataset {dataset.folder}, in simulated homes"
    return f"the dataset {dataset.folder}, {'partly in simulated homes' if any(simulated) else 'of imported video'}"
