"""Numbers and NumPy arrays as values of a graph."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from braze import _native
from braze._dim import Dim, RunTimeNumber
from braze._native import DType, Error
from braze._tensor_types import native_dtype


def own_dtype(x: object) -> DType:
    """The dtype of `x` with no value beside it. Python's floats are float32, and its ints int64."""
    if isinstance(x, RunTimeNumber):
        return DType.int64 if isinstance(x, Dim) else DType.float32
    dtype = native_dtype(_as_array(x).dtype)
    return DType.float32 if dtype.is_float and not hasattr(x, "dtype") else dtype


def constant(builder: _native.Builder, x: object, dtype: DType) -> _native.Value:
    if isinstance(x, RunTimeNumber):
        _check_kind(x, own_dtype(x), dtype)
        return x._build(builder).cast(dtype)
    return builder.constant(converted(x, dtype)).cast(dtype)


def converted(x: object, dtype: DType) -> NDArray[Any]:
    """`x` as an array of `dtype`. Floats may round, but never become integers; integers must fit.

    For bfloat16, which NumPy lacks, the array keeps the dtype that it has.
    """
    array = _as_array(x)
    _check_kind(x, native_dtype(array.dtype), dtype)
    if dtype == DType.bfloat16:
        return array
    result = array.astype(dtype.name, copy=False)
    if not dtype.is_float and not np.array_equal(result, array):
        raise Error(f"{_describe(x)} is out of range for {dtype.name}")
    return result


def _as_array(x: object) -> NDArray[Any]:
    array = np.asarray(x)
    if array.dtype.name not in DType.__members__:
        got = x if isinstance(x, Integral) else _describe(x)
        raise Error(f"expected a value, a number of up to 64 bits or an array of them, got {got}")
    return array


def _check_kind(x: object, own: DType, wanted: DType) -> None:
    if (own.is_float and not wanted.is_float) or (wanted == DType.bool and own != wanted):
        raise Error(
            f"{_describe(x)} cannot become {wanted.name}, and nothing is promoted: use astype"
        )


def _describe(x: object) -> str:
    if isinstance(x, np.ndarray):
        return f"an array of {x.dtype}"
    return repr(x) if np.isscalar(x) or isinstance(x, RunTimeNumber) else f"a {type(x).__name__}"
