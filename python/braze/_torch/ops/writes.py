"""Writes to some of a tensor's elements. Those to an input become scatters, which run in place."""

from torch.fx import Node

from braze._native import Dim, ScatterMode, Value
from braze._torch.layout import Layout
from braze._torch.mutation import updates_an_input
from braze._torch.ops.call import Call, Size, Write, as_dim, aten, lowers
from braze._torch.ops.movement import slice_start


def scattered(call: Call, x: Value, write: Write) -> Value:
    """`x`, which is the node's first operand, after `write`."""
    call.writes[call.node] = write
    return scattered_step(call, x, write)


def scattered_step(call: Call, x: Value, write: Write) -> Value:
    """Like `scattered`, for a node whose result takes more than this one write."""
    order = Layout.of(call.argument(0), call.sizes).memory_order()
    if not order or not updates_an_input(call.node):
        return x.scatter(*write)
    # Only a scatter on the input as it lies in memory can change it in place.
    subscripts = [write.subscripts[axis] for axis in order]
    result = x.transpose(order).scatter(subscripts, write.updates, write.mode)
    return result.transpose([order.index(axis) for axis in range(x.rank)])


def _write_of_part(call: Call, view: object, part: Value) -> Write:
    """The write that turns the `view` which the node replaces into `part`.

    For `x[i][j] = y`, PyTorch writes `y` into a copy of `x[i]`, and then that copy into `x`.
    """
    whole, source, *place = call.node.args
    assert isinstance(source, Node)
    if source in call.writes:
        before = source.all_input_nodes[0]
        if before.target is view and before.args == (whole, *place) and part.rank:
            return call.writes[source]
    return Write(list(range(part.rank)), part.cast(call.dtype), ScatterMode.replace)


def _overwritten(x: Value, part: Value, dim: int, first: Dim, step: Size) -> Value:
    """A copy of `x`, with `part` at every `step` from `first` on."""
    part, length, size = part.cast(x.dtype), part.shape[dim], x.shape[dim]
    if length == 0:
        return x
    if step == 1:
        end = first + length
        return Value.concat(
            [x.slice(dim, 0, first, 1), part, x.slice(dim, end, size - end, 1)], dim
        )

    def spread(values: Value) -> Value:
        spaced = values.unsqueeze([dim + 1]).pad(dim + 1, 0, as_dim(step) - 1, 0)
        flat = spaced.reshape([*x.shape[:dim], length * step, *x.shape[dim + 1 :]])
        return flat.pad(dim, first, size - first - length * step, 0).reshape(x.shape)

    return spread(part.equal(part) | True).where(spread(part), x)


@lowers(aten.slice_scatter.default)
def slice_scatter(
    call: Call,
    x: Value,
    part: Value,
    dim: int = 0,
    start: Size | None = None,
    end: object = None,
    step: Size = 1,
) -> Value:
    dim %= x.rank
    first = slice_start(start, x.shape[dim])
    if not isinstance(step, int) or not updates_an_input(call.node):
        return _overwritten(x, part, dim, first, step)
    write = _write_of_part(call, aten.slice.Tensor, part)
    places = call.builder.iota(x.shape[dim]).slice(0, first, part.shape[dim], step)
    subscripts = list(write.subscripts)
    if isinstance(inner := subscripts[dim], Value):
        subscripts[dim] = places.take(inner, 0)
    elif part.shape[dim] != x.shape[dim]:
        along = places.slice(0, 0, write.updates.shape[inner], 1)
        trailing = range(1, write.updates.rank - inner)
        subscripts[dim] = along.unsqueeze(list(trailing)).broadcast_to(write.updates.shape)
    return scattered(call, x, write._replace(subscripts=subscripts))


@lowers(aten.select_scatter.default)
def select_scatter(call: Call, x: Value, part: Value, dim: int, index: Size) -> Value:
    dim %= x.rank
    position = Value.from_front(index, x.shape[dim])
    if not updates_an_input(call.node):
        return _overwritten(x, part.unsqueeze([dim]), dim, position, 1)
    write = _write_of_part(call, aten.select.int, part)
    place = call.builder.size(position).broadcast_to(write.updates.shape)
    subscripts = [*write.subscripts[:dim], place, *write.subscripts[dim:]]
    return scattered(call, x, write._replace(subscripts=subscripts))
