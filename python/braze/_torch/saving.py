"""Splits a joint graph into a forward and a backward pass, and chooses what the first saves."""

import operator
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import torch
from torch._functorch import partitioners
from torch.fx import Graph, GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from braze._torch.metadata import tensors_of
from braze._torch.mutation import is_write_back
from braze._torch.ops import LOWERINGS
from braze._torch.options import Options

_IS_SNAPSHOT = "braze_is_snapshot"


def _is_random(node: Node) -> bool:
    if node.target in LOWERINGS:
        return LOWERINGS[node.target].is_random
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _results(node: Node) -> list[Node]:
    parts = [user for user in node.users if user.target is operator.getitem]
    return [x for x in parts or [node] if tensors_of(x)]


def _take_snapshots(graph: Graph) -> None:
    """Has each input that the forward pass changes read through a copy, which can be saved instead.

    A region never stores a copy that nothing saves.
    """
    for write in list(filter(is_write_back, graph.nodes)):
        target = write.all_input_nodes[0]
        if write.meta.get("partitioner_tag") == "must_be_in_backward":
            continue
        readers = [x for x in target.users if x.op != "output" and not is_write_back(x)]
        if not readers:
            continue
        with graph.inserting_before(min(readers)):
            snapshot = graph.call_function(torch.ops.aten.clone.default, (target,))
        snapshot.meta = {"val": target.meta["val"].clone(), _IS_SNAPSHOT: True}
        for reader in readers:
            reader.replace_input_with(target, snapshot)


def _unrepeatable(graph: Graph, info: Any) -> Iterator[Node]:
    """The forward pass's values that would come out differently if they were computed again."""
    for node in filter(info.is_required_fw, graph.nodes):
        # PyTorch replays the generator for a checkpoint's draws.
        is_replayed = partitioners.must_recompute(node)
        if node.meta.get(_IS_SNAPSHOT) or (_is_random(node) and not is_replayed):
            yield from _results(node)


def split_passes(options: Options, joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's minimum cut, with the values added that its memory budget would wrongly drop."""
    _take_snapshots(joint.graph)
    for node in joint.graph.nodes:
        # A region cannot replay a generator.
        if options.strict and _is_random(node) and "recompute" in node.meta:
            for part in (node, *_results(node)):
                part.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    choose = partitioners.choose_saved_values_set

    def choose_more(graph: Graph, info: Any, *args: Any, **kwargs: Any) -> list[Node]:
        # PyTorch drops any of these that the backward pass turns out not to read.
        return list(
            dict.fromkeys([*choose(graph, info, *args, **kwargs), *_unrepeatable(graph, info)])
        )

    with patch.object(partitioners, "choose_saved_values_set", choose_more):
        return partitioners.min_cut_rematerialization_partition(joint, *args, **kwargs)
