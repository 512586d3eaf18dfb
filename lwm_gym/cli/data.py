"""`lwm data`: make, divide and look at dataset folders."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import tyro

from ..body.camera import ARIA
from ..core.errors import check_count
from ..core.storage import replacing
from ..datasets.dataset import Dataset, Header
from ..datasets.splits import Grouping, split_dataset
from ..importers.footage.lists import is_footage
from ..importers.footage.sequences import Footage, import_footage
from ..importers.mocap.files import is_motion
from ..importers.mocap.kinds import KINDS
from ..importers.mocap.retarget import Hints
from ..importers.nymeria.sequences import METADATA, import_sequence, is_sequence, read_attributes
from ..importers.pictures import LensHints
from ..importers.replay import import_motion, record_actor
from ..importers.takes import identify_takes
from ..importers.varied import record_varied
from ..sim.homes import ALL_TRAINING_HOMES
from ..tasks.benchmark import HOMES, Homes, Manifest, Split, build_benchmark, build_cmu_benchmark
from ..viz.datasets import draw_dataset
from .console import messages, progress_bar, results
from .parallel import run_jobs

_HINTS = Hints()
_LENS = LensHints()
_PIXELS_PER_WORKER = 2**25
_FILES_PER_WORKER = 16  # fewer motion files than this take less time than a worker takes to start


def _summarise(dataset: Dataset) -> None:
    frames = sum(recording.length for recording in dataset.recordings.values())
    results.print(f"{dataset.folder}: {len(dataset.recordings)} recordings, {frames} frames", soft_wrap=True)


def _find(source: Path) -> list[Path]:
    """Motion files, and folders of footage or of Nymeria's sequences, at any depth."""
    if source.is_file() or is_sequence(source) or is_footage(source):
        return [source]
    found = []
    for path in sorted(source.glob("[!.]*")):
        if path.is_dir() and not source.resolve().is_relative_to(path.resolve()):  # a link may lead back up
            found += _find(path)
        elif is_motion(path):
            found.append(path)
    return found


def _run(dataset: Dataset, jobs: Mapping[str, Callable[[], str]], workers: int | None, useful: int) -> None:
    """By default, with no more workers than are `useful`."""
    workers = min(useful, os.cpu_count() or 1, 16) if workers is None else workers
    check_count("workers", workers, 0, 1024)
    failed = 0
    with progress_bar() as progress:
        for outcome in progress.track(run_jobs(jobs, workers), len(jobs), description="Importing"):
            failed += isinstance(outcome, ValueError)
            if outcome:
                messages.print(outcome)
    _summarise(Dataset(dataset.folder))
    if failed:
        raise ValueError(f"{failed} of {len(jobs)} sources could not be imported; the others are in {dataset.folder}")


def _home_seeds(homes: Homes, count: int | None) -> Sequence[int]:
    if count is None:
        return HOMES[homes]
    check_count("home_count", count, 1, len(ALL_TRAINING_HOMES))
    if homes != "training":
        raise ValueError("home_count counts training homes; leave it out, or leave homes out")
    return ALL_TRAINING_HOMES[:count]


def import_sources(
    sources: list[Path],
    /,
    out: Path,
    image_size: int | None = None,
    workers: int | None = None,
    metadata: Path | None = None,
    subject: str | None = None,
    homes: Homes = "training",
    home_count: int | None = None,
    replays: int = 1,
    seed: int = 0,
    hints: Annotated[Hints, tyro.conf.arg(name="")] = _HINTS,
    lens: Annotated[LensHints, tyro.conf.arg(name="")] = _LENS,
) -> None:
    """Import posed footage, or Nymeria; or retarget motion files and replay them in simulated homes.

    Args:
        sources: Motion files (BVH, MVNX, AMASS or AMC), folders of footage in the TUM RGB-D layout, Nymeria's
            sequences, or folders to search for any of them.
        out: The dataset folder. An existing dataset is added to.
        image_size: Pixels across a frame. By default 224 for footage and Nymeria, and 64 for motion files.
        workers: Processes. By default up to one a core, and at most 16.
        metadata: Nymeria's dataset_metadata.json, which has the locations. By default, the one in or beside a source.
        subject: Who is moving in motion files. By default, the name of each file's folder. A file that the dataset
            already has keeps its subject.
        homes: The homes that the bundled models trained in, or ones that they never saw.
        home_count: Take so many training homes, up to 10,000, and not the usual 200.
        replays: Replays per motion file. Those after the first vary in phase, speed, side and head tilt.
        seed: Chooses the homes and placements.
    """
    check_count("replays", replays, 1, 1000)
    seeds = _home_seeds(homes, home_count)
    paths = []
    sources = [source.expanduser() for source in sources]
    for source in sources:
        if not (found := _find(source)):
            raise FileNotFoundError(
                f"{source} is not a motion file, or a folder with such files, footage or Nymeria's sequences; "
                f"the kinds of motion file that are read are {KINDS}"
            )
        paths += found
    if any(path.suffix.lower() == ".amc" for path in paths):  # which find their skeletons themselves
        paths = [path for path in paths if path.suffix.lower() != ".asf"]
    if len(kinds := {(path.is_dir(), is_footage(path)) for path in paths}) != 1:
        raise ValueError("name motion files, footage or Nymeria's sequences; their cameras differ, so they cannot mix")
    jobs: dict[str, Callable[[], str]] = {}
    if kinds == {(True, True)}:
        sequences = [Footage.open(path, lens) for path in dict.fromkeys(paths)]
        camera = Dataset(out).header.camera if (out.expanduser() / "dataset.json").exists() else sequences[0].camera
        dataset = Dataset.create(out, Header(image_size or 224, camera, has_bodies=False))
        useful = len(sequences) // 4
        jobs = {str(one.folder): partial(import_footage, dataset, one, subject) for one in sequences}
    elif lens != _LENS:
        raise ValueError("--fov, --calibration and --fisheye are for posed footage; leave them out")
    elif kinds == {(True, False)}:
        beside = (
            file for source in sources for file in (source / METADATA, source.parent / METADATA) if file.is_file()
        )
        table = metadata or next(beside, None)
        attributes = read_attributes(table.expanduser()) if table else {}
        dataset = Dataset.create(out, Header(image_size or 224, ARIA))
        useful = len(paths)
        for path in {path.resolve().name: path for path in paths}.values():  # one sequence may be there in both layouts
            jobs[str(path)] = partial(import_sequence, dataset, path, attributes.get(path.resolve().name))
    else:
        dataset = Dataset.create(out, Header(image_size or 64))
        useful = len(paths) * replays // _FILES_PER_WORKER
        takes, remarks = identify_takes(dataset, paths, subject)
        for remark in remarks:
            messages.print(remark)
        for path, who, clips in takes:
            jobs[str(path)] = partial(import_motion, dataset, path, who, seeds, replays, seed, hints, clips)
    _run(dataset, jobs, workers, useful)


