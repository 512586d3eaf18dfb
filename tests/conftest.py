import os
import socket
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import gymnasium as gym
import gymnasium.utils.env_checker
import hypothesis
import numpy as np
import pytest
import torch
from official import save_vae

import lwm_gym  # noqa: F401 (registers the env)
from lwm_gym.cli.main import main
from lwm_gym.datasets.dataset import Dataset, Header
from lwm_gym.importers.replay import record_actor
from lwm_gym.loading.registry import WORLD_MODELS

hypothesis.settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
hypothesis.settings.load_profile("quick")
torch.set_num_threads(1)  # the tensors are small, and threads stall each other on a busy machine
os.environ["OMP_NUM_THREADS"] = "1"  # for the commands that tests start

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("LWM_SHARED_DIR", ROOT.parent / "shared"))


def third_party(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs third-party data that is not in the repository: {SHARED / name}")
    return SHARED / name


def make(**settings):
    return gym.make("LiftedEgo-v0", **{"device": "cpu", **settings})


def same(first, second):
    """Whether two nests of arrays, such as the results of `step`, are exactly equal."""
    return gym.utils.env_checker.data_equivalence(first, second, exact=True)


def play(env, agent, seed=0, options=None):
    """A whole episode's (action, observation, reward, info), starting with the reset's."""
    observation, info = env.reset(seed=seed, options=options)
    steps = [(np.zeros(0), observation, 0.0, info)]
    done = False
    while not done:
        action = agent.act(observation)
        observation, reward, done, _, info = env.step(action)
        steps.append((action, observation, reward, info))
    return steps


@pytest.fixture(params=["waypoint", "joint"])
def mode(request):
    return request.param


@pytest.fixture(scope="session")
def actor_data(tmp_path_factory):
    dataset = Dataset.create(tmp_path_factory.mktemp("actor"), Header())
    for number in range(3):
        record_actor(dataset, 5, number, 60, range(3))
    return dataset.folder


@pytest.fixture(scope="session")
def mocap(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mocap")
    with tarfile.open(third_party("mocap.tar.xz"), "r|xz") as archive:
        for member in archive:
            if member.isfile() and ("/train/" not in member.name or "cmu_12_01" in member.name):
                path = folder / Path(member.name).relative_to("mocap")
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    return folder


@pytest.fixture(scope="session")
def vae(tmp_path_factory):
    """A tiny stand-in for the real VAE, with random weights."""
    return save_vae(tmp_path_factory.mktemp("vae"))


@pytest.fixture(scope="session")
def encoder():
    """DINOv2-S, which photographs need."""
    try:
        return WORLD_MODELS.read("reproject-real").encoder
    except OSError as error:
        pytest.skip(f"needs a download: {error}")


@pytest.fixture(scope="session")
def footage(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("real")
    with tarfile.open(third_party("footage.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / "footage"


def lwm(*words):
    """Run a command. Each of `words` is a path, a number, or several words in a string."""
    main([part for word in words for part in (word.split() if isinstance(word, str) else [str(word)])])


def launch(*words):
    """Run a command in two CPU processes."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = f"-m accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port {port} -m lwm_gym"
    subprocess.run([sys.executable, *launcher.split(), *map(str, words), "--device", "cpu"], check=True, timeout=300)


def kill_when(ready, *words):
    """Start a command, and kill -9 it as soon as `ready()`."""
    with subprocess.Popen([sys.executable, "-m", "lwm_gym", *map(str, words)]) as process:
        while not ready():
            assert process.poll() is None, "the command ended before it could be killed"
            time.sleep(0.005)
        process.kill()
