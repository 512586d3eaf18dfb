"""Times a step of the native vector env against `SyncVectorEnv`, in both action modes."""

import time

import gymnasium as gym
import numpy as np
import tyro


def main(num_envs: int = 64, world_model: str = "peva-mini") -> None:
    """Print the speed-up in each mode."""
    for mode, steps in (("waypoint", 2), ("joint", 8)):
        seconds = []
        for kind in ("sync", "vector_entry_point"):
            envs = gym.make_vec("lwm_gym:LiftedEgo-v0", num_envs, kind, action_mode=mode, world_model=world_model)
            actions = np.random.default_rng(0).normal(0, 0.05, (steps + 1, *np.shape(envs.action_space.sample())))
            envs.reset(seed=0)
            envs.step(actions[0])  # warm up
            clock = time.perf_counter()
            for batch in actions[1:]:
                envs.step(batch)
            seconds.append((time.perf_counter() - clock) / steps)
        print(f"{mode}: sync {seconds[0]:.2f} s, native {seconds[1]:.2f} s a step, {seconds[0] / seconds[1]:.1f}×")


if __name__ == "__main__":
    tyro.cli(main)
