"""`lwm data`: make dataset folders."""

from pathlib import Path

from ..core.errors import check_count
from ..data.benchmark import HOMES, Homes, Manifest, Split, build_benchmark
from ..data.bvh import UpAxis
from ..data.dataset import Dataset, Header
from ..data.replay import import_bvh, record_actor
from .console import messages, progress_bar, results


def _summarise(dataset: Dataset) -> None:
    frames = sum(recording.length for recording in dataset.recordings.values())
    results.print(f"{dataset.folder}: {len(dataset.recordings)} recordings, {frames} frames", soft_wrap=True)


def import_motion(
    sources: list[Path],
    /,
    out: Path,
    subject: str | None = None,
    homes: Homes = "training",
    replays: int = 1,
    image_size: int = 64,
    up: UpAxis = "auto",
    seed: int = 0,
) -> None:
    """Retarget BVH files and replay them in simulated homes.

    Args:
        sources: BVH files, or folders to search for them.
        out: The dataset folder. An existing dataset is added to.
        subject: Who is moving. By default, the name of each file's folder.
        homes: The homes that the bundled models trained in, or ones that they never saw.
        replays: Replays per file. Those after the first vary in phase, speed, side and head tilt.
        image_size: Pixels across a frame.
        up: The files' vertical axis.
        seed: Chooses the homes and placements.
    """
    check_count("replays", replays, 1, 1000)
    files = []
    for source in (source.expanduser() for source in sources):
        found = [source] if source.is_file() else sorted(source.rglob("[!.]*.[bB][vV][hH]"))
        if not found:
            raise FileNotFoundError(f"{source} is not a file, or a folder with .bvh files in it")
        files += found
    if not files:
        raise ValueError("name at least one BVH file or folder to import")
    dataset, failed = Dataset.create(out, Header(image_size)), 0
    with progress_bar() as progress:
        for file in progress.track(files, description="Importing"):
            try:
                kept = import_bvh(dataset, file, subject or file.resolve().parent.name, HOMES[homes], replays, seed, up)
            except ValueError as error:
                failed += 1
                messages.print(error)
                continue
            if kept < 1:
                messages.print(f"{file}: left out {1 - kept:.0%} of the frames, which fit in no home")
    _summarise(dataset)
    if failed:
        raise ValueError(f"{failed} of {len(files)} files could not be imported; the others are in {out}")


def generate(
    out: Path, recordings: int = 200, frames: int = 240, homes: Homes = "training", image_size: int = 64, seed: int = 0
) -> None:
    """Record the procedural actor in simulated homes.

    Args:
        out: The dataset folder. An existing dataset is added to.
        recordings: How many. They take the homes in turn.
        frames: Frames per recording, at 4 a second.
        homes: The homes that the bundled models trained in, or ones that they never saw.
        image_size: Pixels across a frame.
        seed: Chooses the motion.
    """
    check_count("recordings", recordings, 1, 10**6)
    check_count("frames", frames, 9, 10_000)
    dataset = Dataset.create(out, Header(image_size))
    with progress_bar() as progress:
        for number in progress.track(range(recordings), description="Recording"):
            record_actor(dataset, seed, number, frames, HOMES[homes])
    _summarise(dataset)


def benchmark(
    mocap: Path, /, out: Path, split: Split = "test", homes: Homes = "training", image_size: int = 64
) -> None:
    """Build the planning benchmark's tasks as a dataset folder.

    Args:
        mocap: The folder that holds the clips named in the manifest.
        out: The dataset folder.
        split: Tune on val, report on test.
        homes: The homes that the bundled models trained in, or ones that they never saw.
        image_size: Pixels across a frame.
    """
    _summarise(build_benchmark(Manifest.load(split), mocap.expanduser(), homes, out, image_size))


COMMANDS = {"import": import_motion, "generate": generate, "benchmark": benchmark}
