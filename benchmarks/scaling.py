"""Measures how a compile's time and memory grow with the number of a model's nodes.

Each model is compiled in a new process, from an ONNX file, and its result is checked.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from memory import in_fresh_process, peak_resident_mib
from record import Row, add_selection, record, show, table

import braze

# An operator, and the numbers of the nodes that it reads. The input is -1.
Node = tuple[str, tuple[int, ...]]
FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "Add": np.add,
    "Cos": np.cos,
    "Mul": np.multiply,
    "Sin": np.sin,
    "Softmax": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    "Tanh": np.tanh,
}


def chain(count: int) -> Iterator[Node]:
    """A chain in which each node reads the one before. The operators never repeat a pattern."""
    choices = np.random.default_rng(0).choice(["Add", "Cos", "Mul", "Softmax", "Tanh"], count)
    for i, op in enumerate(choices):
        yield str(op), (i - 1, -1) if op in ("Add", "Mul") else (i - 1,)


def fan(count: int) -> Iterator[Node]:
    """Branches from the input, each with its own constant, that one node joins."""
    for i in range(count // 2):
        yield "Mul", (-1, -2 - i)
        yield "Sin", (2 * i,)
    yield "Max", tuple(range(1, count, 2))


def diamonds(count: int) -> Iterator[Node]:
    """Each value is read twice, so there are exponentially many paths."""
    for i in range(0, count - 3, 4):
        yield "Softmax", (i - 1,)
        yield "Cos", (i - 1,)
        yield "Add", (i, i + 1)
        yield "Tanh", (i + 2,)


SHAPES = {"chain": chain, "fan": fan, "diamonds": diamonds}


def constant(number: int) -> np.ndarray:
    return np.array(1 + number * 1e-5, np.float32)


def save(nodes: list[Node], file: Path) -> None:
    constants = {i for _, reads in nodes for i in reads if i < -1}
    graph = onnx.helper.make_graph(
        [
            onnx.helper.make_node(op, [f"v{j}" for j in reads], [f"v{i}"], f"node{i}")
            for i, (op, reads) in enumerate(nodes)
        ],
        "scaling",
        *[
            [onnx.helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, ["n", 64])]
            for i in (-1, len(nodes) - 1)
        ],
        [onnx.numpy_helper.from_array(constant(i), f"v{i}") for i in constants],
    )
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), file)


def reference(nodes: list[Node], x: np.ndarray) -> np.ndarray:
    values = {-1: x.astype(np.float64)}
    for i, (op, reads) in enumerate(nodes):
        operands = [values[j] if j >= -1 else constant(j) for j in reads]
        values[i] = np.maximum.reduce(operands) if op == "Max" else FUNCTIONS[op](*operands)
    return values[len(nodes) - 1]


def compile_and_run(file: Path, x: np.ndarray) -> tuple[float, float, int, np.ndarray]:
    """Seconds, peak MiB, launches and the result."""
    start = time.perf_counter()
    executable = braze.compile(file, records="")
    seconds, peak = time.perf_counter() - start, peak_resident_mib()
    [y] = executable.run({"v-1": x}).values()
    return seconds, peak, len(executable.kernels or ()), y


def measure(shape: str, count: int, folder: Path) -> Row:
    nodes = list(SHAPES[shape](count))
    save(nodes, folder / "model.onnx")
    x = np.random.default_rng(0).uniform(-1, 1, (3, 64)).astype(np.float32)
    seconds, peak, launches, y = in_fresh_process(compile_and_run, folder / "model.onnx", x)
    if not np.allclose(y, reference(nodes, x), 1e-4, 1e-4):
        sys.exit(f"{shape} of {count} nodes gives a wrong result")
    row = {"Model": f"{shape}, {count:,} nodes", "Launches": f"{launches:,}"}
    return show(row | {"Compile (s)": f"{seconds:.2f}", "Peak (MiB)": f"{peak:.0f}"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, SHAPES)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        shapes = args.only or SHAPES
        rows = [measure(shape, count, Path(folder)) for shape in shapes for count in args.nodes]
    if args.record:
        record("scaling", table(rows))


if __name__ == "__main__":
    main()
