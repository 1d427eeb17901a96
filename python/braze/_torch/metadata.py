"""What tracing recorded of each node, and PyTorch's dtypes and symbolic sizes as braze's."""

import functools
import operator
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.functions import ToFloat

from braze._native import Dim, DType, Error

DTYPES = {getattr(torch, name): dtype for name, dtype in DType.__members__.items()}
NO_LIMIT = 2**63 - 1


class UnsupportedError(Error):
    """Says why a node has to stay with PyTorch."""


def dtype_of(dtype: torch.dtype) -> DType:
    if dtype not in DTYPES:
        raise UnsupportedError(f"braze has no {dtype}")
    return DTYPES[dtype]


def example_of(node: Node) -> Any:
    """A fake tensor, a number, a sequence of those, or None."""
    return node.meta.get("val")


def tensors_of(node: Node) -> list[torch.Tensor]:
    example = example_of(node)
    examples = [example] if isinstance(example, torch.Tensor) else tree_leaves(example)
    return [x for x in examples if isinstance(x, torch.Tensor)]


def is_number(node: Node) -> bool:
    return isinstance(example_of(node), int | torch.SymInt | torch.SymFloat | torch.SymBool)


def is_item(node: Node) -> bool:
    """Whether `node` reads a number from a tensor."""
    return node.target in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.item.default)


def symbol_of(size: object) -> sympy.Symbol | None:
    """The symbol that `size` is, unless it is a constant or a formula."""
    e = size.node.expr if isinstance(size, torch.SymInt) else None
    return e if isinstance(e, sympy.Symbol) else None


def result_type(a: Any, b: Any) -> torch.dtype:
    """The dtype that two examples are promoted to. Either may be a symbolic number."""
    plain = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
    return torch.result_type(plain.get(type(a), a), plain.get(type(b), b))


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    return (
        bool(getattr(node.target, "is_view", False))
        or node.target is torch.ops.aten._unsafe_view.default
    )


def attribute_of(node: Node) -> Any:
    """The constant or the subgraph that a `get_attr` node stands for."""
    return operator.attrgetter(str(node.target))(node.graph.owning_module)


def is_subgraph(node: Node) -> bool:
    return node.op == "get_attr" and isinstance(attribute_of(node), GraphModule)


def with_subgraphs(nodes: Iterable[Node]) -> Iterator[Node]:
    """Each of `nodes`, and then the nodes of the subgraphs that it takes, such as its branches."""
    for node in nodes:
        yield node
        for subgraph in filter(is_subgraph, node.all_input_nodes):
            yield from with_subgraphs(attribute_of(subgraph).graph.nodes)


class Source(NamedTuple):
    """A number that is known at run time: a node's value, or its `size` or `stride` on an axis."""

    node: Node
    method: str | None
    axis: int
    example: torch.SymInt


def sources_in(nodes: Iterable[Node]) -> Iterator[Source]:
    for node in nodes:
        example = example_of(node)
        if isinstance(example, torch.SymInt):
            yield Source(node, None, 0, example)
        elif isinstance(example, torch.Tensor) and example.layout == torch.strided:
            for method in ("size", "stride"):
                for axis, size in enumerate(getattr(example, method)()):
                    if isinstance(size, torch.SymInt):
                        yield Source(node, method, axis, size)


class Symbol(NamedTuple):
    """A size in the artifact, which is `max(sign * source, 0)`."""

    size: Dim
    sign: int
    source: Source
    bounds: tuple[int, int]

    def traced(self) -> int | None:
        """The symbol's value in the call that PyTorch traced, or None if it depends on data."""
        hint = self.source.example.node.hint
        return None if hint is None else max(self.sign * int(hint), 0)


_OPERATORS = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Max": Dim.max,
    "Min": Dim.min,
    "Identity": operator.add,  # Of one argument.
}
_DIVISIONS = {
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
}


