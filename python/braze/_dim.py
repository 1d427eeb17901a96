"""Sizes that are known only at run time, and numbers that are computed from them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

from braze import _native
from braze._native import DType, Error

LARGEST_SIZE = 2**63 - 1

_Operation: TypeAlias = Callable[[Any, Any], Any]
_Method: TypeAlias = Callable[[Any, Any], Any]


def _arithmetic(operation: _Operation, *, keeps_sizes: bool = False) -> tuple[_Method, _Method]:
    """A binary method and its reflected form, such as `__add__` and `__radd__`."""

    def apply(a: object, b: object) -> Any:
        if keeps_sizes and isinstance(a, Dim | Integral) and isinstance(b, Dim | Integral):
            return from_native(operation(to_native(a), to_native(b)))
        if isinstance(a, RunTimeNumber | Real) and isinstance(b, RunTimeNumber | Real):
            return RunTimeNumber(
                lambda builder: operation(_as_float64(a, builder), _as_float64(b, builder))
            )
        return NotImplemented

    return apply, lambda b, a: apply(a, b)


def _as_float64(number: RunTimeNumber | Real, builder: _native.Builder) -> _native.Value:
    if isinstance(number, RunTimeNumber):
        return number._build(builder).cast(DType.float64)
    return builder.real(DType.float64, float(number))


def _division(operation: _Operation) -> tuple[_Method, _Method]:
    def apply(a: object, b: object) -> Any:
        if not isinstance(a, Dim | Integral) or not isinstance(b, Dim | Integral):
            return NotImplemented
        if to_native(b).is_surely_at_most(0):
            raise Error(f"cannot divide the size {a} by {b}, which is not positive")
        return from_native(operation(to_native(a), to_native(b)))

    return apply, lambda b, a: apply(a, b)


class RunTimeNumber:
    """A number such as `batch ** -0.5`. It joins a graph only when it is used with a value."""

    # NumPy then leaves arithmetic with its scalars to the methods here.
    __array_ufunc__ = None

    def __init__(self, build: Callable[[_native.Builder], _native.Value]) -> None:
        self._build = build

    __add__, __radd__ = _arithmetic(operator.add, keeps_sizes=True)
    __sub__, __rsub__ = _arithmetic(operator.sub, keeps_sizes=True)
    __mul__, __rmul__ = _arithmetic(operator.mul, keeps_sizes=True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __pow__, __rpow__ = _arithmetic(operator.pow)

    def __neg__(self) -> Any:
        return self * -1

    def __repr__(self) -> str:
        return "<a number computed from sizes>"

    def _refuse(self) -> NoReturn:
        raise Error(
            f"{self} is known only at run time, so Python cannot test, count or convert it: "
            "use it in a shape, or in arithmetic with values, where a root is ** 0.5"
        )

    __bool__ = __float__ = __index__ = _refuse

    def _compare(self, other: object) -> Any:
        return self._refuse() if isinstance(other, RunTimeNumber | Real) else NotImplemented

    __lt__ = __le__ = __gt__ = __ge__ = _compare


class Dim(RunTimeNumber):
    """A named dimension, whose size the inputs give at run time, or arithmetic on dimensions.

    `+`, `-`, `*`, `//` and `%` with whole numbers give sizes. Any other arithmetic gives a number
    that can be an operand of a value, but not a size. `==` compares formulas, so two different
    names are unequal.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise Error(f"expected the name of a dimension, got {name!r}")
        self._adopt(_native.Dim.named(name, 0, LARGEST_SIZE))

    def _adopt(self, size: _native.Dim) -> None:
        super().__init__(lambda builder: builder.size(size))
        self._size = size

    __floordiv__, __rfloordiv__ = _division(operator.floordiv)
    __mod__, __rmod__ = _division(operator.mod)

    def __eq__(self, other: object) -> bool:
        return self._size == other._size if isinstance(other, Dim) else NotImplemented

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return repr(self._size)


Size: TypeAlias = int | Dim
ShapeLike: TypeAlias = Size | str | Iterable[Size | str]


def from_native(size: _native.Dim) -> Size:
    """An `int` if the size is known at compile time, and otherwise a `Dim`."""
    if size.constant is not None:
        return size.constant
    dim = Dim.__new__(Dim)
    dim._adopt(size)
    return dim


def to_native(size: object) -> _native.Dim:
    if isinstance(size, Dim):
        return size._size
    if isinstance(size, Integral) and abs(int(size)) <= LARGEST_SIZE:
        return _native.Dim(int(size))
    raise Error(f"expected a whole number or a Dim, got {size!r}")


def native_shape(shape: ShapeLike) -> list[_native.Dim]:
    """Converts a shape. A string names a dimension, and a single size means a vector."""
    sizes = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else [shape]
    return [to_native(Dim(size) if isinstance(size, str) else size) for size in sizes]
