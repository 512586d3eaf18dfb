"""An episode's memory: a bounded set of keyframes, kept and chosen by what they show."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...body.camera import Lens
from .keyframes import Keyframes, Sources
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
class Entry:
    """One keyframe, with what the CPU needs to know of it."""

    frame: Keyframes
    camera: np.ndarray  # (12,) its origin, then its axes
    imagined: bool


def make_entries(keyframes: Keyframes, imagined: bool) -> list[Entry]:
    """One for each of `keyframes`. Each has its own copy, so that it keeps no other frame alive."""
    cameras = torch.cat([keyframes.origins, keyframes.axes.flatten(1)], 1).detach().cpu().numpy()
    rows = zip(*(map(Tensor.clone, part.split(1)) for part in vars(keyframes).values()), strict=True)
    return [Entry(Keyframes(*row), camera, imagined) for row, camera in zip(rows, cameras, strict=True)]


@dataclass(frozen=True, eq=False)
class Memory:
    """Keyframes, oldest first. It is never altered, so rollouts share it."""

    lens: Lens
    entries: tuple[Entry, ...] = ()
    _discs: list[np.ndarray] = field(default_factory=list)  # shared by the memories that observed the same frames

    def add(self, new: Sequence[Entry]) -> "Memory":
        """With the `new` frames, but none twice. When it is full, the frame that would be missed least makes room."""
        memory = self
        for entry in new:
            if not memory.holds(entry.camera):
                memory = Memory(self.lens, (*memory.entries, entry), memory._discs if entry.imagined else [])._trimmed()
        return memory

    @cached_property
    def keyframes(self) -> Keyframes:
        """All of them, as one batch."""
        return join_frames(self.entries)

    @property
    def observed(self) -> list[Entry]:
        """The entries that were not imagined."""
        return [entry for entry in self.entries if not entry.imagined]

    def choose(self, origins: Tensor, axes: Tensor) -> Tensor:
        """(N, K): the keyframes that together show most of each camera's view, and from nearest. K <= SOURCES."""
        if len(self.entries) <= SOURCES:
            return torch.arange(len(self.entries), device=origins.device).expand(len(origins), -1)
        return _choose([self], origins[None], axes[None])[0]

    def holds(self, camera: np.ndarray) -> bool:
        """Whether an observed frame has the same `camera` (12,)."""
        cameras = [entry.camera for entry in self.observed]
        return bool(cameras) and bool(np.abs(cameras - camera).sum(1).min() < 2 * _SAME_VIEW)

    @cached_property
    def _outline(self) -> Tensor:
        """(M, 4, P + 1): the keyframes' `outlines`."""
        return torch.cat([entry.frame.outlines for entry in self.entries])

    def _trimmed(self) -> "Memory":
        if len(self.entries) <= CAPACITY:
            return self
        origins, imagined = self._outline[..., -1].split([3, 1], 1)
        axes = torch.cat([entry.frame.axes for entry in self.entries])
        worth = _worth(self.lens, self._outline[None], origins[None], axes[None])[0]
        own = worth.diagonal().T
        others = worth.masked_fill(torch.eye(len(axes), dtype=torch.bool, device=worth.device)[..., None], 0).amax(1)
        loss = (own - others).clamp_min(0).mean(1)
        loss[-1] += 1  # the newest is the best guide to the next view
        dropped = int((loss - 2 * imagined[:, 0]).argmin())  # nothing observed gives way to anything imagined
        return Memory(self.lens, self.entries[:dropped] + self.entries[dropped + 1 :], self._discs)


def join_frames(entries: Sequence[Entry]) -> Keyframes:
    """Their keyframes, as one batch."""
    return Keyframes(*map(torch.cat, zip(*(vars(entry.frame).values() for entry in entries), strict=True)))


def gather_discs(memories: Sequence[Memory]) -> list[np.ndarray]:
    """(D, 7) each: the surfaces that a memory knows, as `find_discs` gives them.

    They are found once, and together for memories of as many observed frames.
    """
    waiting: dict[int, dict[Memory, list[Entry]]] = {}
    for memory in memories:
        if not memory._discs:
            observed = memory.observed
            waiting.setdefault(len(observed), {})[memory] = observed
    for group in waiting.values():
        frames = join_frames([entry for observed in group.values() for entry in observed])
        for memory, discs in zip(group, find_discs(memories[0].lens, frames, len(group)), strict=True):
            memory._discs.append(discs)
    return [memory._discs[0] for memory in memories]