def _as_fraction(e: sympy.Expr) -> tuple[sympy.Expr, int] | None:
    """A quotient of whole floats, such as `arange` has for a length, over a positive integer."""
    if type(e).__name__ != "FloatTrueDiv":
        return None
    integers = {x: x.args[0] for x in e.atoms(ToFloat)}
    integers |= {x: sympy.Integer(int(x)) for x in e.atoms(sympy.Float) if float(x).is_integer()}
    above, below = (sympy.sympify(x.xreplace(integers)) for x in e.args)
    if not (above.is_integer and below.is_Integer and below != 0):
        return None
    return (above, int(below)) if below > 0 else (-above, -int(below))


class Sizes:
    """Translates sizes. What the index algebra cannot compute from others becomes a symbol."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self.symbols: list[Symbol] = []
        self._sources: dict[sympy.Expr, Source] = {}
        for source in sources:
            self._sources.setdefault(source.example.node.expr, source)
        self._known: dict[sympy.Expr, Dim] = {}
        self._bound: dict[sympy.Expr, Dim] = {}

    def knows(self, symbol: sympy.Symbol) -> bool:
        return symbol in self._bound or symbol in self._sources

    def bind(self, symbol: sympy.Symbol, size: Dim) -> None:
        """Gives `symbol` a size that the model itself defines, until the current scope ends."""
        self._bound[symbol] = size

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = dict(self._bound)
        try:
            yield
        finally:
            self._bound = outer

    def of(self, size: int | torch.SymInt) -> Dim:
        return Dim(size) if isinstance(size, int) else self.of_expression(size.node.expr)

    def of_all(self, sizes: Iterable[int | torch.SymInt]) -> list[Dim]:
        return [self.of(size) for size in sizes]

    def of_expression(self, e: sympy.Expr) -> Dim:
        if self._bound and not e.free_symbols.isdisjoint(self._bound):
            return self._bound[e] if e in self._bound else self._compute(e)
        if e not in self._known:
            try:
                self._known[e] = self._compute(e)
            except UnsupportedError:
                if e not in self._sources:
                    raise
                self._known[e] = self._read(self._sources[e])
        return self._known[e]

    def _compute(self, e: sympy.Expr) -> Dim:
        kind = type(e).__name__
        if e.is_Integer:
            return Dim(int(e))
        if kind in _OPERATORS:
            return functools.reduce(_OPERATORS[kind], map(self.of_expression, e.args))
        if kind in _DIVISIONS:
            dividend, divisor = map(self.of_expression, e.args)
            if Dim(0).is_surely_at_most(divisor):
                result: Dim = _DIVISIONS[kind](dividend, divisor)
                return result
        if kind in ("Pow", "PowByNatural") and e.args[1].is_Integer and 0 < e.args[1] <= 8:
            return functools.reduce(operator.mul, [self.of_expression(e.args[0])] * int(e.args[1]))
        if kind == "Piecewise" and len(e.args) == 2 and e.args[1].cond == sympy.true:
            (if_equal, test), (otherwise, _) = e.args
            # How PyTorch writes a boolean as an integer.
            if isinstance(test, sympy.Eq) and if_equal.is_Integer and otherwise.is_Integer:
                gap = self.of_expression(test.lhs - test.rhs)
                return int(if_equal) + gap.max(-gap).min(1) * int(otherwise - if_equal)
        if kind in ("CeilToInt", "FloorToInt") and (fraction := _as_fraction(e.args[0])):
            dividend, below = self.of_expression(fraction[0]), fraction[1]
            return (dividend + (below - 1) * (kind == "CeilToInt")) // below
        raise UnsupportedError(f"the size {e} is not known when the region starts")

    def _read(self, source: Source) -> Dim:
        node: Any = source.example.node
        bounds = node.shape_env.bound_sympy(node.expr)
        low, high = (int(max(-NO_LIMIT, min(x, NO_LIMIT))) for x in (bounds.lower, bounds.upper))
        if source.method:
            low = max(low, 0)
        positive = self._add(1, source, max(low, 0), max(high, 0))
        return positive if low >= 0 else positive - self._add(-1, source, 0, -low)

    def _add(self, sign: int, source: Source, low: int, high: int) -> Dim:
        # PyTorch's "no limit" is a little short of the greatest integer.
        high = NO_LIMIT if high >= 2**62 else high
        size = Dim.named(f"s{len(self.symbols)}", low, high)
        if size.constant is None:
            self.symbols.append(Symbol(size, sign, source, (low, high)))
        return size
