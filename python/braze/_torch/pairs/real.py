"""Adds ATen nodes to a graph, in the notation of arithmetic."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_aggregate, map_arg

from braze._torch.metadata import example_of
from braze._torch.ops.call import aten

Operand: TypeAlias = "Real | float"


def emit(graph: Graph, operator: Any, *args: Any, **kwargs: Any) -> "Real":
    """Adds a call at the graph's insertion point. The graph's fake mode must be active."""
    unwrapped: Any = map_aggregate((args, kwargs), lambda x: x.node if isinstance(x, Real) else x)
    node = graph.call_function(operator, unwrapped[0], dict(unwrapped[1]))
    fake_args, fake_kwargs = map_arg(unwrapped, example_of)
    node.meta["val"] = operator(*fake_args, **fake_kwargs)
    return Real(node)


@dataclass(frozen=True)
class Real:
    """A node, which is usually a tensor of floats or booleans."""

    node: Node

    @property
    def example(self) -> Any:
        return example_of(self.node)

    def apply(self, operator: Any, *args: Any, **kwargs: Any) -> "Real":
        return emit(self.node.graph, operator, self, *args, **kwargs)

    def cast(self, dtype: torch.dtype) -> "Real":
        if self.example.dtype == dtype:
            return self
        return self.apply(aten._to_copy.default, dtype=dtype)

    def filled(self, number: float) -> "Real":
        return self.apply(aten.full_like.default, number)

    def permute(self, order: list[int]) -> "Real":
        return self if order == sorted(order) else self.apply(aten.permute.default, order)

    def where(self, if_true: "Real", if_false: "Real") -> "Real":
        return self.apply(aten.where.self, if_true, if_false)

    def abs(self) -> "Real":
        return self.apply(aten.abs.default)

    def equal(self, other: Operand) -> "Real":
        return self.apply(aten.eq.Tensor if isinstance(other, Real) else aten.eq.Scalar, other)

    def __lt__(self, other: Operand) -> "Real":
        return self.apply(aten.lt.Tensor if isinstance(other, Real) else aten.lt.Scalar, other)

    def __gt__(self, other: Operand) -> "Real":
        return self.apply(aten.gt.Tensor if isinstance(other, Real) else aten.gt.Scalar, other)

    def __neg__(self) -> "Real":
        return self.apply(aten.neg.default)

    def __invert__(self) -> "Real":
        return self.apply(aten.logical_not.default)

    def __and__(self, other: "Real") -> "Real":
        return self.apply(aten.logical_and.default, other)

    def __or__(self, other: "Real") -> "Real":
        return self.apply(aten.logical_or.default, other)

    def __add__(self, other: Operand) -> "Real":
        return self.apply(aten.add.Tensor, other)

    def __sub__(self, other: Operand) -> "Real":
        return self.apply(aten.sub.Tensor, other)

    def __mul__(self, other: Operand) -> "Real":
        return self.apply(aten.mul.Tensor, other)

    def __truediv__(self, other: Operand) -> "Real":
        return self.apply(aten.div.Tensor, other)
