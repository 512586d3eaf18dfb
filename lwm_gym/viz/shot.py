"""What a video is drawn from."""

from typing import NamedTuple

from torch import Tensor


class Shot(NamedTuple):
    """What one step showed. Images are uint8 (3, H, W); poses share one frame with z up."""

    opening: Tensor  # the frame that the waypoints refer to
    waypoints: Tensor | None  # (4, 2)
    frames: Tensor  # (T, 3, H, W)
    poses: Tensor  # (T, 48)
    start_pose: Tensor  # (48,) when the goal was set
    goal_image: Tensor
    goal_pose: Tensor | None  # (48,)
    offsets: Tensor  # (15, 3)
    goal_label: str
    crop: float  # the camera's
    has_body: bool = True  # False where the bodies are completed from a camera's motion, and have no MJE
