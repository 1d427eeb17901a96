"""How a strided tensor is passed to an artifact, whose own tensors are dense and row-major."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from braze._native import Dim, DType, Value, ViewAxis
from braze._torch.metadata import Sizes, dtype_of


@dataclass(frozen=True)
class Layout:
    dtype: DType
    sizes: list[Dim]
    strides: list[Dim]

    @classmethod
    def of(cls, example: torch.Tensor, sizes: Sizes) -> Self:
        shape, strides = example.shape, example.stride()
        layout = cls(dtype_of(example.dtype), sizes.of_all(shape), sizes.of_all(strides))
        if layout.memory_order() is None:
            # From its guards, PyTorch may know what braze cannot: that n is 4 * (n // 4), say.
            for inner in range(example.ndim - 1, 0, -1):
                if statically_known_true(strides[inner - 1] == strides[inner] * shape[inner]):
                    layout.strides[inner - 1] = layout.strides[inner] * layout.sizes[inner]
        return layout

    def memory_order(self) -> list[int] | None:
        """The axes from outermost to innermost, if the elements leave no gap and do not overlap."""
        if 0 in self.sizes:
            return list(range(len(self.sizes)))
        order = [axis for axis, size in enumerate(self.sizes) if size == 1]
        inner: list[int] = []
        steps = [Dim(1)]
        while left := [axis for axis in range(len(self.sizes)) if axis not in order + inner]:
            fits = [a for a in left if self.strides[a] in steps]
            if not fits:
                return None
            inner.insert(0, fits[-1])
            stride, size = self.strides[inner[0]], self.sizes[inner[0]]
            # PyTorch gives an axis that may be empty the strides of size 1.
            steps = [stride * size, stride * size.max(1), (stride * size).max(1)]
        is_row_major = inner == sorted(inner)
        return sorted(order + inner) if is_row_major else order + inner

    def row_major(self) -> Self:
        strides = [Dim(1)] * len(self.sizes)
        for axis in reversed(range(len(strides) - 1)):
            strides[axis] = strides[axis + 1] * self.sizes[axis + 1]
        return replace(self, strides=strides)

    def stored_shape(self) -> list[Dim]:
        """The sizes in memory order, or else the length of all that the strides reach."""
        if (order := self.memory_order()) is not None:
            return [self.sizes[axis] for axis in order]
        reach = Dim(1)
        for size, stride in zip(self.sizes, self.strides, strict=True):
            reach += (size - 1) * stride
        for size in self.sizes:
            reach *= size.min(1)
        return [reach.max(0)]

    def view(self, stored: Value) -> Value:
        """The tensor, given its memory."""
        if (order := self.memory_order()) is not None:
            return stored.transpose([order.index(axis) for axis in range(len(order))])
        return stored.strided(
            [ViewAxis(n, 0, step) for n, step in zip(self.sizes, self.strides, strict=True)]
        )


def restride(tensor: torch.Tensor, sizes: Sequence[int], strides: Sequence[int]) -> torch.Tensor:
    """`tensor`, copied to the traced `strides` if a PyTorch kernel gave it other ones."""
    actual = tensor.stride()
    if 0 in sizes or all(n == 1 or a == b for n, a, b in zip(sizes, actual, strides, strict=True)):
        return tensor
    distinct = [1 if stride == 0 else size for size, stride in zip(sizes, strides, strict=True)]
    result = tensor.new_empty_strided(distinct, strides)
    return result.copy_(tensor.as_strided(distinct, actual))
