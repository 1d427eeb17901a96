"""Gathers and scatters."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from braze._native import Dim, DType, ScatterMode, Value
from braze._torch.metadata import UnsupportedError, example_of
from braze._torch.ops.call import (
    Call,
    Operand,
    Size,
    Write,
    always,
    at_least_1d,
    aten,
    count,
    lowers,
)
from braze._torch.ops.writes import scattered, scattered_step

Subscripts = list[Value | int]


def _along(x: Value, dim: int, index: Value) -> Subscripts:
    return x.along_axis(index.from_front_only(), dim)


@lowers(aten.embedding.default, faults=always)
def embedding(call: Call, table: Value, ids: Value, *for_gradients: object) -> Value:
    return table.take(ids.from_front_only(), 0)


@lowers(aten.index_select.default, faults=always)
def index_select(call: Call, x: Value, dim: int, index: Value) -> Value:
    return at_least_1d(x).take(at_least_1d(index).from_front_only(), dim)


@lowers(aten.gather.default, faults=always)
def gather(call: Call, x: Value, dim: int, index: Value, *, sparse_grad: bool = False) -> Operand:
    if 0 in index.shape:
        return 0
    x, index = at_least_1d(x), at_least_1d(index)
    return x.gather(_along(x, dim, index), index.shape)


def _advanced(x: Value, indices: Sequence[Value | None]) -> tuple[Subscripts, list[Dim]]:
    """The subscripts and the result's shape for NumPy's advanced indexing.

    The indices' axes replace the indexed axes, or go first if the indexed axes are not adjacent.
    """
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in (DType.bool, DType.uint8) for index in given.values()):
        raise UnsupportedError("a mask selects a number of elements that depends on data")
    place = min(given) if max(given) - min(given) < len(given) else 0
    return x.advanced_subscripts(indices, place)


def _has_unchecked_index(node: Node) -> bool:
    """Whether an index may be out of range. Masks and "unsafe" operators' indices never are."""
    indices: Any = node.args[1]
    return "_unsafe_" not in str(node.target) and any(
        index is not None and example_of(index).dtype != torch.bool for index in indices
    )


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor, faults=_has_unchecked_index)
def index(call: Call, x: Value, indices: Sequence[Value | None]) -> Value:
    return x.gather(*_advanced(x, indices))


def _combiner(x: Value, mode: ScatterMode) -> ScatterMode:
    logical = {ScatterMode.add: ScatterMode.max, ScatterMode.multiply: ScatterMode.min}
    return logical.get(mode, mode) if x.dtype == DType.bool else mode


@lowers(aten.index_put.default, aten._unsafe_index_put.default, faults=_has_unchecked_index)
def index_put(
    call: Call, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool = False
) -> Value:
    values = values.cast(x.dtype)
    mask = indices[-1]
    is_lone_mask = (
        mask is not None and mask.dtype == DType.bool and all(i is None for i in indices[:-1])
    )
    if mask is not None and is_lone_mask and all(size == 1 for size in values.shape):
        one = values.reshape([])
        mask = mask.reshape(mask.shape + [Dim(1)] * (x.rank - len(indices) + 1 - mask.rank))
        if accumulate:
            one = x | one if x.dtype == DType.bool else x + one
        return mask.where(one, x)
    subscripts, shape = _advanced(x, indices)
    values = values.squeeze(list(range(values.rank - len(shape)))).broadcast_to(shape)
    mode = _combiner(x, ScatterMode.add if accumulate else ScatterMode.replace)
    return scattered(call, x, Write(subscripts, values, mode))


@lowers(aten.put.default, faults=always)
def put(call: Call, x: Value, index: Value, source: Value, accumulate: bool = False) -> Value:
    flat, places = x.reshape([count(x.shape)]), index.reshape([count(index.shape)])
    mode = _combiner(x, ScatterMode.add if accumulate else ScatterMode.replace)
    return flat.scatter([places], source.cast(x.dtype).reshape(places.shape), mode).reshape(x.shape)


def _ordinals(mask: Value, shape: Sequence[Dim]) -> Value:
    """Numbers the true elements of `mask` from 1. The others get 0, which is a spare slot."""
    chosen = mask.broadcast_to(shape).cast(DType.int64).reshape([count(shape)])
    return (chosen.cumulative_sum(0) * chosen).reshape(shape)


@lowers(aten.masked_scatter.default, faults=always)
def masked_scatter(call: Call, x: Value, mask: Value, source: Value) -> Value:
    flat = source.reshape([count(source.shape)]).pad(0, 1, 0, 0)
    return mask.where(flat.take(_ordinals(mask, call.shape), 0), x)


@lowers(aten.masked_scatter_backward.default)
def masked_scatter_gradient(call: Call, gradient: Value, mask: Value, sizes: object) -> Value:
    length = count(call.shape)
    zeros = call.value(0, gradient.dtype).broadcast_to([length + 1])
    flat = zeros.scatter([_ordinals(mask, gradient.shape)], gradient, ScatterMode.replace)
    return flat.slice(0, 1, length, 1).reshape(call.shape)


