"""Pairs of a predicted frame and a goal image, with the true distance between the bodies, as a search meets them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from ..body.camera import Camera
from ..body.kinematics import mje
from ..body.poses import integrate
from ..body.skeleton import HEAD
from ..body.waypoints import project_waypoints
from ..core.images import to_uint8
from ..core.protocols import Lifting, WorldModel
from ..core.records import Scene
from ..models.alignment import align
from .windows import Batch, Windows

CANDIDATES = 12  # per goal
_AT_ONCE = 16  # goals


class Pairs(NamedTuple):
    """G goals, C candidates each. The first four fields are an `Alignment`'s, with images as uint8."""

    images: Tensor  # (G, C, 3, S, S)
    goals: Tensor  # (G, C, 3, S, S)
    overlap: Tensor  # (G, C, 1, S, S)
    turn: Tensor  # (G, C, 3)
    shift: Tensor  # (G, C, 3) metres to the goal's camera, in the candidate's camera frame
    errors: Tensor  # (G, C) all-joint MJE in metres


def _propose(policy: Lifting, camera: Camera, batch: Batch, rng: Generator) -> Tensor:
    """Joint actions (G, C, T, 48), from waypoints that range from the true ones to other people's."""
    context, count = batch.context, len(batch.future) * CANDIDATES
    rows, examples = np.arange(count) // CANDIDATES, torch.tensor(policy.prior.examples).to(batch.future)

    def share() -> Tensor:
        return torch.rand(count, 1, generator=rng).to(examples)

    def noise(size: int) -> Tensor:
        return share() * torch.randn(count, size, generator=rng).to(examples)

    truth = project_waypoints(camera, context.poses[:, -1], batch.future[:, -1], context.offsets)
    others = examples[torch.randint(len(examples), (count,), generator=rng)]
    waypoints = truth.flatten(1)[rows].lerp(others, (1.2 * share()).clamp_max(1) ** 2) + 0.1 * noise(8)
    actions = policy.lift(context.rows(rows), waypoints, [rng] * count)
    # The policy has seen these motions, so it guesses their gaze and place better than it will guess new ones.
    actions[:, -1, 3 + 3 * HEAD : 6 + 3 * HEAD] += 0.2 * noise(3)
    actions[:, -1, :2] += 0.15 * noise(2)
    return actions.unflatten(0, (-1, CANDIDATES))


@torch.no_grad()
def make_pairs(windows: Windows, policy: Lifting, models: Sequence[WorldModel], goals: int, seed: int) -> Pairs:
    """The `models` take turns to predict."""
    rng, noise, camera = np.random.default_rng(seed), Generator().manual_seed(seed), windows.camera
    frames, rows = max(policy.context_frames, *(model.context_frames for model in models)), []
    for first in range(0, goals, _AT_ONCE):
        batch = windows.sample(min(_AT_ONCE, goals - first), frames, rng)
        plans, wanted = (
            _propose(policy, camera, batch, noise),
            batch.read("images", [windows.horizon] * len(batch.starts)),
        )
        ends = integrate(batch.context.poses[:, -1:].expand(-1, CANDIDATES, -1), plans)[:, :, -1]
        goal, offsets = batch.future[:, -1:], batch.context.offsets[:, None]
        shifts = camera.to_camera(camera.extrinsics(goal, offsets)[0][:, None], ends, offsets)[:, :, 0]
        errors = mje(ends, goal, offsets)[..., 2]
        for i, (recording, start) in enumerate(batch.starts):
            context, home = batch.context.rows(slice(i, i + 1)), recording.labels.home
            if home is not None:
                context = replace(context, scene=Scene(np.array([home]), recording.read("poses", [start]).to(goal)))
            predicted = models[(first + i) % len(models)].predict(context, plans[i], [noise] * CANDIDATES, "fast")[
                :, -1
            ]
            *images, turn = align(camera.lens, predicted, wanted[i])
            rows.append((*map(to_uint8, images), turn, shifts[i], errors[i]))
    return Pairs(*(torch.stack(column) for column in zip(*rows, strict=True)))
