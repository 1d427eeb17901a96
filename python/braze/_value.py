"""The tensors of a graph that is being built, with NumPy's operators and methods."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from braze import _native
from braze._constants import constant, own_dtype
from braze._dim import Dim, RunTimeNumber, ShapeLike, Size, from_native, native_shape
from braze._indexing import indexed
from braze._native import DType, Error
from braze._tensor_types import native_dtype

Axes: TypeAlias = int | Sequence[int] | None
_Binary: TypeAlias = Callable[[_native.Value, _native.Value], _native.Value]
_Method: TypeAlias = "Callable[[Value, Operand], Value]"


def apply(
    operation: Callable[..., _native.Value], operands: Sequence[Operand], *settings: object
) -> Value:
    """Calls a function of the operator library. Numbers and arrays take the first value's dtype."""
    like = first_value(*operands)
    return like._derive(operation(*like._operands(*operands), *settings))


def first_value(*operands: object) -> Value:
    """The first `Value` among `operands`. It decides which graph the others join."""
    for operand in operands:
        if isinstance(operand, Value):
            return operand
    got = " and ".join(type(operand).__name__ for operand in operands) or "nothing"
    raise Error(f"expected a braze.Value, got {got}")


def axis_list(axis: Axes, rank: int) -> list[int]:
    if axis is None:
        return list(range(rank))
    return [operator.index(one) for one in (axis if isinstance(axis, Sequence) else [axis])]


def _operator(operation: _Binary) -> tuple[_Method, _Method]:
    """A binary method and its reflection."""
    return lambda a, b: apply(operation, [a, b]), lambda b, a: apply(operation, [a, b])


def _true_divide(a: _native.Value, b: _native.Value) -> _native.Value:
    if not a.dtype.is_float:
        raise Error(f"/ needs floats, not {a.dtype.name}: use astype, or //")
    return a / b


