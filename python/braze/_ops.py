"""The functions of `braze.ops` that do more than pass their arguments to the operator library."""

from collections.abc import Sequence

from braze import _native
from braze._dim import ShapeLike, Size, native_shape, to_native
from braze._native import Error
from braze._value import Axes, Operand, Value, apply, axis_list, first_value


def _of_floats(name: str, x: Value) -> Value:
    return first_value(x)._floats(name)


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Value:
    like = first_value(condition, if_true, if_false)
    (mask,) = like._operands(condition)
    return like._derive(mask.where(*like._operands(if_true, if_false)))


def logsumexp(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return _of_floats("logsumexp", x)._reduce(_native.Value.log_sum_exp, axis, keepdims)


def layer_norm(x: Value, axis: Axes = -1, *, epsilon: float = 1e-5) -> Value:
    """Zero mean and unit variance. A scale and a bias are `* gamma + beta`."""
    axes = axis_list(axis, _of_floats("layer_norm", x).ndim)
    return apply(_native.Value.layer_norm, [x], axes, epsilon)


def rms_norm(x: Value, axis: Axes = -1, *, epsilon: float = 1e-5) -> Value:
    """Unit root mean square."""
    axes = axis_list(axis, _of_floats("rms_norm", x).ndim)
    return apply(_native.Value.rms_norm, [x], axes, epsilon)


def cumsum(x: Value, axis: int) -> Value:
    return apply(_native.Value.cumulative_sum, [first_value(x)._widened()], axis)


def concat(parts: Sequence[Operand], axis: int = 0) -> Value:
    like = first_value(*parts)
    return like._derive(_native.Value.concat(like._operands(*parts), axis))


def stack(parts: Sequence[Operand], axis: int = 0) -> Value:
    like = first_value(*parts)
    return like._derive(_native.Value.stack(like._operands(*parts), axis))


def split(x: Value, count: int, axis: int = 0) -> list[Value]:
    """`count` pieces of one size."""
    node = first_value(x)._use()
    if not -x.ndim <= axis < x.ndim or not isinstance(count, int) or count < 1:
        raise Error(f"cannot split axis {axis} of {x} into {count} equal pieces")
    size = node.exact_quotient(node.shape[axis], count)
    return [x._derive(piece) for piece in node.split(axis, [size] * count)]


def broadcast_to(x: Value, shape: ShapeLike) -> Value:
    return apply(_native.Value.broadcast_to, [x], native_shape(shape))


def pad(x: Value, widths: Sequence[tuple[Size, Size]], fill: Operand = False) -> Value:
    """`widths` has a `(before, after)` for each axis, where a negative one crops."""
    node, filler = first_value(x)._operands(x, fill)
    if len(widths) != x.ndim:
        raise Error(f"expected a (before, after) for each axis of {x}, got {widths}")
    for axis, (before, after) in enumerate(widths):
        node = node.pad(axis, to_native(before), to_native(after), filler)
    return x._derive(node)


def take_along_axis(x: Value, indices: Operand, axis: int) -> Value:
    """The result has the shape of `indices`, as in PyTorch's `gather`: they do not broadcast."""
    return apply(_native.Value.take_along_axis, [x], *first_value(x)._operands(indices), axis)


def arange(length: Size, *, like: Value) -> Value:
    """The int64 vector 0, 1, ... `length - 1`, in the graph of `like`."""
    first_value(like)._use()
    return like._derive(like._builder.iota(to_native(length)))


def asarray(array: Operand, *, like: Value) -> Value:
    """An array, a number or a `Dim`, with its own dtype, in the graph of `like`."""
    return first_value(like)._derive(*like._operands(array))


def full_like(x: Value, fill: Operand) -> Value:
    node, filler = first_value(x)._operands(x, fill)
    return x._derive(filler.cast(node.dtype).broadcast_to(node.shape))
