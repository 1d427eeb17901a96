"""Measures how a compile's time grows with a model's symbols, kernels and recurrent layers.

Each kind of model is compiled at a usual size and at ten times that, each time in a new process.
Its results are checked against onnxruntime's.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence

import numpy as np
import onnx
from memory import in_fresh_process
from onnx.helper import make_node
from record import Row, add_selection, record, show, table
from runtimes import Feed, load_onnxruntime

import braze

Shapes = dict[str, Sequence[int | str | None]]
# The size that every symbolic axis has when the results are checked.
CHECKED_SIZE = 3


def model_of(
    nodes: list[onnx.NodeProto], inputs: Shapes, outputs: list[str], weights: Feed
) -> onnx.ModelProto:
    def port(name: str) -> onnx.ValueInfoProto:
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, inputs.get(name))

    constants = [onnx.numpy_helper.from_array(x, name) for name, x in weights.items()]
    graph = onnx.helper.make_graph(
        nodes, "g", [*map(port, inputs)], [*map(port, outputs)], constants
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)


def summed(count: int) -> onnx.ModelProto:
    inputs: Shapes = {f"x{i}": [None, None] for i in range(count)}
    return model_of([make_node("Sum", list(inputs), ["y"])], inputs, ["y"], {})


def joined(count: int) -> onnx.ModelProto:
    inputs: Shapes = {f"x{i}": ["batch", f"n{i}"] for i in range(count)}
    return model_of([make_node("Concat", list(inputs), ["y"], axis=1)], inputs, ["y"], {})


def distinct(count: int) -> onnx.ModelProto:
    inputs: Shapes = {f"x{i}": ["batch", 16 + i] for i in range(count)}
    nodes = [make_node("Softmax", [f"x{i}"], [f"y{i}"]) for i in range(count)]
    return model_of(nodes, inputs, [f"y{i}" for i in range(count)], {})


def recurrent(count: int) -> onnx.ModelProto:
    random = np.random.default_rng(0)
    nodes, weights = [], {"one": np.array([1])}
    for i in range(count):
        for name in (f"w{i}", f"r{i}"):
            weights[name] = random.standard_normal((1, 256, 64), np.float32) / 2
        nodes.append(make_node("LSTM", [f"x{i}", f"w{i}", f"r{i}"], [f"h{i}"], hidden_size=64))
        nodes.append(make_node("Squeeze", [f"h{i}", "one"], [f"x{i + 1}"]))
    return model_of(nodes, {"x0": ["steps", "batch", 64]}, ["x2", f"x{count}"], weights)


# A title, the model, and its usual count.
KINDS: dict[str, tuple[str, Callable[[int], onnx.ModelProto], int]] = {
    "sum": ("Inputs of a Sum, with unnamed axes", summed, 40),
    "concat": ("Named lengths of a Concat", joined, 100),
    "kernels": ("Distinct kernels", distinct, 100),
    "layers": ("LSTM layers", recurrent, 40),
}


def compile_and_run(model: bytes, feed: Feed) -> tuple[float, np.ndarray]:
    """Seconds, and the first output."""
    start = time.perf_counter()
    executable = braze.compile(model, records="")
    return time.perf_counter() - start, next(iter(executable.run(feed).values()))


def seconds_for(model: onnx.ModelProto) -> float:
    random = np.random.default_rng(0)
    feed = {}
    for port in model.graph.input:
        shape = [axis.dim_value or CHECKED_SIZE for axis in port.type.tensor_type.shape.dim]
        feed[port.name] = random.standard_normal(shape, np.float32)
    seconds, result = in_fresh_process(compile_and_run, model.SerializeToString(), feed)
    if not np.allclose(result, load_onnxruntime(model.SerializeToString())(feed)[0], 1e-4, 1e-4):
        sys.exit("a result is wrong")
    return seconds


def measure(name: str) -> Row:
    title, make, count = KINDS[name]
    usual, large = seconds_for(make(count)), seconds_for(make(10 * count))
    times = {"Compile (s)": f"{usual:.2f}", "Ten times as many (s)": f"{large:.2f}"}
    return show({"What grows": title, "Count": str(count)} | times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, KINDS)
    args = parser.parse_args()
    rows = [measure(name) for name in args.only or KINDS]
    if args.record:
        record("growth", table(rows))


if __name__ == "__main__":
    main()
