"""One visitor's episode: the waypoints that they have placed, and the steps that they can undo."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..envs.actions import waypoint_action
from ..envs.dynamics import Dynamics, choose_fidelity
from ..envs.lifted_ego import LiftedEgoEnv
from ..envs.observations import MAX_DEADLINE
from ..loading.parts import WorldModelLike, load_world_model
from ..tasks.choice import find_suite
from ..tasks.suites import SUITES
from .search import Watcher, search_waypoints
from .steps import SIZE, Step, draw_view

_DOT_RADIUS = 9


class Session:
    """An env with one goal and a far deadline. `settings` are the env's. A method that raises changes nothing."""

    def __init__(self, seed: int, world_model: WorldModelLike = "peva-mini", **settings: Any) -> None:
        suite = find_suite(settings.get("tasks"))
        if suite and suite.goals > 1:
            playable = ", ".join(name for name, other in SUITES.items() if other.goals == 1)
            raise ValueError(f"the page shows one goal, and this suite has {suite.goals}; choose one of {playable}")
        self.env = LiftedEgoEnv(world_model=world_model, goals=1, goal_deadline=MAX_DEADLINE // 2, **settings)
        if self.env.action_space.shape != (8,):
            raise ValueError("the page places four 2-D waypoints; pass a policy that takes those 8 values")
        self.world_model = str(world_model) if isinstance(world_model, str | Path) else type(world_model).__name__
        """The name of the model that makes the next step."""
        self._fidelity = settings.get("fidelity")
        self._dynamics = {self.world_model: self.env.dynamics}
        self.new_task(seed)

    def new_task(self, seed: int | None = None) -> None:
        """Begin an episode on the next task, or on the one that `seed` chooses."""
        self.env.reset(seed=seed)
        self._begin("From the task (recorded)" if self.env.task.home is None else "From the task (simulated)")

    def use_pictures(self, start: Image.Image, goal: Image.Image) -> None:
        """Begin an episode on the visitor's own pictures."""
        if self.env.dynamics.world_model.oracle:
            raise ValueError(f"{self.world_model} draws only simulated homes; choose another world model first")
        self.env.reset(options={"image": start, "goal_image": goal})
        self._begin("Your picture")

    def clear(self) -> None:
        """Mask all four waypoints."""
        self.waypoints = waypoint_action().reshape(4, 2)

    def place(self, leaf: int, x: float, y: float) -> None:
        """Set waypoint number `leaf` to a pixel of `view`."""
        self.waypoints[leaf] = (x + 0.5) / SIZE - 0.5, ((y + 0.5) / SIZE - 0.5) * self.env.task.camera.crop

    def view(self) -> np.ndarray:
        """The current frame (SIZE, SIZE, 3), with the waypoints."""
        return draw_view(self.steps[-1], self.waypoints, _DOT_RADIUS)

    def use_model(self, name: str) -> None:
        """Go on from here in another world model."""
        if name not in self._dynamics:
            self._dynamics[name] = self._load(name)
        dynamics = self._dynamics[name].with_camera(self.env.camera)
        if dynamics.world_model.oracle and self.env.task.home is None:
            raise ValueError(f"{name} draws only simulated homes, and this episode is not in one")
        self.env.episode_state = self.env.episode_state.under(dynamics)
        self.env.dynamics = dynamics
        self.world_model = name

    def roll_out(self) -> None:
        """Take a step to the waypoints."""
        self._check_time_left()
        with self.env.watch():  # so that every frame is made
            *_, info = self.env.step(self.waypoints.ravel())
        last = self.steps[-1]
        source = f"Drawn by {self.world_model}"
        collision = info.get("contact") or info.get("collision")  # a model can report contact in an unknown room
        episode_state = copy.copy(self.env.episode_state)
        # The env notes waypoints only for a policy that declares them, which one in the short form cannot.
        episode_state.shot = episode_state.shot._replace(waypoints=torch.tensor(self.waypoints))
        self.steps.append(Step(episode_state, source, last.source, last.goal_source, collision))
        self.clear()

    def undo(self) -> None:
        """Take the last step back, and restore its waypoints. The world model stays as it is."""
        if len(self.steps) == 1:
            raise ValueError("there is no step to undo")
        self.env.episode_state = self.steps[-2].episode_state.under(self.env.dynamics)
        self.waypoints = np.asarray(self.steps.pop().episode_state.shot.waypoints).copy()

    def plan(self, watch: Watcher) -> None:
        """Set the waypoints by a search in the current world model."""
        self._check_time_left()
        self.waypoints = search_waypoints(self.env, watch)

    def _begin(self, source: str) -> None:
        self.steps = [Step(self.env.episode_state, source, source, source)]
        self.clear()

    def _check_time_left(self) -> None:
        if self.env.episode_state.frames_left == 0:
            raise ValueError("this episode has ended; undo a step, or start a new task")

    def _load(self, name: str) -> Dynamics:
        shape = self.env.task_shape
        model = load_world_model(name, self.env.runtime).at_size(shape.image_size)
        if (model.camera, model.image_size) != (shape.camera, shape.image_size):
            raise ValueError(
                f"{name} has another camera or image size than {self.world_model}; "
                f"to use it, run lwm play --world-model {name}"
            )
        fidelity = choose_fidelity(self._fidelity, model, "standard")
        return replace(self.env.dynamics.with_camera(shape.camera), world_model=model, fidelity=fidelity)
