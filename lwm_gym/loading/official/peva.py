"""The authors' PEVA checkpoints. The tensors' shapes give everything but the number of heads."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from ...body.camera import ARIA
from ...core.storage import from_json, read_torch_file
from ...networks.checkpoints import assemble
from ...world_models.peva.model import Peva, PevaConfig
from ...world_models.peva.network import SIZES, NetworkConfig
from ...world_models.peva.vae import OFFICIAL_VAE, REDUCTION
from .files import State, check_agreement, read_training_list, read_yaml_beside

_PLANNER_CONTEXT = 7


@dataclass(frozen=True)
class Inference:
    """What the YAML file may set under `lwm_gym:`. The defaults are those of the paper's planning runs."""

    heads: int | None = None
    context_frames: int | None = None
    steps: int = 64
    fast_steps: int = 8
    translation_scale: tuple[float, float, float] = (0.5, 1.0, 1.0)
    crop: float = 0.75
    vae: str = OFFICIAL_VAE
    trained_on: str | None = None

    def configure(self, network: NetworkConfig) -> PevaConfig:
        """The config of a model with this network and these settings."""
        frames = min(_PLANNER_CONTEXT, network.context_size) if self.context_frames is None else self.context_frames
        return PevaConfig(
            network, replace(ARIA, crop=self.crop), prediction="epsilon", max_skip=64, fast_steps=self.fast_steps,
            standard_steps=self.fast_steps, translation_scale=self.translation_scale, vae=self.vae,
            context_frames=frames, reference_steps=self.steps, default_fidelity="reference",
        )  # fmt: skip


def load_official_peva(path: Path) -> Peva:
    """The entry "ema", memory-mapped, so that the rest of the file is never read."""
    contents = read_torch_file(path)
    state = State(path, "a PEVA checkpoint", contents.get("ema", contents))
    source, settings = read_yaml_beside(path) or (path.with_name("config.yaml"), {})
    inference = from_json(Inference, settings.get("lwm_gym") or {}, f"{source} has a fault under lwm_gym")
    if (path.parent / inference.vae).is_dir():
        inference = replace(inference, vae=str((path.parent / inference.vae).resolve()))

    frames, tokens, width = state.shape("pos_embed", 3)
    depth = state.count("blocks.")
    features = state.shape("final_layer.adaLN_modulation.1.weight", 2)[1]
    side = 2 * math.isqrt(tokens)
    variant: dict = {"conditioning": "concat", "action_size": features - 2}
    if "c_fc1.weight" in state:
        variant = {
            "conditioning": "mlp",
            "feature_width": features,
            "action_size": state.shape("c_fc1.weight", 2)[1] - 2,
        }
    elif "y_embedder.mlp.0.weight" in state:
        each = state.shape("y_embedder.mlp.0.weight", 2)[0]
        variant = {"conditioning": "embed", "feature_width": features, "action_size": features // each}
    size = next((name for name, known in SIZES.items() if (known.depth, known.width) == (depth, width)), None)
    heads = inference.heads or (SIZES[size].heads if size else None)
    if heads is None:
        raise ValueError(
            f"{path} has {depth} blocks of width {width}, which is none of PEVA's five sizes, and shapes do not show "
            f"the number of heads; write 'lwm_gym: {{heads: N}}' in {source}"
        )
    actual = {"image_size": side * REDUCTION, "context_size": frames - 1, "full_body": variant["action_size"] == 72}
    actual |= {
        "skip_action_embedding": variant["conditioning"] != "embed",
        **({"model": f"CDiT-{size}"} if size else {}),
    }
    check_agreement(path, source, settings, actual)

    def build() -> Peva:
        return Peva(inference.configure(NetworkConfig(depth, width, heads, side, 2, frames - 1, **variant)))

    weights = {f"network.{key}": value for key, value in state.items()}
    model = assemble(build, weights, path, f"pass a whole upper-body checkpoint, and check {source.name}")
    model.trained_on = read_training_list(path, inference.trained_on)
    return model
