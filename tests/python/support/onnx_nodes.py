"""Models of one ONNX node, and their comparison with another implementation at several sizes."""

from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
from comparison import assert_close
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import braze

SIZES = [{"B": 2, "M": 3, "N": 5}, {"B": 1, "M": 1, "N": 1}, {"B": 3, "M": 9, "N": 37}]
END = np.iinfo(np.int64).max


@dataclass
class Input:
    """A graph input: random values, with `specials` in its first elements."""

    dtype: type
    shape: tuple
    low: float
    high: float
    specials: tuple = ()

    def sample(self, sizes, rng):
        shape = [sizes.get(size, size) for size in self.shape]
        x = rng.uniform(self.low, self.high, shape)
        x = np.array(x if np.issubdtype(self.dtype, np.floating) else np.floor(x), self.dtype)
        x.flat[: len(self.specials)] = self.specials[: x.size]
        return x


def real(*shape, low=-3, high=3, dtype=np.float32, specials=()):
    return Input(dtype, shape, low, high, specials)


def whole(*shape, low=-9, high=10, dtype=np.int64):
    return Input(dtype, shape, low, high)


def mask(*shape):
    return Input(np.bool_, shape, 0, 2)


def ints(*values):
    return np.array(values, np.int64)


@dataclass
class Case:
    model: onnx.ModelProto
    inputs: dict


def node(op, *operands, opset=21, outputs=1, domain="", **attributes):
    """A model of one node. An operand is an Input, an array for an initialiser, or None."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
    named = dict(zip(names, operands, strict=True))
    inputs = {name: x for name, x in named.items() if isinstance(x, Input)}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, name="node", domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)), x.shape
            )
            for name, x in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [
            numpy_helper.from_array(np.asarray(x), name)
            for name, x in named.items()
            if name and name not in inputs
        ],
    )
    opsets = [helper.make_opsetid("", opset), *([helper.make_opsetid(domain, 1)] if domain else [])]
    return Case(helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs)


def from_text(signature, body, opset=17):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> graph {signature} {{ {body} }}'
    )


def untyped(inputs, outputs, body, opset=17):
    """A model whose outputs have names, but no declared types."""
    return from_text(f"({inputs}) => ({outputs})", body, opset)


def oracle(model):
    """onnxruntime, or the specification's own code for the operator sets that it lags behind."""
    if model.opset_import[0].version > 21:
        return ReferenceEvaluator(model)
    return onnxruntime.InferenceSession(model.SerializeToString())


def assert_same(got, want):
    """At the tolerance for one ONNX node. Float types that NumPy itself lacks must be equal."""
    tolerance = {"float16": 4e-3, "float32": 2e-5, "float64": 2e-5}.get(want.dtype.name, 0)
    assert_close(got, want, relative=tolerance, absolute=tolerance)


def compare(model, inputs):
    executable, reference = braze.compile(model), oracle(model)
    rng = np.random.default_rng(0)
    for sizes in SIZES:
        feed = {name: x.sample(sizes, rng) for name, x in inputs.items()}
        results = executable.run(feed).values()
        for got, want in zip(results, reference.run(None, feed), strict=True):
            assert_same(got, np.asarray(want))


def each(ops, *operands, **options):
    return [node(op, *operands, **options) for op in ops.split()]
