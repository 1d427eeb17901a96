"""Compiles an inference graph with its parameters as constants, and again when they change."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch._guards import TracingContext
from torch.fx import GraphModule, Node

from braze._torch.fingerprint import Fingerprint, can_fingerprint
from braze._torch.metadata import DTYPES, example_of
from braze._torch.mutation import written_by
from braze._torch.options import Options
from braze._torch.pairs.rewriting import rewrite_complex_as_pairs
from braze._torch.program import Boxed, compile_real_graph, log

aten = torch.ops.aten

# Each variant holds a copy of the parameters.
_MOST_VARIANTS = 4
_MOST_COMPILES = 8

_LOOKUPS = (aten.embedding.default, aten.index_select.default, aten.index.Tensor)


def compile_frozen(module: GraphModule, examples: Sequence[Any], options: Options) -> Boxed:
    """Like `compile_graph`, but the work waits for a call, which brings the parameters' values."""
    rewrite_complex_as_pairs(module, options)
    metadata = TracingContext.get().fw_metadata
    static = set(metadata.static_input_indices if metadata else ())
    written = {target for node in module.graph.nodes for target in written_by(node)}
    parameters = {
        place: node
        for place, node in enumerate(module.graph.find_nodes(op="placeholder"))
        if place in static and node not in written and _is_worth_freezing(node)
    }
    return _FrozenProgram(module, parameters, options)


def _is_worth_freezing(node: Node) -> bool:
    """A table that is only looked up would be copied for no gain."""
    example = example_of(node)
    return (
        isinstance(example, torch.Tensor)
        and example.dtype in DTYPES
        and all(isinstance(size, int) for size in example.shape)
        and not all(user.target in _LOOKUPS and user.args[0] is node for user in node.users)
    )


class _Variant(NamedTuple):
    """A program, and the fingerprint of each argument that it holds as a constant."""

    program: Boxed
    fingerprints: list[tuple[int, Fingerprint]]

    def fits(self, arguments: list[Any]) -> bool:
        return all(known.matches(arguments[place]) for place, known in self.fingerprints)

    def is_outdated_by(self, arguments: list[Any]) -> bool:
        return any(known.is_outdated_by(arguments[place]) for place, known in self.fingerprints)


class _FrozenProgram:
    """Instances of one module class share a graph, so each call may bring other parameters."""

    def __init__(self, module: GraphModule, parameters: dict[int, Node], options: Options) -> None:
        # PyTorch's wrappers copy an instance's attributes, but not those of its class.
        self._boxed_call = True
        self._module = module
        self._parameters = parameters
        self._options = options
        self._variants: list[_Variant] = []
        self._compiles = 0
        self._unfrozen: Boxed | None = None
        self._lock = threading.Lock()

    def __call__(self, arguments: list[Any]) -> Any:
        program = self._find(arguments)
        if program is None:
            with self._lock:
                program = self._find(arguments) or self._make(arguments)
        return program(arguments)

    def _find(self, arguments: list[Any]) -> Boxed | None:
        for variant in self._variants:
            if variant.fits(arguments):
                return variant.program
        return None

    def _make(self, arguments: list[Any]) -> Boxed:
        """Never evicts a variant that is still good, since instances tend to take turns."""
        self._variants = [x for x in self._variants if not x.is_outdated_by(arguments)]
        if len(self._variants) < _MOST_VARIANTS and self._compiles < _MOST_COMPILES:
            variant = self._freeze(arguments)
            self._variants = [*self._variants, variant]
            self._compiles += 1
            return variant.program
        if self._unfrozen is None:
            log.info("not frozen: the parameters keep changing, or too many modules share a graph")
            self._unfrozen = compile_real_graph(self._module, self._options, {})
        return self._unfrozen

    def _freeze(self, arguments: list[Any]) -> _Variant:
        places = [place for place in self._parameters if can_fingerprint(arguments[place])]
        log.info("freezing %d of %d parameters and buffers", len(places), len(self._parameters))
        # Taken before the values are copied, so that the next call notices a write in between.
        fingerprints = [(place, Fingerprint(arguments[place])) for place in places]
        constants = {self._parameters[place]: arguments[place].detach() for place in places}
        return _Variant(compile_real_graph(self._module, self._options, constants), fingerprints)
