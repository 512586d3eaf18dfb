"""Works out where a goal image was taken, and has the planning model check the way there."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from ..body.poses import integrate
from ..core.torch_defaults import torch_defaults
from ..envs.lookahead import Lookahead, Outlook
from ..envs.unwrapping import unwrap
from ..loading.registry import HEAD_POLICIES, WORLD_MODELS
from ..locating.registration import Cameras
from ..objectives.base import NoCost
from ..objectives.located import LocatedCost
from ..policy.model import Policy
from ..world_models.reproject.model import Remembering, Reproject
from .exploring import explore, scan
from .finding import Finder
from .trial import Trial

LOCATING_CALLS = 384
"""The least budget with which a planner locates the goal."""
_GUESSES = 64  # motions of the policy, from whose ends the goal's camera is sought
_PROBES = 16  # of those, rolled out to learn what the cost makes of ordinary motions
_CLEARLY_BETTER = 0.8  # times the cost of standing still and of carrying on
_VETO = 1.5  # times the dearest probe's cost
_ROUNDING = 0.01


class Course(NamedTuple):
    """What a `Guide` makes of one moment."""

    cost: float = math.inf  # of where the whole way ends, in the planning model
    motion: Tensor | None = None  # (T, 48) joint actions to follow before asking again; None if it has no advice
    found: bool | None = None  # whether it leads to the goal; None for a cost that is not least at the goal image
    camera: Cameras | None = None  # the goal's, if it was found
    calls: int = 0
    is_distant: bool = False  # whether the goal was set more than one motion ahead, or the one before was never found
    onward: Tensor | None = None  # (T, 48) after a glance, the poses of the rest of the motion that it interrupted

    def for_next_goal(self) -> "Course":
        """What still holds when another goal is set."""
        return Course(is_distant=self.found is False)


class Guide:
    """Gives courses for the outlooks of `lookahead`. A `survey` keeps the keyframes, if that one's model does not.

    If a course `is_followed` frame by frame, and not just aimed at, it can look round. If it `glances` too, and finds
    no goal with one motion left, it spends half of that on looking to either side.
    """

    def __init__(
        self, lookahead: Lookahead, survey: Lookahead | None, head_policy: Policy, is_followed: bool, glances: bool
    ) -> None:
        self._lookahead = lookahead
        self._head_policy = head_policy
        self._is_followed = is_followed
        self._glances = glances
        self.survey = survey
        self.trained_on = head_policy.trained_on | (survey or lookahead).dynamics.world_model.trained_on

    @classmethod
    @torch_defaults()
    def make(
        cls,
        env: gym.Env[Any, Any],
        lookahead: Lookahead,
        head_policy: str | Path = "head-mini",
        is_followed: bool = False,
    ) -> "Guide | None":
        """None if the planning model has no depth, its cost reads no pictures, or the policies' motions differ."""
        real = unwrap(env)
        model = lookahead.dynamics.world_model
        # The simulator knows the room, but not the depth of a goal image, so it takes that from the bundled network.
        depth = WORLD_MODELS.load("reproject", real.runtime) if model.oracle else model.depth_model
        if depth is None or not lookahead.dynamics.objective.needs_pictures:
            return None
        policy = HEAD_POLICIES.load(head_policy, real.runtime)
        if policy.config.goal != "head" or policy.config.output != "actions":
            raise ValueError(f"{head_policy} is no head policy; train one with `lwm train policy --model.goal head`")
        if policy.frames != real.policy.frames:
            return None
        survey = None
        if not (isinstance(model, Remembering) and real.task_shape.image_size == model.image_size):
            surveyor = Reproject(model.with_camera(real.task_shape.camera).depth_model or depth)
            survey = Lookahead(env, world_model=surveyor, cost=NoCost())
        # An env that is itself a learned model would only make up what a glance shows.
        return cls(lookahead, survey, policy, is_followed, is_followed and real.dynamics.world_model.oracle)

    @property
    def frames(self) -> int:
        """The length of a course, unless the deadline comes sooner."""
        return self._head_policy.frames

    @torch_defaults(grad=False)
    def course(self, outlook: Outlook, surveyed: Outlook, earlier: Course, rng: np.random.Generator) -> Course:
        """`surveyed` is the survey's outlook, or else `outlook` again. `earlier` is the last course, if any."""
        model = (self.survey or self._lookahead).dynamics.world_model
        assert isinstance(model, Remembering)
        is_distant = earlier.is_distant or outlook.moment.frames_left > self.frames
        seed = int(rng.integers(2**62))
        finder = Finder(model, surveyed.situation.state, self._head_policy, outlook.moment, is_distant, seed)
        trial = Trial(self._lookahead, outlook, rng)
        if earlier.camera and (finding := finder.confirm(earlier.camera)):  # the planning model has passed it already
            course = Course(*trial.cheapest(finding.paths), found=True, camera=finding.camera)
        else:
            course = self._seek(finder, trial, earlier.onward)
        self._lookahead.count_calls(finder.calls)
        motion = None if course.motion is None else course.motion[: self.frames]
        return course._replace(motion=motion, calls=trial.calls + finder.calls, is_distant=is_distant)

    def _seek(self, finder: Finder, trial: Trial, onward: Tensor | None) -> Course:
        guesses = trial.guess(_PROBES if finder.is_distant else _GUESSES)
        # The first two probes stand still and carry on. Costs are counted from that of the goal image itself.
        least = trial.cost_of_goal()
        probed = trial.costs(torch.cat([torch.zeros_like(guesses[:1]), guesses[: _PROBES - 1]])) - least
        if not (probed.min() >= -_ROUNDING * probed.median() and probed.median() > 0):
            return Course()
        ordinary = integrate(trial.pose, guesses)
        onward = ordinary[0] if onward is None else onward
        expected = trial.pose if finder.is_distant else onward[-1:]
        if finding := finder.find(torch.cat([expected, ordinary[1:, -1]])):
            # Weak evidence must be borne out by the planning model; strong evidence need only not be contradicted.
            trusted = finding.is_sure or finder.is_distant or finder.moment.frames_left < self.frames
            limit = least + float(_VETO * probed.max() if trusted else _CLEARLY_BETTER * probed[:2].min())
            cost, motion = trial.cheapest(finding.paths)
            if cost <= limit:
                return Course(cost, motion, found=True, camera=finding.camera)
        return self._look_further(finder, trial, onward)

    def _look_further(self, finder: Finder, trial: Trial, onward: Tensor) -> Course:
        """For a goal that was not found. `onward` (T, 48) are the poses of carrying on."""
        frames_left = finder.moment.frames_left
        glances = self._glances and frames_left == self.frames
        half = self.frames // 2
        if finder.is_distant and frames_left >= self.frames:
            path = explore(self._head_policy, finder.camera, finder.moment, finder.memory, self._is_followed)
            if not glances:
                return Course(*trial.cheapest([path]), found=False)
            outward = path[1 : self.frames : 2]
            # If this shows nothing either, it was as likely the wrong way as the right one.
            return Course(*trial.cheapest([outward]), found=False, onward=torch.cat([outward[:-1].flip(0), trial.pose]))
        if glances:
            return Course(*trial.cheapest([scan(onward[:half], half)]), found=False, onward=onward[half:])
        if (guess := finder.guess()) is not None:  # a photograph that matches nothing would mislead a search
            return Course(*trial.cheapest([guess]), found=False)
        if frames_left < self.frames:
            return Course(*trial.cheapest([onward]), found=False)
        return Course(found=False)

    def aim(self, outlook: Outlook, motion: Tensor) -> Outlook:
        """`outlook` for plans as long as `motion` (T, 48), which are scored by how near its end they come."""
        state = outlook.situation.state
        camera = self._lookahead.dynamics.world_model.camera
        score = LocatedCost().aim(camera, integrate(state.pose, motion[None])[:, -1], state.offsets)
        moment = outlook.moment._replace(frames_left=len(motion))
        return replace(outlook, moment=moment, situation=replace(outlook.situation, score=score))
