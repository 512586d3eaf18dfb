"""From many rough guesses to the few cameras that best explain a goal image."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from ..body.camera import axes_looking
from ..body.poses import STANDING, mirror, pack, unpack
from ..body.skeleton import HEAD
from ..core.images import to_float
from ..world_models.reproject.depth import DepthModel
from ..world_models.reproject.keyframes import Keyframes
from ..world_models.reproject.memory import Memory
from .alignment import align, make_pyramid, make_target
from .registration import Cameras, Registration
from .sweep import sweep

SWEEP_CALLS = 32
"""The model calls that a sweep counts as."""
SMALL_PICTURE_CALLS = 0.25
"""What a warp or a drawing of 32 px or less counts as: the share that it has of a 64 px picture's pixels."""
_FINEST = 48  # pixels across, for the last steps
_MOST_KEYFRAMES = 8
_HEADINGS = 30
_PITCHES = (0.05, 0.3, 0.55)  # radians below the horizon


class Located(NamedTuple):
    """Where a goal image may have been taken, likeliest first."""

    cameras: Cameras
    evidence: Tensor  # (S,) as `Registration.evidence` gives it, less the doubt
    calls: int  # what finding them cost, in model calls
    guess: Cameras | None = None  # the one to go by, if the evidence is too weak for any of them


@torch.no_grad()
def locate(
    model: DepthModel, memory: Memory, goal: Tensor, here: Tensor, guesses: Cameras, doubt: Callable[[Tensor], Tensor]
) -> Located:
    """A uint8 `goal` (3, H, H) in `memory`, from `guesses` and from every place within reach of `here` (3,).

    `doubt` takes origins (S, 3) to the evidence (S,) that each loses for being an unlikely place to go. Blank walls
    and floors match in many places, and it settles which.
    """
    lens = memory.lens
    goal, log_depth = _with_depth(model, goal)
    swept = sweep(lens, memory.keyframes, goal, log_depth, here, count=12)
    turned = _turn_to_match(memory, goal)
    keyframes = _showing(memory, Cameras.join([swept, turned]))
    coarse, fine = (Registration(lens, keyframes, goal, log_depth, size) for size in (16, 32))

    def best(registration: Registration, cameras: Cameras, count: int) -> tuple[Cameras, Tensor]:
        evidence, rows = (registration.evidence(cameras) - doubt(cameras.origins)).topk(count)
        return cameras.rows(rows), evidence

    on_the_spot, _ = best(coarse, _look_round(here), count=4)
    guessed, _ = best(coarse, guesses, count=8)
    cameras = Cameras.join([swept, turned, on_the_spot, guessed])
    cameras, _ = best(coarse, coarse.refine(cameras, steps=6, slack=3), count=6)
    cameras, _ = best(fine, fine.refine(cameras, steps=5, slack=1.5), count=3)
    finest = Registration(lens, keyframes, *_with_depth(model, goal, cameras.axes[0]), _FINEST)
    cameras, evidence = best(finest, finest.refine(cameras, steps=4, slack=1), count=3)
    return Located(cameras, evidence, SWEEP_CALLS + _count_calls(coarse, fine, finest))


@torch.no_grad()
def relocate(model: DepthModel, memory: Memory, goal: Tensor, camera: Cameras) -> Located:
    """As `locate`, from one `camera` that is nearly right."""
    finest = Registration(memory.lens, _showing(memory, camera), *_with_depth(model, goal, camera.axes[0]), _FINEST)
    camera = finest.refine(finest.refine(camera, steps=4, slack=1.5), steps=3, slack=1)
    return Located(camera, finest.evidence(camera), 1 + _count_calls(finest))


def _count_calls(*registrations: Registration) -> int:
    return math.ceil(sum(one.comparisons * max(SMALL_PICTURE_CALLS, (one.size / 64) ** 2) for one in registrations))


def _with_depth(model: DepthModel, goal: Tensor, axes: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """A `goal` at the network's size in [0, 1], and its log depth (g, g), which the camera's `axes` (3, 3) improve."""
    goal = adaptive_avg_pool2d(to_float(goal), model.config.image_size)
    camera = model.config.camera
    position, rotations = unpack(STANDING.to(goal))
    if axes is not None:
        rotations[HEAD] = axes @ camera.mount(goal).T
    pose = pack(position, rotations)
    # The network errs differently on a picture and on its mirror image.
    both = model.estimate(torch.stack([goal, goal.flip(-1)]), torch.stack([pose, mirror(pose)]), camera.lens).log_depth
    return goal, (both[0] + both[1].flip(-1)) / 2


def _turn_to_match(memory: Memory, goal: Tensor) -> Cameras:
    """The newest keyframes' cameras, each turned on the spot to see most nearly what the `goal` shows."""
    recent = memory.keyframes.rows(slice(-4, None))
    turns = align(memory.lens, make_pyramid(to_float(recent.images)), make_target(memory.lens, goal[None])).turn
    return Cameras.at(recent.origins, recent.axes @ turns.mT)


def _look_round(here: Tensor) -> Cameras:
    """Cameras at `here` (3,) with no roll, at every heading and the usual pitches."""
    headings = torch.arange(_HEADINGS) * math.tau / _HEADINGS
    angles = torch.cartesian_prod(torch.zeros(1), torch.tensor(_PITCHES), headings).to(here)
    return Cameras.at(here.expand(len(angles), -1), axes_looking(angles))


def _showing(memory: Memory, cameras: Cameras) -> Keyframes:
    """The few keyframes that show most of what `cameras` see. The first cameras count most."""
    if len(memory.keyframes) <= _MOST_KEYFRAMES:
        return memory.keyframes
    chosen = memory.choose(cameras.origins, cameras.axes)
    rank = torch.arange(len(chosen), device=chosen.device)[:, None] + 4 * torch.arange(chosen.shape[1]).to(chosen)
    votes = chosen.flatten().bincount(1 / (2 + rank.flatten()), len(memory.keyframes))
    return memory.keyframes.rows(votes.topk(_MOST_KEYFRAMES).indices.tolist())
