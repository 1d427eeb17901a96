"""Views, and operators that move elements by position alone."""

from collections.abc import Sequence

from braze._native import Dim, Value, ViewAxis
from braze._torch.metadata import example_of
from braze._torch.ops.call import Call, Operand, Size, aten, lowers


@lowers(
    aten.view.default,
    aten._unsafe_view.default,
    aten.alias.default,
    aten.detach.default,
    aten.unsqueeze.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
)
def reshape(call: Call, x: Value, *arguments: object) -> Value:
    return x.reshape(call.shape)


@lowers(aten.expand.default)
def expand(call: Call, x: Value, sizes: object, *, implicit: bool = False) -> Value:
    return x.broadcast_to(call.shape)


@lowers(aten.copy.default, aten.copy_.default)
def copy(call: Call, target: Value, source: Operand, non_blocking: bool = False) -> Value:
    return call.value(source, call.dtype).broadcast_to(call.shape)


@lowers(aten.permute.default)
def permute(call: Call, x: Value, axes: Sequence[int]) -> Value:
    return x.transpose([axis % x.rank for axis in axes])


def slice_start(start: Size | None, size: Dim) -> Dim:
    return Dim(0) if start is None else Value.from_front(start, size).max(0).min(size)


@lowers(aten.slice.Tensor)
def slice_(
    call: Call,
    x: Value,
    dim: int = 0,
    start: Size | None = None,
    end: object = None,
    step: Size = 1,
) -> Value:
    first, length = slice_start(start, x.shape[dim]), call.shape[dim]
    if isinstance(step, int):
        return x.slice(dim, first, length, step)
    rest = x.slice(dim, first, x.shape[dim] - first, 1)
    return rest.strided(
        [ViewAxis(n, i, step if i == dim % x.rank else 1) for i, n in enumerate(call.shape)]
    )


@lowers(aten.select.int)
def select(call: Call, x: Value, dim: int, index: Size) -> Value:
    return x.at_position(dim, Value.from_front(index, x.shape[dim]))


@lowers(aten.split_with_sizes.default)
def split(call: Call, x: Value, sizes: object, dim: int = 0) -> list[Value]:
    pieces, start = [], Dim(0)
    for example in example_of(call.node):
        length = call.sizes.of(example.shape[dim])
        pieces.append(x.slice(dim, start, length, 1))
        start += length
    return pieces


@lowers(aten.cat.default)
def concatenate(call: Call, tensors: Sequence[Value], dim: int = 0) -> Operand:
    # A vector with no elements may join anything.
    parts = [x.cast(call.dtype) for x in tensors if x.shape != [0]]
    return Value.concat(parts, dim) if parts else 0


@lowers(aten.flip.default)
def flip(call: Call, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes if x.rank else ():
        x = x.reversed(axis)
    return x


@lowers(aten.repeat.default)
def repeat(call: Call, x: Value, repeats: Sequence[Size]) -> Value:
    return x.unsqueeze(list(range(len(repeats) - x.rank))).tile(repeats)


@lowers(aten.constant_pad_nd.default)
def pad(call: Call, x: Value, amounts: Sequence[Size], value: Operand = 0) -> Value:
    for i in range(len(amounts) // 2):
        x = x.pad(-1 - i, amounts[2 * i], amounts[2 * i + 1], call.value(value, x.dtype))
    return x
