"""Trains PPO or SAC with Stable-Baselines3. Writes `model.zip` and each episode's return, in `monitor.csv`."""

from pathlib import Path
from typing import Any, Literal

import tyro
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecMonitor

from lwm_gym.sb3 import LiftedEgoVecEnv

ENVS = 16
BUFFER = 12_000  # transitions of 148 kB: 1.8 GB


def main(
    out: Path,
    algorithm: Literal["ppo", "sac"] = "ppo",
    action_mode: Literal["waypoint", "joint"] = "waypoint",
    frames: int = 98_304,
    world_model: str = "peva-mini",
    tasks: str | None = None,
    seed: int = 0,
) -> None:
    """The reward is the drop in MJE over one goal. `frames` counts the same in both modes."""
    out.mkdir(parents=True)
    settings = {"action_mode": action_mode, "world_model": world_model, "tasks": tasks}
    env = VecMonitor(LiftedEgoVecEnv(ENVS, goals=1, reward="pose", cost="pixel", **settings), str(out))
    step_frames = 8 if action_mode == "waypoint" else 1
    shared: dict[str, Any] = {"seed": seed, "verbose": 1}
    network = {"features_extractor_kwargs": {"cnn_output_dim": 32}}
    if algorithm == "ppo":
        # SB3's spread of 1 would put most waypoints outside the image, and turn each joint half a circle a frame.
        spread = {"log_std_init": -1.6 if action_mode == "waypoint" else -3.5}
        updates: dict[str, Any] = {
            "n_steps": 128 // step_frames,
            "n_epochs": 4,
            "learning_rate": 5e-4,
            "target_kl": 0.1,
        }
        model: PPO | SAC = PPO("MultiInputPolicy", env, policy_kwargs=network | spread, **updates, **shared)
    else:
        model = SAC("MultiInputPolicy", env, buffer_size=BUFFER, batch_size=64, policy_kwargs=network, **shared)
    model.learn(frames // step_frames).save(out / "model")


if __name__ == "__main__":
    tyro.cli(main)
