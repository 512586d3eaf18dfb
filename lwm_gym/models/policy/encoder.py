"""The policy's context encoder. Attribute names are the reference checkpoints' keys."""

import timm
import torch
from torch import Tensor, nn

from ...body.kinematics import forward_kinematics
from ...body.poses import relative, unpack
from ...body.skeleton import JOINTS
from ...body.waypoints import draw_waypoints, visible
from ...core.images import resize
from ...core.records import Context
from ..embeddings import grid_sinusoids, sinusoids
from .config import PolicyConfig

_IMAGENET = (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)


def _mlp(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


class ContextEncoder(nn.Module):
    positional_encoding: Tensor

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.encoder = timm.create_model(
            config.encoder, img_size=config.image_size, num_classes=0, **config.encoder_options
        )
        self.compress_obs_enc = _mlp(self.encoder.num_features, width)
        self.compress_goal_enc = _mlp(self.encoder.num_features, width)
        geometry = config.pose_input == "geometry"
        self.proprioception_encoder = _mlp(9 * JOINTS, width) if geometry else nn.Linear(3 * JOINTS, width)
        self.waypoint_encoder = _mlp(4 * 6, width) if config.waypoint_input == "coordinates" else None

        frames = config.context_frames + 1
        patches = grid_sinusoids((frames, *self.encoder.patch_embed.grid_size), width // 3).flatten(1, 2)
        prefix = sinusoids(torch.arange(self.encoder.num_prefix_tokens), width).expand(frames, -1, -1)
        self.register_buffer("positional_encoding", torch.cat([prefix, patches], 1).flatten(0, 1))
        layer = nn.TransformerEncoderLayer(
            width, config.heads, 4 * width, config.dropout, "gelu", batch_first=True, norm_first=True
        )
        self.sa_encoder = nn.TransformerEncoder(layer, config.layers, enable_nested_tensor=False)

    def _tokens(self, images: Tensor) -> Tensor:
        """uint8 (N, 3, H, W) -> (N, L, E), unpooled."""
        mean, std = (torch.tensor(v, device=images.device)[:, None, None] for v in _IMAGENET)
        return self.encoder.forward_features(images.float().mul_(1 / 255 / std).sub_(mean / std))

    def forward(self, context: Context, waypoints: Tensor) -> Tensor:
        """Waypoints (N, 4, 2) -> context vectors (N, D). A shared past is encoded once."""
        context = context.last(self.config.context_frames)
        images = resize(context.images, self.config.image_size)
        tokens = self._tokens(images.flatten(0, 1)).unflatten(0, images.shape[:2])
        if self.waypoint_encoder is None:
            radius = max(2, round(self.config.image_size * 4 / 224))
            goal = self.compress_goal_enc(self._tokens(draw_waypoints(images[:, -1], waypoints, radius)))
        else:
            goal = (
                self.compress_goal_enc(tokens[:, -1]) + self.waypoint_encoder(self._rays(context, waypoints))[:, None]
            )
        return self.fuse(tokens, self._body(context.poses), goal)

    def _body(self, poses: Tensor) -> Tensor:
        """Poses (B, K, 48) -> features (B, K, P)."""
        if self.config.pose_input == "angles":
            return relative(poses, poses)[..., 3:]
        translation, rotations = unpack(poses)
        axes = rotations[..., 1:].flatten(-2)
        return torch.cat([3 * forward_kinematics(translation, rotations), axes], -1).flatten(-2)

    def _rays(self, context: Context, waypoints: Tensor) -> Tensor:
        """(N, 24): per waypoint a 1, its coordinates and its ray in the pelvis frame; all zero if masked."""
        camera = self.config.camera
        rays = camera.lens.unproject(waypoints) @ camera.extrinsics(context.poses[:, -1])[1].mT
        features = torch.cat([torch.ones_like(rays[..., :1]), 6 * waypoints, 3 * rays], -1)
        return features.where(visible(waypoints)[..., None], 0).flatten(1)

    def fuse(self, tokens: Tensor, body: Tensor, goal: Tensor, goal_masked: Tensor | None = None) -> Tensor:
        """Image tokens (B, K, L, E), pose features (B, K, P) and goal tokens (N, L, D) -> (N, D). B is 1 or N."""
        past = self.compress_obs_enc(tokens) + self.proprioception_encoder(body)[:, :, None]
        x = torch.cat([past.flatten(1, 2).expand(len(goal), -1, -1), goal], 1) + self.positional_encoding
        length = goal.shape[1]
        if goal_masked is None:
            return self.sa_encoder(x)[:, -2 * length :].mean(1)
        hidden = goal_masked[:, None] & (torch.arange(x.shape[1], device=x.device) >= x.shape[1] - length)
        x, kept = self.sa_encoder(x, src_key_padding_mask=hidden)[:, -2 * length :], ~hidden[:, -2 * length :, None]
        return (x * kept).sum(1) / kept.sum(1)
