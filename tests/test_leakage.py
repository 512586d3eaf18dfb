"""The guard against scoring a model on its training data, and splits that pass it."""

import hashlib
import re
import tarfile
from pathlib import Path

import pytest
import torch
from conftest import ROOT, lwm, third_party
from official import save_peva

from lwm_gym.body.skeleton import DEFAULT_OFFSETS
from lwm_gym.datasets.dataset import Dataset, Header, Labels
from lwm_gym.datasets.sources import archive_files
from lwm_gym.evaluation.leakage import find_leak
from lwm_gym.importers.replay import SOURCE_DIGITS, record_actor
from lwm_gym.loading.registry import BUNDLED, HEAD_POLICIES, POLICIES, WORLD_MODELS
from lwm_gym.sim.homes import TRAINING_HOMES, UNSEEN_HOMES
from lwm_gym.tasks.benchmark import Manifest

SEQUENCES = [f"20230607_s0_some_one_act{number}_abc12{number}" for number in range(8)]


def recordings(folder, *clips):
    """One for each (clip, source). Release 0.1.0 wrote no source."""
    dataset = Dataset.create(folder, Header(8))
    for clip, source in clips:
        labels = Labels(clip, "someone", "somewhere", source=source)
        dataset.add(clip, labels, torch.zeros(1, 3, 8, 8, dtype=torch.uint8), torch.zeros(1, 48), DEFAULT_OFFSETS)
    return list(dataset.recordings.values())


@pytest.mark.parametrize("name", [path.parent.name for path in BUNDLED.glob("*/config.json")])
def test_every_bundled_checkpoint_lists_its_recordings(name):
    (kind,) = (kind for kind in (POLICIES, HEAD_POLICIES, WORLD_MODELS) if name in kind.bundled)
    trained_on = kind.read(name).trained_on
    assert trained_on >= (
        {"varied-0-1-10-0"} if name == "reproject-real" else {"actor-0-1-1", archive_files()["cmu_12_01"]}
    )
    held_out = {task.clip_sha256[:SOURCE_DIGITS] for side in ("val", "test") for task in Manifest.load(side).tasks}
    assert not trained_on & held_out


@pytest.mark.parametrize(
    ("clip", "leaks"),
    [
        ("actor-0-203-240-0", True),
        ("actor-1-203-240-0", False),
        ("actor-0-203-240-10000", False),
        ("cmu_12_01-0a1b2c3d", True),
        ("cmu_02_01-0a1b2c3d", False),
        ("cmu_02_01", False),  # as the benchmark names it
    ],
)
def test_the_first_releases_datasets_are_told_from_the_bundled_models_training_data(clip, leaks, tmp_path):
    leak = find_leak(recordings(tmp_path, (clip, "")), POLICIES.read("policy-mini").trained_on)
    assert (f"trained on 1 of the 1 recordings in these tasks, such as {clip}," in leak) if leaks else leak is None


@pytest.mark.parametrize("homes", [TRAINING_HOMES, UNSEEN_HOMES])
def test_a_model_that_trained_on_the_first_releases_actor_is_refused_on_todays(homes, tmp_path):
    record_actor(dataset := Dataset.create(tmp_path, Header(8)), 3, 201, 9, homes)
    assert find_leak(dataset.recordings.values(), {f"actor-3-201-240-{homes[0]}"})
    assert not find_leak(dataset.recordings.values(), {f"actor-3-1-240-{homes[0]}"})


def test_ones_own_motion_files_are_matched_across_releases_or_refused(tmp_path):
    old = recordings(tmp_path / "old", ("dance-0a1b2c3d", ""))
    new = recordings(tmp_path / "new", ("dance-99887766", "0123456789ab"))
    for tasks in (old, new):
        assert "was trained on 1 of" in find_leak(tasks, {"dance-55555555"})
        assert find_leak(tasks, {"walk-55555555", *archive_files().values()}) is None
    assert "import its motion again" in find_leak(old, {"ba9876543210"})
    assert find_leak(new, {"ba9876543210"}) is None


def test_the_table_of_motion_files_is_the_archives():
    with tarfile.open(third_party("mocap.tar.xz"), "r|xz") as archive:
        digests = {
            Path(member.name).stem: hashlib.file_digest(archive.extractfile(member), "sha256").hexdigest()
            for member in archive
            if member.name.endswith(".bvh")
        }
    assert archive_files() == {stem: digest[:SOURCE_DIGITS] for stem, digest in digests.items()}


@pytest.mark.parametrize("name", ["traj_names.txt", "lists/mine.txt"])
def test_an_official_checkpoint_needs_its_list_on_nymeria(name, tmp_path, vae):
    seen, unseen = recordings(tmp_path / "data", *zip(SEQUENCES[:2], SEQUENCES[:2], strict=True))
    unlisted = WORLD_MODELS.read(save_peva(tmp_path / "unlisted", vae)).trained_on
    assert "copy the authors' train/traj_names.txt" in find_leak([unseen], unlisted)
    assert find_leak(recordings(tmp_path / "own", ("kitchen", "kitchen")), unlisted) is None

    path = save_peva(tmp_path / "peva", vae, inference={"trained_on": name} if "/" in name else {})
    (path.parent / name).parent.mkdir(exist_ok=True)
    (path.parent / name).write_bytes(f"\ufeff{seen.source} \r\n\r\nanother\r\n".encode())
    listed = WORLD_MODELS.read(path).trained_on
    assert "trained on 1 of the 2" in find_leak([seen, unseen], listed) and find_leak([unseen], listed) is None


@pytest.fixture
def nymeria(tmp_path, monkeypatch):
    """A dataset in the working folder, and lists that also name sequences which it lacks."""
    monkeypatch.chdir(tmp_path)
    recordings(tmp_path / "data", *zip(SEQUENCES, SEQUENCES, strict=True), (f"{SEQUENCES[0]}-part2", SEQUENCES[0]))
    lists = {
        "data_splits/nymeria/train/traj_names.txt": SEQUENCES[:4],
        "train.txt": SEQUENCES[:4],
        "test.txt": SEQUENCES[5:],
        "all.txt": SEQUENCES,
        "others.txt": [],
    }
    for name, sequences in lists.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("\n".join([*sequences, "not_downloaded"]))


def sides():
    parts = (Dataset(Path("splits", side)) for side in ("train", "val", "test"))
    return [sorted({recording.source for recording in part.recordings.values()}) for part in parts]


def test_the_docs_split_keeps_the_authors_training_sequences_out_of_val_and_test(nymeria):
    lwm(re.search(r"`lwm (data split [^`]*--train-list[^`]*)`", (ROOT / "docs/nymeria.md").read_text("utf-8"))[1])
    train, val, test = sides()
    assert train == SEQUENCES[:4] and sorted(val + test) == SEQUENCES[4:] and len(val) == 2


def test_two_lists_leave_the_rest_to_val(nymeria):
    lwm("data split data --out splits --train-list train.txt --test-list test.txt")
    assert sides() == [SEQUENCES[:4], SEQUENCES[4:5], SEQUENCES[5:]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--train-list missing.txt", "cannot read missing.txt"),
        ("--test-list others.txt", "names none of"),
        ("--train-list all.txt", "leaves none to test on"),
        ("--train-list train.txt --test-list all.txt", "both training and testing"),
        ("--train-list train.txt --by subject", "leave out --by"),
    ],
)
def test_lists_that_make_no_split_are_refused(nymeria, options, message, capsys):
    with pytest.raises(SystemExit, match="1"):
        lwm("data split data --out splits", options)
    assert message in " ".join(capsys.readouterr().err.split()) and not Path("splits").exists()
