"""Builds FX nodes, and the subgraphs that they hold, with the operator library."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from braze._native import Builder, Error, Value
from braze._torch.layout import Layout
from braze._torch.metadata import (
    Sizes,
    attribute_of,
    example_of,
    is_number,
    tensors_of,
    with_subgraphs,
)
from braze._torch.ops import LOWERINGS
from braze._torch.ops.call import Call, Write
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
    for part in with_subgraphs([node]):
        example = example_of(part)
        if isinstance(example, torch.SymFloat | torch.SymBool):
            translate_scalar(sizes, example.node.expr)
        elif is_number(part):
            sizes.of(example)
        for x in tensors_of(part):
            Layout.of(x, sizes)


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
            return
        if node.op == "get_attr":
            held = attribute_of(node)
            values[node] = self.builder.constant(held) if torch.is_tensor(held) else held
            return
        args: Any = map_arg(node.args, lambda x: self.operand(x, values))
        kwargs = map_arg(node.kwargs, lambda x: self.operand(x, values))
        if node.target is operator.getitem:
            values[node] = args[0][args[1]]
            return
        self.builder.set_origin(f"{node.target} '{node.name}'")
        call = Call(
            node, self.builder, self.sizes, self.seed, self._calls, self.inline, self._writes
        )
        self._calls += 1
        values[node] = call.conform(LOWERINGS[node.target].formula(call, *args, **kwargs))

    def inline(self, module: GraphModule, operands: Iterable[Any]) -> Sequence[Any]:
        """The results of `module`, as a list."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), operands, strict=True))
        for node in module.graph.nodes:
            if node.op not in ("placeholder", "output"):
                self.add(node, values)
        results = map_arg(module.graph.output_node().args[0], lambda x: self.operand(x, values))
        return results if isinstance(results, Sequence) else [results]

    def operand(self, node: Node, values: dict[Node, Any]) -> Any:
        """What a formula is given for `node`."""
        example = example_of(node)
        if isinstance(example, torch.SymFloat | torch.SymBool):
            return scalar(self.builder, self.sizes, example.node.expr)
        if isinstance(example, torch.SymInt):
            size = self.sizes.of(example)
            return size if size.constant is None else size.constant
        return example if is_number(node) else values[node]
