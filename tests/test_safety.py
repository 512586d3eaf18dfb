"""Nothing is lost: old files open, damaged ones are named, and a full disk or a kill leaves earlier output whole."""

import json
import resource
import shutil
import signal
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from conftest import ROOT, kill_when, lwm, make
from hypothesis import given
from hypothesis import strategies as st

from lwm_gym import RecordEpisodes
from lwm_gym.core.storage import FORMAT_VERSION
from lwm_gym.datasets.dataset import Dataset

STORED = ROOT / "tests/stored"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    """Tiny files, as the release with this format version wrote them."""
    return shutil.copytree(STORED / str(request.param), tmp_path / "stored")


def test_stored_datasets_and_checkpoints_open(stored):
    for model in (STORED / "1/peva", STORED / "5/peva", stored / "reproject"):
        env = make(world_model=model, policy=stored / "policy", tasks=stored / "dataset", goals=1)
        env.reset(seed=0)
        assert env.step(np.zeros(8))[0] in env.observation_space


def test_stored_results_open_with_their_figures(stored):
    before = json.loads((stored / "results/summary.json").read_text())["rows"]
    lwm("report", stored / "results")
    after = json.loads((stored / "results/summary.json").read_text())["rows"]
    assert all(new.items() >= old.items() for old, new in zip(before, after, strict=True))


def test_a_stored_training_run_resumes(stored):
    (weights := stored / "reproject/weights.safetensors").unlink()
    lwm("train depth --widths 8 8 --steps 2 --batch-size 2 --data", stored / "dataset", "--out", weights.parent)
    assert weights.exists()


@contextmanager
def disk_full(room):
    """No file can grow past `room` bytes, in this process or those that it starts."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def contents(folder):
    """All but the records of when each agent was last run."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.parent.name != "episodes"}


@pytest.mark.parametrize(
    ("command", "first", "more"),
    [
        ("data generate --frames 12", "--recordings 1", "--recordings 2"),
        ("eval --world-model sim --agent random", "--num-tasks 1", "--num-tasks 2"),
        ("train depth --widths 8 8 --batch-size 2 --steps 4 --save-every 2", None, ""),
    ],
)
def test_a_full_disk_is_an_error_that_loses_nothing(command, first, more, tmp_path, actor_data, capsys, monkeypatch):
    job = (command, "--out", tmp_path, *(() if first else ("--data", actor_data)))
    if first:
        lwm(*job, first)
    else:
        with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
            patch.setattr("lwm_gym.training.loop._log", lambda *_: signal.default_int_handler(signal.SIGINT, None))
            lwm(*job)
    before = contents(tmp_path)
    with disk_full(300), pytest.raises(SystemExit, match="1"):
        lwm(*job, more)
    assert "lwm: " in capsys.readouterr().err and contents(tmp_path) == before
    lwm(*job, more)
    assert contents(tmp_path) != before


def test_a_full_disk_leaves_no_broken_video(tmp_path):
    env = RecordEpisodes(make(world_model="sim", goals=1), tmp_path)
    env.reset(seed=0), env.step(np.zeros(8)), env.reset(seed=1)
    before = contents(tmp_path)
    with disk_full(3000), pytest.raises(OSError, match="video"):
        env.step(np.zeros(8))
    assert contents(tmp_path) == before and len(env.paths) == 1


def test_a_killed_import_resumes_to_the_same_files(tmp_path):
    job = ["data", "generate", "--recordings", 24, "--frames", 40, "--out"]
    kill_when(lambda: any(tmp_path.glob("killed/recordings/[!.]*")), *job, tmp_path / "killed")
    assert 0 < len(Dataset(tmp_path / "killed").recordings) < 24
    files = []
    for name in ("killed", "whole"):
        lwm(*job, tmp_path / name)
        files.append([recording.path.read_bytes() for recording in Dataset(tmp_path / name).recordings.values()])
    assert files[0] == files[1]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 70) | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
RECORDS = {"world_model": ["1/peva", "2/reproject"], "policy": ["2/policy"], "tasks": ["2/dataset"]}


def places(value):
    """Each (container, key) in a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def works_or_names_its_fault(folder, argument):
    settings = {"world_model": STORED / "2/reproject", "policy": STORED / "2/policy", "tasks": STORED / "2/dataset"}
    try:
        env = make(goals=1, cost="pixel", **settings | {argument: folder})
        env.reset(seed=0)
        assert env.step(np.zeros(env.action_space.shape))[0] in env.observation_space
    except (ValueError, OSError) as error:
        assert any(word in str(error) for word in (str(folder), "camera", "policy", "VAE")), error


@given(st.sampled_from([(key, name) for key, names in RECORDS.items() for name in names]), st.data())
def test_a_settings_file_with_any_value_changed(tmp_path_factory, record, data):
    folder = shutil.copytree(STORED / record[1], tmp_path_factory.mktemp("fuzz") / "copy")
    fields = json.loads((path := next(folder.glob("*.json"))).read_text())
    container, key = data.draw(st.sampled_from([place for place in places(fields) if place[1] != "vae"]))
    container[key] = data.draw(JSON)
    path.write_text(json.dumps(fields))
    works_or_names_its_fault(folder, record[0])


def test_a_horizon_that_leaves_the_u_net_nothing_to_normalise_is_refused(tmp_path):
    path = shutil.copytree(STORED / "2/policy", tmp_path / "copy") / "config.json"
    path.write_text(path.read_text().replace('"horizon": 8', '"horizon": 2'))
    with pytest.raises(ValueError, match=r"config\.json.*halves down to 1"):
        make(policy=path.parent)


@given(
    st.integers(0, 900) | st.integers(0, 60_000),
    st.binary(min_size=1, max_size=4) | st.sampled_from([b"9", b"\xff" * 4]),
)
def test_a_recording_with_any_bytes_changed(tmp_path_factory, start, junk):
    folder = shutil.copytree(STORED / "2/dataset", tmp_path_factory.mktemp("fuzz") / "copy")
    original = (path := next(folder.glob("recordings/*"))).read_bytes()
    path.write_bytes(original[:start] + junk + original[start + len(junk) :])
    works_or_names_its_fault(folder, "tasks")


@pytest.mark.parametrize("model", ["peva-mini", "sim"])
def test_extreme_actions_keep_observations_in_their_space(mode, model):
    """scripts/soak.py takes 10,000 such steps, and watches memory too."""
    env, rng = make(action_mode=mode, world_model=model, goals=1, goal_deadline=512), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(40 if mode == "joint" else 8):
        action = rng.choice([-1, -0.5, 0, 0.5, 1, 1e30], env.action_space.shape)  # 0.5 is gimbal lock
        observation, reward, *_ = env.step(action)
        assert observation in env.observation_space and np.isfinite(reward)


def test_odd_paths_actions_and_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(STORED / "2", tmp_path / "mes données")
    settings = {
        key: f"~/mes données/{name}"
        for key, name in (("world_model", "reproject"), ("policy", "policy"), ("tasks", "dataset"))
    }
    env, results = make(goals=1, **settings), []
    for action in (
        [0.25] * 8,
        np.full(8, 0.25),
        torch.full((8,), 0.25, requires_grad=True),
        torch.full((8,), 0.25).bfloat16(),
    ):
        env.reset(seed=0)
        results.append(env.step(action)[-1]["mje"])
    assert len(set(results)) == 1
    with pytest.raises(ValueError, match="Did you mean 'world_model'"):
        make(worldmodel="sim")
