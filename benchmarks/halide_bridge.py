"""Turns each fusion group's unscheduled stages into a Halide pipeline, for tests and benchmarks.

A pipeline is written as a Halide programmer would write it for one set of sizes: a Func for each
stage, an RDom for each reduction, and buffers with a dimension for each axis that walks them.
What Halide cannot express raises NotImplementedError.
"""

import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import halide as hl
import numpy as np
from halide_values import (
    Index,
    Json,
    Leaves,
    apply,
    as_affine,
    expression,
    halide_type,
    identity,
    index_value,
    numpy_type,
)
from numpy.typing import NDArray

from braze._compiler import read

# Spare elements on each side of a tensor. Halide loads even where a guard fails, and a load that
# stays within these needs no clamp, which would make a gather of it.
MARGIN = 256
ALIGNMENT = 64


class Tensor:
    """Flat, aligned memory."""

    def __init__(self, dtype: np.dtype[Any], shape: Sequence[int]) -> None:
        self.size = math.prod(shape)
        length = (self.size + 2 * MARGIN) * dtype.itemsize
        memory = np.zeros(length + ALIGNMENT, np.uint8)
        self.padded = memory[-memory.ctypes.data % ALIGNMENT :][:length].view(dtype)
        self.array = self.padded[MARGIN : MARGIN + self.size].reshape(shape)

    def view(self, start: int, extents: Sequence[int], strides: Sequence[int]) -> hl.Buffer | None:
        """Returns None if the view would reach past the margins."""
        reaches = [(extent - 1) * stride for extent, stride in zip(extents, strides, strict=True)]
        first = start + sum(reach for reach in reaches if reach < 0)
        last = start + sum(reach for reach in reaches if reach > 0)
        if first < -MARGIN or last >= self.size + MARGIN:
            return None
        dtype = self.padded.dtype
        offset, steps = (MARGIN + start) * dtype.itemsize, [s * dtype.itemsize for s in strides]
        return hl.Buffer(np.ndarray(extents, dtype, self.padded, offset, steps), reverse_axes=False)


def promise_layout(parameters: Sequence[hl.OutputImageParam], buffers: Sequence[hl.Buffer]) -> None:
    """Fixes the layout of one buffer, or of a tuple's, which take their bounds from the first."""
    for d in range(buffers[0].dimensions()):
        extent = buffers[0].dim(d).extent()
        parameters[0].dim(d).set_bounds(0, extent)
        for parameter, buffer in zip(parameters, buffers, strict=True):
            parameter.dim(d).set_stride(buffer.dim(d).stride()).set_estimate(0, extent)


def atom_of(leaf: Json) -> Json:
    return leaf["terms"][0]["factors"][0]


def names_of(axes: Json) -> list[str]:
    return [atom_of(axis)["name"] for axis in axes]


def variables_in(index: Json) -> Iterator[Json]:
    for term in [] if isinstance(index, int) else index["terms"]:
        for atom in term["factors"]:
            if atom["kind"] == "variable":
                yield atom
            else:
                for arg in atom["args"]:
                    yield from variables_in(arg)


def greatest_extent(variable: Json, sizes: Mapping[str, int]) -> int:
    """The extent of a piece of a long reduction depends on which piece it is."""
    (extent,) = variable["args"]
    others = {atom["name"]: range(greatest_extent(atom, sizes)) for atom in variables_in(extent)}
    points = (dict(zip(others, at, strict=True)) for at in itertools.product(*others.values()))
    return max((index_value(extent, {**sizes, **point}) for point in points), default=0)


def can_share_loops(earlier: Json, stage: Json) -> bool:
    """Whether both are reductions over one domain, and `stage` does not read `earlier`."""
    return (
        all(each["combiner"] and each["kind"] != "scan" for each in (earlier, stage))
        and all(earlier[key] == stage[key] for key in ("subscripts", "axes", "reduced"))
        and not any(
            e["kind"] == "load" and e["number"] == earlier["buffer"] for e in stage["value"]
        )
    )


