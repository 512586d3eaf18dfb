"""Times one env in a process of its own, and prints a number. It runs as a script, under any release's package."""

import json
import sys
import time
from typing import Any

_SEED = 4000


def rate(name: str, count: int, seconds: float, settings: dict[str, Any]) -> float:
    """Env steps a second, under random actions and with the resets. A `count` of 0 is a single env."""
    import gymnasium as gym

    env: Any = gym.make_vec(name, count, **settings) if count else gym.make(name, **settings)
    env.action_space.seed(_SEED)
    env.reset(seed=0)
    env.step(env.action_space.sample())  # which compiles and caches
    steps = 0
    start = time.perf_counter()
    while (spent := time.perf_counter() - start) < seconds:  # whole episodes, so that each has its reset
        env.reset(seed=None if steps else _SEED)
        ended = False
        while not ended:
            _, _, terminated, truncated, _ = env.step(env.action_space.sample())
            ended = (terminated | truncated).any() if count else terminated or truncated
            steps += max(count, 1)
    return steps / spent


if __name__ == "__main__":
    print(rate(*json.loads(sys.argv[1])))
