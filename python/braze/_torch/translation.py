"""Builds FX nodes, and the subgraphs that they hold, with the operator library."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.node import map_arg

from braze._native import Builder, Dim, DType, Error, Value
from braze._torch.assertions import CONDITIONS, is_assertion, require
from braze._torch.layout import Layout
from braze._torch.metadata import (
    NO_LIMIT,
    Sizes,
    attribute_of,
    example_of,
    is_item,
    is_number,
    symbol_of,
    tensors_of,
    with_subgraphs,
)
from braze._torch.ops import LOWERINGS
from braze._torch.ops.call import Call, Write, as_dim
from braze._torch.ops.numbers import scalar, translate_scalar


class NodeError(Exception):
    """This node has to stay with PyTorch after all."""

    def __init__(self, node: Node, reason: str) -> None:
        self.node = node.all_input_nodes[0] if node.target is operator.getitem else node
        self.reason = reason


@contextmanager
def blaming(node: Node) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise NodeError(node, str(error)) from error


def declare_sizes(node: Node, sizes: Sizes) -> None:
    """Translates the sizes of `node`, so that every symbol exists before a model is built."""
    with sizes.scope():
        for part in with_subgraphs([node]):
            example = example_of(part)
            if part is not node:
                # A subgraph defines these as it is built. Until then, any size will do.
                for x in [example] if is_number(part) else tensors_of(part):
                    for symbol in free_unbacked_symbols(x):
                        if symbol.is_integer and not sizes.knows(symbol):
                            sizes.bind(symbol, Dim.named(str(symbol), 0, NO_LIMIT))
            if isinstance(example, torch.SymFloat | torch.SymBool):
                translate_scalar(sizes, example.node.expr)
            elif is_number(part):
                sizes.of(example)
            for x in tensors_of(part):
                Layout.of(x, sizes)


def _as_size(builder: Builder, x: Value | Dim | int) -> Dim:
    """An integer of either sign, which may be the one element of a tensor."""
    if not isinstance(x, Value):
        return as_dim(x)
    x = x.reshape([]).cast(DType.int64)
    zero, one = (builder.integer(DType.int64, n) for n in (0, 1))
    return zero.computed_range_length(x, one) - x.computed_range_length(zero, one)


class Translation:
    def __init__(self, builder: Builder, sizes: Sizes, seed: Value | None = None) -> None:
        """`seed` is an int64 that is new in each run. Only random operators need one."""
        self.builder = builder
        self.sizes = sizes
        self.seed = seed
        self._calls = 0
        self._writes: dict[Node, Write] = {}

    def add(self, node: Node, values: dict[Node, Any]) -> None:
        """Builds `node`, whose operands are in `values`, and puts its result there."""
        if is_number(node):
            if is_item(node):
                self._read_item(node, values)
            return
        if node.op == "get_attr":
            held = attribute_of(node)
            values[node] = self.builder.constant(cast(Any, held)) if torch.is_tensor(held) else held
            return
        args: Any = map_arg(node.args, lambda x: self.operand(x, values))
        kwargs = map_arg(node.kwargs, lambda x: self.operand(x, values))
        if node.target is operator.getitem:
            values[node] = args[0][args[1]]
            return
        if is_assertion(node.target) and node.target not in LOWERINGS:
            if node.target in CONDITIONS:
                message = "".join(f" ({text})" for text in args[1:])
                require(self.builder, args[0], f"assertion '{node.name}'{message}")
            return
        self.builder.set_origin(f"{node.target} '{node.name}'")
        call = Call(
            node, self.builder, self.sizes, self.seed, self._calls, self.inline, self._writes
        )
        self._calls += 1
        results = LOWERINGS[node.target].formula(call, *args, **kwargs)
        if isinstance(examples := example_of(node), list | tuple):
            results = [self._learn(*pair) for pair in zip(examples, results, strict=True)]
        values[node] = call.conform(results)

    def inline(
        self, module: GraphModule, operands: Iterable[Any], step: Value | None = None
    ) -> Sequence[Any]:
        """The results of `module`, as a list. Each `step` of a loop draws new random numbers."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), operands, strict=True))
        seed = self.seed
        if seed is not None and step is not None:
            self.seed = step.cast(DType.uint64).random_bits(seed.cast(DType.uint64))
        with self.sizes.scope():
            for node, operand in values.items():
                self._learn(example_of(node), operand, overrides=True)
            for node in module.graph.nodes:
                if node.op not in ("placeholder", "output"):
                    self.add(node, values)
            results = map_arg(module.graph.output_node().args[0], lambda x: self.operand(x, values))
        self.seed = seed
        return results if isinstance(results, Sequence) else [results]

    def _learn(self, example: Any, x: Any, overrides: bool = False) -> Any:
        """Binds the new symbols of `example` to what they are in `x`. Gives `x`, if it is a tensor.

        `overrides` binds known symbols too, since one subgraph may be called at several sizes.
        """
        is_tensor = isinstance(example, torch.Tensor)
        pairs = [(example, x)]
        if is_tensor and isinstance(x, Value) and x.rank == example.ndim:
            pairs = list(zip(example.shape, x.shape, strict=True))
        for traced, actual in pairs:
            if (symbol := symbol_of(traced)) is None or actual is None:
                continue
            if not self.sizes.knows(symbol):
                self.sizes.bind(symbol, _as_size(self.builder, actual))
            elif overrides and (size := _as_size(self.builder, actual)) != self.sizes.of(traced):
                self.sizes.bind(symbol, size)
        return x if is_tensor else None

    def _read_item(self, node: Node, values: dict[Node, Any]) -> None:
        example, x = example_of(node), values[node.all_input_nodes[0]].reshape([])
        self.builder.set_origin(f"{node.target} '{node.name}'")
        if isinstance(example, torch.SymFloat):
            values[node] = x.cast(DType.float64)
        elif isinstance(example, torch.SymBool):
            # PyTorch writes it as `symbol == 1`.
            for symbol in example.node.expr.atoms(sympy.Symbol):
                self.sizes.bind(symbol, x.truth_of())
        elif (symbol := symbol_of(example)) is not None and not self.sizes.knows(symbol):
            self.sizes.bind(symbol, _as_size(self.builder, x))
        elif isinstance(example, int | torch.SymInt):
            # Tracing has put another size in its place, on the word of an assertion.
            is_same = x.cast(DType.int64).equal(self.builder.size(self.sizes.of(example)))
            require(self.builder, is_same, f"'{node.name}' was traced as {example}")

    def operand(self, node: Node, values: dict[Node, Any]) -> Any:
        """What a formula is given for `node`."""
        example = example_of(node)
        if isinstance(example, torch.SymFloat) and is_item(node) and node in values:
            return values[node]
        if isinstance(example, torch.SymFloat | torch.SymBool):
            translate_scalar(self.sizes, example.node.expr)
            return scalar(self.builder, self.sizes, example.node.expr)
        if isinstance(example, torch.SymInt):
            size = self.sizes.of(example)
            return size if size.constant is None else size.constant
        return example if is_number(node) else values[node]
