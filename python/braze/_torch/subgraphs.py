"""Compiles the subgraphs of a branch or a loop that PyTorch has to run."""

from collections.abc import Callable, Sequence
from typing import Any

from torch._ops import HigherOrderOperator
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves

from braze._torch.metadata import attribute_of, example_of, is_subgraph

# These compute nothing themselves, and at most stack what their subgraphs give.
_STEERERS = ("cond", "invoke_subgraph", "switch", "while_loop", "while_loop_stack_output")
# These call each subgraph on operands like those it was traced with. `associative_scan` does not.
_CALLERS = (*_STEERERS, "map_impl", "scan")


def _is_one_of(node: Node, names: Sequence[str]) -> bool:
    return isinstance(node.target, HigherOrderOperator) and node.target.name() in names


def steers_by_data(node: Node) -> bool:
    """Whether `node` only calls subgraphs, and gives a size or a number that depends on data.

    A region's outputs are allocated before it runs, so PyTorch has to make those calls.
    """
    examples = [x for x in tree_leaves(example_of(node)) if x is not None]
    return _is_one_of(node, _STEERERS) and bool(free_unbacked_symbols(examples))


def is_only_called(node: Node) -> bool:
    """Whether `node` is a subgraph that any function with the same results can stand in for."""
    return is_subgraph(node) and all(_is_one_of(user, _CALLERS) for user in node.users)


def stand_in(node: Node, program: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    """Makes the boxed `program` take and give what the subgraph `node` does."""
    subgraph: GraphModule = attribute_of(node)
    gives_several = isinstance(subgraph.graph.output_node().args[0], Sequence)

    def call(*operands: Any) -> Any:
        results = program(list(operands))
        return tuple(results) if gives_several else results

    return call
