"""No ordinary layer falls off a cliff: its instructions stay near the fewest that it could take.

Scalar loops, gathers, idle lanes and wasted arithmetic all multiply the instructions, so one bound
catches them all, on a machine that need not be able to run the code.
"""

import math

import numpy as np
import onnx
import pytest
from comparison import assert_close
from runtimes import load_onnxruntime
from sweep_graphs import FAMILIES, draw

import braze
from braze._native import Model

LANES = {"x86-64-v3": 8, "x86-64-v4": 16}
# How many times its ideal count of instructions a graph may take.
SLACK = 4
# Instructions for each element of a node's result, besides its loads and its store.
PER_ELEMENT = {"Sigmoid": 16, "Tanh": 16, "HardSwish": 4, "Softmax": 16, "LogSoftmax": 16}


def ideal_of(node, shapes, lanes):
    """The instructions of `node` if every one of them filled its lanes."""
    x, *others = (shapes[name] for name in node.input if name)
    size, result = math.prod(x), math.prod(shapes[node.output[0]])
    options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    work = result * PER_ELEMENT.get(node.op_type, 1)
    match node.op_type:
        case "Conv":
            work = result * math.prod(others[0][1:])
        case "ConvTranspose":
            work = size * math.prod(others[0][1:])
        case "MatMul":
            work = result * x[-1]
        case "LSTM" | "GRU":
            work = x[0] * x[1] * sum(map(math.prod, others)) + result * 5 * PER_ELEMENT["Tanh"]
        case "MaxPool" | "AveragePool":
            work = result * sum(options["kernel_shape"])
        case "Resize":
            work = max(size, result) * {b"nearest": 1, b"linear": 3, b"cubic": 8}[options["mode"]]
        case "ArgMax" | "InstanceNormalization":
            work = 6 * size
        case "TopK":  # A radix sort of the results is scalar.
            work = 8 * size + 32 * lanes * result
        case "CumSum":
            work = 2 * lanes * size
        case "Gather" if options["axis"] == len(x) - 1:
            work = lanes * result
    return (size + work + result) / lanes


def ideal_instructions(layers, lanes):
    graph = onnx.shape_inference.infer_shapes(layers.model(symbolic=False), data_prop=True).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    return sum(ideal_of(node, shapes, lanes) for node in graph.node)


def excess_of(graph, target):
    """The graph's instructions over its ideal, and the kernel that has the most."""
    model = Model.parse_onnx(graph.model().SerializeToString(), {}, [])
    counts = model.count_instructions(target, {"x": graph.layers.x.shape})
    total = sum(count for _, count in counts)
    busiest, _ = max(counts, key=lambda launch: launch[1])
    return total / ideal_instructions(graph.layers, LANES[target]), busiest


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("target", LANES)
@pytest.mark.parametrize("family", FAMILIES)
def test_instructions_stay_near_the_ideal(family, target, seed):
    cliffs = []
    for graph in draw(seed, 8, [family]):
        excess, kernel = excess_of(graph, target)
        if excess > SLACK:
            cliffs.append(f"{graph.name} takes {excess:.1f}x, mostly in {kernel}: {graph}")
    assert not cliffs, "\n".join(cliffs)


@pytest.mark.parametrize("seed", [2, pytest.param(3, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("family", FAMILIES)
def test_results_match_onnxruntime_at_other_sizes(family, seed):
    """The symbolic sizes shrink and grow, so that bands, tiles and vectors end in other places."""
    random = np.random.default_rng(seed)
    for graph in draw(seed, 1, [family]):
        model = graph.model()
        ours, theirs = braze.compile(model), load_onnxruntime(model.SerializeToString())
        dims = model.graph.input[0].type.tensor_type.shape.dim
        for scale in (1, 0.3, 1.2):
            shape = [
                math.ceil(size * scale) if dim.dim_param else size
                for dim, size in zip(dims, graph.layers.x.shape, strict=True)
            ]
            feed = {"x": random.standard_normal(shape, np.float32)}
            for got, want in zip(ours.run(feed).values(), theirs(feed), strict=True):
                assert_close(got, want, of_largest=1e-4, note=f"{graph}, run at {shape}")
