"""`grid_sample` and its gradients. PyTorch decomposes the sampling of flat images itself."""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch.fx import Node

from braze._native import Dim, DType, ScatterMode, Value
from braze._torch.metadata import tensors_of
from braze._torch.ops.call import Call, aten, lowers

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


class _Tap(NamedTuple):
    """One of the pixels along an axis that a sample reads."""

    place: Value
    is_inside: Value
    weight: Value
    slope: Value
    """The derivative of the weight by the grid's coordinate."""


def _padded(at: Value, size: Value, padding: int, aligns_corners: bool) -> tuple[Value, Value]:
    """Brings a position in pixels into the image. Also gives the derivative of doing so."""
    slope = at.filled([], 1)
    if padding == _ZEROS:
        return at, slope
    if padding == _REFLECTION:
        start, span = (0.0, size - 1) if aligns_corners else (-0.5, size)
        distance = (at - start).abs()
        is_flipped = ((distance / span).floor() % 2).equal(1)
        slope = (is_flipped ^ (at < start)).where(-slope, slope)
        rest = distance % span
        at = span.equal(0).where(0, is_flipped.where(span - rest, rest) + start)
    # Eager takes NaN to the first pixel.
    clipped = (at > 0).where(at.minimum(size - 1), 0)
    return clipped, ((at > 0) & (at < size - 1)).where(slope, 0)


def _cubic(t: Value) -> list[tuple[Value, Value]]:
    """The weights of four pixels in Keys' cubic with a slope of -0.75, and their derivatives."""

    def inner(x: Value, sign: int) -> tuple[Value, Value]:
        return (1.25 * x - 2.25) * x * x + 1, (3.75 * x - 4.5) * x * sign

    def outer(x: Value, sign: int) -> tuple[Value, Value]:
        return ((3.75 - 0.75 * x) * x - 6) * x + 3, ((7.5 - 2.25 * x) * x - 6) * sign

    return [outer(t + 1, 1), inner(t, 1), inner(1 - t, -1), outer(2 - t, -1)]


def _taps(
    call: Call, coordinate: Value, length: Dim, mode: int, padding: int, aligns_corners: bool
) -> list[_Tap]:
    size = call.value(length, coordinate.dtype)
    scale = (size - 1 if aligns_corners else size) / 2
    at = (coordinate + 1) * scale - (0 if aligns_corners else 0.5)

    def tap(pixel: Value, weight: Value, slope: Value) -> _Tap:
        is_inside = (pixel >= 0) & (pixel < size)
        place = is_inside.where(pixel, 0).cast(DType.int64)
        return _Tap(place, is_inside, weight, slope * scale)

    if mode == _CUBIC:
        below = at.floor()
        return [
            tap(_padded(below + (i - 1), size, padding, aligns_corners)[0], *pair)
            for i, pair in enumerate(_cubic(at - below))
        ]
    at, slope = _padded(at, size, padding, aligns_corners)
    if mode == _NEAREST:
        return [tap(at.round(), at.filled([], 1), at.filled([], 0))]
    below = at.floor()
    return [tap(below, 1 - (at - below), -slope), tap(below + 1, at - below, slope)]


def _corners(
    call: Call, image: Value, grid: Value, mode: int, padding: int, aligns_corners: bool
) -> Iterator[tuple[Sequence[_Tap], list[Value | int], Value]]:
    """For each pixel that a sample reads: its taps, its subscripts, and whether it exists."""
    # The grid lists the last axis first, and has no axis for channels.
    coordinates = grid.widen().unsqueeze([1])
    axes = [
        _taps(call, coordinates.at_position(-1, i), length, mode, padding, aligns_corners)
        for i, length in enumerate(reversed(image.shape[2:]))
    ]
    for taps in itertools.product(*axes):
        is_inside = functools.reduce(operator.and_, (tap.is_inside for tap in taps))
        yield taps, [0, 1, *(tap.place for tap in reversed(taps))], is_inside


def _product(first: Value, *factors: Value) -> Value:
    return functools.reduce(operator.mul, factors, first)


@lowers(aten.grid_sampler_3d.default)
def sample(
    call: Call, image: Value, grid: Value, mode: int, padding: int, aligns_corners: bool
) -> Value:
    total = call.promoted(0)
    for taps, subscripts, is_inside in _corners(call, image, grid, mode, padding, aligns_corners):
        pixel = image.gather(subscripts, call.shape).widen()
        total += is_inside.where(_product(*(tap.weight for tap in taps), pixel), 0)
    return total


def _is_linear_on_a_cpu(node: Node) -> bool:
    """There PyTorch makes one pass over the samples, and braze makes one for each corner."""
    return bool(node.args[3] == _LINEAR) and tensors_of(node)[0].is_cpu


@lowers(
    aten.grid_sampler_2d_backward.default,
    aten.grid_sampler_3d_backward.default,
    slower=_is_linear_on_a_cpu,
)
def gradients(
    call: Call,
    gradient: Value,
    image: Value,
    grid: Value,
    mode: int,
    padding: int,
    aligns_corners: bool,
    wanted: Sequence[bool],
) -> tuple[Value, Value]:
    gradient, image = gradient.widen(), image.widen()
    by_image = image.filled(image.shape, 0)
    by_axes = [gradient.filled(gradient.shape, 0) for _ in image.shape[2:]]
    for taps, subscripts, is_inside in _corners(call, image, grid, mode, padding, aligns_corners):
        weights = [tap.weight for tap in taps]
        share = is_inside.where(_product(*weights, gradient), 0)
        by_image = by_image.scatter(subscripts, share, ScatterMode.add)
        if mode != _NEAREST:
            pixel = is_inside.where(image.gather(subscripts, gradient.shape), 0) * gradient
            for i, tap in enumerate(taps):
                by_axes[i] += _product(tap.slope, *weights[:i], *weights[i + 1 :], pixel)
    return by_image, Value.stack([x.sum([1]).squeeze([1]) for x in by_axes], -1)
