"""The planning experiments. Each is a function from the study to its sections of the report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..body.camera import Camera
from ..body.skeleton import FPS
from ..envs.imagined import imagine
from ..evaluation.agents import AgentSpec
from ..evaluation.episodes import Episode
from ..evaluation.intervals import Estimate
from ..evaluation.statistics import mean_by_clip, summarise
from ..loading.registry import POLICIES
from ..report.comparison import agents_section
from ..report.page import Section
from ..report.plots import Lines
from ..report.tables import Cell, Table
from ..report.videos import videos_section
from .study import Arm, Study
from .variants import trained

_METHODS = {"Lifted CEM": "waypoint", "Joint CEM": "joint"}
_BUCKETS = 10


def _plain(label: str, name: str, mode: str = "waypoint", **settings: object) -> Arm:
    return Arm(label, AgentSpec(name, mode, settings))


def _within(arm: Arm, **env: object) -> Arm:
    return arm._replace(
        env=(*arm.env, *((key, value if isinstance(value, int) else str(value)) for key, value in env.items()))
    )


def _simulated(study: Study) -> bool:
    """Whether the tasks are in our homes, so that the simulator and the bundled `reproject` apply."""
    return (
        study.env.task_shape.camera == Camera() and study.env.tasks.sample(np.random.default_rng(), 0).home is not None
    )


def _sampling_policy(study: Study) -> Path:
    """The env's policy with the paper's ten noisy steps, so that it has samples for the paper's best of 64."""
    policy = POLICIES.read(study.design.policy)
    folder = study.out / "policies" / "sampling"
    policy.config = replace(policy.config, sampling_steps=10)
    policy.save(folder)
    return folder


def main(study: Study) -> list[Section]:
    """The baselines and planners, side by side."""
    ours = study.search("Ours: RefineAgent", "refine", "joint")
    small = "small policy"
    fidelity = imagine(study.env, 1).dynamics.fidelity  # the other rows', in place of this agent's slow default
    arms = [
        study.search("Lifted CEM", "cem"),
        _plain("Random", "random"),
        _plain("Nearest-neighbour copy", "nearest", "joint", data=str(study.design.data[0])),
        _plain("Unconditioned policy", "unconditioned"),
        _plain("The policy's mean motion", "mean-motion", "joint"),
        _plain("The prior's mean waypoints", "prior-mean"),
        _plain(f"Goal-image policy, {small}", "goal-image", "joint", policy=str(trained(study, "pose-context"))),
        study.search("Joint CEM", "cem", "joint"),
        study.search("Joint MPPI", "mppi", "joint"),
        study.search("Lifted MPPI", "mppi"),
        _within(study.search(f"Lifted CEM, {small}", "cem"), policy=trained(study, "masked")),
        _within(study.search(f"3-D waypoint CEM, {small}", "cem"), policy=trained(study, "waypoints-3d")),
        _within(
            study.search("The paper's CEM, with a sampling policy", "cem-paper", fidelity=fidelity),
            policy=_sampling_policy(study),
        ),
        ours,
        *[study.search("Ours, in the simulator", "refine", "joint", world_model="sim")] * _simulated(study),
    ]
    runs = study.play(arms)
    filmed = study.evaluation([ours])
    text = (
        "Planners, and baselines that do not search, on the same tasks. CEM (the cross-entropy method) and MPPI (model "
        "predictive path integral control) are searches by sampling. RefineAgent, marked Ours, is lwm-gym's and not "
        "the paper's: it searches waypoints and then corrects the motion. A small policy was trained for this report, "
        "on the same short budget as the policy ablations."
    )
    sections = [agents_section("main", "Planners and baselines", summarise(runs), text)]
    if study.place.rank == 0:
        sections.append(videos_section(runs[arms.index(ours)], lambda place: filmed.film(0, filmed.numbers[place])))
    return sections


def _curves(
    name: str, title: str, text: str, x_label: str, x: Sequence[float], panels: dict[str, dict[str, list[Estimate]]]
) -> Section:
    """A plot of each panel, and the first as a table."""
    first = next(iter(panels.values()))
    rows: list[list[Cell]] = [[place, *cells] for place, *cells in zip(x, *first.values(), strict=True)]
    table = Table({x_label: ".3g", **dict.fromkeys(first, ".3f")}, rows)
    plots = [
        Lines(f"{y_label}; lower is better. Bands are 95% intervals.", series, x, x_label, y_label)
        for y_label, series in panels.items()
    ]
    return Section(name, title, text, table, plots=plots)


