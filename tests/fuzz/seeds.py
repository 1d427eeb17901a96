"""Writes a fuzzer's first inputs into a folder. Most are the test suite's own cases.

It needs braze, tests/python/support and benchmarks on the PYTHONPATH.
"""

import argparse
import io
import itertools
import json
import os
import re
import struct
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import onnx_cases
from onnx.backend.test.loader import load_model_tests
from onnx_nodes import from_text

import braze

HERE = Path(__file__).parent
#: A fuzzer gets through fewer large inputs, and learns no more from them.
MOST_BYTES = 12_500


def artifact_seeds() -> Iterator[bytes]:
    """Older formats with no code, so that little but the header mutates, and a whole file."""
    page, hash_of_nothing = 4096, 0x2D06800538D394C2
    members = [
        bytes(offset + weights)
        + struct.pack("<5Q8s", 0, hash_of_nothing, offset, weights, 1, b"BRAZEART")
        for offset, weights in [(0, 0), (0, 8), (page, 8)]
    ]
    yield from members
    for count in (1, 2):
        places = [n for i in range(count) for n in (page * (i + 1), len(members[i]))]
        file = struct.pack(f"<8sQ{len(places)}Q", b"BRAZEART", count, *places)
        for i in range(count):
            file = file.ljust(page * (i + 1), b"\0") + members[i]
        yield file + struct.pack("<Q8s", 2, b"BRAZEART")
    yield (HERE.parent / "python/artifacts/format3.bin").read_bytes()


def graph_seeds() -> Iterator[bytes]:
    yield (HERE / "scheduled.braze").read_bytes()
    for case in onnx_cases.CASES:
        with tempfile.TemporaryDirectory() as dump, mock.patch.dict(os.environ, BRAZE_DUMP=dump):
            braze.schedules(case.model, records="")
            yield re.sub(rb' from ".*"', b"", min(Path(dump).iterdir()).read_bytes())


def npy_seeds() -> Iterator[bytes]:
    for dtype in ("?", "i1", ">i2", "<u4", "<i8", "<f2", "V2", "<f4", ">f8"):
        for shape, version in [((), 1), ((0, 3), 1), ((5,), 2), ((2, 3), 3), ((2, 1, 3), 1)]:
            for order in ("C", "F"):
                file = io.BytesIO()
                np.lib.format.write_array(file, np.zeros(shape, dtype, order), (version, 0))
                yield file.getvalue()


def with_fixed_integers(model: onnx.ModelProto, inputs: list[np.ndarray]) -> onnx.ModelProto:
    """Node tests pass shapes and axes as inputs, and braze needs the axes as constants."""
    for port, value in zip(model.graph.input, inputs, strict=False):
        if isinstance(value, np.ndarray | np.generic) and value.ndim <= 1 and value.size <= 8:
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, port.name))
    return model


def with_a_function() -> onnx.ModelProto:
    model = from_text("(float[N, 4] x) => (float[N, 4] y)", "y = own.leak<slope = 0.1>(x)")
    function = """<domain: "own", opset_import: ["": 17]>
        leak<slope>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""
    model.functions.append(onnx.parser.parse_function(function))
    return model


def onnx_seeds() -> Iterator[bytes]:
    yield with_a_function().SerializeToString()
    yield from (case.model.SerializeToString() for case in onnx_cases.CASES)
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    for case in cases:
        # A model with more nodes is only an operator's definition, expanded.
        if len(case.model.graph.node) <= 12:
            yield with_fixed_integers(case.model, case.data_sets[0][0]).SerializeToString()


def paddle_seeds() -> Iterator[bytes]:
    # Importing Paddle takes seconds.
    from paddle_cases import CASES
    from paddle_saved import operations, save

    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            path = save(case.make(), case.specs(), Path(folder))
            program = json.loads(path.read_text())
            # Most of a program is flags and remarks, on which mutations would be wasted.
            for operation in operations(program):
                if operation["#"] != "p":
                    operation["A"] = [a for a in operation["A"] if a["N"] != "struct_name"]
                    if operation["#"] != "1.data":
                        operation.pop("OA", None)
            parameters = b"".join(file.read_bytes() for file in Path(folder).glob("*.pdiparams"))
            yield json.dumps(program, separators=(",", ":")).encode() + b"\0" + parameters


def schedules_seeds() -> Iterator[bytes]:
    """Each variant of each kernel, and then each stage alone with a step that a user might try."""
    steps = ["collapse $i0 $i1", "inline", "when $i0 runs 2 to 9 times", "limit $i1 to 4"]
    steps += ["keep %1 before l0 at depth 1", "subtotal $i1", "tile $i0 in 2|1 x 4", "pack w0"]
    for target in ("x86-64-v3", "cuda:sm_90"):
        text = braze.schedules(HERE / "scheduled.braze", target=target, records="")
        heading, *kernels = re.split(r"(?m)^(?=kernel)", re.sub(r"(?m)^#.*\n", "", text))
        for kernel in kernels:
            name, *variants = re.split(r"(?m)^(?=variant)", kernel)
            yield from ((heading + name + variant).encode() for variant in variants)
            start = heading + name + "variant\n" + "".join(re.findall(".*run in.*\n", variants[0]))
            for stage, step in itertools.product(("l0", "l1", "out0"), steps):
                yield f"{start}{stage}: {step}\n".encode()


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "artifact": artifact_seeds,
    "graph": graph_seeds,
    "npy": npy_seeds,
    "onnx": onnx_seeds,
    "paddle": paddle_seeds,
    "schedules": schedules_seeds,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", choices=SEEDS)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    seeds = sorted({seed for seed in SEEDS[args.reader]() if len(seed) <= MOST_BYTES})
    args.folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (args.folder / f"seed{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
