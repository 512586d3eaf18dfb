"""Diffusion Policy's 1-D conditional U-Net over time. Attribute names are the reference checkpoints' keys."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from ..body.skeleton import POSE_DIM
from ..networks.embeddings import sinusoids


class _ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.block = nn.Sequential(nn.Conv1d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.Mish())

    def forward(self, x: Tensor) -> Tensor:
        return self.block(x)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, condition: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([_ConvBlock(inputs, outputs), _ConvBlock(outputs, outputs)])
        self.cond_encoder = nn.ModuleDict({"1": nn.Linear(condition, outputs)})
        self.residual_conv = nn.Conv1d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        """`condition` has been through Mish already, once for all blocks."""
        return self.blocks[1](self.blocks[0](x) + self.cond_encoder["1"](condition)[..., None]) + self.residual_conv(x)


class _Level(nn.ModuleList):
    """Two residual blocks, and perhaps a change of length."""

    def __init__(self, inputs: int, outputs: int, condition: int, resample: nn.Module | None = None) -> None:
        super().__init__([_Residual(inputs, outputs, condition), _Residual(outputs, outputs, condition)])
        self.append(nn.ModuleDict({"conv": resample or nn.Identity()}))

    def forward(self, x: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """The features after and before the change of length."""
        x = self[1](self[0](x, condition), condition)
        return self.get_submodule("2.conv")(x), x


class ActionUNet(nn.Module):
    """Denoises joint actions (N, T, 48), given the step and a context vector."""

    def __init__(self, widths: tuple[int, ...], context_width: int, step_width: int) -> None:
        super().__init__()
        self.step_width = step_width
        condition = step_width + context_width
        self.diffusion_step_encoder = nn.Sequential(
            nn.Identity(), nn.Linear(step_width, 4 * step_width), nn.Mish(), nn.Linear(4 * step_width, step_width)
        )
        self.down_modules = nn.ModuleList(
            _Level(a, b, condition, nn.Conv1d(b, b, 3, 2, 1) if level < len(widths) - 1 else None)
            for level, (a, b) in enumerate(pairwise((POSE_DIM, *widths)))
        )
        self.mid_modules = _Level(widths[-1], widths[-1], condition)
        self.up_modules = nn.ModuleList(
            _Level(2 * a, b, condition, nn.ConvTranspose1d(b, b, 4, 2, 1)) for a, b in pairwise(reversed(widths))
        )
        self.final_conv = nn.Sequential(_ConvBlock(widths[0], widths[0]), nn.Conv1d(widths[0], POSE_DIM, 1))

    def forward(self, actions: Tensor, t: Tensor, context: Tensor) -> Tensor:
        """Noisy actions (N, T, 48), diffusion steps (N,) and context vectors (N, D) -> (N, T, 48)."""
        step = self.diffusion_step_encoder(sinusoids(t, self.step_width, last_frequency=True))
        condition = nn.functional.mish(torch.cat([step, context], -1))
        x = actions.mT
        skips = []
        for level in self.down_modules:
            x, skip = level(x, condition)
            skips.append(skip)
        x, _ = self.mid_modules(x, condition)
        for level in self.up_modules:
            x, _ = level(torch.cat([x, skips.pop()], 1), condition)
        return self.final_conv(x).mT
