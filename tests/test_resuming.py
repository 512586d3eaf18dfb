"""What a run must repeat to resume, and what keeps it from being lost."""

import os
import shutil
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from conftest import ROOT, lwm

from lwm_gym.core.processes import Place
from lwm_gym.datasets.dataset import Dataset
from lwm_gym.loading.registry import WORLD_MODELS
from lwm_gym.policy.config import PolicyConfig
from lwm_gym.training.depth import DepthObjective
from lwm_gym.training.loop import fit
from lwm_gym.training.policy import PolicyObjective
from lwm_gym.training.schedule import Schedule
from lwm_gym.training.windows import Windows
from lwm_gym.world_models.reproject.depth import DepthConfig

ALONE = Place(0, 1, torch.device("cpu"))
STORED = ROOT / "tests/stored"
DATA = STORED / "2/dataset"
BRIEF = "--steps 2 --batch-size 2"


def depth(start=None):
    return DepthObjective(start or DepthConfig(widths=(8, 8)), Windows([DATA], 8, 0.3), None)


def stop_at(last):
    def report(step, figures):
        if step == last:
            raise KeyboardInterrupt

    return report


def refusal(capsys, *words):
    with pytest.raises(SystemExit, match="1"):
        lwm(*words)
    return " ".join(capsys.readouterr().err.split())


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """Two depth models that differ only in their weights."""
    folder = tmp_path_factory.mktemp("checkpoints")
    for seed in (0, 1):
        fit(depth(), Schedule(1, 2, seed=seed), folder / str(seed), ALONE, stop_at(None))
    return folder / "0", folder / "1"


def test_a_second_trainer_on_one_folder_is_refused_and_the_first_finishes(tmp_path):
    rivals = []

    def start_rival(step, figures):
        if step == 0:  # before anything is saved
            words = ["train", "depth", "--data", DATA, "--out", tmp_path, *BRIEF.split()]
            rivals.append(subprocess.run([sys.executable, "-m", "lwm_gym", *words], capture_output=True, text=True))

    model = fit(depth(), Schedule(2, 2), tmp_path, ALONE, start_rival)
    assert rivals[0].returncode == 1 and "another run is training" in rivals[0].stderr
    torch.testing.assert_close(WORLD_MODELS.read(tmp_path).state_dict(), model.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("command", ["depth --init", "world-model --depth 1 --width 16 --guide"])
def test_a_checkpoint_may_move_between_runs_but_not_change(command, checkpoints, tmp_path, capsys):
    job = ("--data", DATA, BRIEF, "--out", tmp_path / "out")
    lwm("train", command, checkpoints[0], *job)
    lwm("train", command, shutil.copytree(checkpoints[0], tmp_path / "moved"), *job)
    shutil.copytree(checkpoints[1], tmp_path / "moved", dirs_exist_ok=True)
    assert "another init or guide;" in refusal(capsys, "train", command, tmp_path / "moved", *job)


def test_other_settings_are_refused_and_free_ones_are_not(checkpoints, tmp_path, capsys, monkeypatch):
    data = shutil.copytree(DATA, tmp_path / "data")
    job = ("train depth --data", data, BRIEF, "--out", tmp_path / "out")
    lwm(*job, "--widths 8 8")
    lwm(*job, "--widths 8 8 --save-every 1 --micro-batch-size 1 --val", DATA)
    assert "another idle_weight;" in refusal(capsys, *job, "--widths 8 8 --idle-weight 0.31")
    assert "another init or guide;" in refusal(capsys, *job, "--init", checkpoints[0])
    assert "another kind of model;" in refusal(capsys, "train policy --data", *job[1:])
    with monkeypatch.context() as patch:
        patch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")  # as `accelerate launch --mixed_precision` sets it
        assert "another precision;" in refusal(capsys, *job, "--widths 8 8")
    ((name, old),) = Dataset(DATA).recordings.items()
    Dataset(data).add(name, old.labels, 255 - old.read("images"), *old.body(), old.read("depth"))
    assert "another data content;" in refusal(capsys, *job, "--widths 8 8")


def test_an_added_encoder_option_is_another_setting(tmp_path):
    config = PolicyConfig(image_size=32, width=24, layers=1, unet_widths=(16, 16))
    more = replace(config, encoder_options=config.encoder_options | {"reg_tokens": 1})
    windows = Windows([DATA], 8, 1, 32)
    fit(PolicyObjective(config, windows, None), Schedule(1, 2), tmp_path, ALONE, stop_at(None))
    with pytest.raises(ValueError, match="another encoder_options;"):
        fit(PolicyObjective(more, windows, None), Schedule(1, 2), tmp_path, ALONE, stop_at(None))


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_stored_run_trains_on_and_refuses_settings_that_came_after_it(version, tmp_path, capsys, caplog):
    out = shutil.copytree(STORED / version / "reproject", tmp_path / "out")
    torch.save(torch.load(out / "training.pt") | {"step": 1}, out / "training.pt")
    job = ("train depth --widths 8 8 --data", STORED / version / "dataset", BRIEF, "--out", out)
    assert "another clip;" in refusal(capsys, *job, "--clip 5")
    lwm(*job)
    assert torch.load(out / "training.pt")["step"] == 2 and "did not record" in caplog.text


def test_a_run_that_did_not_record_its_guide_still_tells_another(checkpoints, tmp_path, capsys):
    job = ("train world-model --depth 1 --width 16 --data", DATA, BRIEF, "--out", tmp_path, "--guide")
    lwm(*job, checkpoints[0])
    state = torch.load(tmp_path / "training.pt")
    del state["recipe"]["init or guide"]
    torch.save(state, tmp_path / "training.pt")
    assert "another guide;" in refusal(capsys, *job, checkpoints[1])
    lwm(*job, checkpoints[0])


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's list of mapped files")
def test_fine_tuning_resumes_exactly_without_mapping_the_file_that_it_replaces(checkpoints, tmp_path):
    objective = depth(WORLD_MODELS.read(checkpoints[0]))
    schedule = Schedule(5, 2, save_every=3)
    whole = fit(objective, schedule, tmp_path / "whole", ALONE, stop_at(None))
    with pytest.raises(KeyboardInterrupt):
        fit(objective, schedule, tmp_path / "cut", ALONE, stop_at(4))
    maps = []
    resumed = fit(
        objective, schedule, tmp_path / "cut", ALONE, lambda *_: maps.append(Path("/proc/self/maps").read_text())
    )
    assert len(maps) == 3 and not any(str(tmp_path) in text for text in maps)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_the_average_warms_up_as_the_papers(tmp_path):
    states = []

    def keep(step, figures):
        if step:
            states.append(torch.load(tmp_path / "training.pt"))

    fit(depth(), Schedule(4, 2, 0.05, save_every=1), tmp_path, ALONE, keep)
    for key, average in states[-1]["average"].items():
        _, second, third, fourth = (state["model"][key] for state in states)
        torch.testing.assert_close(average, second.lerp(third, 2**-0.75).lerp(fourth, 3**-0.75))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
@pytest.mark.parametrize(("umask", "permissions"), [(0o002, 0o664), (0o027, 0o640)])
def test_every_file_follows_the_umask(umask, permissions, tmp_path):
    before = os.umask(umask)
    try:
        lwm("data generate --recordings 1 --frames 20 --image-size 16 --out", tmp_path / "data")
        lwm("train depth --widths 8 8 --data", tmp_path / "data", BRIEF, "--out", tmp_path / "model")
    finally:
        os.umask(before)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*") if path.is_file()}
    assert "weights.safetensors" in modes and modes == dict.fromkeys(modes, permissions)
