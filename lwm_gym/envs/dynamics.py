"""The one stepping path: lift the actions, roll them out, and score the rollout."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from ..body.camera import Camera
from ..core.batched import Batched
from ..core.devices import Runtime
from ..core.errors import check_choice
from ..core.images import resize, to_float, to_uint8
from ..core.noise import Noise, seeded_noise
from ..core.protocols import FIDELITIES, Fidelity
from ..core.records import Context
from ..objectives.base import NoCost, Objective, Score
from ..policy.lifting import Lifting
from ..world_models.base import Rollout, State, Trajectory, WorldModel


@dataclass(frozen=True)
class Situation(Batched):
    """All that a step starts from."""

    state: State
    context: Context  # the recent frames, which the lifting reads
    score: Score


@dataclass(frozen=True)
class Transition(Batched):
    """What one action led to."""

    situation: Situation
    trajectory: Trajectory
    frames: Tensor  # (N, L, 3, H, W) uint8: the last L of the T frames
    final_costs: Tensor  # (N,)
    running_costs: Tensor  # (N,) summed over the frames


@dataclass(frozen=True)
class ScoredPlans(Batched):
    """N plans, rolled out to their end."""

    costs: Tensor  # (N,) running and final together
    trajectory: Trajectory


def fork_noise(rng: np.random.Generator, stream: int, rows: int) -> Noise:
    """Noise for one step. Different `stream`s differ even where their envs were given the same seed."""
    return seeded_noise([int(rng.integers(2**62)), stream], rows)


def choose_fidelity(asked: Fidelity | None, model: WorldModel, usual: Fidelity) -> Fidelity:
    """A model on which the shortcuts have not been measured asks for the reference's sampling."""
    return asked or model.default_fidelity or usual