class Group:
    """One launch as a pipeline with no schedule.

    Autoschedulers never fuse siblings, so outputs over the same axes are one Func of tuples, and so
    are neighbouring reductions. An axis of extent 1 gets no dimension.
    """

    def __init__(self, kernel: Json, tensors: Sequence[Tensor], sizes: Mapping[str, int]) -> None:
        self.funcs: list[hl.Func] = []
        self._tensors, self._sizes = tensors, sizes
        self._inputs: dict[object, tuple[hl.ImageParam, hl.Buffer]] = {}
        self._locals: dict[int, Callable[[Json, Leaves], hl.Expr]] = {}
        self._output_buffers: list[hl.Buffer] = []

        batches: list[list[Json]] = []
        outputs: dict[tuple[str, ...], list[Json]] = {}
        for stage in kernel["stages"]:
            if stage["value"][-1]["kind"] == "update":
                raise NotImplementedError("a scatter is not a Func over its axes")
            if stage["kind"] == "sort":
                raise NotImplementedError("a sort is not a Func over its axes")
            if stage["buffer"] < len(tensors):
                outputs.setdefault(tuple(self._strides_of(stage)[1]), []).append(stage)
            elif batches and all(can_share_loops(earlier, stage) for earlier in batches[-1]):
                batches[-1].append(stage)
            else:
                batches.append([stage])
        for batch in batches:
            self._add_locals(batch)
        self.pipeline = hl.Pipeline([self._add_outputs(*each) for each in outputs.items()])

    def compile(self, pipeline: hl.Pipeline, target: hl.Target) -> Callable[[], None]:
        """The call that runs `pipeline`, this group's or a copy, on the group's tensors."""
        inputs = {parameter.name(): buffer for parameter, buffer in self._inputs.values()}
        arguments = pipeline.infer_arguments()
        buffers = [inputs[argument.name] for argument in arguments] + self._output_buffers
        return partial(pipeline.compile_to_callable(arguments, target), *buffers)

    def _extents(self, axes: Json) -> dict[str, int]:
        return {atom["name"]: greatest_extent(atom, self._sizes) for atom in map(atom_of, axes)}

    def _leaves(self, axes: Json) -> dict[str, Index]:
        """The sizes, and a Var for each of `axes`."""
        return {**self._sizes} | {
            name: 0 if extent == 1 else hl.Expr(hl.Var(name[1:]))
            for name, extent in self._extents(axes).items()
        }

    def _strides_of(self, stage: Json) -> tuple[int, dict[str, int]]:
        """Where an output stage writes, with the shortest stride first."""
        affine = as_affine(stage["subscripts"][0], self._leaves(stage["axes"]))
        is_ragged = any(any(variables_in(atom_of(axis)["args"][0])) for axis in stage["axes"])
        if affine is None or is_ragged or stage["combiner"]:
            raise NotImplementedError("an output is not a map onto a strided view")
        return affine[0], dict(sorted(affine[1].items(), key=lambda item: abs(item[1])))

    def _values(self, stages: Json, leaves: Leaves) -> list[hl.Expr]:
        return [expression(stage["value"], leaves, self._load) for stage in stages]

    def _new_func(self, name: str) -> hl.Func:
        self.funcs.append(hl.Func(name))
        return self.funcs[-1]

    def _add_outputs(self, order: Sequence[str], stages: Json) -> hl.Func:
        func, axes = self._new_func("output"), stages[0]["axes"]
        variables = [hl.Var(name[1:]) for name in order]
        extents = [self._extents(axes)[name] for name in order]
        func[variables] = tuple(self._values(stages, self._leaves(axes)))
        func.set_estimates([(0, extent) for extent in extents])
        buffers = []
        for stage in stages:
            start, strides = self._strides_of(stage)
            buffers.append(self._tensors[stage["buffer"]].view(start, extents, [*strides.values()]))
        promise_layout(func.output_buffers(), buffers)
        self._output_buffers += buffers
        return func

    def _add_locals(self, stages: Json) -> None:
        func, first = self._new_func("local"), stages[0]
        # A scan's reader sees the step that it has itself reached, with no subscript for that.
        steps = first["reduced"] if first["kind"] == "scan" else []
        leaves, names = (
            self._leaves(first["subscripts"] + steps),
            names_of(first["subscripts"] + steps),
        )
        kept = [d for d in reversed(range(len(names))) if not isinstance(leaves[names[d]], int)]
        variables = [hl.Var(names[d][1:]) for d in kept]
        if first["kind"] == "scan":
            self._scan(func, [names[d] for d in kept], first, leaves)
        elif first["combiner"]:
            self._reduce(func, variables, stages, leaves)
        else:
            func[variables] = tuple(self._values(stages, leaves))

        def read(place: int, indices: Json, readers_leaves: Leaves) -> hl.Expr:
            element = func[
                [hl.i32(index_value((indices + steps)[d], readers_leaves)) for d in kept]
            ]
            return hl.Expr(element[place] if len(stages) > 1 else element)

        for place, stage in enumerate(stages):
            self._locals[stage["buffer"]] = partial(read, place)

    def _reduce(self, func: hl.Func, at: list[hl.Var], stages: Json, leaves: Leaves) -> None:
        reduced = stages[0]["reduced"][::-1]
        leaves = {**leaves, **dict.fromkeys(names_of(reduced), 0)}
        extents = {name: n for name, n in self._extents(reduced).items() if n != 1}
        if extents:
            domain = hl.RDom([(0, extent) for extent in extents.values()])
            leaves |= {name: hl.Expr(domain[d]) for d, name in enumerate(extents)}
            for atom in map(atom_of, reduced):
                if not isinstance(extent := index_value(atom["args"][0], leaves), int):
                    domain.where(leaves[atom["name"]] < extent)
            # An update loops only over a domain that it mentions, and a count mentions none.
            terms = [hl.select(domain[0] >= 0, x, x) for x in self._values(stages, leaves)]
        else:
            terms = self._values(stages, leaves)
        folds = [(stage["combiner"], stage["value"][-1]["dtype"]) for stage in stages]
        func[at] = tuple(identity(*fold) for fold in folds)
        totals = [func[at][k] for k in range(len(stages))] if len(stages) > 1 else [func[at]]
        func[at] = tuple(
            apply(*fold, hl.Expr(total), term)
            for fold, total, term in zip(folds, totals, terms, strict=True)
        )

    def _scan(self, func: hl.Func, names: list[str], stage: Json, leaves: Leaves) -> None:
        func[[hl.Var(name[1:]) for name in names]] = tuple(self._values([stage], leaves))
        ((scanned, extent),) = self._extents(stage["reduced"]).items()
        if extent > 1:
            step = hl.RDom([(1, extent - 1)]).x
            last, this = (
                [hl.Expr(step) - back if name == scanned else leaves[name] for name in names]
                for back in (1, 0)
            )
            dtype = stage["value"][-1]["dtype"]
            func[this] = apply(stage["combiner"], dtype, hl.Expr(func[last]), hl.Expr(func[this]))

    def _load(self, node: Json, leaves: Leaves) -> hl.Expr:
        if node["number"] in self._locals:
            return self._locals[node["number"]](node["indices"], leaves)
        (index,) = node["indices"]
        if affine := as_affine(index, leaves):
            start, strides = affine
            extent_of = {v["name"]: greatest_extent(v, self._sizes) for v in variables_in(index)}
            names = sorted(strides, key=lambda name: abs(strides[name]))
            extents = [extent_of[name] for name in names]
            if view := self._input(node, start, extents, [strides[name] for name in names]):
                # Halide cannot bound a subscript that was itself loaded.
                at = [
                    hl.clamp(leaves[name], 0, n - 1)
                    if name.startswith("$operand")
                    else leaves[name]
                    for name, n in zip(names, extents, strict=True)
                ]
                return view[at]
        size = max(self._tensors[node["number"]].size, 1)
        offset = hl.clamp(hl.i32(index_value(index, leaves)), 0, size - 1)
        return self._input(node, 0, [size], [1])[offset]

    def _input(
        self, load: Json, start: int, extents: Sequence[int], strides: Sequence[int]
    ) -> hl.ImageParam | None:
        key = load["number"], start, *extents, *strides
        if key not in self._inputs:
            buffer = self._tensors[load["number"]].view(start, extents, strides)
            if buffer is None:
                return None
            name = f"input{len(self._inputs)}"
            parameter = hl.ImageParam(halide_type(load["dtype"]), len(extents), name)
            promise_layout([parameter], [buffer])
            self._inputs[key] = parameter, buffer
        return self._inputs[key][0]


