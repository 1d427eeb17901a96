"""A Fourier transform of pairs of floats, which is what PyTorch's FFTs are rewritten to."""

from typing import Any

import torch

from braze._native import Fourier, Value
from braze._torch.ops.call import Call, Size, lowers

# ATen's numbers for what a transform divides by: nothing, the root of its length, or its length.
_UNSCALED, _BY_ROOT, _BY_LENGTH = range(3)


@torch.library.custom_op("braze::fourier_transform", mutates_args=())
def _in_eager(
    x: torch.Tensor, axis: int, length: int, is_inverse: bool, is_one_sided: bool, scaling: int
) -> torch.Tensor:
    """The last axis of `x` and of the result has one part if it is real, and two if complex."""
    signal = x[..., 0] if x.shape[-1] == 1 else torch.view_as_complex(x.contiguous())
    norms = ("forward", "ortho", "backward") if is_inverse else ("backward", "ortho", "forward")
    transform = getattr(torch.fft, "i" * is_inverse + "r" * is_one_sided + "fft")
    y: torch.Tensor = transform(signal, length, axis, norms[scaling]).resolve_conj()
    return (torch.view_as_real(y) if y.is_complex() else y[..., None]).contiguous()


@_in_eager.register_fake
def _example(
    x: torch.Tensor, axis: int, length: int, is_inverse: bool, is_one_sided: bool, scaling: int
) -> torch.Tensor:
    shape = [*x.shape[:-1], 1 if is_inverse and is_one_sided else 2]
    shape[axis] = length // 2 + 1 if is_one_sided and not is_inverse else length
    return x.new_empty(shape)


fourier_transform: Any = torch.ops.braze.fourier_transform.default


@lowers(fourier_transform)
def transform(
    call: Call,
    x: Value,
    axis: int,
    length: Size,
    is_inverse: bool,
    is_one_sided: bool,
    scaling: int,
) -> Value:
    y = x.fourier_transform(axis, Fourier(length, is_inverse, is_one_sided))
    # The library's inverse has already divided by the length.
    n = call.promoted(length)
    if scaling == _BY_ROOT:
        return y * n.sqrt() if is_inverse else y / n.sqrt()
    if is_inverse:
        return y * n if scaling == _UNSCALED else y
    return y / n if scaling == _BY_LENGTH else y
