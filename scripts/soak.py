"""Checks that memory stays flat: over extreme steps, a large search, more recordings, and more evaluation tasks."""

import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import psutil
import torch
import tyro

from lwm_agents import CEMAgent
from lwm_gym import joint_action
from lwm_gym.body.skeleton import DEFAULT_OFFSETS, FPS
from lwm_gym.core.processes import find_place
from lwm_gym.datasets.dataset import Dataset, Header, Labels
from lwm_gym.envs.lifted_ego import LiftedEgoEnv
from lwm_gym.evaluation.agents import AgentSpec
from lwm_gym.evaluation.harness import Evaluation, Setup
from lwm_gym.importers.replay import record_actor
from lwm_gym.report.comparison import write_report
from lwm_gym.speed.clocks import timed, watching
from lwm_gym.training.windows import Windows


def say(text: str) -> None:
    """Print `text` with the process's memory."""
    now = psutil.Process().memory_info().rss  # Linux
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # Linux
    print(f"{text}: {now / 1e9:.3f} GB now, {peak / 1e9:.3f} GB at the peak", flush=True)


def steps(folder: Path) -> None:
    """Extreme joint actions, in long episodes."""
    env = LiftedEgoEnv("joint", goals=4, goal_deadline=500)
    rng = np.random.default_rng(0)
    for step in range(10_000):
        if step % 2000 == 0:
            env.reset(seed=step)
        observation, reward, *_ = env.step(rng.choice([-1, -0.5, 0, 0.5, 1], 48))  # a pitch of 0.5 is gimbal lock
        assert observation in env.observation_space and np.isfinite(reward)
        if step + 1 in (1000, 10_000):
            say(f"{step + 1} extreme steps")


def walk(folder: Path) -> None:
    """One episode of 1,000 steps in circles, in which the memory is full and keeps changing."""
    for model in ("reproject", "peva-mini"):
        env = LiftedEgoEnv("joint", model, goals=2, goal_deadline=500)
        env.reset(seed=0)
        rng = np.random.default_rng(0)
        seconds = []
        for step in range(1, 1001):
            action = np.zeros(48)
            action[0] = 0.08
            action[5::3] = rng.normal(0.1, 0.1)
            seconds.append(timed(partial(env.step, joint_action(action)))[1])
            if step % 200 == 0:
                say(f"{model}, step {step}: {1000 * np.mean(seconds[-100:]):.1f} ms a step")


def search(folder: Path) -> None:
    """A usual search, and one of 64 times the samples."""
    env = LiftedEgoEnv()
    for samples in (64, 4096):
        CEMAgent(env, 0, samples=samples, iterations=2).act(env.reset(seed=0)[0])
        say(f"A search of {samples} samples")


def loader(folder: Path) -> None:
    """Recordings of 15 minutes at 224 px, as Nymeria's are. They are links to one file, to spare the disk."""
    record_actor(source := Dataset.create(folder / "source", Header()), 5, 0, 240, range(1))
    poses = next(iter(source.recordings.values())).read("poses").repeat(15, 1)
    dataset = Dataset.create(folder, Header(224))
    blank = torch.zeros(len(poses), 3, 224, 224, dtype=torch.uint8)
    dataset.add("0", Labels("clip", "actor", "home"), blank, poses, DEFAULT_OFFSETS)
    del blank
    for hours in (1, 10):
        for number in range(len(Dataset(folder).recordings), hours * 3600 * FPS // len(poses)):
            dataset.path_of(str(number)).hardlink_to(dataset.path_of("0"))
        clock = time.perf_counter()
        rng = np.random.default_rng(0)
        windows = Windows([folder], 8, 1, crop=0.75)
        opened = time.perf_counter()
        for _ in range(20):
            windows.sample(rng.random(32), 4)
        say(f"{hours} h: opened in {opened - clock:.1f} s, {20 * 32 / (time.perf_counter() - opened):.0f} windows/s")


def evaluation(folder: Path) -> None:
    """Evaluations of more and more tasks."""
    dataset = Dataset.create(folder / "tasks", Header())
    for number in range(16):
        record_actor(dataset, 5, number, 240, range(200))
    for agent, count in (("random", 128), ("random", 1280), ("cem", 32)):
        specs = [AgentSpec.parse(agent, "waypoint")]
        run = Evaluation(folder / f"{agent}-{count}", Setup(str(dataset.folder)), specs, count, find_place("auto"))
        with watching(LiftedEgoEnv, "step") as steps:
            seconds = timed(partial(run.run, lambda _: None))[1]
        runs = run.collect()
        write_report(run.results, runs, lambda _: folder / "no video")
        acting = sum(episode.seconds for episode in runs[0])
        stepping = sum(steps)
        rest = seconds - acting - stepping
        say(f"{count} tasks of {agent}: {acting:.1f} s in the agent, {stepping:.1f} s in env.step, {rest:.2f} s else")


def main(check: Literal["steps", "walk", "search", "loader", "evaluation"], /) -> None:
    """Each needs a process of its own, because the peak never falls."""
    checks: list[Callable[[Path], None]] = [steps, walk, search, loader, evaluation]
    with TemporaryDirectory() as folder:
        next(function for function in checks if function.__name__ == check)(Path(folder))


if __name__ == "__main__":
    tyro.cli(main)
