"""Building a model by hand."""

from numpy.typing import DTypeLike

from braze import _native
from braze._dim import ShapeLike, native_shape
from braze._tensor_types import TensorType, native_dtype
from braze._value import Operand, Value, as_node


class Graph:
    """Tensor operations with named inputs and outputs, for `compile`.

    >>> graph = braze.Graph()
    >>> x = graph.input("x", "float32[rows, columns]")
    >>> graph.output("y", braze.ops.softmax(x))
    """

    def __init__(self) -> None:
        self._builder = _native.Builder.of(_native.Model())

    def input(self, name: str, dtype: DTypeLike, shape: ShapeLike | None = None) -> Value:
        """Takes a whole type, "float32[batch, 784]", or a dtype and a shape.

        Each size is a number, a name or a `Dim`. Equal names have equal sizes.
        """
        if shape is None and isinstance(dtype, str):
            parsed = TensorType.parse(dtype)
            dtype, shape = parsed.dtype.name, parsed.shape
        sizes = native_shape(() if shape is None else shape)
        self._builder.set_origin("")
        return Value(self._builder, self._builder.input(name, native_dtype(dtype), sizes))

    def constant(self, array: Operand, dtype: DTypeLike | None = None) -> Value:
        """A copy of an array, a number or a `Dim`. Python's floats are float32 by default."""
        if isinstance(array, Value):
            raise _native.Error(f"expected an array or a number, got {array}")
        wanted = None if dtype is None else native_dtype(dtype)
        return Value(self._builder, as_node(self._builder, array, wanted))

    def output(self, name: str, value: Operand) -> None:
        self._builder.output(name, as_node(self._builder, value))
