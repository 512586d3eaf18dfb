"""A head-mounted camera, fisheye or pinhole. Camera frame: x right, y down, z forward."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from .constants import constant
from .kinematics import forward_kinematics
from .poses import euler_to_matrix, rotate, unpack
from .skeleton import DEFAULT_OFFSETS, HEAD

_STEEPEST = 20.0  # the greatest tangent that a pinhole projects to
BODY_FROM_CAMERA_AXES = torch.tensor([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])


def axes_looking(angles: Tensor) -> Tensor:
    """(..., 3, 3): the axes, as columns, of a camera turned by `angles` (..., 3) radians from looking along x."""
    return euler_to_matrix(angles) @ constant(BODY_FROM_CAMERA_AXES, angles)


def quarter_rolls(up: Tensor) -> int:
    """The whole quarter turns by which a camera is rolled, if it has the vertical at `up` (3,) in its own frame."""
    right, down, _ = up.tolist()
    return round(math.atan2(-right, -down) / (math.pi / 2))


@dataclass(frozen=True)
class Lens:
    """Fisheye624 or pinhole intrinsics. Image coordinates come out in the unit of `focal` and `centre`.

    The default is an ideal fisheye that spans 110° between image edges at ±0.5.
    """

    focal: float = 1 / math.radians(110)
    centre: tuple[float, float] = (0.0, 0.0)
    radial: tuple[float, ...] = ()
    tangential: tuple[float, float] = (0.0, 0.0)
    prism: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)
    max_angle: float = 1.4  # radians off axis; the polynomial means nothing beyond it
    stretch: float = 1.0  # of the image's y axis; for a whole picture that was made square, its width over its height
    pinhole: bool = False  # the distortion then applies to a ray's tangent, and not to its angle

    def __post_init__(self) -> None:
        numbers = (self.focal, *self.centre, *self.radial, *self.tangential, *self.prism, self.max_angle, self.stretch)
        if not all(map(math.isfinite, numbers)) or min(self.focal, self.max_angle, self.stretch) <= 0:
            raise ValueError("a lens needs finite values, with focal, max_angle and stretch above 0")

    @classmethod
    def from_params(cls, params: list[float], max_angle: float = 1.0) -> "Lens":
        """From Project Aria's 15 values: f, cu, cv, k0-k5, p0, p1, s0-s3."""
        focal, cu, cv, *radial, p0, p1, s0, s1, s2, s3 = params
        return cls(focal, (cu, cv), tuple(radial), (p0, p1), (s0, s1, s2, s3), max_angle)

    @classmethod
    def from_calibration(cls, values: Sequence[float], width: int, height: int, fisheye: bool = False) -> "Lens":
        """From OpenCV's fx, fy, cx, cy in pixels, for a whole picture of that size.

        Its distortion may follow: k1, k2, p1, p2, k3 for a pinhole, or k1 to k4 for a `fisheye`.
        """
        fx, fy, cx, cy, *distortion = map(float, values)
        radial = distortion if fisheye else distortion[:2] + distortion[4:]
        p1, p2 = (0.0, 0.0) if fisheye else [*distortion[2:4], 0.0, 0.0][:2]
        return cls(
            focal=fx / width,
            centre=((cx + 0.5) / width - 0.5, (cy + 0.5) / height - 0.5),
            radial=tuple(radial) if any(radial) else (),
            tangential=(p2, p1),
            stretch=fy / height * width / fx if fx > 0 else 0,
            pinhole=not fisheye,
        )

    @classmethod
    def from_fov(cls, degrees: float, aspect: float = 1.0, fisheye: bool = False) -> "Lens":
        """An ideal lens that spans `degrees` from side to side of a picture `aspect` times as wide as it is high."""
        half = math.radians(degrees) / 2
        return cls(0.5 / (half if fisheye else math.tan(half)), stretch=aspect, pinhole=not fisheye)

    def project(self, points: Tensor) -> Tensor:
        """(..., 3) in the camera frame -> image coordinates (..., 2), visible or not.

        Many points are far quicker as the transpose of a (..., 3, P) tensor, and come out in that layout too.
        """
        x, y, z = points.unbind(-1)
        rho = (x * x + y * y).clamp_min(1e-20).sqrt()  # clamped first, or the gradient on the axis is NaN
        # What is behind a pinhole goes far outside the image, on the side that it left by.
        scale = 1 / torch.maximum(z, rho / _STEEPEST) if self.pinhole else torch.atan2(rho, z) / rho
        return self._to_image(self._distort(points[..., :2] * scale[..., None]))

    def unproject(self, coordinates: Tensor) -> Tensor:
        """Image coordinates (..., 2) -> unit rays (..., 3)."""
        focal = constant((self.focal, self.focal * self.stretch), coordinates)
        angles = target = (coordinates - constant(self.centre, coordinates)) / focal
        if any((*self.radial, *self.tangential, *self.prism)):
            for _ in range(60):  # damped, because a real lens's slope strays far from 1 at the rim
                angles = angles + 0.4 * (target - self._distort(angles)).clamp(-0.2, 0.2)
        if self.pinhole:
            return normalize(pad(angles, (0, 1), value=1), dim=-1)
        theta = angles.norm(dim=-1, keepdim=True)
        return torch.cat([angles * torch.sinc(theta / math.pi), theta.cos()], -1)

    def in_range(self, points: Tensor) -> Tensor:
        """(..., 3) -> (...,) bool: within `max_angle` of the optical axis."""
        return points[..., 2] > points.norm(dim=-1) * math.cos(self.max_angle)

    def _to_image(self, w: Tensor) -> Tensor:
        w = w * (self.focal if self.stretch == 1 else constant((self.focal, self.focal * self.stretch), w))
        return w + constant(self.centre, w) if any(self.centre) else w

    def _distort(self, w: Tensor) -> Tensor:
        bent = w
        if any(self.radial):
            theta2 = self._squared(w)
            bent = w * (1 + sum(k * theta2 ** (i + 1) for i, k in enumerate(self.radial)))
        if any((*self.tangential, *self.prism)):
            w = w if self.pinhole else bent  # OpenCV adds these terms beside the radial ones, and Aria after them
            p = constant(self.tangential, w)
            s = constant(self.prism, w)
            q = self._squared(w)
            bent = bent + 2 * (w * p).sum(-1, keepdim=True) * w + q * p + q * s[0::2] + q * q * s[1::2]
        return bent

    def _squared(self, w: Tensor) -> Tensor:
        """A pinhole's polynomial is held still past the image's corners, where it would fold points back inside."""
        squared = w.square().sum(-1, keepdim=True)
        return squared.clamp_max(0.35 * (1 + self.stretch**-2) / self.focal**2) if self.pinhole else squared


