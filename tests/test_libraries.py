"""What other libraries expect of an env: Python's errors, stackable `info`, forks and read-only installs."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import ROOT, lwm, make, play

from lwm_agents import RandomAgent
from lwm_gym import check_world_model, imagine
from lwm_gym.body.camera import Camera
from lwm_gym.sb3 import LiftedEgoVecEnv
from lwm_gym.speed.clocks import timed


@pytest.mark.parametrize("build", [make, partial(gym.make_vec, "LiftedEgo-v0", 2), LiftedEgoVecEnv])
def test_an_unknown_keyword_is_pythons_type_error(build):
    with pytest.raises(TypeError, match="got an unexpected keyword argument 'frameskip'"):
        build(frameskip=1)
    with pytest.raises(ValueError, match="Did you mean 'goals'"):
        build(goal=1)


def layout(info):
    return {key: (type(value), np.shape(value), np.asarray(value).dtype) for key, value in info.items()}


@pytest.mark.parametrize("start", ["actor", "dataset", "pictures"])
def test_reset_and_step_give_info_of_one_layout(mode, start, actor_data):
    tasks = actor_data if start == "dataset" else None
    env = make(action_mode=mode, world_model="reproject", goals=2, goal_deadline=1, tasks=tasks)
    options = dict.fromkeys(["image", "goal_image"], np.zeros((64, 64, 3))) if start == "pictures" else None
    steps = play(env, RandomAgent(env, 0), options=options)
    first, *others = (info for *_, info in steps)
    assert others and all(layout(info) == layout(first) for info in others)
    assert not first["joint_actions"].any()
    imagined = imagine(env, 2, frames_per_step=3 if mode == "joint" else None)
    first = imagined.reset(options={"observation": steps[0][1]})[1]
    assert layout(imagined.step(np.zeros(imagined.action_space.shape))[-1]) == layout(first)


def run_python(code, folder, **variables):
    """In a new process, whose workers end with it even if they hang."""
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, cwd=folder, env=os.environ | variables, start_new_session=True) as process:
        try:
            assert process.wait(timeout=400) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


FORKS = """
import gymnasium as gym, numpy as np, torch
from stable_baselines3.common.vec_env import SubprocVecEnv

torch.set_num_threads(2)
torch.ones(2**22).exp().sum()  # starts the pool of threads that a fork lacks

def check(envs):
    envs.reset()
    assert np.isfinite(envs.step(np.zeros((1, 8), np.float32))[1]).all()
    envs.close()
    assert torch.get_num_threads() == 2

make = lambda: gym.make("lwm_gym:LiftedEgo-v0", device="cpu")
check(SubprocVecEnv([make], "fork"))  # only the worker imports the package
check(gym.make_vec("lwm_gym:LiftedEgo-v0", 1, "async", {"context": "fork"}, device="cpu"))
env = make()
env.reset()
check(SubprocVecEnv([lambda: env], "fork"))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_forked_workers_run_when_torch_has_several_threads(tmp_path):
    run_python(FORKS, tmp_path, OMP_NUM_THREADS="2")


READ_ONLY = """
import os, gymnasium as gym, torch

torch.set_default_dtype(torch.float64)
with torch.inference_mode(), torch.device("meta"):  # this process also shows that a first import withstands these
    env = gym.make("lwm_gym:LiftedEgo-v0", device="cpu", goals=1)
    observation = env.reset(seed=0)[0]

import lwm_gym
assert lwm_gym.__file__.startswith(os.getcwd())
plans = torch.zeros(1, 8, requires_grad=True)
lwm_gym.Scorer(env, observation)(plans).backward()
assert plans.grad.any()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_the_env_runs_where_no_cache_can_be_written(tmp_path):
    """Files stand where the folders would go, which stops root too."""
    install = shutil.copytree(ROOT / "lwm_gym", tmp_path / "lwm_gym", ignore=shutil.ignore_patterns("__pycache__"))
    for package in list(install.rglob("__init__.py")):
        package.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    (shared := tmp_path / "tmp").mkdir()
    run_python(READ_ONLY, tmp_path, HOME=str(home), XDG_CACHE_HOME=str(home), NUMBA_CACHE_DIR="", TMPDIR=str(shared))
    assert not list(tmp_path.rglob("*.nb[ci]"))


def test_the_clock_waits_for_the_device_in_use(monkeypatch):
    events = []
    monkeypatch.setattr(torch.accelerator, "synchronize", events.append)
    second = torch.device("cuda:1")
    timed(lambda: events.append("work"), second)
    assert events == [second, "work", second]


@pytest.mark.parametrize(
    ("weights", "device", "expected"),
    [("parameter", None, "meta"), ("buffer", None, "meta"), (None, "meta", "meta"), (None, "auto", "cpu")],
)
def test_check_world_model_feeds_a_model_on_its_device(weights, device, expected, monkeypatch):
    """The meta device stands in for a GPU. It holds no values, so the model stops at its inputs."""

    class Model(torch.nn.Module):
        image_size = 64
        context_frames = 1
        camera = Camera()

        def predict(self, context, actions, noise, fidelity):
            raise InterruptedError({tensor.device.type for tensor in (*context.tensors(), actions)})

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    model = Model()
    if weights:
        getattr(model, f"register_{weights}")("scale", torch.nn.Parameter(torch.ones(1, device="meta")))
    with pytest.raises(InterruptedError) as stopped:
        check_world_model(model, device)
    assert stopped.value.args == ({expected},)


def test_bench_runs_in_bfloat16(capsys):
    lwm("bench --precision bfloat16 --only peva plan --size S/2 --steps 2 --context-frames 1 --samples 1")
    assert "peva_k1" in capsys.readouterr().out
