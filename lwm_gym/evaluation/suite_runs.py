"""The suites' protocol: the simulator steps the env, and agents look ahead in a model of their choice."""

from dataclasses import dataclass
from pathlib import Path

from ..core.devices import choose_device
from ..core.errors import check_choice, check_count
from ..core.processes import Place
from ..tasks.suites import FIXED_TASKS, SUITES
from .agents import parse_agents
from .harness import Evaluation, Setup

QUICK_TASKS = {"look": 8, "reach": 8, "walk": 3, "doorway": 2, "search": 2, "tour": 1}
"""The first tasks of each suite, fewer where they are long."""
SMALL_CEM = "cem,samples=16,iterations=2"
"""A planner that a CPU can afford on the long suites, where every candidate is rolled out to the deadline."""


@dataclass(frozen=True)
class SuiteSettings:
    """What all agents share, in every suite."""

    model: str = "peva-mini"
    """What agents plan in: peva-mini, reproject, sim, a checkpoint's path or hub id, or file.py:Name."""
    policy: str = "policy-mini"
    """policy-mini, a checkpoint's path or hub id, or file.py:Name."""
    cost: str = "rotation"
    """rotation, pixel, dino, dreamsim, or file.py:Name."""
    split: str = "test"
    """test, or val to tune on."""
    seed: int = 0
    """Chooses the noise, not the tasks."""
    device: str = "auto"
    """Where the models run."""


@dataclass(frozen=True)
class SuiteRun:
    """Some agents on one suite. It holds only names, so it can be sent to another process."""

    out: Path  # its results go in the subfolder named after the suite
    suite: str
    agents: tuple[str, ...]  # each NAME[@MODE][,SETTING=VALUE...]
    settings: SuiteSettings
    num_tasks: int = FIXED_TASKS

    def __post_init__(self) -> None:
        check_choice("suite", self.suite, SUITES)
        check_choice("split", self.settings.split, ("test", "val"))
        check_count("num_tasks", self.num_tasks, 1, FIXED_TASKS)

    def open(self) -> Evaluation:
        """Loads the models, builds the agents, and makes or checks the results folder."""
        settings = self.settings
        setup = Setup(
            tasks=self.suite,
            world_model="sim",
            planning_model=settings.model,
            policy=settings.policy,
            cost=settings.cost,
            split=settings.split,
            seed=settings.seed,
        )
        place = Place(0, 1, choose_device(settings.device))
        return Evaluation(self.out / self.suite, setup, parse_agents(self.agents, "waypoint"), self.num_tasks, place)
