"""Builds a small ONNX model, one node after another, with random weights and a random input."""

import math
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

# A constant, the name of an earlier result, or an optional input that is left out.
Operand = NDArray[Any] | str | None


def weights(*shape: int) -> NDArray[np.float32]:
    values = np.random.default_rng(1).normal(size=shape) / math.sqrt(math.prod(shape[1:]))
    return values.astype(np.float32)


def ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


class Layers:
    """A graph on the input `x`. Each node's first operand is `last`, the result before it."""

    def __init__(self, shape: Sequence[int], free_axes: Collection[int]) -> None:
        """`free_axes` are those that a user might leave symbolic."""
        self.x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        self.last = "x"
        # The error that is allowed, as a share of an output's largest value.
        self.tolerance = 1e-4
        self._free_axes = free_axes
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._outputs: list[str] = []
        self._words: list[str] = []

    def then(self, op: str, *operands: Operand, results: int = 1, **attributes: Any) -> Self:
        names = [f"t{len(self._nodes)}_{i}" for i in range(results)]
        inputs = [self.last, *map(self._name, operands)]
        self._nodes.append(helper.make_node(op, inputs, names, **attributes))
        shown = [
            str(operand.tolist() if op in ("Resize", "TopK") else list(operand.shape))
            for operand in operands
            if isinstance(operand, np.ndarray)
        ]
        shown += [f"{name}={value}" for name, value in attributes.items() if name != "pads"]
        self._words.append(f"{op}({', '.join(shown)})")
        self.last = names[0]
        return self

    def aside(self, constant: NDArray[Any], op: str, *operands: Operand, **attributes: Any) -> str:
        """The name of a node's result on `constant`. `last` stays as it is."""
        last, self.last = self.last, self._name(constant)
        result = self.then(op, *operands, **attributes).last
        self.last = last
        return result

    def output(self, resume_at: str) -> Self:
        """Makes `last` an output, as the final result is, and goes on from an earlier result."""
        self._outputs.append(self.last)
        self.last = resume_at
        return self

    def model(self, symbolic: bool) -> onnx.ModelProto:
        def declare(name: str, shape: Sequence[int | str] | None = None) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        inputs = [declare("x", self._shape(symbolic))]
        outputs = [declare(name) for name in (*self._outputs, self.last)]
        graph = helper.make_graph(self._nodes, "layers", inputs, outputs, self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def describe(self, symbolic: bool) -> str:
        return f"{self._shape(symbolic)} at {list(self.x.shape)} {' '.join(self._words)}"

    def _shape(self, symbolic: bool) -> list[int | str]:
        return [
            f"n{axis}" if symbolic and axis in self._free_axes else size
            for axis, size in enumerate(self.x.shape)
        ]

    def _name(self, operand: Operand) -> str:
        if not isinstance(operand, np.ndarray):
            return operand or ""
        self._constants.append(numpy_helper.from_array(operand, f"c{len(self._constants)}"))
        return self._constants[-1].name
