"""Races braze against Paddle: small programs against eager, and saved models against its inference.

Each is compiled with its batch and length unknown, and checked before it is timed. A speed above 1
means that braze is faster.
"""

import argparse
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paddle
from paddle import inference, nn
from paddle.vision import models
from paddle_inputs import Input, randomize, real
from paddle_subgraphs import Subgraph, subgraphs
from record import Row, add_selection, record, show, summary, table
from timing import CORES, Call, keep_freed_memory, take_turns

import braze

TOLERANCE = 1e-4
SUBGRAPHS = subgraphs(width=4096, heads=32, longest=2048)
SIZES = {"n": 2, "m": 256, "rows": 512}
# No two contenders draw the same numbers, so the tests check this one by its mask.
RANDOM = {"add_dropout_layer_norm"}
# Eager Paddle's backward pass crashes.
FORWARD_ONLY = {"laplace_entropy"}


class Network(NamedTuple):
    title: str
    make: Callable[[], nn.Layer]
    input: Input
    sizes: list[dict[str, int]]


def encoder() -> nn.Layer:
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(512, 8, 2048), 6)


IMAGES, BATCHES = real("n", 3, 224, 224), [{"n": 1}, {"n": 8}]
NETWORKS = {
    "resnet18": Network("ResNet-18", models.resnet18, IMAGES, BATCHES),
    "mobilenet_small": Network("MobileNetV3 small", models.mobilenet_v3_small, IMAGES, BATCHES),
    "mobilenet_large": Network("MobileNetV3 large", models.mobilenet_v3_large, IMAGES, BATCHES),
    "encoder": Network(
        "TransformerEncoder", encoder, real("n", "m", 512), [{"n": n, "m": 128} for n in (1, 8)]
    ),
}


def check(label: str, ours: Any, theirs: Any) -> None:
    arrays = [map(np.asarray, paddle.utils.flatten(results)) for results in (ours, theirs)]
    for got, wanted in zip(*arrays, strict=True):
        error = np.abs(got - wanted).max() / np.abs(wanted).max()
        if not error <= TOLERANCE:
            sys.exit(f"{label}: the error of {error:.1e} is not within {TOLERANCE}")


def speed_of(label: str, ours: Call, theirs: Call) -> tuple[float, float]:
    """braze's seconds, and its speed."""
    if label not in RANDOM:
        check(label, ours(), theirs())
    times = take_turns({"braze": ours, "paddle": theirs})
    return times["braze"], times["paddle"] / times["braze"]


def race_subgraph(name: str, subgraph: Subgraph) -> tuple[Row, list[float]]:
    eager, inputs, count = subgraph
    compiled = braze.paddle.to_static(eager, [x.spec("x") for x in inputs], strict=True)
    random = np.random.default_rng(0)
    tensors = [paddle.to_tensor(x.sample(SIZES, random)) for x in inputs]
    seconds, speed = speed_of(name, partial(compiled, *tensors), partial(eager, *tensors))
    row = {"Program": f"`{name}`", "Forward (ms)": f"{seconds * 1e3:.3f}", "Speed": f"{speed:.2f}x"}

    variables = [x for x in tensors[:count] if x.is_floating_point()]
    if not variables or name in FORWARD_ONLY:
        return show(row), [speed]
    seeds = [paddle.randn(y.shape) for y in paddle.utils.flatten(eager(*tensors))]
    for variable in variables:
        variable.stop_gradient = False

    def step(function: Callable[..., Any]) -> Any:
        return paddle.grad(paddle.utils.flatten(function(*tensors)), variables, seeds)

    seconds, both = speed_of(name, partial(step, compiled), partial(step, eager))
    row |= {"With backward (ms)": f"{seconds * 1e3:.3f}", "Its speed": f"{both:.2f}x"}
    return show(row), [speed, both]


def load_inference(program: Path) -> Callable[[np.ndarray], np.ndarray]:
    config = inference.Config(str(program), str(program.with_suffix(".pdiparams")))
    config.disable_gpu()
    config.disable_glog_info()
    config.enable_onednn()
    config.set_cpu_math_library_num_threads(len(CORES))
    predictor = inference.create_predictor(config)
    given = predictor.get_input_handle(predictor.get_input_names()[0])

    def run(x: np.ndarray) -> np.ndarray:
        given.copy_from_cpu(x)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()

    return run


def race_network(network: Network, folder: Path) -> list[Row]:
    layer = randomize(network.make())
    layer.eval()
    paddle.jit.save(layer, str(folder / "model"), [network.input.spec("x")])
    start = time.perf_counter()
    executable = braze.compile(folder / "model.json")
    compiling = time.perf_counter() - start
    theirs = load_inference(folder / "model.json")
    rows = []
    for sizes in network.sizes:
        x = network.input.sample(sizes, np.random.default_rng(0))
        label = f"{network.title}, {' x '.join(map(str, sizes.values()))}"
        seconds, speed = speed_of(label, partial(executable.run, {"x": x}), partial(theirs, x))
        row = {"Model": label, "Compile (s)": f"{compiling:.1f}"}
        row |= {"braze (ms)": f"{seconds * 1e3:.2f}", "Paddle (ms)": f"{seconds * speed * 1e3:.2f}"}
        rows.append(show(row | {"Speed": f"{speed:.2f}x"}))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_selection(parser, [*SUBGRAPHS, *NETWORKS])
    args = parser.parse_args()
    chosen = args.only or [*SUBGRAPHS, *NETWORKS]
    warnings.simplefilter("ignore")
    keep_freed_memory()
    paddle.seed(0)
    # Paddle starts with one thread.
    paddle.base.core.set_num_threads(len(CORES))

    raced = [race_subgraph(name, SUBGRAPHS[name]) for name in chosen if name in SUBGRAPHS]
    forward = [speeds[0] for _, speeds in raced]
    both = [speeds[1] for _, speeds in raced if len(speeds) > 1]
    totals = "\n".join(
        f"{title}, the median is {statistics.median(speeds):.2f}x: {summary(speeds)}."
        for title, speeds in (("Forward", forward), ("With backward", both))
        if speeds
    )
    print(totals)
    rows = []
    for name in filter(NETWORKS.__contains__, chosen):
        with tempfile.TemporaryDirectory() as folder:
            rows += race_network(NETWORKS[name], Path(folder))
    if args.record:
        record("paddle-programs", table([row for row, _ in raced]), totals)
        record("paddle-models", table(rows))


if __name__ == "__main__":
    main()
