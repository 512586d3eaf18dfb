"""Linear layers and attention that use all of a CPU. Torch's own go through MKL, which runs at half speed on AMD's."""

from functools import cache
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional

_SUITS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_STEEPNESS = (8 / torch.pi) ** 0.5
_LEAST_SCORES = 2**15  # a head; for fewer, a call for each head costs more than it gains


@cache
def _works() -> bool:
    """The operator is private, so any release of torch may drop or change it."""
    x = torch.eye(2)
    try:
        return torch.allclose(_fused(x, x, x[0], True), functional.gelu(x + x[0], approximate="tanh"), atol=1e-5)
    except (AttributeError, RuntimeError, TypeError):
        return False


def _fused(x: Tensor, weight: Tensor, bias: Tensor | None, gelu: bool) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "gelu" if gelu else "none", [], "tanh")


def _applies(*tensors: Tensor) -> bool:
    """oneDNN's operator has no gradient, and ignores autocast."""
    transformed = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()
    plain = all(x.is_cpu and x.dtype == torch.float32 and x.numel() for x in tensors)
    return _SUITS and not transformed and plain and _works()


def dense(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """`linear`, and perhaps GELU's tanh form."""
    if _applies(x, weight):
        return _fused(x, weight, bias, gelu)
    x = functional.linear(x, weight, bias)
    return _gelu(x) if gelu else x


def _gelu(x: Tensor) -> Tensor:
    """The tanh form. On a CPU torch's takes longer than the layer before it, and this sigmoid half as long."""
    if torch.is_grad_enabled() or not x.is_cpu or x.dtype != torch.float32:
        return functional.gelu(x, approximate="tanh")
    return x.square().mul_(0.044715 * _STEEPNESS).add_(_STEEPNESS).mul_(x).sigmoid_().mul_(x)


class Dense(nn.Linear):
    """A linear layer that goes through `dense`."""

    def forward(self, input: Tensor, gelu: bool = False) -> Tensor:
        """(..., in) -> (..., out), through a GELU if `gelu`."""
        return dense(input, self.weight, self.bias, gelu)


def attention(queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    """`scaled_dot_product_attention`, of (B, heads, L, d) each."""
    if not _applies(queries, keys, values) or queries.shape[2] * keys.shape[2] < _LEAST_SCORES:
        return functional.scaled_dot_product_attention(queries, keys, values, scale=scale)
    heads = map(chain.from_iterable, (scale * queries, keys, values))
    return torch.stack(list(map(_attend, *heads))).view(queries.shape)


def _attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """One head. A weight with gaps between its rows would get oneDNN's reference kernel, hundreds of times slower."""
    scores = dense(queries, keys.contiguous())
    return dense(torch.softmax(scores, -1, out=scores), values.contiguous().T)
