"""`OrtValue`, and all else that a session takes for a tensor."""

import ctypes
import importlib
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from braze._native import Error
from braze._session.errors import also
from braze._stored_onnx import ELEMENT_TYPES

_DTYPES = {key: dtype for name, number, dtype in ELEMENT_TYPES for key in (name, number)}
_ONNX_TYPES = {dtype: (name, number) for name, number, dtype in ELEMENT_TYPES}


def onnx_type_name(dtype: str) -> str:
    return _ONNX_TYPES[dtype][0]


def dtype_of(element_type: int | DTypeLike) -> np.dtype[Any]:
    """Takes one of ONNX's numbers or names for a type, or one of NumPy's types."""
    if not isinstance(element_type, int | str):
        return np.dtype(element_type)
    name = _DTYPES.get(element_type, element_type)
    if isinstance(name, int):
        raise Error(f"ONNX's element type {name} is not supported")
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")
    return np.dtype(name)


def require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise Error(f"device_type '{device_type}' is not supported: a session takes host memory")


def array_at(
    address: int, shape: Sequence[int], element_type: int | DTypeLike, owner: object = None
) -> NDArray[Any]:
    """The memory at `address` as an array, which keeps `owner` alive."""
    dtype, sizes = dtype_of(element_type), tuple(map(int, shape))
    if any(size < 0 for size in sizes):
        raise Error(f"{list(sizes)} is not a shape")
    if (count := math.prod(sizes)) == 0:
        return np.empty(sizes, dtype)
    if not address:
        raise Error(f"a tensor of the shape {list(sizes)} cannot have a null pointer")
    memory = _Memory.from_address(address)
    memory.owner = owner
    return np.frombuffer(memory, dtype, count).reshape(sizes)


class _Memory(ctypes.c_char * (1 << 62)):  # type: ignore[misc]
    """All memory from some address on. ctypes would keep a type for each length for ever."""


class OrtValue:
    """A tensor in host memory, which shares it with the array that it was made from."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        require_cpu(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> Self:
        return cls.ortvalue_from_numpy(data.view(dtype_of(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | DTypeLike,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        require_cpu(device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    def numpy(self) -> NDArray[Any]:
        return self._array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> object:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        np.copyto(self._array, np.asarray(data).reshape(self._array.shape), casting="no")

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return f"tensor({onnx_type_name(self._array.dtype.name)})"

    def element_type(self) -> int:
        return _ONNX_TYPES[self._array.dtype.name][1]

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False


def as_array(name: str, value: Any, element_type: str | None) -> NDArray[Any]:
    """Lists and Python's numbers take the declared type. All else keeps its own, and its memory."""
    if isinstance(value, np.ndarray | np.generic | OrtValue):
        return np.asarray(value)
    if hasattr(value, "is_tensor_sequence"):  # onnxruntime's own OrtValue
        require_cpu(value.device_name())
        return array_at(value.data_ptr(), value.shape(), value.element_type(), value)
    if isinstance(value, list | tuple | int | float) and element_type in _DTYPES:
        try:
            return np.array(value, dtype_of(element_type))
        except (OverflowError, TypeError, ValueError) as error:
            raise also(RuntimeError)(
                f"input '{name}': cannot be a tensor of {element_type}: {error}"
            ) from None
    raise also(RuntimeError)(
        f"input '{name}': expected an array or a list, got {type(value).__name__}"
    )
