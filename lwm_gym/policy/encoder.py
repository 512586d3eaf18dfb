"""The policy's context encoders. `ContextEncoder`'s attribute names are the reference checkpoints' keys.

A goal is waypoints (N, 4, 2 or 3), uint8 images (N, 3, H, W), or in the current pelvis frame poses (N, 48) or
heads (N, 12): the joint's position, then its axes as a matrix.
"""

import torch
from torch import Tensor, nn

from ..body.kinematics import forward_kinematics
from ..body.poses import relative, unpack
from ..body.skeleton import JOINTS
from ..body.waypoints import draw_waypoints, visible, waypoint_distances
from ..core.images import resize, to_float
from ..core.records import Context
from ..networks.embeddings import grid_sinusoids, sinusoids
from ..networks.pretrained import normalise
from .config import PolicyConfig
from .small_vit import make_encoder

_GEOMETRY = 9 * JOINTS


def _mlp(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 4 * width), nn.GELU(), nn.Linear(4 * width, width))


def _transformer(config: PolicyConfig) -> nn.TransformerEncoder:
    layer = nn.TransformerEncoderLayer(
        config.width, config.heads, 4 * config.width, config.dropout, "gelu", batch_first=True, norm_first=True
    )
    return nn.TransformerEncoder(layer, config.layers, enable_nested_tensor=False)


def _pool(transformer: nn.Module, x: Tensor, goal: int, pooled: int, masked: Tensor | None) -> Tensor:
    """Tokens (N, L, D) -> the mean of the last `pooled` outputs. Where `masked` (N,), the last `goal` are left out."""
    if masked is None:
        return transformer(x)[:, -pooled:].mean(1)
    hidden = masked[:, None] & (torch.arange(x.shape[1], device=x.device) >= x.shape[1] - goal)
    x = transformer(x, src_key_padding_mask=hidden)[:, -pooled:]
    kept = ~hidden[:, -pooled:, None]
    return (x * kept).sum(1) / kept.sum(1)


def _geometry(poses: Tensor) -> Tensor:
    """(..., 48) -> (..., 135): each segment's position and two of its axes."""
    translation, rotations = unpack(poses)
    return torch.cat([3 * forward_kinematics(translation, rotations), rotations[..., 1:].flatten(-2)], -1).flatten(-2)


