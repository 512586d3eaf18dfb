"""One visitor's episode: the waypoints that they have placed, and the steps that they can undo."""

import copy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from lwm_agents import CEMAgent

from ..envs.actions import waypoint_action
from ..envs.lifted_ego import LiftedEgoEnv
from ..envs.observations import MAX_DEADLINE
from ..envs.progress import Progress
from ..loading.parts import load_world_model
from ..viz.overlay import to_picture, with_waypoints
from ..viz.panel import draw_panels
from ..viz.video import writing_video

SIZE = 448
"""Pixels across the picture that is clicked."""


class Session:
    def __init__(self, seed: int, **settings: Any) -> None:
        self.env = LiftedEgoEnv(goals=1, goal_deadline=MAX_DEADLINE // 2, **settings)
        if self.env.action_space.shape != (8,):
            raise ValueError("a click gives no depth; pass a policy that takes 2-D waypoints")
        self._scratch = TemporaryDirectory()
        self.restart(seed)

    def restart(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        self.env.reset(seed=seed, options=options)
        self._earlier: list[Progress] = []
        self.clear()

    def clear(self) -> None:
        self.waypoints = waypoint_action().reshape(4, 2)

    def place(self, leaf: int, x: float, y: float) -> None:
        """`x` and `y` are pixels in `view`."""
        self.waypoints[leaf] = (x + 0.5) / SIZE - 0.5, ((y + 0.5) / SIZE - 0.5) * self.env.task.camera.crop

    def use_model(self, name: str) -> None:
        """The episode goes on from where it is."""
        shape = self.env.task_shape
        model = load_world_model(name, self.env.runtime).at_size(shape.image_size)
        if (model.camera, model.image_size) != (shape.camera, shape.image_size):
            raise ValueError(f"{name} has another camera or image size; start again with --world-model {name}")
        dynamics = replace(self.env.dynamics, world_model=model)
        self.env.progress.switch(dynamics)
        self.env.dynamics = dynamics

    def roll_out(self) -> None:
        if self.env.progress.frames_left == 0:
            raise ValueError("this episode is as long as it can be; undo a step, or start a new task")
        before = copy.copy(self.env.progress)
        self.env.step(self.waypoints.ravel())
        self._earlier.append(before)
        self.clear()

    def undo(self) -> None:
        if not self._earlier:
            raise ValueError("there is no step to undo")
        self.waypoints = np.array(self.env.progress.shot.waypoints)
        self.env.progress = self._earlier.pop()
        if self.env.progress.dynamics is not self.env.dynamics:
            self.env.progress.switch(self.env.dynamics)

    def plan(self) -> list[tuple[np.ndarray, float]]:
        """Sets the waypoints by CEM. Returns each iteration's picture and lowest cost."""
        agent, one_step = CEMAgent(self.env, seed=0), np.array([self.env.policy.frames], np.float32)
        self.waypoints = agent.act(self.env.progress.observation() | {"frames_left": one_step}).reshape(4, 2)
        return [(self.view(iteration.candidates), float(iteration.costs.min())) for iteration in agent.trace]

    def view(self, candidates: np.ndarray | None = None) -> np.ndarray:
        """The current frame (SIZE, SIZE, 3), with the waypoints or else with `candidates` (N, ..., 8)."""
        picture, crop = to_picture(self.env.progress.context.images[0, -1], SIZE), self.env.task.camera.crop
        points = torch.tensor(self.waypoints if candidates is None else candidates).view(-1, 4, 2)
        return np.array(with_waypoints(picture, points, 9 if candidates is None else 3, crop))

    def goal(self) -> np.ndarray:
        return np.array(to_picture(self.env.progress.goal_image, SIZE))

    def panel(self, frame: int) -> np.ndarray:
        """Frame number `frame`, from 1, of the last step."""
        shot = self.env.progress.shot
        return draw_panels(shot._replace(poses=shot.poses[:frame]), first=-1)[0]

    def status(self) -> str:
        info = self.env.progress.info()
        error = f" MJE {info['mje']:.2f} m, from {info['initial_mje']:.2f} m." if "mje" in info else ""
        return f"Step {len(self._earlier)}. Cost {info['cost']:.3f}.{error}"

    def video(self) -> Path:
        with writing_video(path := Path(self._scratch.name, "episode.mp4"), 4) as write:
            for progress in (*self._earlier, self.env.progress):
                for panel in draw_panels(progress.shot):
                    write(panel)
        return path
