"""`lwm rl`: train an agent by reinforcement learning, or export any agent's episodes."""

import warnings
from pathlib import Path
from typing import Annotated, Literal

import tyro

from ..core.errors import check_count, needs_extra
from ..core.processes import find_place
from ..evaluation.agents import AgentSpec
from ..evaluation.harness import Setup, choose_tasks
from ..tasks.choice import find_suite
from ..tasks.suites import SPLIT_HOMES
from .console import progress_bar, results

_SETUP = Setup()
_HOMES = 256  # as many as stay built, so that a reset lays out none


def train(
    out: Path,
    minutes: float = 10,
    tasks: str = "walk",
    action_mode: Literal["waypoint", "joint"] = "waypoint",
    world_model: str = "sim",
    algorithm: Literal["PPO", "SAC"] = "PPO",
    num_envs: int = 32,
    seed: int = 0,
    device: str = "auto",
) -> None:
    """Train a Stable-Baselines3 agent on the pose reward.

    Args:
        out: A new folder, for model.zip and each episode's return in monitor.csv.
        minutes: Of wall time.
        tasks: A suite, whose training tasks it takes in 256 homes; errands; or a dataset folder.
        action_mode: What the agent's actions are.
        world_model: What steps the envs.
        algorithm: SAC stores 12,000 transitions, which take 1.8 GB.
        num_envs: Stepped together.
        seed: Of the network, the exploration and the tasks.
        device: Where the envs and the agent run.
    """
    if not 0 < minutes < 1e6:
        raise ValueError(f"minutes must be above 0, got {minutes}")
    check_count("seed", seed, 0, 2**31)
    if (out := out.expanduser()).exists() and any(out.iterdir()):
        raise ValueError(f"{out} is not empty; use a new folder")
    with needs_extra("sb3"):
        from ..rl.learning import learn
        from ..sb3 import LiftedEgoVecEnv
    homes = SPLIT_HOMES["train"][:_HOMES] if find_suite(tasks) else "unseen"
    settings = {"action_mode": action_mode, "world_model": world_model, "tasks": tasks, "homes": homes}
    envs = LiftedEgoVecEnv(num_envs, reward="pose", device=device, **settings)
    out.mkdir(parents=True, exist_ok=True)
    with progress_bar() as progress:
        bar = progress.add_task("Seconds of training", total=round(60 * minutes))
        steps = learn(
            envs, algorithm, 60 * minutes, seed, out, lambda spent: progress.update(bar, completed=int(spent))
        )
    agent = f"sb3@{action_mode},path={out / 'model.zip'},algorithm={algorithm}"
    results.print(f"{steps} env steps. To compare it, give `lwm eval` the agent {agent}", soft_wrap=True)


def export(
    dataset_id: str,
    /,
    agent: str = "refine@joint",
    num_tasks: int | None = None,
    setup: Annotated[Setup, tyro.conf.arg(name="")] = _SETUP,
    device: str = "auto",
) -> None:
    """Save an agent's episodes as a Minari dataset, with every frame, executed joint action and error.

    Args:
        dataset_id: Such as lwm/walk-v0. It goes to MINARI_DATASETS_PATH, by default ~/.minari/datasets.
        agent: As for `lwm eval`.
        num_tasks: An episode each. By default 128, or a suite's 256.
        device: Where to run.
    """
    with needs_extra("minari"):
        from ..rl.offline import play_frames, write_dataset
    check_count("seed", setup.seed, 0, 2**62)
    spec = AgentSpec.parse(agent, "waypoint")
    env = setup.make_env(spec.action_mode, find_place(device))
    actor = spec.build(env)
    with progress_bar() as progress, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="minari")  # it asks for an author and a link, which only the user has
        numbers = progress.track(choose_tasks(env, num_tasks), description="Playing")
        episodes = (play_frames(env, actor, number, setup.seed) for number in numbers)
        dataset = write_dataset(dataset_id, env, episodes, algorithm_name=agent, description=f"lwm-gym: {setup}")
    results.print(f"{dataset_id}: {dataset.total_episodes} episodes, {dataset.total_steps} frames", soft_wrap=True)


COMMANDS = {"train": train, "export": export}
