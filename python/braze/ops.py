"""Functions of `braze.Value`. Those that NumPy has behave as there, and the rest as in PyTorch."""

from collections.abc import Callable, Sequence

from braze import _native
from braze._dim import ShapeLike, Size, native_shape, to_native
from braze._native import Error
from braze._value import Axes, Operand, Value, axis_list, binary, first_value
from braze._windows import avg_pool, conv, max_pool

__all__ = [
    "arange",
    "asarray",
    "avg_pool",
    "broadcast_to",
    "ceil",
    "clip",
    "concat",
    "conv",
    "cos",
    "cosh",
    "cumsum",
    "erf",
    "exp",
    "expm1",
    "floor",
    "full_like",
    "gelu",
    "gelu_tanh",
    "isnan",
    "layer_norm",
    "leaky_relu",
    "log",
    "log1p",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "maximum",
    "minimum",
    "pad",
    "relu",
    "rms_norm",
    "round",
    "rsqrt",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "split",
    "sqrt",
    "stack",
    "stop_gradient",
    "take_along_axis",
    "tan",
    "tanh",
    "where",
]


def _apply(operation: Callable[..., _native.Value], x: Value, *arguments: object) -> Value:
    return first_value(x)._derive(operation(x._use(), *arguments))


def _of_floats(name: str, x: Value) -> Value:
    return first_value(x)._floats(name)


def sqrt(x: Value) -> Value:
    return _apply(_native.Value.sqrt, x)


def rsqrt(x: Value) -> Value:
    return _apply(_native.Value.rsqrt, x)


def exp(x: Value) -> Value:
    return _apply(_native.Value.exp, x)


def expm1(x: Value) -> Value:
    return _apply(_native.Value.expm1, x)


def log(x: Value) -> Value:
    return _apply(_native.Value.log, x)


def log1p(x: Value) -> Value:
    return _apply(_native.Value.log1p, x)


def sin(x: Value) -> Value:
    return _apply(_native.Value.sin, x)


def cos(x: Value) -> Value:
    return _apply(_native.Value.cos, x)


def tan(x: Value) -> Value:
    return _apply(_native.Value.tan, x)


def sinh(x: Value) -> Value:
    return _apply(_native.Value.sinh, x)


def cosh(x: Value) -> Value:
    return _apply(_native.Value.cosh, x)


def tanh(x: Value) -> Value:
    return _apply(_native.Value.tanh, x)


def erf(x: Value) -> Value:
    return _apply(_native.Value.erf, x)


def floor(x: Value) -> Value:
    return _apply(_native.Value.floor, x)


def ceil(x: Value) -> Value:
    return _apply(_native.Value.ceil, x)


def round(x: Value) -> Value:
    """Halves go to the even neighbour."""
    return _apply(_native.Value.round, x)


def sign(x: Value) -> Value:
    return _apply(_native.Value.sign, x)


def sigmoid(x: Value) -> Value:
    return _apply(_native.Value.sigmoid, x)


def relu(x: Value) -> Value:
    return _apply(_native.Value.relu, x)


def silu(x: Value) -> Value:
    return _apply(_native.Value.silu, x)


def gelu(x: Value) -> Value:
    """The exact form, with `erf`."""
    return _apply(_native.Value.gelu, x)


def gelu_tanh(x: Value) -> Value:
    """The approximation with `tanh` that GPT-2 uses."""
    return _apply(_native.Value.gelu_tanh, x)


def softplus(x: Value) -> Value:
    return _apply(_native.Value.softplus, x)


def isnan(x: Value) -> Value:
    return _apply(_native.Value.is_nan, x)


def minimum(a: Operand, b: Operand) -> Value:
    return binary(_native.Value.minimum, a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return binary(_native.Value.maximum, a, b)


def clip(x: Value, low: Operand, high: Operand) -> Value:
    """For one bound alone, use `minimum` or `maximum`."""
    return first_value(x)._derive(_native.Value.clamp(*x._operands(x, low, high)))


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Value:
    like = first_value(condition, if_true, if_false)
    (mask,) = like._operands(condition)
    return like._derive(mask.where(*like._operands(if_true, if_false)))


def leaky_relu(x: Value, slope: Operand = 0.01) -> Value:
    return first_value(x)._derive(_native.Value.leaky_relu(*x._operands(x, slope)))


def softmax(x: Value, axis: int = -1) -> Value:
    return _apply(_native.Value.softmax, x, axis)


def log_softmax(x: Value, axis: int = -1) -> Value:
    return _apply(_native.Value.log_softmax, x, axis)


def logsumexp(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return _of_floats("logsumexp", x)._reduce(_native.Value.log_sum_exp, axis, keepdims)


def layer_norm(x: Value, axis: Axes = -1, *, epsilon: float = 1e-5) -> Value:
    """Zero mean and unit variance. A scale and a bias are `* gamma + beta`."""
    axes = axis_list(axis, _of_floats("layer_norm", x).ndim)
    return _apply(_native.Value.layer_norm, x, axes, epsilon)


def rms_norm(x: Value, axis: Axes = -1, *, epsilon: float = 1e-5) -> Value:
    """Unit root mean square."""
    axes = axis_list(axis, _of_floats("rms_norm", x).ndim)
    return _apply(_native.Value.rms_norm, x, axes, epsilon)


def cumsum(x: Value, axis: int) -> Value:
    return _apply(_native.Value.cumulative_sum, first_value(x)._widened(), axis)


def concat(parts: Sequence[Operand], axis: int = 0) -> Value:
    like = first_value(*parts)
    return like._derive(_native.Value.concat(like._operands(*parts), axis))


def stack(parts: Sequence[Operand], axis: int = 0) -> Value:
    like = first_value(*parts)
    slabs = [part.unsqueeze([axis]) for part in like._operands(*parts)]
    return like._derive(_native.Value.concat(slabs, axis))


def split(x: Value, count: int, axis: int = 0) -> list[Value]:
    """`count` pieces of one size."""
    node = first_value(x)._use()
    if not -x.ndim <= axis < x.ndim or not isinstance(count, int) or count < 1:
        raise Error(f"cannot split axis {axis} of {x} into {count} equal pieces")
    size = node.exact_quotient(node.shape[axis], count)
    return [x._derive(piece) for piece in node.split(axis, [size] * count)]


def broadcast_to(x: Value, shape: ShapeLike) -> Value:
    return _apply(_native.Value.broadcast_to, x, native_shape(shape))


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
    return _apply(_native.Value.take_along_axis, x, *first_value(x)._operands(indices), axis)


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


def stop_gradient(x: Value) -> Value:
    """`x`, which `braze.grad` takes to be constant."""
    return _apply(_native.Value.stop_gradient, x)
