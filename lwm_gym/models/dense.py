"""Linear layers that use all of a CPU. Torch's own go through MKL, which runs at under half speed on AMD's."""

import torch
from torch import Tensor, nn

_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def dense(x: Tensor, weight: Tensor, bias: Tensor, gelu: bool = False) -> Tensor:
    """`linear`, and perhaps GELU's tanh form. oneDNN's operator has no gradient and ignores autocast."""
    plain = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling()
    if _ONEDNN and not plain and x.is_cpu and x.dtype == weight.dtype == torch.float32 and x.numel():
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "gelu" if gelu else "none", [], "tanh")
    x = nn.functional.linear(x, weight, bias)
    return nn.functional.gelu(x, approximate="tanh") if gelu else x


class Dense(nn.Linear):
    def forward(self, input: Tensor, gelu: bool = False) -> Tensor:
        return dense(input, self.weight, self.bias, gelu)
