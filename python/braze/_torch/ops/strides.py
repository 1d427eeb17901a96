"""Views whose axes are not the source's: diagonals, windows and raw strides, and writes to them."""

from collections.abc import Sequence
from typing import Any

from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.fx.node import map_arg

from braze._native import Dim, ScatterMode, Value, ViewAxis
from braze._torch.layout import Layout
from braze._torch.metadata import UnsupportedError, example_of
from braze._torch.ops.call import Call, Size, as_dim, at_least_1d, aten, count, lowers


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


def _last(x: Value, *axes: int) -> list[int]:
    """The order that moves these axes to the end."""
    moved = [axis % x.rank for axis in axes]
    return [axis for axis in range(x.rank) if axis not in moved] + moved


@lowers(aten.diagonal.default)
def diagonal(call: Call, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    return x.diagonal(dim1 % x.rank, dim2 % x.rank, offset)


@lowers(aten.diagonal_scatter.default)
def diagonal_scatter(
    call: Call, x: Value, part: Value, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Value:
    order = _last(x, dim1, dim2)
    x = x.transpose(order)
    before = x.shape[-1].min(max(offset, 0))
    row = part.cast(x.dtype).pad(-1, before, x.shape[-1] - before - part.shape[-1], 0)
    is_on_it = x.diagonal_numbers().equal(offset)
    return is_on_it.where(row.unsqueeze([-2]), x).transpose(_inverse(order))


@lowers(aten.unfold.default)
def unfold(call: Call, x: Value, dim: int, size: Size, step: Size) -> Value:
    if not x.rank:
        return at_least_1d(x).slice(0, 0, size, 1)
    dim %= x.rank
    starts = [ViewAxis(n, i, step if i == dim else 1) for i, n in enumerate(call.shape[:-1])]
    return x.strided([*starts, ViewAxis(size, dim, 1)])


def _memory_order(call: Call, offset: Size | None) -> list[int]:
    """The operand's axes in memory order. Raises unless its elements are the storage addressed."""
    order = Layout.of(call.argument(0), call.sizes).memory_order()
    if order is None:
        raise UnsupportedError("it addresses the storage of a tensor that has gaps or overlaps")
    source = call.node.args[0]
    assert isinstance(source, Node)
    is_fresh = hasattr(source.target, "is_view") and not source.target.is_view
    # An input's storage offset may change between calls. Only for a write does each call check it.
    is_checked = source.op == "placeholder" and call.node.target is aten.as_strided_scatter.default
    if offset is not None and not (
        (is_fresh or is_checked) and call.sizes.of(call.argument(0).storage_offset()) == 0
    ):
        raise UnsupportedError("its offset counts from the start of another tensor's storage")
    return order


def _end(sizes: Sequence[Size], strides: Sequence[Size], start: Dim) -> Dim:
    return sum(((as_dim(n) - 1) * step for n, step in zip(sizes, strides, strict=True)), start + 1)


@lowers(aten.as_strided.default)
def as_strided(
    call: Call,
    x: Value,
    sizes: Sequence[Size],
    strides: Sequence[Size],
    storage_offset: Size | None = None,
) -> Value:
    stored = x.transpose(_memory_order(call, storage_offset))
    start, length = as_dim(storage_offset or 0), count(x.shape)
    if not _end(sizes, strides, start).is_surely_at_most(length):
        raise UnsupportedError("it may reach beyond its operand, into the rest of the storage")
    rest = stored.reshape([length]).slice(0, start, length - start, 1)
    return rest.strided([ViewAxis(n, 0, step) for n, step in zip(sizes, strides, strict=True)])


def _leaves_some_elements(node: Node) -> bool:
    """False if an `as_strided_scatter` surely writes every element of its operand once."""
    examples: Any = map_arg(node.args, example_of)
    x, _, sizes, strides = examples[:4]
    start = examples[4] if len(examples) > 4 else None
    step = 1
    left = [
        pair for pair in zip(sizes, strides, strict=True) if not statically_known_true(pair[0] == 1)
    ]
    while fits := [
        i for i, (_, stride) in enumerate(left) if statically_known_true(stride == step)
    ]:
        step *= left.pop(fits[0])[0]
    is_at_start = start is None or statically_known_true(start == 0)
    return bool(left) or not (is_at_start and statically_known_true(step == x.numel()))


@lowers(aten.as_strided_scatter.default, slower=_leaves_some_elements, faults=_leaves_some_elements)
def as_strided_scatter(
    call: Call,
    x: Value,
    part: Value,
    sizes: Sequence[Size],
    strides: Sequence[Size],
    storage_offset: Size | None = None,
) -> Value:
    order, length = _memory_order(call, storage_offset), count(x.shape)
    stored = x.transpose(order)
    start = as_dim(storage_offset or 0)
    if (length + 1).is_surely_at_most(_end(sizes, strides, start)):
        raise UnsupportedError("it reaches beyond its operand, into the rest of the storage")
    view = Layout(x.dtype, list(map(as_dim, sizes)), list(map(as_dim, strides)))
    if not _leaves_some_elements(call.node) and (axes := view.memory_order()) is not None:
        return part.cast(x.dtype).transpose(axes).reshape(stored.shape).transpose(_inverse(order))
    places = call.builder.size(start)
    for n, step in zip(sizes, strides, strict=True):
        places = places.unsqueeze([-1]) + call.builder.iota(n) * call.builder.size(step)
    flat = stored.reshape([length]).scatter([places], part.cast(x.dtype), ScatterMode.replace)
    return flat.reshape(stored.shape).transpose(_inverse(order))
