"""What the experiments share: their inputs, the small policies that they train, and their stored episodes."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import check_count
from ..core.processes import Place
from ..envs.lifted_ego import LiftedEgoEnv
from ..evaluation.agents import AgentSpec
from ..evaluation.episodes import Episode
from ..evaluation.harness import Evaluation, Setup
from ..policy.config import PAPER_POLICY, PolicyConfig
from ..training.loop import fit
from ..training.policy import PAPER_SCHEDULE, PolicyObjective
from ..training.schedule import Preset, Schedule
from ..training.windows import Windows

Tracker = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
"""Given a job's name and size, it yields a function that is told how much is done."""


@dataclass(frozen=True)
class Design:
    """The experiments' data and budgets."""

    data: tuple[Path, ...]
    """Training datasets, for the small policies. The nearest neighbours come from the first."""
    tasks: Path
    """The test tasks."""
    recordings: Path | None = None
    """Whole test recordings, for the horizons and the policy tables. By default, those of the tasks."""
    unseen_tasks: Path | None = None
    """Test tasks in locations that the training data lack."""
    unseen_data: tuple[Path, ...] = ()
    """Other recordings in those locations, for a policy that has seen them."""
    world_model: str = "peva-mini"
    policy: str = "policy-mini"
    cost: str = "rotation"
    num_tasks: int = 128
    samples: int = 64
    """Candidates an iteration. The smaller searches take an eighth and a quarter."""
    iterations: int = 6
    horizons: tuple[int, ...] = (6, 8, 10, 12, 14, 16, 18, 20)
    policy_preset: Preset = "mini"
    """The size of the policies that are trained."""
    policy_steps: int = 600
    policy_batch_size: int = 96
    bfloat16: bool = False
    """Train them in bfloat16."""
    windows: int = 2048
    """Test windows for the policy tables."""

    def __post_init__(self) -> None:
        for name in ("num_tasks", "samples", "iterations", "policy_steps", "policy_batch_size", "windows"):
            check_count(name, getattr(self, name), 4 if name == "samples" else 1, 10**7)


class Arm(NamedTuple):
    """One row of a table: an agent, and how its env differs from the usual one."""

    label: str
    spec: AgentSpec
    env: tuple[tuple[str, Any], ...] = ()


@dataclass
class Study:
    """A design being carried out, in the folder `out`."""

    design: Design
    out: Path
    place: Place
    track: Tracker
    played: list[list[Episode]] = field(default_factory=list)

    @cached_property
    def setup(self) -> Setup:
        """The paper's protocol, in which nothing limits or stops the body."""
        design = self.design
        return Setup(str(design.tasks), design.world_model, design.policy, design.cost, constrained=False)

    @cached_property
    def env(self) -> LiftedEgoEnv:
        """The waypoint-mode env of the test tasks."""
        return self.setup.make_env("waypoint", self.place)

    def search(self, label: str, name: str, mode: str = "waypoint", **settings: Any) -> Arm:
        """A row for the planner `name`, at the design's budget. As in the paper, it compares pictures alone."""
        budget = {"samples": self.design.samples, "iterations": self.design.iterations, "locate": False}
        return Arm(label, AgentSpec(name, mode, budget | settings))

    def evaluation(self, arms: Sequence[Arm]) -> Evaluation:
        """Of arms with the same env. Its folder is named after that env, so experiments share their episodes."""
        changes = dict(arms[0].env)
        name = "-".join(f"{key}={Path(str(value)).name}" for key, value in changes.items()) or "main"
        name = "unseen-" * (changes.get("tasks") == str(self.design.unseen_tasks)) + name  # both may be called "test"
        setup = replace(self.setup, **changes)
        specs = [arm.spec for arm in arms]
        return Evaluation(self.out / "runs" / name, setup, specs, self.design.num_tasks, self.place, at_most=True)

    def play(self, arms: Sequence[Arm]) -> list[list[Episode]]:
        """Each arm's episodes, under its label."""
        runs = {}
        for env in dict.fromkeys(arm.env for arm in arms):
            evaluation = self.evaluation(some := [arm for arm in arms if arm.env == env])
            with self.track(f"{evaluation.results.folder.name}, {len(some)} agents", len(evaluation.own_tasks)) as done:
                evaluation.run(done)
            self.place.wait()
            for arm, run in zip(some, evaluation.collect(), strict=True):
                runs[arm.label] = [replace(episode, agent=arm.label) for episode in run]
        self.played += runs.values()
        return [runs[arm.label] for arm in arms]

    def policy_config(self, **changes: Any) -> PolicyConfig:
        """The design's policy, with these `changes`."""
        paper = self.design.policy_preset == "paper"
        if changes.get("architecture") == "nomad":
            encoder = "efficientnet_b0_gn" if paper else "test_efficientnet_gn"
            changes |= {"encoder": encoder, "encoder_options": {}, "frozen_encoder": False}
        if changes.get("goal", "waypoints") != "waypoints":
            changes["waypoint_input"] = "coordinates"
        return replace(PAPER_POLICY if paper else PolicyConfig(), camera=self.env.task_shape.camera, **changes)

    def windows(self, folders: Sequence[Path], idle_weight: float) -> Windows:
        """Of the datasets in `folders`, framed for the design's policy."""
        config = self.policy_config()
        return Windows(folders, config.horizon, idle_weight, config.image_size, config.camera.crop)

    @cached_property
    def training_windows(self) -> Windows:
        """What the small policies learn from."""
        return self.windows(self.design.data, 0.3)

    def train(self, name: str, config: PolicyConfig, more_data: Sequence[Path] = ()) -> Path:
        """The folder of a policy at the study's equal budget. A finished one is not trained again."""
        design = self.design
        folder = self.out / "policies" / name
        windows = self.windows([*design.data, *more_data], 0.3) if more_data else self.training_windows
        usual = PAPER_SCHEDULE if design.policy_preset == "paper" else Schedule(1, 1)
        schedule = replace(
            usual, steps=design.policy_steps, batch_size=design.policy_batch_size, bfloat16=design.bfloat16
        )
        with self.track(f"Training {name}", schedule.steps) as done:
            fit(PolicyObjective(config, windows, None), schedule, folder, self.place, lambda step, _: done(step))
        return folder