class Program:
    """An ONNX model's launches, bound to copies of its inputs. Running `groups` fills `outputs`."""

    def __init__(self, model: bytes, inputs: Sequence[NDArray[Any]]) -> None:
        text, constants = read(model, None).unscheduled("native")
        program = json.loads(text)
        slots = program["tensors"]
        sizes = {
            atom_of(size)["name"]: given
            for slot in slots
            if slot["kind"] == "input"
            for size, given in zip(slot["shape"], inputs[slot["port"]].shape, strict=True)
            if not isinstance(size, int)
        }
        # Halide's buffers do not own their memory, so this keeps it.
        self._tensors = tensors = [
            Tensor(numpy_type(slot["dtype"]), [index_value(n, sizes) for n in slot["shape"]])
            for slot in slots
        ]
        for number, contents in constants.items():
            tensors[number].array.flat = np.frombuffer(contents, tensors[number].array.dtype)
        ports = {slot["port"]: tensor.array for slot, tensor in zip(slots, tensors, strict=True)}
        for port, array in enumerate(inputs):
            ports[port][...] = array
        self.outputs = [ports[port] for port in sorted(ports) if port >= len(inputs)]
        self.groups = [
            Group(
                program["kernels"][each["kernel"]], [tensors[i] for i in each["arguments"]], sizes
            )
            for each in program["launches"]
        ]
        if not program["is_plain"]:
            raise NotImplementedError("a pipeline has no branches, loops or computed sizes")


def evaluate(model: bytes, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """The model's outputs, with every Func computed in full and floats in the order written."""
    target = hl.get_host_target().with_feature(hl.TargetFeature.StrictFloat)
    program = Program(model, inputs)
    for group in program.groups:
        for func in group.funcs:
            func.compute_root()
        group.compile(group.pipeline, target)()
    return program.outputs
