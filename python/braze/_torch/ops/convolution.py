"""Convolutions, plain and transposed, and their gradients."""

from collections.abc import Sequence

from braze._native import Dim, DType, Value, WindowAxis
from braze._torch.ops.batch_norm import other_axes
from braze._torch.ops.call import Call, Size, aten, lowers, on_a_gpu

_FEWEST_NARROW_CHANNELS = 16


def per_axis(option: Sequence[Size] | Size, rank: int) -> Sequence[Size]:
    """PyTorch lets one number stand for all the axes."""
    given = option if isinstance(option, Sequence) else [option]
    return given if len(given) == rank else [given[0]] * rank


def _window(weight: Value, counts: Sequence[Dim], *options: Sequence[Size]) -> list[WindowAxis]:
    stride, padding, dilation = (per_axis(option, len(counts)) for option in options)
    return [
        WindowAxis(size, counts[i], stride[i], dilation[i], padding[i], padding[i])
        for i, size in enumerate(weight.shape[2:])
    ]


def _operands(x: Value, weight: Value, channels: Dim) -> tuple[Value, Value]:
    """bfloat16 stays narrow if the `channels` that are summed fill a dot instruction's words."""
    count = channels.constant or 0
    if x.dtype == DType.bfloat16 and count % 2 == 0 and count >= _FEWEST_NARROW_CHANNELS:
        return x, weight
    return x.widen(), weight.widen()


@lowers(aten.convolution.default, slower=on_a_gpu)
def convolution(
    call: Call,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sequence[Size],
    padding: Sequence[Size],
    dilation: Sequence[Size],
    transposed: bool,
    output_padding: Sequence[Size],
    groups: Size,
) -> Value:
    sizes = call.shape[2:]
    x, weight = _operands(x, weight, x.shape[1] // groups)
    window = _window(weight, x.shape[2:] if transposed else sizes, stride, padding, dilation)
    if transposed:
        result = x.transposed_convolution(weight, window, groups, sizes)
    else:
        result = x.convolution(weight, window, groups)
    return result.widen().with_bias(bias and bias.widen())


@lowers(aten.convolution_backward.default, slower=on_a_gpu)
def convolution_backward(
    call: Call,
    gradient: Value,
    x: Value,
    weight: Value,
    bias_sizes: object,
    stride: Sequence[Size],
    padding: Sequence[Size],
    dilation: Sequence[Size],
    transposed: bool,
    output_padding: Sequence[Size],
    groups: Size,
    wanted: Sequence[bool],
) -> list[Value | None]:
    narrow, weight = _operands(gradient, weight, gradient.shape[1] // groups)
    gradient, x = gradient.widen(), x.widen()
    # A transposed convolution is the gradient of a plain one, so the two ends change places.
    source, target = (gradient, x) if transposed else (x, gradient)
    window = _window(weight, target.shape[2:], stride, padding, dilation)
    results = (
        narrow.convolution(weight, window, groups)
        if transposed
        else narrow.transposed_convolution(weight, window, groups, x.shape[2:]),
        source.convolution_weight_gradient(target, window, groups),
        gradient.sum(other_axes(gradient)),
    )
    return [
        result if is_wanted else None for result, is_wanted in zip(results, wanted, strict=True)
    ]
