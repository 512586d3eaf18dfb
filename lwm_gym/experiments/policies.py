"""The policy experiments: how close each variant ends to the true pose, with no search."""

from collections.abc import Iterable

import numpy as np
import torch

from ..body.kinematics import joint_positions
from ..body.skeleton import INTERMEDIATE, LEAVES
from ..body.waypoints import visible
from ..evaluation.intervals import Estimate, ratio_by_clip
from ..evaluation.leakage import find_leak
from ..loading.registry import POLICIES
from ..policy.model import Policy
from ..report.page import Section
from ..report.tables import Cell, Table
from ..training.policy import PolicyObjective, final_poses
from .study import Study
from .variants import VARIANTS, trained

_STILL, _TOLD, _UNTOLD = range(3)
_DECOMPOSITION = ("goal-pose", "regression", "pose-context")


class _Trial:
    """The same test windows, drawn without the task filter as the paper's are, for every policy."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.windows = study.windows([study.design.recordings or study.design.tasks], 1)
        count = study.design.windows
        self.chances = np.array_split((np.arange(count) + 0.5) / count, 1 + count // 32)
        batches = [self.windows.sample(chances, 1) for chances in self.chances]
        self.clips = np.array([recording.labels.clip for batch in batches for recording, _ in batch.starts])
        self.in_view = torch.cat([visible(batch.waypoints(False)) for batch in batches]).numpy()

    def errors(self, policy: Policy) -> np.ndarray:
        """(3, windows, 15) metres: each joint's, standing still, told the goal, and not told."""
        if leak := find_leak(self.windows.recordings, policy.trained_on):
            raise ValueError(f"a policy {leak}")
        parts = []
        for chances in self.chances:
            batch = self.windows.sample(chances, policy.context_frames)
            ends = joint_positions(final_poses(policy, self.windows, batch), batch.context.offsets)
            parts.append((ends - joint_positions(batch.future[:, -1], batch.context.offsets)).norm(dim=-1))
        return torch.cat(parts, 1).numpy()

    def variants(self, names: Iterable[str]) -> dict[str, np.ndarray]:
        return {name: self.errors(POLICIES.load(trained(self.study, name), self.study.env.runtime)) for name in names}

    def mean(self, errors: np.ndarray, counted: np.ndarray | None = None) -> Estimate | None:
        """Of `errors` (windows, joints), over those that are `counted`."""
        counted = np.ones_like(errors, bool) if counted is None else counted
        if not (kept := counted.any(1)).any():
            return None
        return ratio_by_clip((errors * counted).sum(1)[kept], counted.sum(1)[kept], self.clips[kept].tolist())

    def joints(self, errors: np.ndarray) -> list[Cell]:
        return [self.mean(errors[:, chosen]) for chosen in (slice(None), LEAVES, INTERMEDIATE)]


def policies(study: Study) -> list[Section]:
    """The policy's ablations, each trained at the same budget."""
    trial = _Trial(study)
    design = study.design
    errors = trial.variants(VARIANTS)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        untrained = PolicyObjective(study.policy_config(**VARIANTS["base"][1]), study.training_windows, None).build()
    rows = {"Random weights": trial.errors(untrained.eval().to(study.place.device))}
    rows |= {label: errors[name] for name, (label, _) in VARIANTS.items() if name not in _DECOMPOSITION[:2]}
    if isinstance(study.env.policy.weights, Policy):
        rows[f"{design.policy}, at its own budget"] = trial.errors(study.env.policy.weights)
    still = errors["base"][_STILL]
    joints = dict.fromkeys(("MJE (m)", "Leaf (m)", "Intermediate (m)"), ".3f")
    ablations: list[list[Cell]] = [["Standing still", trial.mean(still), *trial.joints(still)]]
    ablations += [[label, trial.mean(error[_UNTOLD]), *trial.joints(error[_TOLD])] for label, error in rows.items()]
    leaves = {"Standing still": still[:, LEAVES]} | {label: error[_TOLD][:, LEAVES] for label, error in rows.items()}
    seen: list[list[Cell]] = [
        [label, trial.mean(e, trial.in_view), trial.mean(e, ~trial.in_view)] for label, e in leaves.items()
    ]
    labels = [*(VARIANTS[name][0] for name in _DECOMPOSITION[:2]), "Motion, from the goal image"]
    parts: list[list[Cell]] = [
        [label, *trial.joints(errors[name][_TOLD])] for label, name in zip(labels, _DECOMPOSITION, strict=True)
    ]
    text = (
        "How close does a policy get to the goal pose with no search? A row that begins with + changes the row above "
        "it. The unconditioned MJE is with the goal withheld; in the other columns the policy is given the true goal, "
        f"as an image or as waypoints. Each policy makes one attempt at {design.windows} short stretches of motion "
        f"from {len(set(trial.clips))} test clips. Each variant trained once, for {design.policy_steps} steps at a "
        f"batch size of {design.policy_batch_size}. Lower is better."
    )
    return [
        Section(
            "policies", "Policy ablations", text,
            Table({"Policy": "", "Unconditioned MJE (m)": ".3f", **joints}, ablations),
        ),
        Section(
            "visibility", "Joints in and out of view",
            "The error of the pelvis, head and hands, split by whether the joint's goal position can be seen from the "
            f"start. {trial.in_view.mean():.0%} of them can. Lower is better.",
            Table({"Policy": "", "In view (m)": ".3f", "Out of view (m)": ".3f"}, seen),
        ),
        Section(
            "decomposition", "Where a goal-image policy errs",
            "A policy that is shown a goal image must work out the goal pose, and then move to it. The first row is a "
            "network trained only to move, the second one trained only to work out the pose, and the third a policy "
            "that does both. Of the first two, the one with the larger error has the harder job.",
            Table({"Policy": "", **joints}, parts),
        ),
    ]  # fmt: skip
