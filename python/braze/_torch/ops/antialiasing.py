"""Resizing whose filter widens as an image shrinks, so that every pixel counts."""

from collections.abc import Sequence
from typing import NamedTuple

from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from braze._native import Dim, DType, ScatterMode, Value
from braze._torch.metadata import UnsupportedError, example_of
from braze._torch.ops.call import Call, aten, lowers


class _Taps(NamedTuple):
    """Each is `[results, taps]`."""

    places: Value
    weights: Value
    is_used: Value

    def weighted(self, x: Value, axis: int) -> Value:
        """`x` has the results on `axis`, and the taps on the next."""
        later = x.rank - axis - 2
        return self.is_used.append_axes(later).where(x * self.weights.append_axes(later), 0)


def _filter(distance: Value, radius: int) -> Value:
    """A triangle for a radius of 1, and Keys' cubic with a slope of -0.5 for a radius of 2."""
    if radius == 1:
        return (1 - distance).maximum(0)
    inner = (1.5 * distance - 2.5) * distance * distance + 1
    outer = (((distance - 5) * distance + 8) * distance - 4) * -0.5
    return (distance < 1).where(inner, (distance < 2).where(outer, 0))


def _taps(call: Call, length: Dim, size: Dim, aligns_corners: bool, scale: float | None) -> _Taps:
    """What each of `size` results takes from `length` pixels."""
    radius = 2 if "bicubic" in str(call.node.target) else 1
    dtype = call.dtype.arithmetic
    if aligns_corners:
        step = call.promoted(length - 1) / call.promoted((size - 1).max(1))
        step = (call.builder.size(size) > 1).where(step, 0)
    else:
        step = call.promoted(1 / scale) if scale else call.promoted(length) / call.promoted(size)
    is_kept = call.builder.size(length).equal(call.builder.size(size))
    step = is_kept.where(1, step)
    stretch = step.maximum(1)
    reach = is_kept.where(0.5, stretch * radius)
    centres = ((call.builder.iota(size).cast(dtype) + 0.5) * step).unsqueeze([1])
    first = (centres - reach + 0.5).cast(DType.int64).maximum(0)
    end = (centres + reach + 0.5).cast(DType.int64).minimum(call.builder.size(length))

    if scale and not aligns_corners:
        most = Dim(int(2 * radius / min(scale, 1)) + 2)
    else:
        most = (2 * radius * length // (size - int(aligns_corners)).max(1)).max(2 * radius) + 2
    places = first + call.builder.iota(most.min(length))
    is_used = places < end
    distance = ((places.cast(dtype) - centres + 0.5) / stretch).abs()
    weights = is_used.where(_filter(distance, radius), 0)
    total = weights.sum([1])
    weights = total.equal(0).where(weights, weights / total)
    return _Taps(places.minimum(call.builder.size(length - 1)), weights, is_used)


def _narrows_rows_on_a_cpu(node: Node) -> bool:
    """Then braze gathers many taps from along each row, which takes twice PyTorch's time."""
    image, result = example_of(node.all_input_nodes[0]), example_of(node)
    is_planar = statically_known_true(image.stride(3) == 1)
    return (
        image.is_cpu and is_planar and not statically_known_true(image.shape[3] <= result.shape[3])
    )


@lowers(
    aten._upsample_bilinear2d_aa.default,
    aten._upsample_bicubic2d_aa.default,
    slower=_narrows_rows_on_a_cpu,
)
def resize(
    call: Call,
    x: Value,
    sizes: object,
    aligns_corners: bool,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Value:
    if not x.dtype.is_float:
        raise UnsupportedError("eager resizes integers in fixed point")
    x = x.widen()
    # Whole rows are cheaper to gather than columns, so the columns wait until rows are fewer.
    for axis, scale in ((2, scales_h), (3, scales_w)):
        taps = _taps(call, x.shape[axis], call.shape[axis], aligns_corners, scale)
        x = taps.weighted(x.take(taps.places, axis), axis).sum([axis + 1]).squeeze([axis + 1])
    return x


@lowers(aten._upsample_bilinear2d_aa_backward.default, aten._upsample_bicubic2d_aa_backward.default)
def resize_gradient(
    call: Call,
    gradient: Value,
    sizes: object,
    lengths: Sequence[object],
    aligns_corners: bool,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Value:
    x = gradient.widen()
    for axis, scale in ((3, scales_w), (2, scales_h)):
        taps = _taps(call, call.shape[axis], x.shape[axis], aligns_corners, scale)
        shares = taps.weighted(x.unsqueeze([axis + 1]), axis)
        places = taps.places.append_axes(3 - axis)
        subscripts: list[Value | int] = [*range(axis), places, *range(axis + 2, 5)]
        zeros = x.filled([*x.shape[:axis], call.shape[axis], *x.shape[axis + 1 :]], 0)
        x = zeros.scatter(subscripts, shares, ScatterMode.add)
    return x