@dataclass(frozen=True)
class Camera:
    """A lens whose image edges are at ±0.5, fixed to the head segment."""

    lens: Lens = Lens()
    position: tuple[float, float, float] = (0.10, 0.0, 0.10)  # metres in the head's frame
    angles: tuple[float, float, float] = (0.0, 0.26, 0.0)  # from looking along the head's x; positive pitch is down
    crop: float = 1.0
    """A model's images keep this middle share of the rows, stretched square. Waypoints refer to the whole view."""

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (*self.position, *self.angles))) or not 0.1 <= self.crop <= 1:
            raise ValueError("a camera needs a finite position and angles, and a crop from 0.1 to 1")

    @property
    def image_lens(self) -> Lens:
        """The lens of the cropped and stretched images."""
        x, y = self.lens.centre
        return replace(self.lens, centre=(x, y / self.crop), stretch=self.lens.stretch / self.crop)

    def mount(self, like: Tensor) -> Tensor:
        """(3, 3): the camera's axes as columns, in the head's frame."""
        return constant(_mount(self.angles), like)

    def extrinsics(self, pose: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> tuple[Tensor, Tensor]:
        """Poses (..., 48) -> the camera's origin (..., 3) and axes as columns (..., 3, 3), in the poses' frame."""
        translation, rotations = unpack(pose)
        return self.on_head(forward_kinematics(translation, rotations, offsets), rotations)

    def on_head(self, joints: Tensor, rotations: Tensor) -> tuple[Tensor, Tensor]:
        """The same, for a body whose joints (..., 15, 3) and rotations (..., 15, 3, 3) are at hand."""
        head = rotations[..., HEAD, :, :]
        return joints[..., HEAD, :] + rotate(head, constant(self.position, head)), head @ self.mount(head)

    def to_camera(self, points: Tensor, pose: Tensor, offsets: Tensor = DEFAULT_OFFSETS) -> Tensor:
        """Points (..., P, 3) in the frame of `pose` (..., 48) -> (..., P, 3) in that body's camera frame."""
        origin, axes = self.extrinsics(pose, offsets)
        return (points - origin.unsqueeze(-2)) @ axes


@lru_cache(maxsize=64)
def _mount(angles: tuple[float, float, float]) -> Tensor:
    with torch.inference_mode(False):
        return axes_looking(torch.tensor(angles))


ARIA = Camera(Lens(0.433, radial=(0.39, -0.27, 0.056), max_angle=1.0), (0.11, 0.055, 0.08), (0.0, 0.15, 0.0))
"""A typical Project Aria RGB camera, upright. Unlike a real calibration, its polynomial holds out to the corners."""


@lru_cache(maxsize=16)
def pixel_rays(lens: Lens, size: int) -> Tensor:
    """(size, size, 3): the unit ray through each pixel's centre, rows first. Cached, so do not write to it."""
    with torch.inference_mode(False):
        ticks = (torch.arange(size) + 0.5) / size - 0.5
        return lens.unproject(torch.stack(torch.meshgrid(ticks, ticks, indexing="xy"), -1))
