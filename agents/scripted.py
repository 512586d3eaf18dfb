"""An oracle that is given the hidden poses. It shows that a task can be solved, and what a perfect score is."""

from typing import Any

import gymnasium as gym
import numpy as np

from lwm_gym import joint_action
from lwm_gym.body.poses import action_between, integrate
from lwm_gym.envs.observations import Observation
from lwm_gym.envs.unwrapping import unwrap

from .base import Agent


class ScriptedAgent(Agent):
    """Steers to the next pose of the task's reference motion. It reads its env, so it acts for that env alone."""

    oracle = True

    def __init__(self, env: gym.Env[Any, Any], seed: int | None = None) -> None:
        super().__init__(env, seed)
        if self.action_mode != "joint":
            raise ValueError("no waypoints replay a motion exactly; use action_mode='joint', as in scripted@joint")

    def plan(self, observation: Observation) -> np.ndarray:
        env = unwrap(self.env)
        task = env.task
        frame = env.episode_state.frames_elapsed
        if not task.advances_on_arrival:  # where a deadline is later than the horizon, it waits at each goal
            goal, spent = divmod(frame, env.deadline)
            horizon = env.task_shape.horizon
            frame = goal * horizon + min(spent, horizon - 1)
        if not (len(task.actions) and task.goal_poses.isfinite().all()):
            raise ValueError("this task has no reference motion to follow; use a suite, or a dataset's tasks")
        target = integrate(task.poses[-1], task.actions[: frame + 1])[-1]
        return joint_action(action_between(env.episode_state.pose, target))[None]