def generate(
    out: Path,
    recordings: int = 200,
    frames: int = 240,
    homes: Homes = "training",
    image_size: int = 64,
    seed: int = 0,
    home_count: int | None = None,
    varied: bool = False,
    workers: int | None = None,
) -> None:
    """Record the procedural actor in simulated homes.

    Args:
        out: The dataset folder. An existing dataset is added to.
        recordings: How many. They take the homes in turn.
        frames: Frames per recording, at 4 a second.
        homes: The homes that the bundled models trained in, or ones that they never saw.
        image_size: Pixels across a frame.
        seed: Chooses the motion. The bundled models trained on seed 0.
        home_count: Take so many training homes, up to 10,000, and not the usual 200.
        varied: In place of the actor, scattered views of cluttered homes, each recording with its own lens, colours,
            light, blur and noise. They are for `lwm train depth --encoder`.
        workers: Processes. By default up to one a core, and at most 16.
    """
    check_count("recordings", recordings, 1, 10**6)
    check_count("frames", frames, 9, 10_000)
    check_count("seed", seed, 0, 2**32)
    seeds = _home_seeds(homes, home_count)
    dataset = Dataset.create(out, Header(image_size))
    record = record_varied if varied else record_actor
    jobs = {f"recording {n}": partial(record, dataset, seed, n, frames, seeds) for n in range(recordings)}
    _run(dataset, jobs, workers, recordings * frames * image_size**2 // _PIXELS_PER_WORKER)


def benchmark(
    mocap: Path, /, out: Path, split: Split = "test", homes: Homes = "training", image_size: int = 64, cmu: bool = False
) -> None:
    """Build the planning benchmark's tasks as a dataset folder.

    Args:
        mocap: The folder that holds the clips named in the manifest.
        out: The dataset folder.
        split: Tune on val, report on test.
        homes: The homes that the bundled models trained in, or ones that they never saw.
        image_size: Pixels across a frame.
        cmu: Build only the CMU tasks, from CMU's own ASF/AMC files at any depth in the folder.
    """
    build = build_cmu_benchmark if cmu else build_benchmark
    _summarise(build(Manifest.load(split), mocap.expanduser(), homes, out, image_size))


def split(
    data: Path,
    /,
    out: Path,
    by: Grouping = "recording",
    test: tuple[str, ...] = (),
    val_share: float = 0.1,
    test_share: float = 0.1,
    train_list: Path | None = None,
    test_list: Path | None = None,
) -> None:
    """Divide a dataset into the folders train, val and test.

    Args:
        data: The dataset folder, which is left as it is.
        out: Where to put the three. It must be on the same disk.
        by: What must not be on two sides.
        test: The sequences, subjects or locations to test on. For locations, by default Loc_06, Loc_19 and Loc_34.
        val_share: The share of them for val.
        test_share: The share for test, unless they are named.
        train_list: A file that names all the sequences to train on, one a line, as the authors' traj_names.txt does.
            Val and test divide the others.
        test_list: Such a file of the sequences to test on.
    """
    for part in split_dataset(Dataset(data), out.expanduser(), by, test, val_share, test_share, train_list, test_list):
        _summarise(part)


def show(data: Path, /, out: Path, recording: str | None = None, rows: int = 4, seed: int = 0) -> None:
    """Draw the wearer's skeleton in white, and in orange with its waypoints the pose 2 s on, over some frames.

    Args:
        data: The dataset folder.
        out: The picture, such as frames.png.
        recording: Its name. By default, each row shows a random one.
        rows: Rows of six frames.
        seed: Chooses the recordings and frames.
    """
    picture = draw_dataset(Dataset(data), recording, rows, seed)
    with replacing(out.expanduser()) as scratch:
        picture.save(scratch)
    results.print(out, soft_wrap=True)


COMMANDS = {"import": import_sources, "generate": generate, "benchmark": benchmark, "split": split, "show": show}
