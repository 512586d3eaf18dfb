"""Connects the search loop to an env, through a `Lookahead` alone."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from lwm_gym import joint_action
from lwm_gym.body.waypoints import MASKED, NAMES
from lwm_gym.core.errors import check_choice, check_count
from lwm_gym.core.prior import Prior
from lwm_gym.core.protocols import Fidelity
from lwm_gym.core.records import Iterate
from lwm_gym.envs.lookahead import GRADIENT_CALLS, MAX_CANDIDATES, Lookahead, Outlook
from lwm_gym.envs.observations import Observation
from lwm_gym.envs.unwrapping import unwrap
from lwm_gym.loading.parts import CostLike, WorldModelLike
from lwm_gym.objectives.rotation import RotationCost
from lwm_gym.planning.guide import LOCATING_CALLS, Course, Guide
from lwm_gym.policy.lifting import Lifting

from .base import Agent
from .caution import USUAL_CAUTION, Caution
from .search import Iteration, leaders, search

_LEAST_POPULATION = 4  # below which a search gives up iterations, and not candidates, for the calls of locating


class SearchAgent(Agent):
    """Plans up to the goal's deadline, with `samples` × `iterations` × `repeats` model calls.

    A subclass writes `update`, and may change the belief that the search starts from in `begin`.

    With the default cost, a model that has depth and a budget of `LOCATING_CALLS`, it first locates the goal. It then
    plans 8 frames at a time, by the distance from where the way there leads, with the calls that are left.

    Args:
        repeats: Rollouts per candidate, whose costs are averaged, for models that are noisy.
        replan_every: Env steps before planning again, warm-started from the rest of the plan. By default, never.
        world_model: The model to plan in, if not the env's. It remembers what the agent observes in an episode.
        cost: What to minimise, if not the env's cost.
        fidelity: How carefully that model predicts. By default "fast", unless the model asks for another.
        caution: How much dearer a plan is for each metre that it ends from standing still and from carrying on.
        common_noise: Whether an iteration's candidates share their random numbers.
        waypoints: The only ones to search, as in "pelvis+head". The others stay masked.
        search_mode: The action mode to search in, if not the env's. "waypoint" can drive a joint-mode env, which
            then executes exactly the joint actions of the best candidate.
        locate: Set it to False to compare pictures alone, in any model.
        head_policy: The policy that completes a body from where the goal's head is. It has `goal="head"`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int | None = None,
        *,
        samples: int = 64,
        iterations: int = 6,
        repeats: int = 1,
        replan_every: int | None = None,
        world_model: WorldModelLike | None = None,
        cost: CostLike | None = None,
        fidelity: Fidelity | None = None,
        search_mode: str | None = None,
        caution: float | None = None,
        common_noise: bool = False,
        waypoints: str | Sequence[str] | None = None,
        locate: bool = True,
        head_policy: str | Path = "head-mini",
    ) -> None:
        super().__init__(env, seed, replan_every=replan_every)
        check_count("samples", samples, 1, MAX_CANDIDATES)
        check_count("iterations", iterations, 1, 1000)
        check_count("repeats", repeats, 1, 1000)
        self.samples = samples
        self.iterations = iterations
        self.repeats = repeats
        self.lookahead = Lookahead(
            env,
            action_mode=search_mode,
            world_model=world_model,
            cost=cost,
            fidelity=fidelity,
            common_noise=common_noise,
        )
        dynamics = self.lookahead.dynamics
        self.search_mode = self.lookahead.action_mode
        self.oracle = dynamics.world_model.oracle
        self.trained_on = dynamics.world_model.trained_on | dynamics.objective.trained_on
        self._unused = _left_out(waypoints, dynamics.lifting)
        if caution is None:
            caution = USUAL_CAUTION if dynamics.lifting.waypoint_size else 0
        self._caution = Caution(caution, len(unwrap(env).policy.prior.mean))
        if (self.search_mode, self.action_mode) == ("joint", "waypoint"):
            raise ValueError("a waypoint-mode env cannot execute joint actions; make it with action_mode='joint'")
        self.trace: list[Iteration] = []
        """The last plan's iterations."""
        self.population = samples
        """The candidates an iteration of the present search, which are fewer if locating took some of the calls."""
        self.found: bool | None = None
        """Whether the last plan located the goal; None if it did not try."""
        self._guide = None
        # Only the default cost has a stand-in. Any other is one that the user wants minimised.
        suits = self.follows_courses or type(dynamics.objective) is RotationCost
        if locate and suits and samples * iterations >= LOCATING_CALLS:
            self._guide = Guide.make(env, self.lookahead, head_policy, self.follows_courses)
        if self._guide:
            self.trained_on |= self._guide.trained_on

    @property
    def follows_courses(self) -> bool:
        """Whether it executes a guide's joint actions as they are, in place of searching for the nearest plan."""
        return False

    def reset(self, seed: int | None = None) -> None:
        super().reset(seed)
        self._courses: dict[int, tuple[Tensor, Course]] = {}  # each row's last goal image, and the course to it

    def begin(self, prior: Prior) -> Prior:
        """The first belief, from the action space's prior over whole plans (steps, A)."""
        return prior

    @abstractmethod
    def update(self, belief: Prior, candidates: np.ndarray, costs: np.ndarray) -> Prior:
        """The next belief, from candidates (N, steps, A) and their finite costs (N,), best first."""

    def notice(self, observation: Observation) -> None:
        self.remember(self.lookahead, observation)
        if self._guide and self._guide.survey:
            self.remember(self._guide.survey, observation)

    def plan(self, observation: Observation) -> np.ndarray:
        outlook = self.remember(self.lookahead, observation)
        if self.search_mode != self.action_mode:
            self.check_whole_actions(outlook)
        return self.search_along(outlook, self.ask_guide(observation, outlook), self.iterations)

    def ask_guide(self, observation: Observation, outlook: Outlook) -> Course:
        """The way to the goal, or to look for it. It is empty if the agent does not locate."""
        if not (guide := self._guide):
            return Course()
        goal = outlook.moment.goal_image
        last_goal, earlier = self._courses.get(self._row, (goal, Course()))
        surveyed = self.remember(guide.survey, observation) if guide.survey else outlook
        if outlook.moment.frames_elapsed == 0:
            earlier = Course()
        elif not last_goal.equal(goal):
            earlier = earlier.for_next_goal()
        course = guide.course(outlook, surveyed, earlier, self.rng)
        self._courses[self._row] = (goal, course)
        self.model_calls += course.calls
        self.found = course.found
        return course

    def search_along(self, outlook: Outlook, course: Course, iterations: int) -> np.ndarray:
        """Env actions (steps, A) that follow `course`; or without one, whose last picture is most like the goal's."""
        self.population = self.samples - math.ceil(course.calls / self.iterations)
        if self.population < (fewest := min(self.samples, _LEAST_POPULATION)):
            self.population = fewest
            iterations = max(1, iterations - math.ceil(course.calls / fewest))
        if self._guide and course.motion is not None:
            outlook = self._guide.aim(outlook, course.motion)
        lifted = self.search_mode != self.action_mode
        self._caution.begin(self.lookahead, outlook, self.draw_seed(), needed=course.motion is None)
        belief = self.begin(self.lookahead.prior(outlook))
        if self.unused_plan is not None and not lifted:
            kept = self.unused_plan[: len(belief.mean)]
            belief = replace(belief, mean=np.concatenate([kept, belief.mean[len(kept) :]]))
        motions = []

        def cost(plans: Tensor) -> Tensor:
            costs, joint_actions = self.score(outlook, self._masked(plans), self.search_mode)
            if lifted:
                motions.append(joint_actions)
            return costs

        self.trace = self.minimise(cost, belief, self.population, iterations)
        self.iterates = []
        for iteration, (number, row, least) in zip(self.trace, leaders(self.trace), strict=True):
            # A mean averages out the noise of pictures. The located cost has none, so its cheapest plan is the best.
            plan = iteration.belief.mean if course.motion is None else self.trace[number].candidates[row]
            plan = joint_action(motions[number][row]) if lifted else self._masked(torch.from_numpy(plan)).numpy()
            self.iterates.append(Iterate(plan, least))
        return self.iterates[-1].plan

    def minimise(
        self, cost: Callable[[Tensor], Tensor], belief: Prior, samples: int, iterations: int
    ) -> list[Iteration]:
        """The trace of a search from `belief`, where `cost` takes plans (N, steps, A) to (N,)."""

        def score(candidates: np.ndarray) -> np.ndarray:
            return cost(torch.from_numpy(candidates)).numpy()

        return search(score, self.update, belief, samples, iterations, self.rng)

    def check_whole_actions(self, outlook: Outlook) -> None:
        """Raise a ValueError unless waypoint actions fill the time that is left."""
        frames_left = outlook.moment.frames_left
        frames_per_step = self.lookahead.dynamics.lifting.frames
        if frames_left % frames_per_step:
            raise ValueError(
                f"a waypoint action lasts {frames_per_step} frames, but {frames_left} are left; "
                "make goal_deadline and replan_every multiples of that"
            )

    def score(self, outlook: Outlook, plans: Tensor, action_mode: str) -> tuple[Tensor, np.ndarray]:
        """Plans (N, steps, A) -> their mean costs (N,), and the last rollout's joint actions (N, T, 48)."""
        repeats = [self.lookahead.score(outlook, plans, self.draw_seed(), action_mode) for _ in range(self.repeats)]
        self.model_calls += len(plans) * self.repeats * (GRADIENT_CALLS if plans.requires_grad else 1)
        trajectory = repeats[-1].trajectory
        costs = torch.stack([scored.costs.cpu().double() for scored in repeats]).mean(0)
        return self._caution.adjust(costs, trajectory.poses[:, -1]), trajectory.joint_actions.detach().cpu().numpy()

    def _masked(self, plans: Tensor) -> Tensor:
        return plans.masked_fill(torch.from_numpy(self._unused), MASKED)


def _left_out(waypoints: str | Sequence[str] | None, lifting: Lifting) -> np.ndarray:
    """(A,) bool: the action's values that belong to other waypoints than these."""
    size = len(lifting.prior.mean)
    if waypoints is None:
        return np.zeros(size, bool)
    names = waypoints.split("+") if isinstance(waypoints, str) else list(waypoints)
    for name in names:
        check_choice("waypoint", name, NAMES)
    if size not in (8, 12):
        raise ValueError("`waypoints` needs a search over a policy's four waypoints; leave it out")
    return np.repeat([name not in names for name in NAMES], size // 4)
