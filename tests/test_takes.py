"""A take stays one take of one subject, however its files are renamed or copied."""

import hashlib
import shutil

import pytest
from conftest import lwm
from rigs import walking_bvh

from lwm_gym.datasets.dataset import Dataset


@pytest.fixture
def ana(tmp_path):
    (folder := tmp_path / "takes/ana").mkdir(parents=True)
    for name, speed in (("walk", 40), ("stroll", 20)):
        (folder / f"{name}.bvh").write_text(walking_bvh(speed=speed))
    return folder


def subjects(source, data, options=""):
    lwm("data import", source, "--image-size 8 --out", data, options)
    return {name: recording.labels.subject for name, recording in Dataset(data).recordings.items()}


def test_a_renamed_folder_adds_only_what_is_new(ana, tmp_path, capsys):
    before = subjects(ana, tmp_path / "data")
    # Release 0.2.1 named it so, and its datasets are added to in the same way.
    digest = hashlib.sha256((ana / "walk.bvh").read_bytes() + b"0 0 auto ana").hexdigest()[:8]
    assert len(before) == 2 and f"walk-{digest}-0-0" in before
    renamed = ana.rename(ana.with_name("ana_final"))
    (renamed / "walk.bvh").rename(renamed / "take 1.bvh")
    assert subjects(renamed, tmp_path / "data") == before
    assert "go under the subject 'ana'" in " ".join(capsys.readouterr().err.split())
    assert subjects(renamed, tmp_path / "data", "--subject bo") == before
    (renamed / "new.bvh").write_text(walking_bvh(speed=30))
    assert list(subjects(renamed, tmp_path / "data", "--replays 2").values()) == ["ana"] * 6


def test_a_copy_in_the_same_import_is_taken_once(ana, tmp_path):
    shutil.copytree(ana, ana.with_name("ana copy"))
    assert list(subjects(ana.parent, tmp_path / "data").values()) == ["ana"] * 2


def test_a_folder_that_shares_one_file_is_still_another_subject(ana, tmp_path):
    subjects(ana, tmp_path / "data")
    (bo := ana.with_name("bo")).mkdir()
    shutil.copy(ana / "walk.bvh", bo)
    (bo / "run.bvh").write_text(walking_bvh(speed=50))
    assert list(subjects(bo, tmp_path / "data").values()) == ["bo", "ana", "ana"]
