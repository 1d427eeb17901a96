"""Builds the model of an exported program: its inputs, weights, state, conditions and outputs."""

import operator
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.fx.node import map_arg

from braze import _constants
from braze._compiler import encode
from braze._exported import Choices
from braze._native import Builder, Dim, DType, Error, Model, Value
from braze._torch.assertions import is_assertion, require
from braze._torch.export.failures import cause_of
from braze._torch.export.inputs import FakeInputs
from braze._torch.export.names import input_names, output_names
from braze._torch.export.retracing import retrace
from braze._torch.metadata import Sizes, dtype_of, example_of, is_number, with_subgraphs
from braze._torch.ops import LOWERINGS
from braze._torch.ops.numbers import scalar, translate_scalar
from braze._torch.storage import keepers_of_storage
from braze._torch.translation import Translation

_WEIGHTS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def _check_operators(nodes: Iterable[Node]) -> None:
    """Names every operator that braze lacks, each with its first node."""
    lacking: dict[object, str] = {}
    for node in nodes:
        if node.op != "call_function" or node.target is operator.getitem or is_number(node):
            continue
        if node.target not in LOWERINGS and not is_assertion(node.target):
            lacking.setdefault(node.target, f"{node.target} '{node.name}'")
        elif keepers_of_storage(node):
            raise Error(f"{node.target} '{node.name}': it depends on the rest of a storage")
    if lacking:
        raise Error(f"braze has no such operator: {', '.join(lacking.values())}")


def _check_names(option: str, given: Iterable[str], known: Collection[str], what: str) -> None:
    for name in given:
        if name not in known:
            listed = ", ".join(f"'{x}'" for x in known) or "none"
            raise Error(f"{option}: there is no {what} '{name}': the model has {listed}")


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


