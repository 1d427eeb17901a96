"""Splits a joint graph into a forward and a backward pass, and chooses what the first saves."""

import operator
from collections import Counter
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import torch
from torch._functorch import partitioners
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils.checkpoint import CheckpointPolicy

from braze._torch.metadata import is_view, tensors_of
from braze._torch.mutation import is_write_back
from braze._torch.ops import LOWERINGS
from braze._torch.ops.call import aten
from braze._torch.options import Options

_IS_SNAPSHOT = "braze_is_snapshot"
# These fuse as well as pointwise operators do.
_ALSO_CHEAP = (
    aten.native_layer_norm.default,
    aten._softmax.default,
    aten._safe_softmax.default,
    aten._to_copy.default,
    aten.clone.default,
)
# How many operators may lie between a tensor and those that it is derived from.
_MOST_STEPS = 16
_SCORES_PER_FEATURE = 16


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
            snapshot = graph.call_function(aten.clone.default, (target,))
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


def _gives_scores(product: Node) -> bool:
    """Whether a CPU's product is so much larger than its operands that kernels keep it in tiles."""
    (left,), (result,) = tensors_of(product.all_input_nodes[0]), tensors_of(product)
    sizes: list[Any] = [left.shape[-1], *result.shape[1:]]
    depth, *sides = (size if isinstance(size, int) else size.node.hint or 0 for size in sizes)
    return result.is_cpu and 0 < _SCORES_PER_FEATURE * depth <= min(sides)


def _is_cheap(node: Node) -> bool:
    """Whether a region can compute `node` within a kernel that it runs anyway."""
    if node.target is operator.getitem:
        return _is_cheap(node.all_input_nodes[0])
    if node.target not in LOWERINGS or _is_random(node) or _IS_SNAPSHOT in node.meta:
        return False
    if node.meta.get("recompute") in (CheckpointPolicy.MUST_SAVE, CheckpointPolicy.PREFER_SAVE):
        return False
    if node.target is aten.bmm.default:
        return _gives_scores(node)
    is_pointwise = torch.Tag.pointwise in getattr(node.target, "tags", ())
    return is_pointwise or is_view(node) or node.target in _ALSO_CHEAP


def _is_statistic(node: Node) -> bool:
    """Whether `node` has one number for each row or channel, and so costs little to save."""
    return all(x.ndim < 2 or statically_known_true(x.shape[-1] == 1) for x in tensors_of(node))


def _bases(node: Node) -> list[Node]:
    """`node`, and the nodes that it is a view of."""
    return [node, *(_bases(node.all_input_nodes[0]) if is_view(node) else [])]


def _without_derived(saved: list[Node]) -> list[Node]:
    """Drops each tensor that follows cheaply from the others, as an activation does from its input.

    The minimum cut keeps any operand of a product, since it presumes that a library reads it.
    """
    kept = dict.fromkeys(saved)
    # A saved view keeps what it views in memory too.
    held = Counter(base for node in saved for base in _bases(node))

    def sources(node: Node, steps: int) -> set[Node] | None:
        if steps == 0 or not _is_cheap(node):
            return None
        found: set[Node] = set()
        for operand in filter(tensors_of, node.all_input_nodes):
            is_there = held[operand] > 0 or operand.op == "placeholder"
            more = {operand} if is_there else sources(operand, steps - 1)
            if more is None:
                return None
            found |= more
        return found

    for node in sorted(saved, reverse=True):
        held.subtract(_bases(node))
        found = None if _is_statistic(node) else sources(node, _MOST_STEPS)
        # A parameter's cast is as large as the parameter, and is read many times.
        if found is not None and any(x.op != "placeholder" for x in found):
            del kept[node]
            held.update(base for x in found - kept.keys() for base in _bases(x))
            kept |= dict.fromkeys(sorted(found))
        else:
            held.update(_bases(node))
    return list(kept)


def split_passes(options: Options, joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's minimum cut, less what a region can derive, plus what it cannot compute again."""
    _take_snapshots(joint.graph)
    for node in joint.graph.nodes:
        # A region cannot replay a generator.
        if options.strict and _is_random(node) and "recompute" in node.meta:
            for part in (node, *_results(node)):
                part.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    choose = partitioners.choose_saved_values_set

    def choose_more(graph: Graph, info: Any, *args: Any, **kwargs: Any) -> list[Node]:
        chosen = _without_derived(choose(graph, info, *args, **kwargs))
        # PyTorch drops any of these that the backward pass turns out not to read.
        return list(dict.fromkeys([*chosen, *_unrepeatable(graph, info)]))

    with patch.object(partitioners, "choose_saved_values_set", choose_more):
        return partitioners.min_cut_rematerialization_partition(joint, *args, **kwargs)
