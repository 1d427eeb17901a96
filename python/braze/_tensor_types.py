"""Dtypes, and types written as text: "float32[batch, 784]"."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from braze._native import DType, Error


def native_dtype(dtype: DTypeLike) -> DType:
    """Takes a name, or a NumPy dtype or scalar type."""
    name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype
    if not isinstance(name, str) or name not in DType.__members__:
        raise Error(f"expected one of the dtypes {', '.join(DType.__members__)}, got {name!r}")
    return DType[name]


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: tuple[int | str, ...]

    @staticmethod
    def parse(text: object) -> "TensorType":
        """A dtype alone is a scalar's type."""
        mistake = Error(f"expected a type such as 'float32[batch, 784]', got {text!r}")
        match = isinstance(text, str) and re.fullmatch(r"\s*(\w+)\s*(?:\[\s*(.*?)\s*\])?\s*", text)
        if not match:
            raise mistake
        sizes = [size.strip() for size in match[2].split(",")] if match[2] else []
        if not all(size.isdecimal() or size.isidentifier() for size in sizes):
            raise mistake
        shape = tuple(int(size) if size.isdecimal() else size for size in sizes)
        return TensorType(native_dtype(match[1]), shape)

    @staticmethod
    def of(array: Any) -> "TensorType":
        """The type of a NumPy array or scalar, or of a tensor with a dtype like "torch.float32"."""
        dtype = array.dtype
        name = dtype if isinstance(dtype, np.dtype) else str(dtype).rpartition(".")[2]
        return TensorType(native_dtype(name), tuple(array.shape))

    def admits(self, dtype: str, shape: tuple[object, ...]) -> bool:
        """False if the dtype, the rank or a fixed size differs."""
        return (dtype, len(shape)) == (self.dtype.name, len(self.shape)) and all(
            size == wanted or not (isinstance(size, int) and isinstance(wanted, int))
            for size, wanted in zip(shape, self.shape, strict=True)
        )

    def __str__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"
