"""What the learned cost learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from ..core.protocols import Lifting, WorldModel
from ..models.alignment import Alignment
from ..models.distance import Distance, DistanceConfig
from .pairs import CANDIDATES, Pairs, make_pairs
from .windows import Windows

_FLOOR = 0.15  # metres added before the logarithm, so that near misses count more than far ones, but not without end


def _aligned(pairs: Pairs) -> Alignment:
    images, goals, overlap, turn = (part.flatten(0, 1) for part in pairs[:4])
    return Alignment(images / 255, goals / 255, overlap / 255, turn)


def _vary(pairs: Pairs, rng: np.random.Generator) -> Pairs:
    """Mirrored and recoloured, so that it learns to compare and not which home it is in."""
    images, goals, overlap, turn, shift, errors = pairs
    if rng.random() < 0.5:
        images, goals, overlap = (part.flip(-1) for part in (images, goals, overlap))
        turn, shift = turn * turn.new_tensor([1, -1, -1]), shift * shift.new_tensor([-1, 1, 1])
    mix = torch.from_numpy(np.eye(3) + rng.normal(0, 0.07, (len(images), 1, 3, 3))).to(turn)
    images, goals = ((mix @ part.flatten(3).to(mix)).view(part.shape) for part in (images, goals))
    return Pairs(images, goals, overlap, turn, shift, errors)


def ranking_quality(costs: Tensor, errors: Tensor) -> dict[str, float]:
    """Both (G, C): the mean rank correlation, and how many metres worse than the best the cheapest candidate is."""
    given, true = [part.argsort(1).argsort(1) - (part.shape[1] - 1) / 2 for part in (costs, errors)]
    regret = errors.gather(1, costs.argmin(1, keepdim=True))[:, 0] - errors.amin(1)
    return {"rank correlation": torch.cosine_similarity(given, true).mean().item(), "regret": regret.mean().item()}


@dataclass(frozen=True)
class DistanceObjective:
    config: DistanceConfig
    policy: Lifting
    models: Sequence[WorldModel]
    goals: int
    train: Windows
    val: Windows | None

    @cached_property
    def pairs(self) -> Pairs:
        """Made once, because predicting a frame takes longer than learning from it."""
        with torch.autocast(self.train.device.type, enabled=False):
            return make_pairs(self.train, self.policy, self.models, self.goals, 0)

    @cached_property
    def val_pairs(self) -> Pairs | None:
        return make_pairs(self.val, self.policy, self.models[:1], min(320, self.goals), 0) if self.val else None

    def build(self) -> Distance:
        return Distance(replace(self.config, camera=self.train.camera))

    def loss(self, model: Distance, size: int, rng: np.random.Generator) -> Tensor:
        # Three candidates a goal: enough to learn their order, and few enough that a batch holds many rooms.
        goals = rng.integers(self.goals, size=(-(-size // 3), 1))
        chosen = rng.random((len(goals), CANDIDATES)).argsort(1)[:, :3]
        with torch.autocast(self.train.device.type, enabled=False):
            pairs = _vary(Pairs(*(part[goals, chosen] for part in self.pairs)), rng)
        distances, shifts = model.estimate(_aligned(pairs))
        miss = (distances.view_as(pairs.errors) + _FLOOR).log() - (pairs.errors + _FLOOR).log()
        # Only the order within a goal matters to a search. The shift is a signed target, which teaches matching early.
        shift = pairs.shift.flatten(0, 1)
        heading = smooth_l1_loss(shifts, 2 * shift / (0.5 + shift.norm(dim=1, keepdim=True)), beta=0.1)
        return miss.square().mean() + 2 * miss.var(1).mean() + 2 * heading

    def validate(self, model: Distance) -> dict[str, float]:
        if (pairs := self.val_pairs) is None:
            return {}
        parts = zip(*(part.split(32) for part in pairs), strict=True)
        costs = torch.cat([model.estimate(_aligned(Pairs(*part)))[0] for part in parts])
        return ranking_quality(costs.view_as(pairs.errors), pairs.errors)
