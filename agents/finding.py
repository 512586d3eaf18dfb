"""Plans that end at the camera of the goal image, or that go looking for it. Poses are in the episode frame."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lwm_gym.body.kinematics import head_frame
from lwm_gym.body.poses import rotate
from lwm_gym.core.images import to_float
from lwm_gym.envs.lookahead import Outlook
from lwm_gym.locating.hands import place_arms
from lwm_gym.locating.locate import SMALL_PICTURE_CALLS, locate
from lwm_gym.locating.matching import locate_by_matching
from lwm_gym.locating.registration import Cameras
from lwm_gym.locating.routes import Routes
from lwm_gym.policy.model import Policy
from lwm_gym.world_models.reproject.memory import Memory
from lwm_gym.world_models.reproject.model import Reproject

from .motions import end_in, move_head, turn_on_the_spot, yaw_matrix
from .walking import walk

_LEAST_EVIDENCE = 0.08
_LEAST_WITH_TIME = 0.12  # where there is time to look round, there is no need to guess
_EVIDENCE_A_METRE = 1.2  # of detour, above which the evidence is strong
_DOUBT = 0.04  # evidence lost per square metre of detour, when the goal is only one motion away
_LEVEL = 0.9  # share of the best camera's evidence, from which another is as good
_SAME_PLACE = 0.05  # metres between cameras that are one answer
_NEARBY = 1.0  # metres within which a view counts as taken from here
_WIDEST_GAP = math.radians(150)  # between the headings seen from here, above which it is worth looking round
_PROMISING = 0.3  # likeness to the goal's colours, at which a place is worth a visit before a look round
_HALF_VIEW = math.radians(50)


class Finding(NamedTuple):
    """What came of a search for the goal's camera."""

    paths: list[Tensor]  # poses (frames, 48) to each camera that is credible, if any is
    is_sure: bool  # whether the evidence for the best camera is strong, for how far from the usual it lies
    calls: int


class Finder:
    """Reads the `Outlook`s of a `Reproject` model."""

    def __init__(self, model: Reproject, policy: Policy) -> None:
        self._depth = model.depth_model
        self._camera = model.camera
        self._policy = policy
        self.is_real = bool(self._depth.config.encoder)
        """Whether it reads pictures as photographs, through an encoder."""

    def find(self, outlook: Outlook, guesses: Tensor, seed: int) -> Finding:
        """From the poses `guesses` (N, 48), which are where the body might well end. The first carries on."""
        context = outlook.moment.context
        offsets = context.offsets[0]
        memory: Memory = outlook.situation.state.latent[0]
        here = self._camera.extrinsics(context.path[0, -1], offsets)[0]
        guessed = Cameras.at(*self._camera.extrinsics(guesses, offsets))
        motions = self._motions_left(outlook)

        def detours(origins: Tensor) -> Tensor:
            """(S,) metres from the way that carrying on would take."""
            way = guessed.origins[0] - here
            shares = ((origins - here) @ way / (way @ way + 1e-6)).clamp(0, 1)
            return (origins - here - shares[:, None] * way).norm(dim=1)

        def doubt(origins: Tensor) -> Tensor:
            return _DOUBT * detours(origins).square() * (motions == 1)

        search = locate_by_matching if self.is_real else locate
        cameras, evidence, calls = search(self._depth, memory, outlook.moment.goal_image, here, guessed, doubt)
        needed = _LEAST_WITH_TIME if motions > 1 or self.is_real else _LEAST_EVIDENCE
        credible = (evidence > needed) & (evidence >= _LEVEL * evidence[0])
        credible &= ~(torch.cdist(cameras.origins, cameras.origins) < _SAME_PLACE).tril(-1).any(1)
        paths = []
        for origin, camera_axes in zip(cameras.origins[credible], cameras.axes[credible], strict=True):
            axes = camera_axes @ self._camera.mount(origin).T
            place = origin - rotate(axes, origin.new_tensor(self._camera.position))
            paths.append(self._walk(outlook, place, axes, motions))
        if paths and len(paths[0]) == self._policy.frames and not self.is_real:  # only simulated arms are recognised
            goal = to_float(outlook.moment.goal_image)
            arms = place_arms(self._camera, paths[0][-1], offsets, goal, torch.Generator().manual_seed(seed))
            paths[0] = end_in(paths[0][None], arms.pose[None])[0]
            calls += math.ceil(SMALL_PICTURE_CALLS * arms.renders)
        is_sure = self.is_real or evidence[0] > _EVIDENCE_A_METRE * detours(cameras.origins)[0]
        return Finding(paths, bool(is_sure), calls)

    def explore(self, outlook: Outlook) -> Tensor:
        """Poses (frames, 48) that show more of the home: a walk to a promising place, or first a look round."""
        context = outlook.moment.context
        pose = context.path[0, -1]
        keyframes = outlook.situation.state.latent[0].keyframes
        forward = self._camera.extrinsics(pose, context.offsets[0])[1][:, 2]
        nearby = keyframes.axes[(keyframes.origins[:, :2] - pose[:2]).norm(dim=1) < _NEARBY, :, 2]
        headings = (torch.atan2(nearby[:, 1], nearby[:, 0]) - torch.atan2(forward[1], forward[0])) % math.tau
        headings = torch.cat([headings, headings.new_tensor([0, math.tau])]).sort().values
        gap, first = headings.diff().max(0)
        routes = Routes(keyframes, pose[:2].cpu().numpy())
        place, likeness = routes.promising_place(to_float(outlook.moment.goal_image))
        if gap > _WIDEST_GAP and likeness < _PROMISING:
            leftward = float(headings[first + 1]) - 2 * _HALF_VIEW
            rightward = float(headings[first]) + 2 * _HALF_VIEW - math.tau
            turn = min(leftward, rightward, key=abs)
            return turn_on_the_spot(pose, torch.linspace(0, turn, self._policy.frames + 1)[1:])
        route = routes.to(place)
        heading = route[-1] - route[max(0, len(route) - 6)]
        height = head_frame(pose, context.offsets[0])[2]
        axes = yaw_matrix(pose.new_tensor(math.atan2(heading[1], heading[0])))
        motions = self._motions_left(outlook)
        return walk(self._policy, context, route, pose.new_tensor([*route[-1], height]), axes, motions)

    def _motions_left(self, outlook: Outlook) -> int:
        """The head policy's motions until the deadline. The last may have to be hurried."""
        return math.ceil(outlook.moment.frames_left / self._policy.frames)

    def _walk(self, outlook: Outlook, place: Tensor, axes: Tensor, motions: int) -> Tensor:
        """With time for only one motion, the goal is near, so there is no route to find."""
        context = outlook.moment.context
        if motions == 1:
            return move_head(self._policy, context, place[None], axes[None])[0]
        routes = Routes(outlook.situation.state.latent[0].keyframes, context.odometry[0, :2].cpu().numpy())
        return walk(self._policy, context, routes.to(place[:2].cpu().numpy()), place, axes, motions)
