"""Keeps the Python numbers in a trace as exact as they are eagerly.

Paddle's tracer turns `x / 255` into a product with the reciprocal, and rounds the numbers that some
operators take to float32, whatever the tensor's dtype. These stand in for its functions.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle.pir import Value as PirValue

_WIDE = (paddle.float64, paddle.int32, paddle.int64)


def _is_narrowed(number: object, dtype: object) -> bool:
    if not isinstance(number, int | float) or dtype not in _WIDE:
        return False
    with np.errstate(over="ignore"):
        return float(np.float32(number)) != number


def _wide(number: Any, dtype: object) -> Any:
    return paddle.full([1], number, "float64") if _is_narrowed(number, dtype) else number


def _scale(stock: Callable[..., Any], x: Any, factor: Any, bias: float, is_after: bool) -> Any:
    factor = _wide(factor, x.dtype)
    if not _is_narrowed(bias, x.dtype):
        return stock(x, factor, bias, is_after)
    addend = paddle.full([], bias, x.dtype)
    return (
        stock(x, factor, 0.0, True) + addend if is_after else stock(x + addend, factor, 0.0, True)
    )


def _clip(stock: Callable[..., Any], x: Any, low: Any, high: Any, **options: Any) -> Any:
    return stock(x, _wide(low, x.dtype), _wide(high, x.dtype), **options)


def _full_like(
    stock: Callable[..., Any], x: Any, fill: Any, dtype: Any, *rest: Any, **options: Any
) -> Any:
    return stock(x, _wide(fill, dtype), dtype, *rest, **options)


def _pad(stock: Callable[..., Any], x: Any, amounts: Any, fill: Any) -> Any:
    return stock(x, amounts, _wide(fill, x.dtype))


_OPERATORS: dict[str, Callable[..., Any]] = {
    "clip": _clip,
    "full_like": _full_like,
    "pad": _pad,
    "scale": _scale,
}


def exact_scalars() -> Iterator[tuple[object, str, object]]:
    """Each attribute to replace while tracing: its owner, its name and the replacement."""
    for name, function in _OPERATORS.items():
        yield paddle._C_ops, name, partial(function, getattr(paddle._C_ops, name))

    stock = PirValue.__truediv__

    def divide(x: Any, divisor: Any) -> Any:
        if isinstance(divisor, int | float) and not x.is_complex():
            x = x if x.is_floating_point() else x.astype("float32")
            divisor = paddle.full([], divisor, x.dtype)
        return stock(x, divisor)

    yield PirValue, "__truediv__", divide
