"""Measures how near quantised products come to the machine's limits.

A large int8 product is set against the peak of the processor's exact 8-bit instructions. A 4-bit
product of one row is set against a copy, which counts the bytes that it reads and that it writes.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from fma_peak import peak_flops
from layer_graph import Layers
from onnx import TensorProto
from record import Row, add_selection, record, table
from sweep_graphs import matmul_nbits
from timing import CORES, keep_freed_memory, take_turns

import braze

SIDE = 2048
# Far more than any cache holds.
STREAMED = 16384, 32768


def integer_product() -> Row:
    weights = np.random.default_rng(0).integers(-128, 128, (SIDE, SIDE), np.int8)
    layers = Layers((SIDE, SIDE), {0}).then("Abs").then("Cast", to=TensorProto.UINT8)
    executable = braze.compile(layers.then("MatMulInteger", weights).model(symbolic=True))
    feed = {"x": layers.x * 20}
    (sums,) = executable.run(feed).values()
    assert (sums[:8] == np.abs(feed["x"][:8]).astype(np.int32) @ weights.astype(np.int32)).all()
    rate = 2 * SIDE**3 / take_turns({"braze": lambda: executable.run(feed)})["braze"]
    return row(
        f"int8, {SIDE} x {SIDE} x {SIDE}", rate, peak_flops("multiply_and_add_bytes"), "Gop/s"
    )


def streamed_product() -> Row:
    depth, columns = STREAMED
    layers = matmul_nbits(Layers((1, depth), {0}), depth, columns, bits=4, block=32, accuracy=4)
    model = layers.model(symbolic=True)
    executable = braze.compile(model)
    stored = model.ByteSize()
    source, target = np.ones((2, len(CORES), stored // len(CORES)), np.uint8)
    with ThreadPoolExecutor(len(CORES)) as pool:
        seconds = take_turns(
            {
                "braze": lambda: executable.run({"x": layers.x}),
                "copy": lambda: list(pool.map(np.copyto, target, source)),
            }
        )
    title = f"4 bits, 1 x {depth} x {columns}"
    return row(title, stored / seconds["braze"], 2 * stored / seconds["copy"], "GB/s")


def row(title: str, rate: float, limit: float, unit: str) -> Row:
    return {
        "Product": title,
        "braze": f"{rate / 1e9:.0f} {unit}",
        "Limit": f"{limit / 1e9:.0f} {unit}",
        "Share": f"{rate / limit:.0%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    products = {"int8": integer_product, "4-bit": streamed_product}
    add_selection(parser, products)
    args = parser.parse_args()
    keep_freed_memory()
    rows = [products[name]() for name in args.only or products]
    print(table(rows))
    if args.record:
        record("narrow-products", table(rows))


if __name__ == "__main__":
    main()