@dataclass(frozen=True)
class Dynamics:
    """A lifting, a world model and an objective, run on as many rows at once as the memory budget allows."""

    world_model: WorldModel
    lifting: Lifting
    objective: Objective
    fidelity: Fidelity
    runtime: Runtime

    def __post_init__(self) -> None:
        check_choice("fidelity", self.fidelity, FIDELITIES)
        if self.objective.needs_pictures and not self.world_model.has_decoder:
            raise ValueError(
                f"{type(self.world_model).__name__} has no `decode`, so it makes no pictures for this cost; "
                "pass cost='latent', or an Objective on its features"
            )

    def with_camera(self, camera: Camera) -> "Dynamics":
        """For frames from `camera`; or itself, if that is its own or the world model takes no other."""
        model = self.world_model.with_camera(camera)
        if model is self.world_model:
            return self
        parts = (model, self.lifting.with_camera(camera), self.objective.with_camera(camera))
        return Dynamics(*parts, self.fidelity, self.runtime)

    def action_space(self) -> spaces.Box:
        """Of one row."""
        return spaces.Box(-1, 1, self.lifting.prior.mean.shape, np.float32)

    def lift(self, encoded: Context, actions: Tensor, noise: Noise) -> Tensor:
        """Actions (N, ...) -> joint actions (N, T, 48), from a context that the lifting has encoded."""
        chunks = self.runtime.chunks(len(actions), self.lifting.bytes_per_row)
        return torch.cat([self.lifting.lift(encoded.rows(rows), actions[rows], noise[rows]) for rows in chunks])

    @torch.no_grad()
    def cost(self, situation: Situation) -> Tensor:
        """(N,): the final cost of staying where the body is."""
        if isinstance(self.objective, NoCost):
            return torch.zeros_like(situation.context.odometry[:, 0])
        picture = resize(to_float(situation.context.images[:, -1:]), self.world_model.image_size)
        return situation.score.final(self.world_model.stay(situation.state).showing(picture))

    @torch.no_grad()
    def step(self, situation: Situation, actions: Tensor, noise: Noise, last: int) -> Transition:
        """One action a row, as a Gymnasium env takes it: the `last` frames are made, and scored as they are shown."""
        chunks = self._chunks(len(actions), last)
        return Transition.join([self._step(situation.rows(rows), actions[rows], noise[rows], last) for rows in chunks])

    def score_plans(
        self, situation: Situation, encoded: Context, plans: Tensor, noises: Sequence[Noise]
    ) -> ScoredPlans:
        """Plans (N, steps, ...), with a `Noise` for each step, from one situation whose context is `encoded` already.

        Gradients pass from the costs to the plans, as far as the three parts allow.
        """
        frames = self.lifting.context_frames if plans.shape[1] > 1 else 1
        return ScoredPlans.join(
            [
                self._score_plans(situation, encoded, plans[rows], [noise[rows] for noise in noises])
                for rows in self._chunks(len(plans), frames)
            ]
        )

    def _step(self, situation: Situation, actions: Tensor, noise: Noise, last: int) -> Transition:
        rollout = self._rollout(situation.state, self.lifting.encode(situation.context), actions, noise, last)
        frames = to_uint8(rollout.frames)
        if self.objective.needs_pictures:
            rollout = rollout.showing(to_float(frames))
        score = situation.score
        after = Situation(rollout.states[-1], situation.context.advance(rollout.poses, frames), score)
        return Transition(after, _trajectory([rollout]), frames, score.final(rollout), score.running(rollout))

    def _score_plans(self, situation: Situation, encoded: Context, plans: Tensor, noises: list[Noise]) -> ScoredPlans:
        state = situation.state
        context = situation.context
        rollouts = []
        for actions, noise in zip(plans.unbind(1)[:-1], noises[:-1], strict=True):
            rollouts.append(self._rollout(state, encoded, actions, noise, self.lifting.context_frames))
            state = rollouts[-1].states[-1]
            context = self._context_after(context, rollouts[-1])
            encoded = self.lifting.encode(context)
        if situation.score.objective.needs_states:
            rollouts.append(self._rollout(state, encoded, plans[:, -1], noises[-1], 1))
        else:
            moved = self.world_model.move(state, self.lifting.lift(encoded, plans[:, -1], noises[-1]))
            rollouts.append(Rollout(moved.poses, moved.joint_actions, moved.contacts, [], self.world_model))
        costs = situation.score(rollouts[-1]) + sum(map(situation.score.running, rollouts[:-1]))
        return ScoredPlans(costs, _trajectory(rollouts))

    def _rollout(self, state: State, encoded: Context, actions: Tensor, noise: Noise, last: int) -> Rollout:
        joint_actions = self.lifting.lift(encoded, actions, noise)
        last = joint_actions.shape[1] if self.objective.needs_every_state else last
        return self.world_model.rollout(state, joint_actions, noise, self.fidelity, last)

    def _context_after(self, context: Context, rollout: Rollout) -> Context:
        """What the lifting reads next. With no decoder, its poses move on and its pictures stay the last seen."""
        context = context.last(self.lifting.context_frames)
        if self.world_model.has_decoder:
            return context.advance(rollout.poses, resize(rollout.frames, context.images.shape[-1]))
        return context.advance(rollout.poses, context.images.expand(len(rollout.poses), -1, -1, -1, -1))

    def _chunks(self, count: int, frames: int = 1) -> list[slice]:
        """Of `count` rows, for each of which the model makes so many `frames` at once."""
        frames = self.lifting.frames if self.objective.needs_every_state else frames
        needs = (frames * self.world_model.bytes_per_row, self.lifting.bytes_per_row, self.objective.bytes_per_row)
        return self.runtime.chunks(count, max(needs))


def _trajectory(rollouts: Sequence[Rollout]) -> Trajectory:
    """Of rollouts that follow each other."""
    return Trajectory(
        torch.cat([rollout.poses for rollout in rollouts], 1),
        torch.cat([rollout.joint_actions for rollout in rollouts], 1),
        torch.cat([rollout.contacts for rollout in rollouts], 1),
    )
