"""`lwm bench`: speed, as ratios from one run."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import torch

from ..core.devices import Runtime
from ..core.errors import check_choice, check_count
from ..core.storage import write_record
from ..envs.lifted_ego import LiftedEgoEnv
from ..loading.official.peva import Inference
from ..policy.config import PAPER_POLICY
from ..report.tables import Cell, Table
from ..speed.envs import Comparison, time_envs
from ..speed.interfaces import Figures, time_interfaces
from ..speed.ratios import Timing, share_outside, time_peva, time_plan, time_policy
from ..speed.rollout import time_rollout
from ..world_models.peva.network import SIZES
from .console import messages, results
from .tables import print_table

Part = Literal["peva", "plan", "policy", "envs", "interfaces", "rollout"]
_ITERATIONS = 6


@dataclass(frozen=True)
class Speeds:
    """The settings and figures of one run."""

    size: str
    steps: int
    device: str
    threads: int
    bfloat16: bool
    speedup: dict[str, float] = field(default_factory=dict)
    timings: dict[str, Timing] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    interfaces: dict[str, Figures] = field(default_factory=dict)
    envs: dict[str, Comparison] = field(default_factory=dict)


def bench(
    only: tuple[Part, ...] = ("peva", "plan", "policy"),
    size: str = "B/2",
    context_frames: tuple[int, ...] = (7, 15),
    steps: int = 64,
    samples: int = 64,
    motion: Path | None = None,
    against: Path | None = None,
    out: Path | None = None,
    device: str = "auto",
    precision: str = "auto",
    compile: bool = False,
) -> None:
    """Time our fast paths against the paper's recipe, on the same weights. The default takes a few minutes.

    Args:
        only: A PEVA sample, a plan in peva-mini, the paper-size policy, env steps beside MiniWorld's, every
            interface at two sizes, and a whole PEVA with its VAE, which is for a GPU.
        size: S/2, B/2, L/2, XL/2 or XXL/2, at 224 px with random weights.
        context_frames: Past frames for the PEVA sample.
        steps: Its denoising steps.
        samples: Candidates an iteration.
        motion: A motion file, to time its import among the interfaces.
        against: A checkout of another release, to time its envs beside these.
        out: A JSON file for the figures.
        device: Where to run.
        precision: float32 or bfloat16. By default, bfloat16 on a GPU.
        compile: Compile PEVA's blocks, for the rollout.
    """
    check_choice("size", size, SIZES)
    check_count("steps", steps, 2, 1000)
    check_count("samples", samples, 1, 4096)
    runtime = Runtime.choose(device, precision)
    speeds = Speeds(size, steps, str(runtime.device), torch.get_num_threads(), runtime.bfloat16)
    with messages.status("Timing"):
        for frames in context_frames if "peva" in only else ():
            speeds.timings[f"peva_k{frames}"] = time_peva(SIZES[size], frames, steps, runtime)
        if "plan" in only:
            env = LiftedEgoEnv(goals=1, device=device, precision=precision)
            speeds.timings["plan"] = time_plan(env, samples, _ITERATIONS)
            speeds.figures.update(share_outside(env, samples, _ITERATIONS))
        if "policy" in only:
            speeds.timings["policy"] = time_policy(PAPER_POLICY, samples, runtime)
        if "rollout" in only:
            compiled = Runtime.choose(device, precision, compile)
            inference = Inference(steps=steps)
            speeds.figures.update(time_rollout(SIZES[size], PAPER_POLICY, inference, samples, _ITERATIONS, compiled))
        if "envs" in only:
            speeds.envs.update(time_envs(device, against and against.expanduser().absolute()))
        if "interfaces" in only:
            with TemporaryDirectory() as folder:
                speeds.interfaces.update(time_interfaces(Path(folder), device, precision, motion))
    speeds.speedup.update({name: t.baseline_seconds / t.seconds for name, t in speeds.timings.items()})
    _print(speeds)
    if out:
        write_record(out.expanduser(), "lwm-gym speed benchmark", speeds)


def _print(speeds: Speeds) -> None:
    if speeds.timings:
        columns = {"Work": "", "Speed-up": ".2f", "Baseline (s)": ".1f", "Ours (s)": ".2f", "Outputs differ by": ".0e"}
        rows: list[list[Cell]] = [
            [name, speeds.speedup[name], t.baseline_seconds, t.seconds, t.difference, t.scaling]
            for name, t in speeds.timings.items()
        ]
        print_table(Table(columns | {"Baseline scaled from": ""}, rows))
    if speeds.envs:
        rows = [[name, *one, one.ours / one.theirs if one.theirs else None] for name, one in speeds.envs.items()]
        columns = {"Work": "", "Unit": "", "Ours": ".4g", "Against": "", "Theirs": ".4g", "Ratio": ".2f"}
        print_table(Table(columns, rows).only(list(columns)))
    if speeds.interfaces:
        rows = [
            [name, f"{size} {unit}", small, large] for name, (unit, size, small, large) in speeds.interfaces.items()
        ]
        print_table(Table({"Interface": "", "Size": "", "Seconds": ".3f", "At ten times the size": ".3f"}, rows))
    for name, value in speeds.figures.items():
        results.print(f"{name}: {value:.3f}")
