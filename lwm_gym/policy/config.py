"""The policy's settings. The defaults describe the bundled one, and the paper's ablations are other values."""

from dataclasses import dataclass, field
from typing import Literal

from ..body.camera import Camera
from ..core.errors import check_count
from ..core.images import MAX_IMAGE_SIZE
from ..networks.diffusion import Prediction
from .small_vit import PAPER_ENCODER, check_encoder

_ENCODER_LIMITS = {"patch_size": 256, "embed_dim": 8192, "depth": 128, "num_heads": 128, "reg_tokens": 64}
_ENCODER_OPTIONS = (*_ENCODER_LIMITS, "class_token", "global_pool")


def _small_vit() -> dict[str, int | bool | str]:
    return {"patch_size": 32, "embed_dim": 48, "depth": 1, "num_heads": 2, "class_token": False, "global_pool": ""}


@dataclass(frozen=True)
class PolicyConfig:
    """The settings of a policy checkpoint."""

    image_size: int = 64
    context_frames: int = 4
    horizon: int = 8
    camera: Camera = Camera()  # noqa: RUF009 (frozen)
    goal: Literal["waypoints", "waypoints-3d", "image", "pose", "head"] = "waypoints"
    """What the policy is told of the goal. An env needs one of the two kinds of waypoints, and `RefineAgent` the
    head's place and axes."""
    output: Literal["actions", "goal-pose"] = "actions"
    """In place of diffusing actions, a linear layer can regress the one action that ends in the goal pose."""
    architecture: Literal["tokens", "nomad"] = "tokens"
    """Unpooled tokens with 3-D positions; or NoMaD's one vector a frame, from two convolutional encoders."""
    encoder: str = "vit_tiny_patch16_224"
    """A timm model, built with `encoder_options`: a vision transformer, or for "nomad" a convolutional network."""
    encoder_options: dict[str, int | bool | str] = field(default_factory=_small_vit)
    frozen_encoder: bool = False
    """Training starts from timm's pretrained encoder, and leaves it as it is."""
    waypoint_input: Literal["coordinates", "dots"] = "coordinates"
    """The paper draws dots on the current frame."""
    pose_input: Literal["geometry", "angles", "none"] = "geometry"
    """The paper gives each frame's 45 angles. Geometry is joints and axes in the current pelvis frame."""
    waypoint_masking: float = 0.5
    """The share of training windows that lose 1 to 4 of their waypoints."""
    goal_masking: float = 0.0
    """The share that lose the goal's tokens altogether. If above 0, that is what "unconditioned" means."""
    reaches: bool = False
    """In simulated homes, a hand's waypoint that is given alone on a thing nearby puts the hand there, by geometry."""
    width: int = 144
    layers: int = 2
    heads: int = 4
    dropout: float = 0.0
    unet_widths: tuple[int, ...] = (96, 128, 160)
    step_width: int = 32
    distance_head: bool = False
    """The reference's checkpoints have one. Neither planning nor our training uses it."""
    prediction: Prediction = "sample"
    clip_sample: bool = False
    """The reference keeps every value within one standard deviation of its mean."""
    sampling_steps: int = 1
    """All 10 is the reference's ancestral sampler; fewer use DDIM. One gives the expected motion, which plans best."""

    def __post_init__(self) -> None:
        limits = {"image_size": MAX_IMAGE_SIZE, "context_frames": 64, "horizon": 512, "layers": 128, "heads": 128}
        for name, most in (limits | {"width": 8192, "step_width": 8192}).items():
            check_count(name, getattr(self, name), 1, most)
        check_count("the number of unet_widths", len(self.unet_widths), 1, 8)
        if self.width % 6 or self.width % self.heads or self.horizon % 2 ** (len(self.unet_widths) - 1):
            raise ValueError("width must be a multiple of 6 and of heads, and horizon must halve at each U-Net level")
        deepest = self.unet_widths[-1] * self.horizon // 2 ** (len(self.unet_widths) - 1)  # values, in 8 norm groups
        if any(width % 8 or width < 8 for width in self.unet_widths) or deepest == 8:
            raise ValueError("unet_widths must be multiples of 8, and the last above 8 if the horizon halves down to 1")
        if self.sampling_steps not in (1, 2, 5, 10):
            raise ValueError(f"sampling_steps must be 1, 2, 5 or 10, got {self.sampling_steps}")
        if not all(0 <= share <= 1 for share in (self.waypoint_masking, self.goal_masking, self.dropout)):
            raise ValueError("waypoint_masking, goal_masking and dropout must be from 0 to 1")
        if self.architecture == "nomad" and (self.goal != "image" or self.pose_input != "none" or self.frozen_encoder):
            raise ValueError("the nomad architecture takes goal 'image' and pose_input 'none', and trains its encoders")
        if self.waypoint_input == "dots" and self.goal != "waypoints":
            raise ValueError("dots can show only 2-D waypoints; set waypoint_input to 'coordinates'")
        if self.reaches and self.goal != "waypoints":
            raise ValueError("only a policy on 2-D waypoints needs depth to reach; leave reaches out")
        check_encoder(self.encoder)
        # timm would open files for some of its options.
        for name, value in self.encoder_options.items():
            if name not in _ENCODER_OPTIONS:
                raise ValueError(f"encoder_options can hold {', '.join(_ENCODER_OPTIONS)}, but not {name!r}")
            if name in _ENCODER_LIMITS:
                check_count(name, value, 0, _ENCODER_LIMITS[name])

    @property
    def encoder_name(self) -> str:
        """Without any `@revision`, which concerns only the download of its pretrained weights."""
        return self.encoder.partition("@")[0]

    @property
    def waypoint_size(self) -> int:
        """Values per waypoint; 0 if the goal is something else."""
        return {"waypoints": 2, "waypoints-3d": 3}.get(self.goal, 0)


PAPER_POLICY = PolicyConfig(
    image_size=224, camera=Camera(crop=0.75), encoder=PAPER_ENCODER, encoder_options={},
    frozen_encoder=True, waypoint_input="dots", pose_input="angles", width=384, layers=4, dropout=0.1,
    unet_widths=(256, 384, 512), step_width=256, prediction="epsilon", clip_sample=True, sampling_steps=10,
)  # fmt: skip
