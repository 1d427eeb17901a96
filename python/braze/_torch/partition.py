"""Decides which nodes of a graph braze compiles, and groups them into regions."""

import operator
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch.fx import Graph, Node

from braze._torch.assertions import is_assertion
from braze._torch.metadata import DTYPES, example_of, is_item, is_number, tensors_of, with_subgraphs
from braze._torch.mutation import earlier_readers, written_by
from braze._torch.ops import LOWERINGS
from braze._torch.options import Options
from braze._torch.storage import keepers_of_storage

_OLDEST_CARD = (7, 5)
_NEEDS_STORAGE = "as_strided depends on where its result lies in a storage"

# For each node that stays with PyTorch, why.
Reasons = dict[Node, str]


def main_device(graph: Graph) -> torch.device:
    cards = (x.device for node in graph.nodes for x in tensors_of(node) if x.is_cuda)
    return next(cards, torch.device("cpu"))


def _tensor_problem(x: torch.Tensor, device: torch.device, is_input: bool) -> str | None:
    if x.dtype not in DTYPES:
        return f"braze has no {x.dtype}"
    if x.layout != torch.strided or x.is_neg() or x.is_nested:
        return "a tensor is not plain and strided"
    # A 0-d tensor on the host stands for a number, and is copied over.
    if x.device != device and not (is_input and x.ndim == 0 and x.device.type == "cpu"):
        return f"a tensor is on {x.device}, and the graph on {device}"
    return None


def _is_asserted(node: Node) -> bool:
    """Whether `node` is a condition on sizes that only PyTorch reads."""
    return isinstance(example_of(node), torch.SymBool) and all(
        _is_asserted(user) if is_number(user) else user.target not in LOWERINGS
        for user in node.users
    )


def _reason_to_stay(node: Node, device: torch.device, options: Options) -> str | None:
    if _is_asserted(node):
        return "only PyTorch reads it"
    if is_number(node):
        # A region can compute a number from its expression, unless it is read from tensor data.
        example = example_of(node)
        is_read = (
            "unbacked_bindings" in node.meta
            or node.target == torch.ops.aten._local_scalar_dense.default
        )
        return "its value depends on data" if is_read or isinstance(example, bool) else None
    lowering = LOWERINGS.get(node.target)
    if lowering is None:
        return "braze has no such operator"
    if not options.may_fuse(node.target):
        return "the options deny it"
    if lowering.is_composite and not options.may_decompose(node.target):
        return "the options deny its decomposition"
    for other in (node, *node.all_input_nodes):
        for x in tensors_of(other):
            if problem := _tensor_problem(x, device, other is not node):
                return problem
    if not options.strict and lowering.is_slower(node):
        return "PyTorch's kernel is faster"
    return None


def _is_call(node: Node) -> bool:
    return node.op == "call_function" and node.target is not operator.getitem


def _reason_within(part: Node, device: torch.device, options: Options) -> str | None:
    """As `_reason_to_stay`, for a node of a subgraph. A region reads and checks numbers there."""
    if is_number(part) and not is_item(part):
        return None
    if is_item(part) or is_assertion(part.target):
        tensors = (x for other in part.all_input_nodes for x in tensors_of(other))
        return next(filter(None, (_tensor_problem(x, device, True) for x in tensors)), None)
    if written_by(part):
        return "it writes to an operand"
    if keepers_of_storage(part):
        return _NEEDS_STORAGE
    return _reason_to_stay(part, device, options)


def _reason_with_subgraphs(node: Node, device: torch.device, options: Options) -> str | None:
    for part in filter(_is_call, with_subgraphs([node])):
        if reason := (_reason_to_stay if part is node else _reason_within)(part, device, options):
            return reason if part is node else f"it holds {part.target}, and {reason}"
    return None


def find_reasons(graph: Graph, device: torch.device, options: Options) -> Reasons:
    reasons: Reasons = {}
    is_too_old = device.type == "cuda" and torch.cuda.get_device_capability(device) < _OLDEST_CARD
    for node in filter(_is_call, graph.nodes):
        if is_too_old:
            reasons[node] = "the card is older than sm_75"
        elif reason := _reason_with_subgraphs(node, device, options):
            reasons[node] = reason
        for keeper in keepers_of_storage(node):
            reasons[keeper] = _NEEDS_STORAGE
    return reasons


def _is_ours(node: Node, reasons: Mapping[Node, str]) -> bool:
    if node.target is operator.getitem:
        return _is_ours(node.all_input_nodes[0], reasons)
    return node.op == "call_function" and node not in reasons


def partition(graph: Graph, reasons: Mapping[Node, str]) -> list[list[Node]]:
    """Splits the graph into runs of nodes that alternate between PyTorch and braze, PyTorch first.

    Each node joins the earliest run that its inputs allow, which gives the fewest runs. braze's
    nodes then move to the latest run that their users allow, to fuse with those users.
    """
    turns: dict[Node, int] = {}
    later_writers = defaultdict(list)
    for node in graph.nodes:
        readers = earlier_readers(node)
        for reader in readers:
            later_writers[reader].append(node)
        turn = max((turns[x] for x in (*node.all_input_nodes, *readers)), default=0)
        turns[node] = turn + (turn % 2 != _is_ours(node, reasons))
    for node in reversed(graph.nodes):
        if turns[node] % 2 == 1 and node.users and node.target is not operator.getitem:
            parts = [user for user in node.users if user.target is operator.getitem]
            users = [user for part in parts or [node] for user in part.users]
            users += later_writers[node]
            latest = min((turns[user] for user in users), default=turns[node])
            if latest % 2 == 1:
                turns.update(dict.fromkeys([node, *parts], latest))

    runs = defaultdict(list)
    for node, turn in turns.items():
        if node.op != "output":
            runs[turn].append(node)
    return [runs[turn] for turn in range(max(runs, default=0) + 1)]
