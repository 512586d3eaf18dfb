"""Paths that end at the camera of the goal image. Poses are in the episode frame."""

import math
from typing import NamedTuple

import roma
import torch
from torch import Tensor

from ..body.camera import Camera
from ..body.poses import rotate, yaw_matrix
from ..core.images import to_float
from ..core.records import Context
from ..envs.observations import Moment
from ..locating.hands import place_arms
from ..locating.locate import SMALL_PICTURE_CALLS, Located, locate, relocate
from ..locating.matching import locate_by_matching
from ..locating.registration import Cameras, is_distinct
from ..locating.routes import Routes
from ..policy.model import Policy
from ..policy.motions import end_in, move_head, stand_under
from ..world_models.base import State
from ..world_models.reproject.model import Remembering
from .walking import walk

_LEAST_EVIDENCE = 0.06
_LEAST_FROM_AFAR = 0.14  # a goal that may be anywhere has more chances to match by luck
_LEAST_ON_PHOTOGRAPHS = 0.12
_EVIDENCE_A_METRE = 1.2  # of detour, above which the evidence is strong
_DOUBT = 0.04  # evidence lost per square metre of detour, with one motion left; a quarter for a distant goal
_LEVEL = 0.9  # share of the best camera's evidence, from which another is as good
_SAME_PLACE = 0.05  # metres between cameras that are one answer
_CONFIRMED = 0.3  # evidence with which a camera that was found before needs no new search
_RECENT = 3  # frames over which a real camera's speed is taken
_SLOWING = 0.6  # the share of that speed that it keeps, on average
_LONGEST_TURN = 1.5  # radians


class Finding(NamedTuple):
    """Where the goal image was taken."""

    paths: list[Tensor]  # poses (frames, 48) to each camera that is credible
    camera: Cameras  # the best
    is_sure: bool  # whether the evidence for it is strong, for how far from the usual it lies


def carry_on(camera: Camera, context: Context, frames: int) -> Cameras:
    """Where a real camera will be in so many `frames`, if it moves and turns much as it has been.

    The policy would go by the body, which for footage is only completed from the camera.
    """
    origins, axes = camera.extrinsics(context.last(_RECENT + 1).path[0], context.offsets[0])
    way = (origins[-1] - origins[0]) * _SLOWING * frames / _RECENT
    turn = roma.rotmat_to_rotvec(axes[-1] @ axes[0].T)[2] * frames / _RECENT
    return Cameras.at(origins[-1:] + way, yaw_matrix(turn.clamp(-_LONGEST_TURN, _LONGEST_TURN)) @ axes[-1:])


class Finder:
    """Seeks one `moment`'s goal in what `model` remembers at `state`.

    A goal that `is_distant` may be anywhere, so it needs a route. How the body is moving says nothing of its place or
    its posture, which is taken to be one of rest.
    """

    def __init__(
        self, model: Remembering, state: State, policy: Policy, moment: Moment, is_distant: bool, seed: int
    ) -> None:
        self._depth = model.depth_model
        self._policy = policy
        self.is_distant = is_distant
        self._seed = seed
        self._motions = math.ceil(moment.frames_left / policy.frames)  # the last may have to be hurried
        self.camera = model.camera
        self.memory = model.memories(state)[0]
        self.moment = moment
        self.is_real = bool(self._depth.config.encoder)
        """Whether it reads pictures as photographs, through an encoder."""
        self.calls = 0
        """What its work so far counts as, in model calls."""
        self._guess: Cameras | None = None

    def find(self, guesses: Tensor) -> Finding | None:
        """From the poses `guesses` (N, 48), which are where the body might well end. The first carries on."""
        context = self.moment.context
        here = self.camera.extrinsics(context.path[0, -1], context.offsets[0])[0]
        guessed = Cameras.at(*self.camera.extrinsics(guesses, context.offsets[0]))
        if self.is_real and not self.is_distant:
            guessed = Cameras.join([carry_on(self.camera, context, self.moment.frames_left), guessed])

        def detours(origins: Tensor) -> Tensor:
            """(S,) metres from the way that carrying on would take."""
            way = guessed.origins[0] - here
            shares = ((origins - here) @ way / (way @ way + 1e-6)).clamp(0, 1)
            return (origins - here - shares[:, None] * way).norm(dim=1)

        def doubt(origins: Tensor) -> Tensor:
            return _DOUBT * detours(origins).square() * (self._motions == 1) / (4 if self.is_distant else 1)

        search = locate_by_matching if self.is_real else locate
        located = search(self._depth, self.memory, self.moment.goal_image, here, guessed, doubt)
        self._guess = located.guess
        needed = _LEAST_ON_PHOTOGRAPHS if self.is_real else _LEAST_FROM_AFAR if self.is_distant else _LEAST_EVIDENCE
        is_sure = self.is_real or located.evidence[0] > _EVIDENCE_A_METRE * detours(located.cameras.origins)[0]
        return self._accept(located, needed, bool(is_sure))

    def guess(self) -> Tensor | None:
        """Poses (frames, 48) to the likeliest camera, for when `find` has found none. Only photographs give one."""
        return self._guess and self._walk(self._guess.origins[0], self._guess.axes[0])

    def confirm(self, camera: Cameras) -> Finding | None:
        """Refines a `camera` that was found before, if what has been seen since bears it out."""
        if self.is_real:
            return None
        return self._accept(relocate(self._depth, self.memory, self.moment.goal_image, camera), _CONFIRMED, True)

    def _accept(self, located: Located, needed: float, is_sure: bool) -> Finding | None:
        cameras, evidence, calls, _ = located
        self.calls += calls
        credible = (evidence > needed) & (evidence >= _LEVEL * evidence[0])
        credible &= is_distinct(torch.cdist(cameras.origins, cameras.origins), _SAME_PLACE)
        paths = [self._walk(*camera) for camera in zip(cameras.origins[credible], cameras.axes[credible], strict=True)]
        if not paths:
            return None
        if len(paths[0]) == self._policy.frames and not self.is_real:  # only simulated arms are recognised
            goal = to_float(self.moment.goal_image)
            offsets = self.moment.context.offsets[0]
            arms = place_arms(self.camera, paths[0][-1], offsets, goal, torch.Generator().manual_seed(self._seed))
            paths[0] = end_in(paths[0][None], arms.pose[None])[0]
            self.calls += math.ceil(SMALL_PICTURE_CALLS * arms.renders)
        return Finding(paths, cameras.rows(slice(1)), is_sure)

    def _walk(self, origin: Tensor, camera_axes: Tensor) -> Tensor:
        context = self.moment.context
        axes = camera_axes @ self.camera.mount(origin).T
        place = origin - rotate(axes, origin.new_tensor(self.camera.position))
        if not self.is_distant:
            return move_head(self._policy, context, place[None], axes[None])[0]
        routes = Routes(self.memory.keyframes, context.odometry[0, :2].cpu().numpy())
        path = walk(self._policy, context, routes.to(place[:2].cpu().numpy()), place, axes, self._motions)
        frames = self._policy.frames
        return torch.cat(
            [path[:-frames], end_in(path[None, -frames:], stand_under(self._policy, context, place, axes))[0]]
        )