class _Importer:
    def __init__(self, program: ExportedProgram, choices: Choices) -> None:
        self._program = program
        self._choices = choices
        self._builder = Builder.of(Model())
        self._sizes = Sizes([])
        self._weights: dict[str, torch.Tensor] = {}
        self._constants: dict[tuple[object, ...], Value] = {}
        # What export recorded of each of the graph's inputs, by the name that braze gives it.
        self._examples: dict[str, Any] = {}
        self._name_inputs()
        given = {name: x for name, x in self._examples.items() if name not in self._weights}
        self._fakes = FakeInputs(program, given)

    def _name_inputs(self) -> None:
        program = self._program
        stored = {**program.constants, **program.state_dict}
        names = input_names(program)
        unnamed = iter(names)
        placeholders = program.graph.find_nodes(op="placeholder")
        for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
            if spec.kind in _WEIGHTS:
                if spec.target not in stored:
                    raise Error(f"the program lacks its weight '{spec.target}'")
                name = _unused(str(spec.target), {*names, *self._weights})
                self._weights[name] = stored[str(spec.target)]
            elif spec.kind == InputKind.USER_INPUT:
                name = _unused(next(unnamed), self._examples)
            else:
                raise Error(f"input '{node.name}' is a {spec.kind.name}, which braze cannot take")
            self._examples[name] = getattr(spec.arg, "value", example_of(node))

    def _name_results(self) -> list[tuple[str, bool]]:
        """For each of the program's results, a name, and whether that is an input it updates."""
        inputs = self._program.graph_signature.input_specs
        by_target = {
            (spec.kind in _WEIGHTS, spec.target or spec.arg.name): name
            for spec, name in zip(inputs, self._examples, strict=True)
        }
        names, results = iter(output_names(self._program)), []
        for spec in self._program.graph_signature.output_specs:
            if spec.kind == OutputKind.USER_OUTPUT:
                results.append((next(names), False))
            elif spec.kind.name.endswith("_MUTATION"):
                is_weight = spec.kind != OutputKind.USER_INPUT_MUTATION
                results.append((by_target[is_weight, str(spec.target)], True))
            else:
                raise Error(f"output '{spec.arg.name}' is a {spec.kind.name}, which braze lacks")
        return results

    def build(self) -> Model:
        fakes = self._fakes
        inputs = [fakes.like(x) for x in self._examples.values()]
        module, written = retrace(self._program.graph_module, inputs, fakes.mode)
        nodes = list(with_subgraphs(module.graph.nodes))
        _check_operators(nodes)
        names = list(self._examples)
        results = [*((names[i], True) for i in written), *self._name_results()]

        placeholders = dict(zip(names, module.graph.find_nodes(op="placeholder"), strict=True))
        values = self._add_inputs(placeholders, {name for name, updates in results if updates})
        self._require_guards()
        is_random = any(LOWERINGS[n.target].is_random for n in nodes if n.target in LOWERINGS)
        seed = self._builder.input(_unused("seed", names), DType.int64, []) if is_random else None
        translation = Translation(self._builder, self._sizes, seed)
        for node in module.graph.nodes:
            if node.op not in ("placeholder", "output"):
                try:
                    translation.add(node, values)
                except Error as error:
                    raise Error(f"{node.target} '{node.name}': {error}") from error

        self._builder.set_origin("")
        made: Any = map_arg(
            module.graph.output_node().args[0], lambda x: translation.operand(x, values)
        )
        self._add_outputs(dict(zip(results, made, strict=True)))
        model = self._builder.snapshot(self._choices.bounds)
        model.add_gradient_outputs([encode(name) for name in self._choices.grad])
        return model

    def _add_inputs(self, nodes: Mapping[str, Node], state: Collection[str]) -> dict[Node, Any]:
        choices = self._choices
        tensors = [name for name, x in self._examples.items() if isinstance(x, torch.Tensor)]
        _check_names("grad", choices.grad, tensors, "input or weight")
        _check_names("override", choices.override, self._weights, "weight")
        fixable = [name for name in tensors if name not in self._weights and name not in state]
        _check_names("constants", choices.constants, fixable, "input, other than state,")
        for axis in self._fakes.axes.values():
            if self._fakes.env.replace(axis.symbol).is_number:
                raise Error(f"PyTorch can decompose the program for only one size of '{axis.size}'")
            self._sizes.bind(axis.symbol, (axis.size - axis.offset) // axis.factor)

        variables = {*state, *choices.grad, *choices.override}
        values = {}
        # The user's inputs come first, and then the weights that have become inputs.
        for name, node in sorted(nodes.items(), key=lambda item: item[0] in self._weights):
            try:
                if name not in self._weights or name in variables:
                    values[node] = self._input(name, example_of(node))
                elif node.users:
                    values[node] = self._weight(self._weights[name], example_of(node))
            except Error as error:
                raise Error(f"input '{name}': {error}") from error
        return values

    def _input(self, name: str, example: Any) -> Value | None:
        builder, axes = self._builder, self._fakes.axes
        builder.set_origin(f"input '{name}'")
        if isinstance(self._examples[name], torch.SymInt):
            if (name, 0) not in axes:
                raise Error("this integer is tied to a size: read that from its tensor instead")
            return builder.input_of_sizes(name, [axes[name, 0].size])
        if not isinstance(example, torch.Tensor):
            return None
        dtype, shape = dtype_of(example.dtype), self._sizes.of_all(example.shape)
        if name in self._choices.constants:
            x = _constants.constant(builder, np.asarray(self._choices.constants[name]), dtype)
        else:
            declared = [axes[name, i].size if (name, i) in axes else n for i, n in enumerate(shape)]
            x = builder.input(name, dtype, declared)
        return x.assuming_shape(shape)

    def _weight(self, x: torch.Tensor, example: torch.Tensor) -> Value:
        """Tied weights are one constant."""
        dtype_of(x.dtype)
        if type(x) not in (torch.Tensor, torch.nn.Parameter) or x.is_meta or x.is_sparse:
            raise Error("it is not a plain tensor that holds its elements")
        if (x.dtype, x.shape) != (example.dtype, example.shape):
            has, wanted = (f"{t.dtype}{list(t.shape)}" for t in (x, example))
            raise Error(f"it is stored as {has}, but the graph takes {wanted}")
        key = (x.data_ptr(), x.dtype, x.shape, x.stride())
        if key not in self._constants:
            plain: Any = x.detach().cpu().contiguous()
            self._constants[key] = self._builder.constant(plain)
        return self._constants[key]

    def _require_guards(self) -> None:
        """Makes runs check what export, and the second trace, assumed of the sizes."""
        for guard in self._fakes.env.guards:
            names = {str(x): repr(self._sizes.of_expression(x)) for x in guard.expr.free_symbols}
            text = "".join(names.get(word, word) for word in re.split(r"(\W)", str(guard.expr)))
            translate_scalar(self._sizes, guard.expr)
            require(
                self._builder, scalar(self._builder, self._sizes, guard.expr), f"the guard {text}"
            )

    def _add_outputs(self, results: Mapping[tuple[str, bool], Any]) -> None:
        """The user's outputs come first, and then the new state."""
        builder, chosen = self._builder, self._choices.outputs
        given = {
            name: x
            for (name, updates), x in results.items()
            if not updates and isinstance(x, Value | Dim | int | float)
        }
        _check_names("outputs", chosen, given, "output")
        for name in chosen or given:
            builder.output(name, self._as_value(given[name]))
        for (name, updates), x in results.items():
            if updates:
                builder.output(output := _unused(f"{name}.new", given), x)
                builder.update(name, output)

    def _as_value(self, x: Value | Dim | float) -> Value:
        if isinstance(x, Value):
            return x
        return self._builder.size(x) if isinstance(x, Dim) else self._builder.constant(np.array(x))


def build_model(program: ExportedProgram, choices: Choices) -> Model:
    try:
        return _Importer(program, choices).build()
    except (Error, MemoryError):
        raise
    except Exception as error:
        # PyTorch's deserialiser accepts graphs whose parts contradict each other.
        raise Error(f"cannot translate the program: {cause_of(error)}") from error