def gather_sources(memories: Sequence[Memory], origins: Tensor, axes: Tensor) -> Sources:
    """For the N × L cameras (N, L, ...), with a memory for each row or one for all."""
    if all(memory is memories[0] for memory in memories):
        memories = memories[:1]
    cameras = origins.view(len(memories), -1, 3), axes.reshape(len(memories), -1, 3, 3)
    counts = np.array([len(memory.entries) for memory in memories])[:, None, None]
    if counts.max() > SOURCES:
        picks = _choose(memories, *cameras).cpu().numpy()
    else:
        picks = np.broadcast_to(np.arange(counts.max()), (*cameras[0].shape[:2], counts.max()))
    present = picks < counts
    needed, places = np.unique(
        (picks + CAPACITY * np.arange(len(memories))[:, None, None])[present], return_inverse=True
    )
    chosen = np.full(picks.shape, -1)
    chosen[present] = places
    keyframes = join_frames([memories[number // CAPACITY].entries[number % CAPACITY] for number in needed.tolist()])
    return Sources(
        keyframes, torch.from_numpy(chosen).flatten(0, 1).to(origins.device), *(part.flatten(0, 1) for part in cameras)
    )


@torch.no_grad()
def _choose(memories: Sequence[Memory], origins: Tensor, axes: Tensor) -> Tensor:
    """(R, V, SOURCES), for V cameras (R, V, ...) in each memory. One with fewer gets numbers past its last."""
    worth = _worth(memories[0].lens, pad_sequence([memory._outline for memory in memories], True), origins, axes)
    covered = torch.zeros_like(worth[:, :, :1])
    # Once a view is covered, a second opinion is still better than a frame that shows none of it.
    second_opinions = 0.01 * worth.sum(3)
    chosen = []
    for _ in range(SOURCES):
        best = ((worth - covered).clamp_min(0).sum(3) + second_opinions).argmax(2, keepdim=True)
        covered = torch.maximum(covered, worth.gather(2, best[..., None].expand_as(covered)))
        second_opinions = second_opinions.scatter(2, best, -torch.inf)
        chosen.append(best)
    return torch.cat(chosen, 2)


def _worth(lens: Lens, outlines: Tensor, origins: Tensor, axes: Tensor) -> Tensor:
    """(R, V, M, cells): how well each keyframe shows each coarse cell of each camera's view, from 0 to 1."""
    probes, usable = outlines[:, None, :, :, :-1].split([3, 1], 3)  # (R, 1, M, ., P)
    taken_from, imagined = outlines[:, None, :, :, -1:].split([3, 1], 3)
    imagined = imagined[..., 0, :]
    from_camera = probes - origins[:, :, None, :, None]
    nearness = from_camera.square().sum(3).clamp_min(0.01).rsqrt()
    places = (lens.project((axes.mT[:, :, None] @ from_camera).mT) + 0.5) * _CELLS
    x, y = places.floor().unbind(-1)
    inside = (torch.minimum(x, y) >= 0) & (torch.maximum(x, y) < _CELLS)
    cells = ((y * _CELLS + x) * inside).long()

    def greatest(values: Tensor) -> Tensor:
        return values.new_zeros(*values.shape[:3], _CELLS**2).scatter_reduce_(3, cells, values * inside, "amax")

    observed = (1 - imagined) * outlines[:, None, :, :3].flatten(3).any(3, keepdim=True)  # padding is all zeros
    front = greatest(nearness * observed).amax(2, keepdim=True)
    unhidden = nearness > _HIDDEN * front.expand(-1, -1, outlines.shape[1], -1).gather(3, cells)
    # A wall has two sides, and a frame from the next room shows the wrong one.
    same_side = (from_camera * (probes - taken_from)).sum(3) > 0
    distances = (origins[:, :, None] - taken_from[..., 0]).norm(dim=-1, keepdim=True)
    closeness = 0.5 + 0.5 / (1 + (distances / 0.1).sqrt())
    return greatest(usable[..., 0, :] * (unhidden & same_side)) * closeness * (1 - (1 - _IMAGINED_WORTH) * imagined)
