"""No ordinary layer falls off a cliff: its instructions stay within a budget for its work.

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
from braze._compiler import read

LANES = {"x86-64-v3": 8, "x86-64-v4": 16}
# The instructions that are allowed for a vector's worth of each kind of work.
MOVE = 8  # Loading or storing an element of a node, with padding and transposing.
DENSE_TERM = 3  # A multiply-add whose loads other results share.
WINDOW_TERM = 7  # A term of a depthwise convolution or a pool, which may need shuffles.
FUNCTION = 32  # An exponential or its like.
SORTED_KEY = 80  # The passes of a radix sort, which take one key at a time.


def budget_of(node, shapes, lanes):
    x, *others = (shapes[name] for name in node.input if name)
    size, result = math.prod(x), math.prod(shapes[node.output[0]])
    options = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    work = 0
    match node.op_type:
        case "Conv":
            is_depthwise = others[0][1] == 1 and x[1] > 1
            work = result * math.prod(others[0][1:]) * (WINDOW_TERM if is_depthwise else DENSE_TERM)
        case "ConvTranspose":
            work = size * math.prod(others[0][1:]) * DENSE_TERM
        case "MatMul":
            work = result * x[-1] * DENSE_TERM
        case "MatMulNBits":  # ONNX infers no shape for it.
            result = size // options["K"] * options["N"]
            work = result * options["K"] * DENSE_TERM
            if options["accuracy_level"] == 4:  # A block's range, its steps, and their total.
                work += size * 3 * MOVE
        case "LSTM" | "GRU":
            work = x[0] * x[1] * sum(map(math.prod, others)) * DENSE_TERM + result * 5 * FUNCTION
        case "MaxPool":
            work = result * sum(options["kernel_shape"]) * WINDOW_TERM
        case "AveragePool":  # It also loads each window's count, and divides by it.
            work = result * (sum(options["kernel_shape"]) * WINDOW_TERM + MOVE)
        case "Resize":
            work = (
                result * {b"nearest": 0, b"linear": 2, b"cubic": 8}[options["mode"]] * WINDOW_TERM
            )
        case "Sigmoid" | "Tanh" | "Softmax":
            work = size * FUNCTION
        case "LogSoftmax":
            work = size * 2 * FUNCTION
        case "ArgMax" | "InstanceNormalization" | "ReduceL2" | "ReduceMean":
            work = size * 2 * MOVE
        # The remaining algorithms are scalar.
        case "TopK":
            work = size * FUNCTION + min(size, 12 * result) * SORTED_KEY * lanes
        case "CumSum":
            work = size * MOVE * lanes
        case "Gather" if math.prod(x[options["axis"] + 1 :]) < lanes / 2:
            work = result * 3 * lanes
    return (work + (size + result) * MOVE) / lanes


def budget(layers, lanes):
    graph = onnx.shape_inference.infer_shapes(layers.model(symbolic=False), data_prop=True).graph
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    return sum(budget_of(node, shapes, lanes) for node in graph.node)


def excess_of(graph, target):
    """The graph's instructions over its budget, and the kernel that has the most."""
    model = read(graph.model(), None)
    counts = model.count_instructions(target, {"x": graph.layers.x.shape})
    total = sum(count for _, count in counts)
    busiest, _ = max(counts, key=lambda launch: launch[1])
    return total / budget(graph.layers, LANES[target]), busiest


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("target", LANES)
@pytest.mark.parametrize("family", FAMILIES)
def test_instructions_stay_within_the_budget(family, target, seed):
    cliffs = []
    for graph in draw(seed, 8, [family]):
        excess, kernel = excess_of(graph, target)
        if excess > 1:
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
                assert_close(
                    got, want, of_largest=graph.layers.tolerance, note=f"{graph}, run at {shape}"
                )
