"""Convolution and pooling of `[batch, channels, *lengths]`, over any number of lengths."""

from collections.abc import Sequence
from typing import TypeAlias

from braze import _native
from braze._native import Error
from braze._value import Operand, Value, first_value

_PerAxis: TypeAlias = int | Sequence[int]


def conv(
    x: Value,
    weight: Operand,
    *,
    stride: _PerAxis = 1,
    padding: _PerAxis = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> Value:
    """`weight` is `[outputs, channels / groups, *sizes]`. The padding is zeros, at both ends."""
    like = first_value(x, weight)
    data, filters = like._operands(x, weight)
    window = _window(data, data.filter_sizes(filters, groups), stride, padding, dilation)
    return like._derive(data.convolution(filters, window, groups))


def max_pool(
    x: Value, size: _PerAxis, *, stride: _PerAxis | None = None, padding: _PerAxis = 0
) -> Value:
    """The stride is the size by default."""
    node, pooling = _pooling("max_pool", x, size, stride, padding)
    return x._derive(node.max_pool(pooling, _native.PeakRules()).values)


def avg_pool(
    x: Value, size: _PerAxis, *, stride: _PerAxis | None = None, padding: _PerAxis = 0
) -> Value:
    """The stride is the size by default. The padding is zeros, which count."""
    node, pooling = _pooling("avg_pool", x, size, stride, padding)
    return x._derive(node.average_pool(pooling, counts_padding=True))


def _pooling(
    name: str, x: Value, size: _PerAxis, stride: _PerAxis | None, padding: _PerAxis
) -> tuple[_native.Value, _native.Pooling]:
    node = first_value(x)._floats(name)._use()
    if x.ndim < 3:
        raise Error(f"pooling needs [batch, channels, *lengths], got {x}")
    sizes = _per_axis("size", size, x.ndim - 2, least=1)
    window = _window(node, sizes, size if stride is None else stride, padding, 1)
    return node, _native.Pooling(window)


def _window(
    x: _native.Value,
    sizes: Sequence[_native.Dim | int],
    stride: _PerAxis,
    padding: _PerAxis,
    dilation: _PerAxis,
) -> list[_native.WindowAxis]:
    window = []
    for length, size, step, margin, spacing in zip(
        x.shape[2:],
        sizes,
        _per_axis("stride", stride, len(sizes), least=1),
        _per_axis("padding", padding, len(sizes), least=0),
        _per_axis("dilation", dilation, len(sizes), least=1),
        strict=True,
    ):
        along = _native.WindowAxis(size, 0, step, spacing, margin, margin)
        count = x.window_count(along, length, ceil_mode=False)
        window.append(_native.WindowAxis(size, count, step, spacing, margin, margin))
    return window


def _per_axis(name: str, given: _PerAxis, count: int, least: int) -> list[int]:
    numbers = list(given) if isinstance(given, Sequence) else [given] * count
    if len(numbers) != count or min(numbers) < least:
        raise Error(f"{name}: expected a number or {count} of them, at least {least}, got {given}")
    return numbers
