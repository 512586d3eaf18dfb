"""The best planner here: it finds where the goal image was taken, or else samples and corrects the winner."""

import math
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from lwm_gym import joint_action
from lwm_gym.body.poses import actions_along, integrate
from lwm_gym.body.waypoints import MASKED
from lwm_gym.core.errors import check_count
from lwm_gym.core.images import resize, to_float
from lwm_gym.core.prior import Prior
from lwm_gym.core.records import Iterate
from lwm_gym.core.torch_defaults import torch_defaults
from lwm_gym.envs.lookahead import Lookahead, Outlook
from lwm_gym.envs.observations import Observation
from lwm_gym.envs.unwrapping import unwrap
from lwm_gym.loading.registry import HEAD_POLICIES, WORLD_MODELS
from lwm_gym.objectives.base import NoCost
from lwm_gym.policy.lifting import JOINT_UNITS
from lwm_gym.world_models.reproject.model import Reproject

from .caution import USUAL_CAUTION
from .cem import CEMAgent
from .correction import SPREAD, STANDING_STILL, correct
from .finding import Finder
from .motions import glance, is_at_rest
from .search import leaders, search

LOCATING_CALLS = 384
"""The least budget with which it locates the goal. That takes up to 240 calls, and the rest is for sampling."""
_GUESSES = 64  # motions of the policy, from whose ends the goal's camera is sought
_PROBES = 16  # of those, rolled out to learn what the cost makes of ordinary motions
_CLEARLY_BETTER = 0.8  # times the cost of standing still and of carrying on
_VETO = 1.5  # times the dearest probe's cost
_ROUNDING = 0.01


