"""How much of a planner's result comes from the goal image, and how near it puts the hands that the image shows."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import tyro

from lwm_agents import Agent, RefineAgent, UnconditionedAgent
from lwm_gym import LiftedEgoEnv
from lwm_gym.body.kinematics import joint_positions
from lwm_gym.body.skeleton import LEFT_HAND, RIGHT_HAND
from lwm_gym.body.success import hands_in_view


def play(env: LiftedEgoEnv, agent: Agent, number: int, goal_image: np.ndarray | None = None) -> float:
    """The final MJE on a task of one goal, whose image the agent may be shown another in place of."""
    observation, info = env.reset(seed=number, options={"task": number})
    agent.reset(number)
    while env.episode_state.frames_left:
        shown = observation if goal_image is None else observation | {"goal_image": goal_image}
        observation, *_, info = env.step(agent.act(shown))
    return float(info["mje"])


def main(tasks: Path, /, count: int = 128) -> None:
    """`tasks` is a benchmark folder. The simulator steps the env, and `RefineAgent` plans in `peva-mini`."""
    env = LiftedEgoEnv("joint", "sim", tasks=tasks, goals=1, planning_model="peva-mini", device="cpu")
    refine = RefineAgent(env)
    blind = UnconditionedAgent(env)
    figures: dict[str, list[float]] = defaultdict(list)
    for number in range(count):
        error = play(env, refine, number)
        goal = env.task.goal_poses[0]
        misses = (joint_positions(env.episode_state.pose) - joint_positions(goal)).norm(dim=1)[[RIGHT_HAND, LEFT_HAND]]
        figures["Hands that the goal shows"] += misses[hands_in_view(env.camera, goal)].tolist()
        figures["With its own goal image"].append(error)
        found = refine.found
        ignoring = play(env, blind, number)
        figures["The policy, ignoring the goal"].append(ignoring)
        if not found:
            figures["Where it found no goal, less the policy's"].append(error - ignoring)
        other = env.reset(options={"task": (number + count // 2) % count})[0]["goal_image"]
        figures["With another task's goal image"].append(play(env, refine, number, other))
    for name, values in figures.items():
        print(f"{name}: mean {np.mean(values):.3f} m, median {np.median(values):.3f}, of {len(values)}")


if __name__ == "__main__":
    tyro.cli(main)
