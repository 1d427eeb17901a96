"""PyTorch's symbolic floats, such as `1 / sqrt(head_size)`, and booleans, as scalars."""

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
    "And": operator.and_,
    "Or": operator.or_,
}
_RELATIONS: dict[str, Callable[[Value, Value], Value]] = {
    "Equality": Value.equal,
    "Unequality": Value.not_equal,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
}
_FUNCTIONS = {
    "OpaqueUnaryFn_sqrt": Value.sqrt,
    "OpaqueUnaryFn_exp": Value.exp,
    "OpaqueUnaryFn_log": Value.log,
    "Not": Value.__invert__,
}


def translate_scalar(sizes: Sizes, e: sympy.Expr) -> None:
    """Adds the sizes in `e` to `sizes`. Raises UnsupportedError if `scalar` cannot compute `e`."""
    if e in (sympy.true, sympy.false) or e.is_Number:
        return
    if e.is_integer:
        sizes.of_expression(e)
        return
    if type(e).__name__ not in (*_FOLDS, *_RELATIONS, *_FUNCTIONS):
        raise UnsupportedError(f"the number {e} does not follow from sizes")
    for part in e.args:
        translate_scalar(sizes, part)


def scalar(builder: Builder, sizes: Sizes, e: sympy.Expr) -> Value:
    """`e` as a float64 or bool scalar."""
    kind = type(e).__name__
    if e in (sympy.true, sympy.false):
        return builder.integer(DType.bool, bool(e))
    if kind in _RELATIONS:
        if all(side.is_integer for side in e.args):
            return _RELATIONS[kind](*(builder.size(sizes.of_expression(x)) for x in e.args))
        return _RELATIONS[kind](*(scalar(builder, sizes, side) for side in e.args))
    if e.is_Number:
        return builder.real(DType.float64, float(e))
    if e.is_integer:
        return builder.size(sizes.of_expression(e)).cast(DType.float64)
    parts = [scalar(builder, sizes, part) for part in e.args]
    return _FUNCTIONS[kind](*parts) if kind in _FUNCTIONS else functools.reduce(_FOLDS[kind], parts)
