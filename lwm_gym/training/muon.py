"""The Muon optimiser in float32.

`torch.optim.Muon` always multiplies in bfloat16, which is many times slower on CPUs that lack instructions for it.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push every singular value of `matrices` (B, M, N) towards 1, by a quintic Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """For linear and convolution weights. Steps are scaled to AdamW's usual size, so the two share a rate."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Move each weight that has a gradient along its orthogonalised Nesterov momentum."""
        (group,) = self.param_groups
        alike = defaultdict(list)  # weights of one shape move together, since a GPU's time goes on launching kernels
        for weight in group["params"]:
            if weight.grad is not None:
                if "momentum" not in self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 0.05)
                direction = weight.grad.lerp(momentum, 0.95).flatten(1)
                alike[direction.shape].append((weight, direction))
        for shape, pairs in alike.items():
            weights, directions = zip(*pairs, strict=True)
            for weight, update in zip(weights, orthogonalise(torch.stack(directions)), strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=0.2 * group["lr"] * max(shape) ** 0.5)
