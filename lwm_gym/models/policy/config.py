"""The policy's settings. The defaults describe the bundled one."""

from dataclasses import dataclass, field
from typing import Literal

from ...body.camera import Camera
from ..diffusion import Prediction


def _small_vit() -> dict[str, int | bool | str]:
    return {"patch_size": 32, "embed_dim": 48, "depth": 1, "num_heads": 2, "class_token": False, "global_pool": ""}


@dataclass(frozen=True)
class PolicyConfig:
    image_size: int = 64
    context_frames: int = 4
    horizon: int = 8
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    encoder: str = "vit_tiny_patch16_224"
    """A timm vision transformer, built with `encoder_options`."""
    encoder_options: dict[str, int | bool | str] = field(default_factory=_small_vit)
    waypoint_input: Literal["coordinates", "dots"] = "coordinates"
    """The paper draws dots on the current frame."""
    pose_input: Literal["geometry", "angles"] = "geometry"
    """The paper gives each frame's 45 angles. Geometry is joints and axes in the current pelvis frame."""
    width: int = 144
    layers: int = 2
    heads: int = 4
    dropout: float = 0.0
    unet_widths: tuple[int, ...] = (96, 128, 160)
    step_width: int = 32
    distance_head: bool = False
    """The reference's checkpoints have one. Planning does not use it."""
    prediction: Prediction = "sample"
    clip_sample: bool = False
    """The reference keeps every value within one standard deviation of its mean."""
    sampling_steps: int = 1
    """All 10 is the reference's ancestral sampler; fewer use DDIM. One gives the expected motion, which plans best."""

    def __post_init__(self) -> None:
        if self.width % 6 or self.width % self.heads or self.horizon % 2 ** (len(self.unet_widths) - 1):
            raise ValueError("width must be a multiple of 6 and of heads, and horizon must halve at each U-Net level")
        if self.sampling_steps not in (1, 2, 5, 10):
            raise ValueError(f"sampling_steps must be 1, 2, 5 or 10, got {self.sampling_steps}")