class RefineAgent(CEMAgent):
    """Locates the goal image in what it has seen, walks there, and places the hands as the image shows them.

    The planning model scores the motions that this proposes, and may reject them. Where it has not found the goal, it
    looks round and explores while there is time, and for its last motion it samples.

    Locating needs a joint-mode env, a model with depth, a cost that is least at the goal image, and `samples` ×
    `iterations` of at least `LOCATING_CALLS`. Sampling searches waypoints, and spends the last `refinements`
    iterations on correcting where the best motion ends and looks, if the env takes joint actions.

    Args:
        locate: Set it to False to search by sampling in any model.
        head_policy: The policy that completes a motion from where the head should end. It has `goal="head"`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int | None = None,
        *,
        refinements: int | None = None,
        locate: bool = True,
        head_policy: str | Path = "head-mini",
        **search: Any,
    ) -> None:
        super().__init__(env, seed, **{"search_mode": "waypoint", "caution": USUAL_CAUTION, **search})
        self.refinements = self.iterations // 3 if refinements is None else refinements
        check_count("refinements", self.refinements, 0, self.iterations - 1)
        self.found: bool | None = None
        """Whether the last plan located the goal; None if it did not try."""
        self._survey: Lookahead | None = None
        affordable = self.samples * self.iterations >= LOCATING_CALLS
        if locate and affordable and (self.search_mode, self.action_mode) == ("waypoint", "joint"):
            self._prepare_locating(head_policy)

    @torch_defaults()
    def _prepare_locating(self, head_policy: str | Path) -> None:
        runtime = unwrap(self.env).runtime
        dynamics = self.lookahead.dynamics
        model = dynamics.world_model.with_camera(unwrap(self.env).task_shape.camera)
        # The simulator knows the room, but not the depth of a goal image, so it takes that from the bundled network.
        depth = WORLD_MODELS.load("reproject", runtime) if model.oracle else model.depth_model
        if depth is None or not dynamics.objective.needs_pictures:
            return
        policy = HEAD_POLICIES.load(head_policy, runtime)
        if policy.config.goal != "head" or policy.config.output != "actions":
            raise ValueError(f"{head_policy} is no head policy; train one with `lwm train policy --model.goal head`")
        if policy.frames == dynamics.lifting.frames:
            self._head_policy = policy
            self._survey = Lookahead(self.env, world_model=Reproject(depth), cost=NoCost())
            # An env that is itself a learned model would only make up what a glance shows.
            self._sees_the_room = unwrap(self.env).dynamics.world_model.oracle
            self.trained_on |= depth.trained_on | policy.trained_on

    def notice(self, observation: Observation) -> None:
        super().notice(observation)
        if self._survey:
            self.remember(self._survey, observation)

    def plan(self, observation: Observation) -> np.ndarray:
        outlook = self.remember(self.lookahead, observation)
        calls_before = self.model_calls
        if self._survey:
            if 2 * outlook.moment.frames_left != self.lookahead.dynamics.lifting.frames:  # as after a glance
                self.check_whole_actions(outlook)
            if (plan := self._plan_by_locating(outlook, self.remember(self._survey, observation))) is not None:
                return plan
        samples = self.samples - math.ceil((self.model_calls - calls_before) / self.iterations)
        refinements = self.refinements if self.action_mode == "joint" else 0
        plan = self.search_plan(outlook, samples, self.iterations - refinements)
        return self._correct(outlook, plan, samples, refinements) if refinements else plan

    @torch_defaults(grad=False)
    def _plan_by_locating(self, outlook: Outlook, survey: Outlook) -> np.ndarray | None:
        """At most one waypoint action's worth of joint actions; or None, if sampling is the better way."""
        self.found = None
        surveyor = self._survey.dynamics.world_model if self._survey else None
        assert isinstance(surveyor, Reproject)
        finder = Finder(surveyor, self._head_policy)
        pose = outlook.situation.state.pose
        lifting = self.lookahead.dynamics.lifting
        waypoints = torch.from_numpy(lifting.prior.sample(self.rng, _GUESSES)).clamp(-1, 1)
        waypoints[0] = MASKED
        guesses = self.lookahead.lift(outlook, waypoints, self.draw_seed())
        # The first two probes stand still and carry on. Costs are counted from that of the goal image itself.
        probes = torch.cat([torch.zeros_like(guesses[:1]), guesses[: _PROBES - 1]])
        least = self._cost_of_goal(outlook)
        probed = self._costs(outlook, probes) - least
        if not (probed.min() >= -_ROUNDING * probed.median() and probed.median() > 0):
            return None
        paths, is_sure, calls = finder.find(survey, integrate(pose, guesses)[:, -1], self.draw_seed())
        self.model_calls += calls
        self.lookahead.count_calls(calls)
        frames_left = outlook.moment.frames_left
        if frames_left > lifting.frames and not paths:
            self.found = False
            return self._follow(*self._cheapest(outlook, [finder.explore(survey)]))
        # Weak evidence must be borne out by the planning model; strong evidence need only not be contradicted.
        trusted = is_sure or frames_left != lifting.frames
        limit = least + float(_VETO * probed.max() if trusted else _CLEARLY_BETTER * probed[:2].min())
        cost, motion = self._cheapest(outlook, paths)
        self.found = cost <= limit
        if self.found:
            return self._follow(cost, motion)
        if frames_left < lifting.frames or finder.is_real:  # a photograph that matches nothing would mislead a search
            return self._follow(*self._cheapest(outlook, [integrate(pose, guesses[:1])[0]]))
        if frames_left == lifting.frames and self._sees_the_room and is_at_rest(outlook.moment.context):
            return self._follow(*self._cheapest(outlook, [glance(pose[0], frames_left // 2)]))
        return None

    def _cheapest(self, outlook: Outlook, paths: list[Tensor]) -> tuple[float, Tensor]:
        """The cost and the joint actions (T, 48) of the best of `paths`, each hurried if it is longer than the time."""
        pose = outlook.situation.state.pose
        best = (math.inf, pose[:0])
        for path in paths:
            stride = math.ceil(len(path) / outlook.moment.frames_left)
            motion = actions_along(torch.cat([pose, path[stride - 1 :: stride]]))
            best = min(best, (float(self._costs(outlook, motion[None])), motion), key=lambda scored: scored[0])
        return best

    def _follow(self, cost: float, motion: Tensor) -> np.ndarray:
        """The env actions for as much of `motion` (T, 48) as is followed before planning again."""
        plan = joint_action(motion[: self.lookahead.dynamics.lifting.frames].cpu().numpy())
        self.trace = []
        self.iterates = [Iterate(plan, cost)]
        return plan

    def _costs(self, outlook: Outlook, motions: Tensor) -> Tensor:
        """(N,): of joint actions (N, T, 48) in metres and radians, in the planning model."""
        plans = torch.from_numpy(joint_action(motions.cpu().numpy())).clamp(-1, 1)
        self.model_calls += len(plans)
        return self.lookahead.score(outlook, plans, self.draw_seed(), "joint").costs.cpu()

    def _cost_of_goal(self, outlook: Outlook) -> float:
        """The cost of seeing the goal image itself."""
        model = self.lookahead.dynamics.world_model
        picture = resize(to_float(outlook.moment.goal_image[None, None]), model.image_size)
        return float(outlook.situation.score.final(model.stay(outlook.situation.state).showing(picture)))

    def _correct(self, outlook: Outlook, actions: np.ndarray, samples: int, iterations: int) -> np.ndarray:
        """Standing still is always a candidate, and the best candidate is returned as it was scored."""
        pose = outlook.moment.context.poses[0, -1].cpu()
        plan = torch.from_numpy(actions * JOINT_UNITS).float()

        def motions(corrections: np.ndarray) -> np.ndarray:
            return joint_action(correct(pose, plan, torch.from_numpy(corrections).float()))

        def score(corrections: np.ndarray) -> np.ndarray:
            return self.score(outlook, torch.from_numpy(motions(corrections)).clamp(-1, 1), "joint")[0].numpy()

        belief = Prior(0 * SPREAD, SPREAD, seeds=STANDING_STILL[None])
        trace = search(score, self.update, belief, samples, iterations, self.rng)
        self.trace += trace
        best = leaders(trace)
        plans = motions(np.stack([trace[number].candidates[row] for number, row, _ in best]))
        self.iterates = [*self.iterates, *(Iterate(plan, cost) for plan, (*_, cost) in zip(plans, best, strict=True))]
        return plans[-1]
