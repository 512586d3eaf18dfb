"""The authors' policy checkpoints: a bare state dict, with the run's YAML file and the action statistics beside it."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from ...body.camera import ARIA
from ...body.skeleton import SEGMENTS
from ...core.storage import from_json, read_json, read_torch_file
from ...networks.checkpoints import assemble
from ...policy.config import PAPER_POLICY
from ...policy.model import PRIOR_EXAMPLES, Policy
from .files import State, check_agreement, read_training_list, read_yaml_beside
from .policy_settings import refuse_unsupported

_TOKENS = 201  # of DINOv3-S+ at 224 px
_GOALS = {"draw": {"goal": "waypoints"}, None: {"goal": "image", "waypoint_input": "coordinates"}}


@dataclass(frozen=True)
class Inference:
    """What the YAML file may set under `lwm_gym:`."""

    heads: int | None = None
    crop: float = 0.75
    clip_sample: bool = True
    statistics: str | None = None
    trained_on: str | None = None


def _read_statistics(checkpoint: Path, name: str | None) -> tuple[Tensor, Tensor]:
    """The actions' mean and standard deviation, (48,) each."""
    found = [file for file in sorted(checkpoint.parent.glob("[!.]*.json")) if _mentions_pelvis(file)]
    found = [checkpoint.parent / Path(name).expanduser()] if name else found
    if len(found) != 1:
        raise FileNotFoundError(
            f"{checkpoint} needs one JSON file of action statistics beside it, with 'pelvis_xyz' and 'rpy', and has "
            f"{len(found)}; copy it from the training data, or write 'lwm_gym: {{statistics: PATH}}' in the YAML file"
        )
    table = read_json(found[0], "file of action statistics")
    try:
        rows = [table["pelvis_xyz"], *(table["rpy"][segment] for segment in SEGMENTS)]
        mean, variance = (
            torch.tensor([row[key] for row in rows]).float().view(len(rows), 3) for key in ("mean", "var")
        )
        if not (mean.isfinite() & variance.isfinite() & (variance >= 0)).all():
            raise ValueError("a value is not finite, or a variance is negative")
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"{found[0]} lacks statistics ({error}); it needs three of 'mean' and 'var' for pelvis_xyz and each segment"
        ) from error
    return mean.flatten(), variance.sqrt().flatten()


def _mentions_pelvis(path: Path) -> bool:
    with path.open("rb") as file:
        return b"pelvis_xyz" in file.read(2**20)


def load_official_policy(path: Path) -> Policy:
    """The frozen policy. Each setting of its run that changes the computation is honoured or refused."""
    state = State(path, "a policy checkpoint", read_torch_file(path))
    rows, width = state.shape("vision_encoder.positional_encoding", 2)
    if (beside := read_yaml_beside(path)) is None:
        raise FileNotFoundError(
            f"{path} has no config.yaml beside it, and only that tells a waypoint policy from a goal-image one; "
            "copy the run's, or write one with 'goal_type: draw' and 'pool_curr_obs: true'"
        )
    source, settings = beside
    inference = from_json(Inference, settings.get("lwm_gym") or {}, f"{source} has a fault under lwm_gym")
    if (goal := settings.get("goal_type")) not in list(_GOALS):
        raise ValueError(
            f"{source} has another goal_type than 'draw' or none, whose keys are not known; use such a run"
        )
    frames = rows // _TOKENS - 1
    poses = "vision_encoder.proprioception_encoder.weight" in state
    check_agreement(path, source, settings, {"context_size": frames - 1, "proprioception": poses})
    refuse_unsupported(source, settings)
    levels = range(state.count("noise_pred_net.down_modules."))
    sizes = {
        "context_frames": frames,
        "horizon": settings.get("len_traj_pred", PAPER_POLICY.horizon),
        "width": width,
        "layers": state.count("vision_encoder.sa_encoder.layers."),
        "heads": inference.heads or settings.get("mha_num_attention_heads", PAPER_POLICY.heads),
        "unet_widths": tuple(
            state.shape(f"noise_pred_net.down_modules.{i}.0.cond_encoder.1.bias", 1)[0] for i in levels
        ),
        "step_width": state.shape("noise_pred_net.diffusion_step_encoder.3.bias", 1)[0],
        "distance_head": "dist_pred_net.network.0.weight" in state,
        "pose_input": "angles" if poses else "none",
        "goal_masking": settings.get("goal_mask_prob") or 0.0,
        "clip_sample": inference.clip_sample,
    }

    def build() -> Policy:
        return Policy(replace(PAPER_POLICY, camera=replace(ARIA, crop=inference.crop), **sizes, **_GOALS[goal]))  # type: ignore[arg-type]

    weights = {key: value for key, value in state.items() if not key.startswith("vision_encoder.sa_layer.")}  # unused
    weights["action_mean"], weights["action_std"] = _read_statistics(path, inference.statistics)
    weights["waypoint_examples"] = torch.zeros(PRIOR_EXAMPLES, 8 if goal else 0)
    policy = assemble(build, weights, path, f"pass a policy on DINOv3-S+, and check {source.name}")
    policy.trained_on = read_training_list(path, inference.trained_on)
    return policy
