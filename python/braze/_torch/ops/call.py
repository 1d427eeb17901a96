"""What an operator's formula is given, and the table of formulas.

A formula takes a `Call` and then the operator's own arguments: a Value for a tensor, a Dim for a
symbolic integer, a Value of rank 0 for a symbolic float or boolean, and anything else as it is. Its
results are narrowed to the dtypes, and broadcast or reshaped to the shapes, that PyTorch inferred.
Only a formula's own `cast` is sure to round a half. It raises UnsupportedError to leave the node to
PyTorch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import torch
from torch.fx import GraphModule, Node

from braze._native import Builder, Dim, DType, ScatterMode, Value
from braze._torch.metadata import Sizes, UnsupportedError, dtype_of, example_of, tensors_of

aten: Any = torch.ops.aten
prims: Any = torch.ops.prims

Size: TypeAlias = Dim | int
Operand: TypeAlias = Value | Dim | float | int | bool
Formula = TypeVar("Formula", bound=Callable[..., Any])


def as_dim(size: Size) -> Dim:
    return size if isinstance(size, Dim) else Dim(size)


def count(sizes: Sequence[Size]) -> Dim:
    result = Dim(1)
    for size in sizes:
        result *= size
    return result


def at_least_1d(x: Value) -> Value:
    """PyTorch lets axis 0 or -1 of a 0-d tensor be named."""
    return x if x.rank else x.reshape([1])


class Write(NamedTuple):
    """The arguments of a scatter."""

    subscripts: list[Value | int]
    updates: Value
    mode: ScatterMode


class Inliner(Protocol):
    def __call__(
        self, module: GraphModule, operands: Sequence[Any], step: Value | None = None, /
    ) -> Sequence[Any]:
        """Builds a subgraph, and lists its results. Each `step` draws new random numbers."""


@dataclass(frozen=True)
class Call:
    node: Node
    builder: Builder
    sizes: Sizes
    seed: Value | None
    """For a random operator: an int64 that is new in each run."""
    ordinal: int
    """The node's position in its region, which gives each random node its own stream."""
    inline: Inliner
    writes: dict[Node, Write]
    """For each earlier node that became a scatter, what it writes to its first operand."""

    @property
    def example(self) -> torch.Tensor:
        """The fake result, or the first of several."""
        example = example_of(self.node)
        first: torch.Tensor = example[0] if isinstance(example, list | tuple) else example
        return first

    @property
    def dtype(self) -> DType:
        return dtype_of(self.example.dtype)

    @property
    def shape(self) -> list[Dim]:
        return self.sizes.of_all(self.example.shape)

    def argument(self, position: int) -> Any:
        """The fake tensor or number that an argument is."""
        given = self.node.args[position]
        return example_of(given) if isinstance(given, Node) else given

    def value(self, x: Operand, dtype: DType) -> Value:
        if isinstance(x, Dim):
            x = self.builder.size(x)
        elif isinstance(x, float):
            x = self.builder.real(DType.float64, x)
        elif isinstance(x, int):
            x = self.builder.integer(DType.int64, x - 2**64 if x >= 2**63 else int(x))
        elif not isinstance(x, Value):
            raise UnsupportedError(f"braze has no {type(x).__name__} numbers")
        return x.cast(dtype)

    def promoted(self, x: Operand, dtype: DType | None = None) -> Value:
        """`x` in the type that arithmetic for `dtype`, by default the result's, is done in.

        As in PyTorch, a tensor is first rounded to `dtype`, but a number or a 0-d tensor is not.
        """
        dtype = self.dtype if dtype is None else dtype
        if isinstance(x, Value) and x.rank:
            x = x.cast(dtype)
        return self.value(x, dtype.arithmetic)

    def conform(self, results: Any) -> Any:
        example = example_of(self.node)
        if isinstance(example, torch.Tensor):
            return self._conform(results, example)
        return [self._conform(x, like) for x, like in zip(results, example, strict=True)]

    def _conform(self, x: Operand | None, example: torch.Tensor | None) -> Value | None:
        if x is None or example is None:
            return None
        dtype, shape = dtype_of(example.dtype), self.sizes.of_all(example.shape)
        value = x.narrow(dtype) if isinstance(x, Value) else self.value(x, dtype)
        if value.shape == shape:
            return value
        # Reshape if a reduced axis was kept, or if braze and PyTorch write a size differently.
        has = value.shape
        is_reshape = (
            len(has) > len(shape)
            or count(has) == count(shape)
            or (
                len(has) == len(shape)
                and all(a != 1 or b == 1 for a, b in zip(has, shape, strict=True))
            )
        )
        return value.reshape(shape) if is_reshape else value.broadcast_to(shape)


class Lowering(NamedTuple):
    formula: Callable[..., Any]
    is_composite: bool
    """Whether `decompose_allow` and `decompose_deny` apply to this operator."""
    is_random: bool
    is_slower: Callable[[Node], bool]
    """Whether, unless the backend is strict, this node is better left to PyTorch."""
    may_fault: Callable[[Node], bool]
    """Whether some operands would give this node an index out of range, or a divisor of zero."""


LOWERINGS: dict[Any, Lowering] = {}


def always(node: Node) -> bool:
    return True


def on_a_gpu(node: Node) -> bool:
    return any(x.is_cuda for x in tensors_of(node))


def never(node: Node) -> bool:
    return False


def lowers(
    *operators: Any,
    composite: bool = False,
    random: bool = False,
    slower: Callable[[Node], bool] = never,
    faults: Callable[[Node], bool] = never,
) -> Callable[[Formula], Formula]:
    """Registers a formula for these overloads."""

    def register(formula: Formula) -> Formula:
        for operator in operators:
            LOWERINGS[operator] = Lowering(formula, composite, random, slower, faults)
        return formula

    return register