class ContextEncoder(nn.Module):
    """A transformer over the recent frames' tokens and poses, and the goal's."""

    positional_encoding: Tensor

    def __init__(self, config: PolicyConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.encoder = make_encoder(config.encoder_name, config.image_size, config.encoder_options)
        self.encoder.requires_grad_(not config.frozen_encoder)
        self.compress_obs_enc = _mlp(self.encoder.num_features, width)
        self.compress_goal_enc = _mlp(self.encoder.num_features, width)
        if config.pose_input != "none":
            geometry = config.pose_input == "geometry"
            self.proprioception_encoder = _mlp(_GEOMETRY, width) if geometry else nn.Linear(3 * JOINTS, width)
        if config.goal == "pose":
            self.goal_pose_encoder = _mlp(_GEOMETRY, width)
        elif config.goal == "head":
            self.goal_head_encoder = _mlp(12, width)
        elif config.waypoint_size and config.waypoint_input == "coordinates":
            self.waypoint_encoder = _mlp(4 * (6 if config.waypoint_size == 2 else 10), width)

        frames = config.context_frames + 1
        patches = grid_sinusoids((frames, *self.encoder.patch_embed.grid_size), width // 3).flatten(1, 2)
        prefix = sinusoids(torch.arange(self.encoder.num_prefix_tokens), width).expand(frames, -1, -1)
        self.register_buffer("positional_encoding", torch.cat([prefix, patches], 1).flatten(0, 1))
        self.sa_encoder = _transformer(config)

    def tokens(self, images: Tensor) -> Tensor:
        """Images (..., 3, H, W) -> (..., L, E), unpooled."""
        batch = normalise(to_float(resize(images, self.config.image_size).flatten(0, -4)))
        return self.encoder.forward_features(batch).unflatten(0, images.shape[:-3])

    def forward(self, context: Context, goal: Tensor, masked: Tensor | None, tokens: Tensor | None = None) -> Tensor:
        """-> context vectors (N, D). A shared past is encoded once, and not at all if its `tokens` are given."""
        config = self.config
        context = context.last(self.config.context_frames)
        tokens = self.tokens(context.images) if tokens is None else tokens
        if config.waypoint_input == "dots":  # as in the reference, the dots ignore any crop
            image = resize(context.images[:, -1], config.image_size)
            radius = round(config.image_size * 4 / 224)
            wanted = self.compress_goal_enc(self.tokens(draw_waypoints(image, goal, max(2, radius))))
        elif config.goal == "image":
            wanted = self.compress_goal_enc(self.tokens(goal))
        elif config.goal == "pose":
            wanted = self.compress_goal_enc(tokens[:, -1]) + self.goal_pose_encoder(_geometry(goal))[:, None]
        elif config.goal == "head":
            wanted = self.compress_goal_enc(tokens[:, -1]) + self.goal_head_encoder(2 * goal)[:, None]
        else:
            wanted = self.compress_goal_enc(tokens[:, -1]) + self.waypoint_encoder(self._rays(context, goal))[:, None]
        poses = context.poses
        body = relative(poses, poses)[..., 3:] if config.pose_input == "angles" else _geometry(poses)
        return self.fuse(tokens, body, wanted, masked)

    def _rays(self, context: Context, waypoints: Tensor) -> Tensor:
        """(N, 24 or 40): per waypoint a 1, its coordinates, and its ray or point in the pelvis frame; 0 if masked."""
        camera = self.config.camera
        rays = camera.lens.unproject(waypoints[..., :2]) @ camera.extrinsics(context.poses[:, -1])[1].mT
        features = [torch.ones_like(rays[..., :1]), 6 * waypoints[..., :2], 3 * rays]
        if self.config.waypoint_size == 3:
            features += [3 * waypoints[..., 2:], 2 * rays * waypoint_distances(waypoints)]
        return torch.cat(features, -1).where(visible(waypoints)[..., None], 0).flatten(1)

    def fuse(self, tokens: Tensor, body: Tensor, goal: Tensor, masked: Tensor | None = None) -> Tensor:
        """Image tokens (B, K, L, E), pose features (B, K, P) and goal tokens (N, L, D) -> (N, D). B is 1 or N."""
        past = self.compress_obs_enc(tokens)
        if self.config.pose_input != "none":
            past = past + self.proprioception_encoder(body)[:, :, None]
        x = torch.cat([past.flatten(1, 2).expand(len(goal), -1, -1), goal], 1) + self.positional_encoding
        return _pool(self.sa_encoder, x, goal.shape[1], 2 * goal.shape[1], masked)


class NomadEncoder(nn.Module):
    """The paper's base policy: a vector for each frame, and one for the current frame and goal image together."""

    def __init__(self, config: PolicyConfig) -> None:
        import timm

        super().__init__()
        self.config = config
        self.obs_encoder, self.goal_encoder = (
            timm.create_model(config.encoder_name, num_classes=config.width, in_chans=channels) for channels in (3, 6)
        )
        self.sa_encoder = _transformer(config)

    def forward(self, context: Context, goal: Tensor, masked: Tensor | None, tokens: None = None) -> Tensor:
        """-> context vectors (N, D)."""
        frames = self.config.context_frames
        size = self.config.image_size
        past, goal = (normalise(to_float(resize(part, size))) for part in (context.last(frames).images, goal))
        seen = self.obs_encoder(past.flatten(0, 1)).unflatten(0, past.shape[:2]).expand(len(goal), -1, -1)
        wanted = self.goal_encoder(torch.cat([past[:, -1].expand_as(goal), goal], 1))
        places = sinusoids(torch.arange(frames + 1, device=goal.device), self.config.width)
        return _pool(self.sa_encoder, torch.cat([seen, wanted[:, None]], 1) + places, 1, frames + 1, masked)
