"""Functions of `braze.Value`. Those that NumPy has behave as there, and the rest as in PyTorch."""

# Written by tools/op_bindings.py, from the headers of the operator library. Do not edit.

from braze import _native
from braze._ops import (
    arange,
    asarray,
    broadcast_to,
    concat,
    cumsum,
    full_like,
    layer_norm,
    logsumexp,
    pad,
    rms_norm,
    split,
    stack,
    take_along_axis,
    where,
)
from braze._value import (
    Operand,
    Value,
    apply,
)
from braze._windows import (
    avg_pool,
    conv,
    max_pool,
)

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


def ceil(x: Value) -> Value:
    return apply(_native.Value.ceil, [x])


def clip(x: Value, low: Operand, high: Operand) -> Value:
    """Gives `high` wherever `low` exceeds it."""
    return apply(_native.Value.clamp, [x, low, high])


def cos(x: Value) -> Value:
    return apply(_native.Value.cos, [x])


def cosh(x: Value) -> Value:
    return apply(_native.Value.cosh, [x])


def erf(x: Value) -> Value:
    return apply(_native.Value.erf, [x])


def exp(x: Value) -> Value:
    return apply(_native.Value.exp, [x])


def expm1(x: Value) -> Value:
    """`exp(x) - 1`, accurate near zero."""
    return apply(_native.Value.expm1, [x])


def floor(x: Value) -> Value:
    return apply(_native.Value.floor, [x])


def gelu(x: Value) -> Value:
    """The exact form, with `erf`."""
    return apply(_native.Value.gelu, [x])


def gelu_tanh(x: Value) -> Value:
    """The approximation with `tanh` that GPT-2 uses."""
    return apply(_native.Value.gelu_tanh, [x])


def isnan(x: Value) -> Value:
    return apply(_native.Value.is_nan, [x])


def leaky_relu(x: Value, slope: Operand = 0.01) -> Value:
    """`x` where it is positive, and `x * slope` where it is negative."""
    return apply(_native.Value.leaky_relu, [x, slope])


def log(x: Value) -> Value:
    return apply(_native.Value.log, [x])


def log1p(x: Value) -> Value:
    """`log(1 + x)`, accurate near zero."""
    return apply(_native.Value.log1p, [x])


def log_softmax(x: Value, axis: int = -1) -> Value:
    return apply(_native.Value.log_softmax, [x], axis)


def maximum(a: Operand, b: Operand) -> Value:
    """NaN in either operand gives NaN."""
    return apply(_native.Value.maximum, [a, b])


def minimum(a: Operand, b: Operand) -> Value:
    """NaN in either operand gives NaN."""
    return apply(_native.Value.minimum, [a, b])


def relu(x: Value) -> Value:
    return apply(_native.Value.relu, [x])


def round(x: Value) -> Value:
    """Halves go to the even neighbour."""
    return apply(_native.Value.round, [x])


def rsqrt(x: Value) -> Value:
    return apply(_native.Value.rsqrt, [x])


def sigmoid(x: Value) -> Value:
    return apply(_native.Value.sigmoid, [x])


def sign(x: Value) -> Value:
    """-1, 0 or 1. NaN stays NaN."""
    return apply(_native.Value.sign, [x])


def silu(x: Value) -> Value:
    return apply(_native.Value.silu, [x])


def sin(x: Value) -> Value:
    return apply(_native.Value.sin, [x])


def sinh(x: Value) -> Value:
    return apply(_native.Value.sinh, [x])


def softmax(x: Value, axis: int = -1) -> Value:
    return apply(_native.Value.softmax, [x], axis)


def softplus(x: Value) -> Value:
    return apply(_native.Value.softplus, [x])


def sqrt(x: Value) -> Value:
    return apply(_native.Value.sqrt, [x])


def stop_gradient(x: Value) -> Value:
    """A value equal to `x`, through which no gradient passes."""
    return apply(_native.Value.stop_gradient, [x])


def tan(x: Value) -> Value:
    return apply(_native.Value.tan, [x])


def tanh(x: Value) -> Value:
    return apply(_native.Value.tanh, [x])
