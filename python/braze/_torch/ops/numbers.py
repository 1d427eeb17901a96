"""PyTorch's symbolic floats, such as `1 / sqrt(head_size)`, as float64 scalars."""

import functools
import operator
from collections.abc import Callable

import sympy

from braze._native import Builder, DType, Value
from braze._torch.metadata import Sizes, UnsupportedError

_FOLDS: dict[str, Callable[[Value, Value], Value]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloatTrueDiv": operator.truediv,
    "IntTrueDiv": operator.truediv,
    "FloatPow": operator.pow,
    "Pow": operator.pow,
    "Max": Value.maximum,
    "Min": Value.minimum,
    "ToFloat": operator.add,  # Of one argument.
}
_FUNCTIONS = {
    "OpaqueUnaryFn_sqrt": Value.sqrt,
    "OpaqueUnaryFn_exp": Value.exp,
    "OpaqueUnaryFn_log": Value.log,
}


def describe_real(sizes: Sizes, e: sympy.Expr) -> str:
    """Text that only equal numbers share. Refuses what `real_number` cannot compute."""
    kind = type(e).__name__
    if e.is_Number:
        return repr(float(e))
    if e.is_integer:
        return repr(sizes.of_expression(e))
    if kind not in _FOLDS and kind not in _FUNCTIONS:
        raise UnsupportedError(f"the number {e} does not follow from sizes")
    return f"{kind}({', '.join(describe_real(sizes, part) for part in e.args)})"


def real_number(builder: Builder, sizes: Sizes, e: sympy.Expr) -> Value:
    kind = type(e).__name__
    if e.is_Number:
        return builder.real(DType.float64, float(e))
    if e.is_integer:
        return builder.size(sizes.of_expression(e)).cast(DType.float64)
    parts = [real_number(builder, sizes, part) for part in e.args]
    return _FUNCTIONS[kind](*parts) if kind in _FUNCTIONS else functools.reduce(_FOLDS[kind], parts)
