"""Rewrites a graph's operators on complex tensors as operators on their real and imaginary parts.

Arithmetic works on the two parts as separate tensors. A view works on the packed floats, so that it
shares memory as it does in eager. Wherever PyTorch makes or reads a complex tensor, `view_as_real`
or `view_as_complex` converts it, which copies nothing.
"""

import operator
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from braze._torch.metadata import example_of, is_view, tensors_of
from braze._torch.ops.call import aten
from braze._torch.options import Options
from braze._torch.pairs.arithmetic import Complex
from braze._torch.pairs.packing import VIEWS, Packed, in_order, stacked, traced_order
from braze._torch.pairs.real import Real
from braze._torch.pairs.rules import RULES, STRICT_ONLY, Site
from braze._torch.storage import storage_chain


def _is_complex(node: Node) -> bool:
    return any(x.is_complex() for x in tensors_of(node))


def _is_plain(x: torch.Tensor) -> bool:
    is_strided = x.layout == torch.strided and not x.is_nested
    return is_strided and not x.is_neg() and x.dtype != torch.complex32


def _may_rewrite(node: Node, options: Options) -> bool:
    involved = (node, *node.all_input_nodes)
    if node.op != "call_function" or not any(map(_is_complex, involved)):
        return False
    is_allowed = node.target is operator.getitem or (
        options.may_fuse(node.target) and options.may_decompose(node.target)
    )
    return (
        is_allowed
        and (options.strict or node.target not in STRICT_ONLY)
        and "unbacked_bindings" not in node.meta
        and all(_is_plain(x) for other in involved for x in tensors_of(other))
    )


class _Rewriter:
    """Replaces nodes in order. A replaced complex node is known by the complex view put for it."""

    def __init__(self) -> None:
        self._packed: dict[Node, Packed] = {}
        self._parts: dict[Node, Complex] = {}

    def replacement(self, node: Node) -> Real | None:
        if node.target is aten.view_as_complex.default:
            return self._complex(Packed(Real(node.all_input_nodes[0])))
        if node.target is aten.view_as_real.default:
            packed = self._packed_of(node.all_input_nodes[0])
            return None if packed.is_conjugated else packed.floats
        # Autograd also calls `_conj` on plain numbers.
        if node.target in VIEWS and node.all_input_nodes:
            return self._view(node)
        return self._computed(node) if node.target in RULES else None

    def _view(self, node: Node) -> Real | None:
        base = node.all_input_nodes[0]
        if node.target is operator.getitem and base not in self._packed:
            return None
        packed = self._packed_of(base)
        floats = VIEWS[node.target](packed.floats, node.target, *node.args[1:], **node.kwargs)
        view = Packed(floats, packed.is_conjugated != (node.target is aten._conj.default))
        if isinstance(floats.example, torch.Tensor):
            return self._complex(view)
        # Only `getitem` reads a list of views.
        self._packed[floats.node] = view
        return floats

    def _computed(self, node: Node) -> Real | None:
        order = traced_order(example_of(node))
        if order is None:
            return None
        args, kwargs = map_arg((node.args, node.kwargs), self._operand)
        result = RULES[node.target](Site(node), *args, **kwargs)
        if not isinstance(result, Complex):
            return result and in_order(result, order)
        z = self._complex(Packed(in_order(stacked(result), [*order, len(order)])))
        self._parts[z.node] = result
        return z

    def _complex(self, packed: Packed) -> Real:
        z = packed.as_tensor()
        self._packed[z.node] = packed
        return z

    def _packed_of(self, node: Node) -> Packed:
        if node not in self._packed:
            self._packed[node] = Packed.of_tensor(Real(node))
        return self._packed[node]

    def _operand(self, node: Node) -> Any:
        if not _is_complex(node):
            return Real(node)
        if node not in self._parts:
            self._parts[node] = self._packed_of(node).parts()
        return self._parts[node]


def _return_detached(node: Node, replacement: Real) -> None:
    """Autograd forbids changing a returned view in place, so a result must not turn into one."""
    output = node.graph.output_node()
    was_view = node.target is operator.getitem or getattr(node.target, "is_view", False)
    if output in node.users and is_view(replacement.node) and not was_view:
        output.replace_input_with(node, replacement.apply(aten.detach.default).node)


def _erase_unused(graph: Graph, kept: set[Node]) -> None:
    for node in reversed(graph.nodes):
        if not node.users and node not in kept:
            graph.erase_node(node)


def rewrite_complex_as_pairs(module: GraphModule, options: Options) -> None:
    """Changes `module`. An operator that has no rule keeps its complex operands, for PyTorch."""
    graph = module.graph
    # `as_strided` addresses the storage that eager's views and copies would have passed to it.
    addressed = {x for node in graph.nodes for x in storage_chain(node)}
    nodes = [x for x in graph.nodes if _may_rewrite(x, options) and x not in addressed]
    if not nodes:
        return
    kept, rewriter = set(graph.nodes), _Rewriter()
    example: Any = next(x for node in graph.nodes for x in tensors_of(node) if x.is_complex())
    with example.fake_mode, enable_python_dispatcher(), torch.no_grad():
        for node in nodes:
            with graph.inserting_before(node):
                replacement = rewriter.replacement(node)
                if replacement is not None:
                    _return_detached(node, replacement)
            if replacement is not None:
                node.replace_all_uses_with(replacement.node)
                graph.erase_node(node)
    _erase_unused(graph, kept)
    module.recompile()
