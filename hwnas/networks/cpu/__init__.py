"""Layers that compute what PyTorch's do, faster or more safely on a CPU, at small networks' sizes.

Each is a subclass with the same parameters, and falls back to its base anywhere else.
"""

import torch
from torch import Tensor


def is_eager_cpu(x: Tensor) -> bool:
    return x.is_cpu and not (torch.jit.is_tracing() or torch.compiler.is_compiling())  # type: ignore[attr-defined,no-untyped-call]


def is_plain_cpu(x: Tensor) -> bool:
    """Whether this tensor is computed eagerly on a CPU, and in single precision."""
    return is_eager_cpu(x) and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