def iterations(study: Study) -> list[Section]:
    """MJE and cost after each iteration, by the number of samples."""
    sizes = sorted({max(2, study.design.samples // share) for share in (8, 4, 1)})
    runs = study.play(
        [study.search(f"{name}, {n}", "cem", mode, samples=n) for name, mode in _METHODS.items() for n in sizes]
    )
    count = study.design.iterations

    def curves(figure: str) -> dict[str, list[Estimate]]:
        """An episode that failed has no iterations, and counts as it ended."""
        scored = [[e for e in run if e.iterations or figure == "mje"] for run in runs]
        return {
            run[0].agent: [
                mean_by_clip([getattr(e.iterations[i], figure) if e.iterations else e.final[2] for e in run], run)
                for i in range(count)
            ]
            for run in scored
            if run
        }

    text = (
        "Does a longer or wider search help? The table gives the MJE in metres had the search stopped after each "
        "iteration. The number after a method is how many plans it tries per iteration. The search lowers a cost, "
        "which measures how unlike the goal image a predicted view is. It never sees the MJE, so the MJE can rise. "
        "A method may add its own penalties to the cost, so compare costs only within a method."
    )
    panels = {"MJE (m)": curves("mje"), "Lowest cost so far": curves("cost")}
    return [_curves("iterations", "MJE and cost against iterations", text, "Iteration", range(1, count + 1), panels)]


def horizons(study: Study) -> list[Section]:
    """MJE by the frames to the goal, and by the starting distance."""
    design = study.design
    samples = max(2, study.design.samples // 8)
    runs: dict[str, list[list[Episode]]] = {name: [] for name in _METHODS}
    for horizon in design.horizons:
        for name, mode in _METHODS.items():
            deadline = study.env.policy.frames if mode == "waypoint" else horizon
            arm = study.search(name, "cem", mode, samples=samples)
            arm = _within(arm, tasks=design.recordings or design.tasks, goal_horizon=horizon, goal_deadline=deadline)
            runs[name] += study.play([arm])

    def curves(groups: dict[str, list[list[Episode]]]) -> dict[str, dict[str, list[Estimate]]]:
        still = [mean_by_clip([e.initial[2] for e in run], run) for run in next(iter(groups.values()))]
        ends = {name: [mean_by_clip([e.final[2] for e in run], run) for run in some] for name, some in groups.items()}
        return {"MJE (m)": {"Standing still": still, **ends}}

    pooled = {name: [episode for run in some for episode in run] for name, some in runs.items()}
    starts = np.array([episode.initial[2] for episode in next(iter(pooled.values()))])
    buckets = np.array_split(starts.argsort(), min(_BUCKETS, len(starts)))
    bucketed = {name: [[run[place] for place in bucket] for bucket in buckets] for name, run in pooled.items()}
    text = (
        f"Are later goals harder? The table gives the final MJE in metres, with {samples} plans tried per iteration. "
        f"A second is {FPS} frames. A joint plan lasts until the goal's frame; a lifted plan always lasts "
        f"{study.env.policy.frames} frames."
    )
    return [
        _curves("horizons", "Goal horizons", text, "Frames to the goal", design.horizons, curves(runs)),
        _curves(
            "distances", "MJE against starting distance",
            f"Are farther goals harder? The {len(starts)} tasks of all the horizons are sorted by starting MJE into "
            f"{len(buckets)} groups of about equal size. The table gives each group's final MJE in metres.",
            "Starting MJE (m)", [float(starts[bucket].mean()) for bucket in buckets], curves(bucketed),
        ),
    ]  # fmt: skip


def unseen(study: Study) -> list[Section]:
    """Planning in locations that the policy has and has not seen."""
    # the paper's are small searches too
    design = study.design
    samples = max(2, study.design.samples // 4)
    arms = [
        study.search("Lifted CEM", "cem", samples=samples),
        study.search("Joint CEM", "cem", "joint", samples=samples),
        _plain("Unconditioned policy", "unconditioned"),
        *[study.search("Ours, in reproject", "refine", "joint", world_model="reproject")] * _simulated(study),
    ]
    for seen, more in (("has not", ()), ("has", design.unseen_data)):
        arm = study.search(f"Lifted CEM, small policy that {seen} seen them", "cem", samples=samples)
        arms.append(_within(arm, policy=trained(study, "masked", more)))
    runs = study.play([_within(arm, tasks=design.unseen_tasks) for arm in arms])
    text = (
        "Does planning work in locations that the training data lack? The two small policies are trained alike, "
        "except that one also had other recordings from these locations."
    )
    return [agents_section("unseen", "Unseen locations", summarise(runs), text)]


def subsets(study: Study) -> list[Section]:
    """Searches over only some of the four waypoints."""
    chosen = ("pelvis", "head", "pelvis+head", "right_hand+left_hand")
    search = partial(study.search, name="cem", samples=max(2, study.design.samples // 4))
    arms = [search(names.replace("+", " and ").replace("_", " "), waypoints=names) for names in chosen]
    summary = summarise(study.play([search("all four"), *arms]))
    text = "Which waypoints matter? Each row is lifted CEM that searches those it names, and leaves the others free."
    return [agents_section("subsets", "Subsets of the waypoints", summary, text)]
