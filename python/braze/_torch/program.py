"""Turns an ATen graph into a program of compiled regions, with PyTorch's operators between them."""

import logging
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import Graph, GraphModule, Node

from braze._native import Error
from braze._torch.metadata import attribute_of, is_number, is_subgraph, is_view, tensors_of
from braze._torch.mutation import is_write_back
from braze._torch.options import Options
from braze._torch.pairs.rewriting import rewrite_complex_as_pairs
from braze._torch.partition import Reasons, find_reasons, main_device, partition
from braze._torch.region import Constants, Region
from braze._torch.storage import inputs_at_start
from braze._torch.subgraphs import is_only_called, stand_in, steers_by_data
from braze._torch.translation import NodeError

log = logging.getLogger("braze.torch")

# PyTorch's "boxed" calling convention: all the arguments come in one list.
Boxed = Callable[[list[Any]], Any]


def compile_graph(module: GraphModule, examples: Sequence[Any], options: Options) -> Boxed:
    rewrite_complex_as_pairs(module, options)
    return compile_real_graph(module, options, {})


def compile_real_graph(module: GraphModule, options: Options, constants: Constants) -> Boxed:
    """Leaves `module` as it is. A call still takes the inputs that are among `constants`."""
    device = main_device(module.graph)
    reasons = find_reasons(module.graph, device, options)
    while True:
        stays = {node: reason for node, reason in reasons.items() if _computes(node)}
        lines = [f"{node.target} '{node.name}': {reason}" for node, reason in stays.items()]
        if options.strict and not all(map(steers_by_data, stays)):
            raise Error("strict, but these would stay with PyTorch:\n  " + "\n  ".join(lines))
        try:
            program = _Assembler(module, device, reasons, options, constants).assemble()
        except NodeError as error:
            reasons[error.node] = error.reason
        else:
            for line in lines:
                log.info("left to PyTorch: %s", line)
            return _checking_offsets(program, module, options)


def _checking_offsets(program: Boxed, module: GraphModule, options: Options) -> Boxed:
    """Wraps `program`, so that PyTorch runs a call whose storage offsets it cannot handle."""
    places = inputs_at_start(module.graph)
    if not places:
        return program

    def checked(arguments: list[Any]) -> Any:
        if not any(arguments[i].storage_offset() for i in places):
            return program(arguments)
        if options.strict:
            raise Error("strict, but as_strided was compiled for an input with no storage offset")
        return module(*arguments)

    vars(checked).update(_boxed_call=True)
    return checked


def _computes(node: Node) -> bool:
    """Whether `node` makes new values, unlike views, writes, arithmetic on sizes and assertions."""
    return bool(tensors_of(node)) and not is_view(node) and not is_write_back(node)


def _split_exports(nodes: Sequence[Node]) -> tuple[list[Node], list[Node], list[Node]]:
    """The nodes to compile, those of them that are needed outside, and views for PyTorch to take.

    A view that leaves a region is not copied: the region gives what it views.
    """
    members = set(nodes)
    is_outside: set[Node] = set()
    is_inside: set[Node] = set()
    for node in reversed(nodes):
        leaves = any(user not in members or user in is_outside for user in node.users)
        if leaves and is_view(node):
            is_outside.add(node)
        is_needed = (leaves and node not in is_outside) or is_write_back(node)
        if is_needed or not is_inside.isdisjoint(node.users):
            is_inside.add(node)
    compiled = [node for node in nodes if node in is_inside]
    exports = [
        node
        for node in compiled
        if node not in is_outside
        and any(user not in members or user in is_outside for user in node.users)
    ]
    return compiled, exports, [node for node in nodes if node in is_outside]


def _new_seed(device: torch.device) -> torch.Tensor:
    return torch.randint(-(2**63), 2**63 - 1, (), device=device)


def _sent_to(scalar: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Does not wait for the card. The driver reads unpinned memory at once, so the caller may then
    change `scalar`."""
    is_upload = scalar.is_cpu
    return (scalar.clone() if is_upload else scalar).to(device, non_blocking=is_upload)


class _Assembler:
    def __init__(
        self,
        module: GraphModule,
        device: torch.device,
        reasons: Reasons,
        options: Options,
        constants: Constants,
    ) -> None:
        self._module = module
        self._options = options
        self._constants = constants
        self._device = device
        self._runs = partition(module.graph, reasons)
        self._graph = Graph()
        self._copies: dict[Node, Node] = {}

    def assemble(self) -> Boxed:
        output = self._module.graph.output_node()
        for turn, nodes in enumerate(self._runs):
            if turn % 2 == 1:
                compiled, exports, views = _split_exports(nodes)
                if all(map(is_number, compiled)):
                    self._copy(nodes)
                    continue
                region = Region(
                    compiled,
                    exports,
                    list(self._copies),
                    self._device,
                    self._options,
                    self._constants,
                )
                if not views and self._is_whole_graph(region, output):
                    inputs = [node for node in self._runs[0] if node.op == "placeholder"]
                    return region.load(inputs, output.args[0])  # type: ignore[arg-type]
                self._call(region, exports)
                nodes = views
            self._copy(nodes)
        self._copy([output])
        program = GraphModule(self._module, self._graph)
        self._compile_subgraphs(program)
        boxed: Boxed = make_boxed_func(program.forward)
        return boxed

    def _is_whole_graph(self, region: Region, output: Node) -> bool:
        """Whether a call can go straight to the region, with no Python between."""
        results = output.args[0]
        return (
            len(self._runs) == 2
            and not region.is_random
            and all(node.op == "placeholder" or is_subgraph(node) for node in self._runs[0])
            and not any(map(self._is_elsewhere, region.arguments))
            and isinstance(results, Sequence)
            and all(x is None or isinstance(x, Node) for x in results)
        )

    def _is_elsewhere(self, node: Node) -> bool:
        return any(x.device != self._device for x in tensors_of(node))

    def _copy(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            self._copies[node] = self._graph.node_copy(node, self._copies.__getitem__)

    def _compile_subgraphs(self, program: GraphModule) -> None:
        """Compiles the bodies of the branches and loops that PyTorch runs."""
        called = (x for x in program.graph.nodes if x.users and is_only_called(x))
        for name, node in {str(node.target): node for node in called}.items():
            body = compile_graph(attribute_of(node), (), self._options)
            vars(program)[name] = stand_in(node, body)

    def _call(self, region: Region, exports: Sequence[Node]) -> None:
        graph = self._graph
        arguments = [
            graph.call_function(_sent_to, (self._copies[node], self._device))
            if self._is_elsewhere(node)
            else self._copies[node]
            for node in region.arguments
        ]
        if region.is_random:
            arguments.append(graph.call_function(_new_seed, (self._device,)))
        results = graph.call_function(region.load(region.arguments, exports), (arguments,))
        for i, node in enumerate(exports):
            self._copies[node] = graph.call_function(operator.getitem, (results, i))
