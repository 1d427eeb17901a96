"""Linear resizing with eager's arithmetic.

PyTorch's own rule computes `a + (b - a) * t`, along axes that keep their size too. That turns
infinities and huge numbers into NaN, and takes a NaN into results whose windows do not hold it.
"""

from collections.abc import Sequence

import torch
from torch._prims_common import get_computation_dtype, suggest_memory_format


def _resize_axis(
    x: torch.Tensor, axis: int, size: int, align_corners: bool, scale: float | None
) -> torch.Tensor:
    length = x.shape[axis]
    if size == length:
        return x
    places = torch.arange(size, device=x.device).to(x.dtype)
    if align_corners:
        source = places.mul((length - 1.0) / torch.sym_max(size - 1, 1))
    else:
        source = ((places + 0.5) * (1 / scale if scale else length / size) - 0.5).clamp(min=0)
    below = source.to(torch.int64).clamp(max=length - 1)
    above = (below + 1).clamp(max=length - 1)
    share = (source - below).clamp(max=1).reshape(-1, *[1] * (x.dim() - axis - 1))

    def taken(index: torch.Tensor) -> torch.Tensor:
        elements: torch.Tensor = torch.ops.aten._unsafe_index(x, [*[None] * axis, index])
        return elements

    return taken(below) * (1 - share) + taken(above) * share


def resize_linearly(
    images: torch.Tensor, sizes: Sequence[int], align_corners: bool, scales: Sequence[float | None]
) -> torch.Tensor:
    """Takes `[batch, channels, *lengths]` of floats, and a size and any scale for each length."""
    x = images.to(get_computation_dtype(images.dtype))
    for axis in reversed(range(2, x.dim())):
        x = _resize_axis(x, axis, sizes[axis - 2], align_corners, scales[axis - 2])
    return x.to(images.dtype).clone(memory_format=suggest_memory_format(images))
