"""The settings of the authors' policies that change the computation but no shape, where we have only the paper's."""

from pathlib import Path
from typing import Any

from ...body.skeleton import LEAVES, SEGMENTS

_PAPER = {
    "pool_curr_obs": True,
    "preserve_pose_up_down": False,
    "goal_body_parts": sorted(SEGMENTS[leaf] for leaf in LEAVES),
    "num_diffusion_iters": 10,
    "normalize": True,
}


def refuse_unsupported(source: Path, settings: dict[str, Any]) -> None:
    """Raises ValueError if the `settings` of the YAML file `source` ask for a computation that we do not have."""
    if "pool_curr_obs" not in settings:
        raise ValueError(
            f"{source} has no pool_curr_obs, which the authors' code then takes to be false, and only true is "
            "supported; use a run that was trained with 'pool_curr_obs: true', beside its own YAML file"
        )
    datasets = settings.get("datasets")
    sections = [settings, *(datasets.values() if isinstance(datasets, dict) else ())]
    for section in (section for section in sections if isinstance(section, dict)):
        for key, supported in _PAPER.items():
            value = section.get(key, supported)
            if key == "goal_body_parts":
                if value is None or settings.get("goal_type") != "draw":  # all four, or no dots at all
                    continue
                if isinstance(value, list) and all(isinstance(part, str) for part in value):
                    value = sorted(value)
            if value != supported:
                raise ValueError(
                    f"{source} sets {key} to another value than {supported}, which changes what the policy computes "
                    "and is not supported; use a run that was trained with the paper's value"
                )
