"""Compiles a run of FX nodes into one artifact, and wraps it for PyTorch to call."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch.fx import Node

from braze import _compiler, _native, _tuning
from braze._native import Builder, Dim, DType, Error, Model, Value
from braze._torch.layout import Layout, restride
from braze._torch.metadata import (
    Sizes,
    UnsupportedError,
    example_of,
    is_number,
    is_subgraph,
    sources_in,
    with_subgraphs,
)
from braze._torch.mutation import is_write_back
from braze._torch.ops import LOWERINGS
from braze._torch.options import Options
from braze._torch.translation import NodeError, Translation, blaming, declare_sizes
from braze._torch_tensors import readable

# The input that holds the symbols.
_SIZES = "sizes of the region"

# The inputs of a graph whose values are compiled in.
Constants = Mapping[Node, torch.Tensor]


class FaultError(Error, IndexError, RuntimeError):
    """An index was out of range, or an integer divisor zero. Eager PyTorch raises either type."""


def _allocator(device: torch.device) -> Callable[..., torch.Tensor]:
    if device.type == "cpu":
        # It skips the dispatcher, which takes longer than a small kernel.
        allocate: Callable[..., torch.Tensor] = vars(torch._C._dynamo.guards)["_empty_strided_cpu"]
        return allocate
    return lambda sizes, strides, dtype: torch.empty_strided(
        sizes, strides, dtype=dtype, device=device
    )


def _conform(
    device: torch.device,
    name: str,
    x: torch.Tensor,
    sizes: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: torch.dtype,
) -> torch.Tensor:
    """The input `x` as plain memory with these strides. Raises if it is not the traced type."""
    if x._is_zerotensor():
        x = torch.zeros(x.shape, dtype=x.dtype, device=x.device)
    x = readable(name, x)
    if (x.dtype, x.shape, x.device) != (dtype, sizes, device):
        raise Error(
            f"input '{name}' is {x.dtype}{list(x.shape)} on {x.device}, "
            f"but PyTorch traced it as {dtype}{list(sizes)} on {device}"
        )
    return restride(x, sizes, strides)


def _target(device: torch.device) -> str:
    if device.type == "cpu":
        return "native"
    return "cuda:sm_{}{}".format(*torch.cuda.get_device_capability(device))


def _allows_tf32() -> bool:
    """Reading `allow_tf32` raises once a program has set any `fp32_precision`."""
    return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")


def _may_wait(card: torch.device) -> bool:
    """False while the stream is being captured into a CUDA graph, which a wait would break."""
    with torch.cuda.device(card):
        return not torch.cuda.is_current_stream_capturing()


class Region:
    """Compiles `nodes`, of which `exports` are needed outside. `earlier` nodes may supply sizes."""

    def __init__(
        self,
        nodes: Sequence[Node],
        exports: Sequence[Node],
        earlier: Sequence[Node],
        device: torch.device,
        options: Options,
        constants: Constants,
    ) -> None:
        self._nodes = nodes
        self._device = device
        self._tune_seconds = options.tune_seconds
        self._precision = options.precision
        members = set(nodes)
        used = (x for node in nodes if not is_number(node) for x in node.all_input_nodes)
        outside = list(dict.fromkeys(x for x in used if x not in members))
        self._sizes = Sizes(sources_in([*filter(is_number, earlier), *outside, *earlier]))
        lowered = [(n, LOWERINGS[n.target]) for n in with_subgraphs(nodes) if n.target in LOWERINGS]
        self.is_random = any(lowering.is_random for _, lowering in lowered)
        self._waits = (
            device.type == "cuda"
            and options.wait_for_faults
            and any(lowering.may_fault(node) for node, lowering in lowered)
        )

        self._layouts: dict[Node, Layout] = {}
        for node in nodes:
            with blaming(node):
                for other in (*(() if is_number(node) else node.all_input_nodes), node):
                    self._declare(other, other is node)
        self._subgraphs = list(filter(is_subgraph, outside))
        self._constants = {node: constants[node] for node in outside if node in constants}
        self._inputs = [node for node in outside if node in self._layouts and node not in constants]
        self._writes = {node: node.all_input_nodes[0] for node in filter(is_write_back, nodes)}
        tensors = (node for node in exports if not is_number(node))
        self._outputs = list(dict.fromkeys([*tensors, *self._writes]))
        for node, target in self._writes.items():
            if target in members or self._layouts[target].memory_order() is None:
                raise NodeError(node, "what it writes to has gaps or overlaps")
            self._layouts[node] = self._layouts[target]
        for node in exports:
            if isinstance(example_of(node), torch.SymFloat | torch.SymBool):
                raise NodeError(node, "PyTorch needs its value")
            if node in self._outputs and self._layouts[node].memory_order() is None:
                self._layouts[node] = self._layouts[node].row_major()

        holders = (symbol.source.node for symbol in self._sizes.symbols)
        self.arguments = list(dict.fromkeys([*self._inputs, *holders]))
        """The nodes whose values a call takes, apart from a seed."""

    def _declare(self, node: Node, is_member: bool) -> None:
        example = example_of(node)
        if node in self._layouts or is_subgraph(node):
            return
        if isinstance(example, torch.Tensor):
            self._layouts[node] = Layout.of(example, self._sizes)
        elif not (is_member or is_number(node) or node.target in LOWERINGS):
            raise UnsupportedError(f"its operand {node} is neither a tensor nor a size")
        if is_member or node not in self._layouts:
            declare_sizes(node, self._sizes)

    def _model(self) -> Model:
        model = Model()
        builder = Builder.of(model)
        if symbols := [symbol.size for symbol in self._sizes.symbols]:
            builder.input_of_sizes(_SIZES, symbols)
        values: dict[Node, Any] = {
            node: builder.constant(cast(Any, x.contiguous())) for node, x in self._constants.items()
        }
        for node in self._inputs:
            layout = self._layouts[node]
            with blaming(next(user for user in node.users if user in self._nodes)):
                values[node] = layout.view(
                    builder.input(node.name, layout.dtype, layout.stored_shape())
                )
        seed = builder.input("random seed", DType.int64, []) if self.is_random else None
        translation = Translation(builder, self._sizes, seed)
        must_repeat = self._device.type == "cuda" and torch.are_deterministic_algorithms_enabled()
        for node in (*self._subgraphs, *self._nodes):
            with blaming(node):
                translation.add(node, values)
                if must_repeat and builder.has_racing_updates():
                    raise Error(
                        "its updates come in any order, and algorithms must be deterministic"
                    )

        builder.set_origin("")
        for node in self._outputs:
            value: Value = values[node]
            builder.output(node.name, value.transpose(self._layouts[node].memory_order() or []))
            if node in self._writes:
                builder.update(self._writes[node].name, node.name)
        return model

    def _compile(self) -> _native.LoadedModel:
        model = self._model()
        allow_tf32 = self._device.type == "cuda" and _allows_tf32()
        options = _compiler.options(_target(self._device), allow_tf32, precision=self._precision)
        if self._tune_seconds:
            self._tune(model, options)
        return model.compile(options)

    def _tune(self, model: Model, options: _native.CompileOptions) -> None:
        """Tunes at the traced sizes, if known. A mark in the cache lets later processes skip it."""
        sizes = [symbol.traced() for symbol in self._sizes.symbols]
        done = f"tuned at {sizes} for {self._tune_seconds} s on {_native.get_num_threads()} threads"
        known = [size for size in sizes if size is not None]
        if known != sizes or (model.is_marked(options, done) and _native.records_revision()):
            return
        sample = _tuning.Sample({_SIZES: known} if known else {}, {})
        # Dynamo makes a size symbolic only if it varies.
        _tuning.search(model, options, [sample], self._tune_seconds, pins_sizes=False)
        model.mark(options, done)

    def load(self, arguments: Sequence[Node], results: Sequence[Node | None]) -> _native.Region:
        """A function that takes a list of `arguments`, then any seed, and returns `results`."""
        places = {node: i for i, node in enumerate(arguments)}
        count = len(self._sizes.symbols)
        inputs: list[Any] = [(None, [Dim(count)], [], [], None)] if count else []
        for node in self._inputs:
            layout = self._layouts[node]
            dtype = example_of(node).dtype
            inputs.append(
                (places[node], layout.stored_shape(), layout.sizes, layout.strides, dtype)
            )
        if self.is_random:
            inputs.append((len(arguments), [], [], [], torch.int64))
        first_output = len(arguments) + self.is_random
        places |= {node: first_output + i for i, node in enumerate(self._outputs)}

        is_cuda = self._device.type == "cuda"
        function = _native.Region(
            self._compile(),
            sources=[
                (repr(size), sign, places[source.node], source.method, source.axis)
                for size, sign, source, _ in self._sizes.symbols
            ],
            inputs=inputs,
            outputs=[
                (
                    self._layouts[n].sizes,
                    self._layouts[n].strides,
                    example_of(n).dtype,
                    places[self._writes[n]] if n in self._writes else None,
                )
                for n in self._outputs
            ],
            results=[
                None
                if node is None
                else places[node]
                if node in places
                else self._sizes.of(example_of(node))
                for node in results
            ],
            allocate=_allocator(self._device),
            conform=partial(_conform, self._device),
            plain_types=(torch.Tensor, torch.nn.Parameter),
            device=self._device,
            fault_type=FaultError,
            card=self._device.index if is_cuda else None,
            current_stream=torch._C._cuda_getCurrentRawStream if is_cuda else None,
            should_wait=partial(_may_wait, self._device) if self._waits else None,
        )
        # `_boxed_call` tells PyTorch to pass one list. FX needs the names to generate the call.
        vars(function).update(_boxed_call=True, __name__="region", __qualname__="region")
        return function
