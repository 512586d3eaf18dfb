"""Trains PPO or SAC for a given time."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecEnv, VecMonitor

from ..core.storage import replacing
from .features import GoalFeatures

Algorithm = Literal["PPO", "SAC"]
_BATCH = 512  # env steps between PPO's updates
_BUFFER = 12_000  # transitions of 148 kB: 1.8 GB


def learn(
    envs: VecEnv, algorithm: Algorithm, seconds: float, seed: int, out: Path, report: Callable[[float], None]
) -> int:
    """Write `model.zip` and `monitor.csv` to `out`, even if interrupted. Returns the env steps taken."""
    monitored = VecMonitor(envs, str(out))
    start = time.monotonic()

    def rate(_: float) -> float:
        """It falls with the clock, since the number of steps is not known ahead."""
        return 6e-4 * max(0.05, 1 - (time.monotonic() - start) / seconds)

    def in_time(*_: Any) -> bool:
        report(spent := time.monotonic() - start)
        return spent < seconds

    network: dict[str, Any] = {"features_extractor_class": GoalFeatures}
    shared: dict[str, Any] = {"seed": seed, "learning_rate": rate, "device": envs.get_attr("device", 0)[0]}
    model: PPO | SAC
    if algorithm == "PPO":
        # SB3's spread of 1 would put most waypoints outside the image, and turn each joint half a circle a frame.
        network["log_std_init"] = -1.6 if envs.get_attr("action_mode", 0) == ["waypoint"] else -3.5
        updates: dict[str, Any] = {"n_steps": max(2, _BATCH // envs.num_envs), "batch_size": 128, "n_epochs": 3}
        model = PPO("MultiInputPolicy", monitored, policy_kwargs=network, target_kl=0.1, **updates, **shared)
    else:
        model = SAC("MultiInputPolicy", monitored, buffer_size=_BUFFER, batch_size=128, policy_kwargs=network, **shared)
    try:
        model.learn(2**40, in_time)
    finally:
        model.learning_rate = model.lr_schedule = 6e-4  # type: ignore[assignment]  # or this clock would be saved
        with replacing(out / "model.zip") as scratch:
            model.save(scratch, exclude=["lr_schedule"])
        monitored.close()
    return model.num_timesteps