def _calling_line() -> str:
    """The innermost line that is running outside this package, as "train.py:12"."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if frame is None:
        return ""
    name = Path(frame.f_code.co_filename).name
    return f"{name.encode(errors='replace').decode()}:{frame.f_lineno}"


class Value:
    """A tensor that a graph computes. `Graph.input` and `trace` make the first ones.

    Operators and methods follow NumPy, but two values must have one dtype. A number or an array
    takes the dtype of the value beside it.
    """

    # NumPy then leaves `array + value` to the methods here.
    __array_ufunc__ = None

    def __init__(self, builder: _native.Builder, node: _native.Value, /) -> None:
        self._builder = builder
        self._node = node

    @property
    def dtype(self) -> str:
        return self._node.dtype.name

    @property
    def shape(self) -> tuple[Size, ...]:
        """A size is an `int` if it is known at compile time, and otherwise a `Dim`."""
        return tuple(map(from_native, self._node.shape))

    @property
    def ndim(self) -> int:
        return self._node.rank

    @property
    def size(self) -> Size:
        return from_native(math.prod(self._node.shape, start=_native.Dim(1)))

    def __repr__(self) -> str:
        return f"<braze.Value {self.dtype}{list(self.shape)}>"

    def _use(self) -> _native.Value:
        """The native node. Errors in the ops that are built next will name the caller's line."""
        self._builder.set_origin(_calling_line())
        return self._node

    def _derive(self, node: _native.Value) -> Value:
        return Value(self._builder, node)

    def _operands(self, *operands: object) -> list[_native.Value]:
        """`operands` as nodes of this graph. Numbers and arrays take the first value's dtype."""
        self._use()
        values = [x for x in operands if isinstance(x, Value)]
        arrays = [x for x in operands if isinstance(x, np.ndarray | np.generic)]
        if values:
            dtype = values[0]._node.dtype
        else:
            dtypes = [own_dtype(x) for x in arrays or operands]
            dtype = max(dtypes, key=lambda dtype: (dtype.is_float, dtype.value))
        return [as_node(self._builder, x, dtype) for x in operands]

    __add__, __radd__ = _operator(operator.add)
    __sub__, __rsub__ = _operator(operator.sub)
    __mul__, __rmul__ = _operator(operator.mul)
    __truediv__, __rtruediv__ = _operator(_true_divide)
    __floordiv__, __rfloordiv__ = _operator(_native.Value.floor_divide)
    __mod__, __rmod__ = _operator(_native.Value.floor_mod)
    __pow__, __rpow__ = _operator(operator.pow)
    __matmul__, __rmatmul__ = _operator(operator.matmul)
    __and__, __rand__ = _operator(operator.and_)
    __or__, __ror__ = _operator(operator.or_)
    __xor__, __rxor__ = _operator(operator.xor)
    __lshift__, __rlshift__ = _operator(operator.lshift)
    __rshift__, __rrshift__ = _operator(operator.rshift)
    __lt__, __gt__ = _operator(operator.lt)
    __le__, __ge__ = _operator(operator.le)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return apply(_native.Value.equal, [self, other])

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return apply(_native.Value.not_equal, [self, other])

    __hash__ = object.__hash__

    def __pos__(self) -> Value:
        return self

    def __neg__(self) -> Value:
        return self._derive(-self._use())

    def __invert__(self) -> Value:
        return self._derive(~self._use())

    def __abs__(self) -> Value:
        return self._derive(self._use().abs())

    def __bool__(self) -> NoReturn:
        raise Error(
            f"{self} has no contents until the graph runs, so Python cannot test it: "
            "use ops.where in place of `if`, and &, | and ~ in place of `and`, `or` and `not`"
        )

    def _refuse_conversion(self, *_: object, **__: object) -> NoReturn:
        raise Error(
            f"{self} has no contents until the graph runs, so it is not a number or an array: "
            "compute with braze.ops, or make it an output"
        )

    __array__ = __float__ = __index__ = _refuse_conversion

    def __getitem__(self, key: Any) -> Value:
        def prepared(item: object) -> object:
            is_tensor = isinstance(item, Value | np.ndarray | list | tuple | bool)
            return self._operands(item)[0] if is_tensor else item

        items = [prepared(item) for item in (key if isinstance(key, tuple) else [key])]
        return self._derive(indexed(self._builder, self._use(), items))

    def __len__(self) -> int:
        if self.ndim == 0 or isinstance(length := self.shape[0], Dim):
            raise Error(f"{self} has no fixed length for Python to count or loop over")
        return length

    def __iter__(self) -> Iterator[Value]:
        return (self[i] for i in range(len(self)))

    def astype(self, dtype: DTypeLike) -> Value:
        return self._derive(self._use().cast(native_dtype(dtype)))

    def reshape(self, *shape: ShapeLike) -> Value:
        """One size may be -1, which stands for what the others leave."""
        sizes = [size for part in shape for size in native_shape(part)]
        return self._derive(self._use().reshape_inferring(sizes))

    def transpose(self, *axes: int | Sequence[int]) -> Value:
        """Permutes the axes. With no arguments, it reverses their order."""
        order = [axis for part in axes for axis in axis_list(part, self.ndim)]
        return self._derive(self._use().transpose(order if axes else range(self.ndim)[::-1]))

    @property
    def T(self) -> Value:
        return self.transpose()

    def swapaxes(self, axis1: int, axis2: int) -> Value:
        return self._derive(self._use().swap_axes(axis1, axis2))

    def squeeze(self, axis: int | Sequence[int]) -> Value:
        return self._derive(self._use().squeeze(axis_list(axis, self.ndim)))

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        """Booleans and integers are widened to 64 bits first, here and in `prod`."""
        return self._widened()._reduce(_native.Value.sum, axis, keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._widened()._reduce(_native.Value.prod, axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce(_native.Value.min, axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._reduce(_native.Value.max, axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self._floats("mean")._reduce(_native.Value.mean, axis, keepdims)

    def var(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        """The variance, divided by the count with no correction."""
        return self._floats("var")._reduce(_native.Value.variance, axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Value:
        return self._position(_native.Value.argmin, axis, keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Value:
        return self._position(_native.Value.argmax, axis, keepdims)

    def _floats(self, operation: str) -> Value:
        if not self._node.dtype.is_float:
            raise Error(f"{operation} needs floats, not {self.dtype}: use astype")
        return self

    def _widened(self) -> Value:
        if self._node.dtype.is_float:
            return self
        return self.astype("uint64" if self.dtype.startswith("uint") else "int64")

    def _reduce(
        self,
        reduction: Callable[[_native.Value, list[int]], _native.Value],
        axis: Axes,
        keepdims: bool,
    ) -> Value:
        axes = axis_list(axis, self.ndim)
        result = reduction(self._use(), axes)
        return self._derive(result if keepdims else result.squeeze(axes))

    def _position(
        self, find: Callable[[_native.Value, int], _native.Value], axis: int | None, keepdims: bool
    ) -> Value:
        if axis is None:
            return self.reshape(-1)._position(find, 0, False).reshape([1] * self.ndim * keepdims)
        return self._reduce(lambda x, axes: find(x, *axes), operator.index(axis), keepdims)


Operand: TypeAlias = Value | RunTimeNumber | ArrayLike


def as_node(builder: _native.Builder, x: object, dtype: DType | None = None) -> _native.Value:
    """`x` as a node of `builder`. A number or an array becomes a constant, of `dtype` if given."""
    if not isinstance(x, Value):
        return constant(builder, x, own_dtype(x) if dtype is None else dtype)
    if x._builder is not builder:
        raise Error(f"{x} belongs to another graph, or to another trace")
    return x._node
