"""The writes to its inputs that end a graph. All of a graph before those writes is functional."""

from collections.abc import Iterator

import torch
from torch.fx import Node

from braze._torch.metadata import is_view

aten = torch.ops.aten

# These give their first operand with some elements replaced, or none.
_PARTIAL_WRITES = (
    aten.clone,
    aten.slice_scatter,
    aten.select_scatter,
    aten.index_add,
    aten.index_copy,
    aten.index_fill,
    aten.index_put,
    aten.index_reduce,
    aten._unsafe_index_put,
    aten.scatter,
    aten.scatter_add,
    aten.scatter_reduce,
)


def is_write_back(node: Node) -> bool:
    """Whether `node` gives an input its new value."""
    return node.target is aten.copy_.default


def written_by(node: Node) -> list[Node]:
    schema = getattr(node.target, "_schema", None)
    return node.all_input_nodes[:1] if schema is not None and schema.is_mutable else []


def _readers(node: Node) -> Iterator[Node]:
    for user in node.users:
        yield user
        if is_view(user):
            yield from _readers(user)


def earlier_readers(node: Node) -> list[Node]:
    """The nodes that have to run before `node`, because they read memory that it writes."""
    return [x for target in written_by(node) for x in _readers(target) if x < node]


def updates_an_input(node: Node) -> bool:
    """Whether `node` replaces some elements of an input that the graph goes on to write back."""
    while is_view(node) or getattr(node.target, "overloadpacket", None) in _PARTIAL_WRITES:
        node = node.all_input_nodes[0]
    return any(is_write_back(user) and user.args[0] is node for user in node.users)
