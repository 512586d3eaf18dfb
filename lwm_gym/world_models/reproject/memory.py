"""An episode's memory: a bounded set of keyframes, kept and chosen by what they show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...body.camera import Lens
from .keyframes import Keyframes
from .surfaces import find_discs

CAPACITY = 32
"""Keyframes in a memory."""
SOURCES = 4
"""Keyframes that one view is drawn from."""
_CELLS = 6  # across a view, when judging what a keyframe shows of it
_HIDDEN = 0.6  # a point with less than this share of the greatest nearness in its cell lies behind something
_IMAGINED_WORTH = 0.1
_SAME_VIEW = 1e-3  # metres and radians


@dataclass(frozen=True, eq=False)
class Memory:
    """Keyframes, oldest first. It is never altered, so rollouts share it."""

    lens: Lens
    keyframes: Keyframes

    @classmethod
    def begin(cls, lens: Lens, keyframes: Keyframes) -> "Memory":
        """The memory of an episode's first frames."""
        return cls(lens, keyframes.rows([0])).add(keyframes)

    def add(self, new: Keyframes) -> "Memory":
        """With the `new` frames, but none twice. When it is full, the frame that would be missed least makes room."""
        memory = self
        for number in range(len(new)):
            frame = new.rows([number])
            if not memory._holds(frame):
                memory = Memory(self.lens, Keyframes.join([memory.keyframes, frame]))._trimmed()
        return memory

    @cached_property
    def discs(self) -> np.ndarray:
        """(D, 7): the surfaces that it knows, as `find_discs` gives them. Every rollout from it shares the work."""
        return find_discs(self.lens, self.keyframes)

    def choose(self, origins: Tensor, axes: Tensor) -> Tensor:
        """(N, K): the keyframes that together show most of each camera's view, and from nearest. K <= SOURCES."""
        count = len(self.keyframes)
        if count <= SOURCES:
            return torch.arange(count, device=origins.device).expand(len(origins), -1)
        worth = self._worth(origins.detach(), axes.detach())
        covered = torch.zeros_like(worth[:, :1])
        free = torch.ones_like(worth[..., 0])
        chosen = []
        for _ in range(SOURCES):
            # Once a view is covered, a second opinion is still better than a frame that shows none of it.
            gains = (worth - covered).clamp_min(0).sum(2) + 0.01 * worth.sum(2)
            best = ((gains + 1e-6) * free).argmax(1, keepdim=True)
            covered = torch.maximum(covered, worth.take_along_dim(best[..., None], 1))
            free = free.scatter(1, best, 0)
            chosen.append(best)
        return torch.cat(chosen, 1)

    def _holds(self, frame: Keyframes) -> bool:
        """Whether an observed frame has the same camera."""
        kept = self.keyframes
        gaps = (kept.origins - frame.origins).norm(dim=1) + (kept.axes - frame.axes).norm(dim=(1, 2))
        return bool(((gaps < _SAME_VIEW) & ~kept.imagined).any())

    def _trimmed(self) -> "Memory":
        kept = self.keyframes
        if len(kept) <= CAPACITY:
            return self
        worth = self._worth(kept.origins, kept.axes)
        own = worth.diagonal().T
        others = worth.masked_fill(torch.eye(len(kept), dtype=torch.bool, device=worth.device)[..., None], 0).amax(1)
        loss = (own - others).clamp_min(0).mean(1)
        loss[-1] += 1  # the newest is the best guide to the next view
        dropped = int((loss + 2 * ~kept.imagined).argmin())  # nothing observed gives way to anything imagined
        return Memory(self.lens, kept.rows([number for number in range(len(kept)) if number != dropped]))

    def _worth(self, origins: Tensor, axes: Tensor) -> Tensor:
        """(N, M, cells): how well each keyframe shows each coarse cell of each camera's view, from 0 to 1."""
        kept = self.keyframes
        probes, usable = kept.probes[:, :4].split([3, 1], 1)
        from_camera = probes - origins[:, None, :, None]  # (N, M, 3, P)
        from_keyframe = probes - kept.origins[..., None]
        nearness = from_camera.square().sum(2).clamp_min(0.01).rsqrt()
        places = (self.lens.project((axes.mT[:, None] @ from_camera).mT) + 0.5) * _CELLS
        x, y = places.floor().unbind(-1)
        inside = (torch.minimum(x, y) >= 0) & (torch.maximum(x, y) < _CELLS)
        cells = ((y * _CELLS + x) * inside).long()

        def greatest(values: Tensor) -> Tensor:
            return values.new_zeros(*values.shape[:2], _CELLS**2).scatter_reduce_(2, cells, values * inside, "amax")

        front = greatest(nearness * ~kept.imagined[:, None]).amax(1, keepdim=True)
        unhidden = nearness > _HIDDEN * front.expand(-1, len(kept), -1).gather(2, cells)
        # A wall has two sides, and a frame from the next room shows the wrong one.
        same_side = (from_camera * from_keyframe).sum(2) > 0
        distances = (origins[:, None] - kept.origins).norm(dim=-1, keepdim=True)
        closeness = 0.5 + 0.5 / (1 + (distances / 0.1).sqrt())
        standing = torch.where(kept.imagined, _IMAGINED_WORTH, 1)[:, None]
        return greatest(usable[:, 0] * (unhidden & same_side)) * closeness * standing


def gather_sources(memories: Sequence[Memory], origins: Tensor, axes: Tensor) -> tuple[Keyframes, Tensor]:
    """For cameras (N, L, ...) with a memory for each row or one for all: the keyframes needed, and `warp`'s choice."""
    if all(memory is memories[0] for memory in memories):
        memories = memories[:1]
    banks = []
    chosen = torch.full((len(memories), math.prod(origins.shape[:2]) // len(memories), SOURCES), -1)
    first = 0
    for row, memory in enumerate(memories):
        choice = memory.choose(origins.reshape(len(memories), -1, 3)[row], axes.reshape(len(memories), -1, 3, 3)[row])
        needed, choice = choice.cpu().unique(return_inverse=True)
        whole = len(needed) == len(memory.keyframes)
        banks.append(memory.keyframes if whole else memory.keyframes.rows(needed.tolist()))
        chosen[row, :, : choice.shape[1]] = first + choice
        first += len(needed)
    chosen = chosen.flatten(0, 1)
    return Keyframes.join(banks), chosen[:, (chosen >= 0).any(0)].to(origins.device)
