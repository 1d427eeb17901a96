"""What `as_strided` needs of the tensors before it, since it addresses a storage, not elements.

In eager, the likes of `slice_scatter` copy the whole storage of their first operand, with its
offset and gaps. Their examples do not show that, and a region does not do it.
"""

import re

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from braze._torch.metadata import example_of

_COPIES = re.compile(r"aten\.(copy|(slice|select|diagonal|as_strided)_scatter)\.")


def _copies_storage(node: Node) -> bool:
    return bool(_COPIES.match(str(node.target)))


def _starts_storage(x: torch.Tensor) -> bool:
    return bool(statically_known_true(x.storage_offset() == 0))


def _is_dense(x: torch.Tensor) -> bool:
    reach = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return bool(statically_known_true(reach <= x.numel()))


def storage_chain(node: Node) -> list[Node]:
    """An `as_strided` node, and the views and copies that pass it its storage. Otherwise empty."""
    if not str(node.target).startswith("aten.as_strided"):
        return []
    chain = [node]
    while (base := chain[-1].all_input_nodes[0]).all_input_nodes and (
        getattr(base.target, "is_view", False) or _copies_storage(base)
    ):
        chain.append(base)
    return chain


def keepers_of_storage(node: Node) -> list[Node]:
    """The nodes that PyTorch has to run, for `node` to find the storage that it expects."""
    chain = storage_chain(node)
    operands = [example_of(x.all_input_nodes[0]) for x in chain[1:] if _copies_storage(x)]
    return [] if all(_starts_storage(x) and _is_dense(x) for x in operands) else chain


def inputs_at_start(graph: Graph) -> list[int]:
    """The inputs whose storage offset is assumed to be 0. Dynamo has no guard for that."""
    chains = (
        chain for chain in map(storage_chain, graph.nodes) if any(map(_copies_storage, chain))
    )
    roots = {chain[-1].all_input_nodes[0] for chain in chains}
    inputs = graph.find_nodes(op="placeholder")
    return [
        i for i, node in enumerate(inputs) if node in roots and _starts_storage(example_of(node))
    ]