@lowers(
    aten.replication_pad1d_backward.default,
    aten.replication_pad2d_backward.default,
    aten.replication_pad3d_backward.default,
)
def fold_edges(call: Call, gradient: Value, x: Value, amounts: Sequence[Size]) -> Value:
    total = gradient.widen()
    for i, before in enumerate(amounts[::2]):
        axis = x.rank - 1 - i
        places = total.positions(axis) - call.value(before, DType.int64)
        subscripts: Subscripts = list(range(x.rank))
        subscripts[axis] = places.maximum(0).minimum(call.builder.size(x.shape[axis] - 1))
        zeros = call.promoted(0).broadcast_to([*total.shape[:axis], *x.shape[axis:]])
        total = zeros.scatter(subscripts, total, ScatterMode.add)
    return total


_MODES = {
    None: ScatterMode.replace,
    "add": ScatterMode.add,
    "sum": ScatterMode.add,
    "mean": ScatterMode.add,
    "multiply": ScatterMode.multiply,
    "prod": ScatterMode.multiply,
    "amin": ScatterMode.min,
    "amax": ScatterMode.max,
}


def _write_along(
    call: Call, x: Value, dim: int, index: Value, source: Operand, reduce: str | None
) -> Write:
    index, updates = at_least_1d(index), call.value(source, x.dtype)
    for axis in range(updates.rank):
        updates = updates.slice(axis, 0, index.shape[axis], 1)
    mode = _combiner(x, _MODES[reduce])
    return Write(_along(x, dim, index), updates.broadcast_to(index.shape), mode)


@lowers(
    aten.scatter.src,
    aten.scatter.value,
    aten.scatter.reduce,
    aten.scatter.value_reduce,
    faults=always,
)
def scatter(
    call: Call, x: Value, dim: int, index: Value, source: Operand, *, reduce: str | None = None
) -> Value:
    if 0 in index.shape:
        return x
    x = at_least_1d(x)
    return scattered(call, x, _write_along(call, x, dim, index, source, reduce))


@lowers(aten.scatter_add.default, faults=always)
def scatter_add(call: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    return scatter(call, x, dim, index, source, reduce="add")


@lowers(aten.scatter_reduce.two, faults=always)
def scatter_reduce(
    call: Call,
    x: Value,
    dim: int,
    index: Value,
    source: Value,
    reduce: str,
    *,
    include_self: bool = True,
) -> Value:
    if 0 in index.shape:
        return x
    # Halves are added up or multiplied as float32, and rounded once.
    wide = at_least_1d(x if reduce in ("amin", "amax") else x.widen())
    if include_self and reduce != "mean" and wide.dtype == x.dtype:
        return scatter(call, x, dim, index, source, reduce=reduce)

    def written(target: Value, updates: Operand, how: str | None) -> Value:
        return scattered_step(call, target, _write_along(call, target, dim, index, updates, how))

    if not include_self:
        # For a minimum or a maximum, any one of the updates is as good as the identity.
        wide = written(wide, {"sum": 0, "mean": 0, "prod": 1}.get(reduce, source), None)
    total = written(wide, source, reduce)
    if reduce != "mean":
        return total
    own = call.value(int(include_self), DType.int64).broadcast_to(wide.shape)
    counts = written(own, 1, "add").maximum(1).cast(total.dtype)
    return total / counts if x.dtype.is_float else total.floor_divide(counts)


def _for_each_element(index: Value, dim: int, source: Value) -> Value:
    """`index`, which has an element for each slab of `source`, in the shape of `source`."""
    along = [count(index.shape), *[Dim(1)] * (source.rank - 1 - dim % source.rank)]
    return index.reshape(along).broadcast_to(source.shape)


@lowers(aten.index_copy.default, faults=always)
def index_copy(call: Call, x: Value, dim: int, index: Value, source: Value) -> Value:
    source = at_least_1d(source)
    return scatter(call, x, dim, _for_each_element(index, dim, source), source)


@lowers(aten.index_add.default, faults=always)
def index_add(
    call: Call, x: Value, dim: int, index: Value, source: Value, *, alpha: Operand = 1
) -> Value:
    source = at_least_1d(source)
    if alpha != 1:
        factor = call.promoted(alpha)
        source = source & factor if x.dtype == DType.bool else source.widen() * factor
    return scatter_add(call, x, dim, _for_each_element(index, dim, source), source)


@lowers(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor, faults=always)
def index_fill(call: Call, x: Value, dim: int, index: Value, value: Operand) -> Value:
    x = at_least_1d(x)
    subscripts, shape = _advanced(x, [*[None] * (dim % x.rank), at_least_1d(index)])
    updates = call.value(value, x.dtype).broadcast_to(shape)
    return scattered(call, x, Write(subscripts, updates, ScatterMode.replace))


@lowers(aten.index_reduce.default, faults=always)
def index_reduce(
    call: Call,
    x: Value,
    dim: int,
    index: Value,
    source: Value,
    reduce: str,
    *,
    include_self: bool = True,
) -> Value:
    source = at_least_1d(source)
    index = _for_each_element(index, dim, source)
    return scatter_reduce(call, x, dim, index, source, reduce, include_self=include_self)
