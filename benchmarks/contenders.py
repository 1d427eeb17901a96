"""Each contender turns a problem into the call to time, which returns the function's results."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
import torch
import xla_twins
from numpy.typing import NDArray
from runtimes import HAS_OPENVINO, Feed, load_onnxruntime, load_openvino
from timing import Call
from torch import Tensor
from workloads import WORKLOADS

import braze
from braze._compiler import Source, options, read
from braze._tuning import Sample, search
from braze.gpu_check.workload import Axes, Function, as_tuple, by_name, to_onnx


@dataclass(frozen=True)
class Problem:
    """A workload's function and inputs, and its ONNX export."""

    name: str
    function: Function
    inputs: Sequence[Tensor]
    dynamic: Sequence[Axes]
    model: bytes

    @staticmethod
    def of(name: str) -> "Problem":
        workload = WORKLOADS[name]
        torch.manual_seed(0)
        function, inputs = workload.make()
        model = to_onnx(function, inputs, workload.dynamic)
        return Problem(name, function, inputs, workload.dynamic, model)

    def feed(self) -> dict[str, NDArray[Any]]:
        return {name: x.numpy() for name, x in by_name(self.inputs).items()}

    def resized(self) -> "Problem":
        """The same problem with its symbolic axes at two thirds of their sizes, or 2 for 1."""
        inputs = []
        for x, axes in zip(self.inputs, self.dynamic, strict=True):
            for axis in axes:
                size = x.shape[axis]
                x = x.index_select(axis, torch.arange(size * 2 // 3 or 2) % size)
            inputs.append(x)
        return Problem(self.name, self.function, inputs, self.dynamic, self.model)

    def check(self, results: object) -> None:
        """Raises ValueError unless `results` are those of eager PyTorch in float64."""
        try:
            exact = self.function(
                *(x.double() if x.is_floating_point() else x for x in self.inputs)
            )
        except RuntimeError:  # The function holds float32 weights.
            exact = self.function(*self.inputs)
        for result, expected in zip(as_tuple(results), as_tuple(exact), strict=True):
            got, want = np.asarray(result, np.float64), expected.double().numpy()
            if got.shape != want.shape:
                raise ValueError(f"shape {got.shape} is not {want.shape}")
            error = np.linalg.norm(got - want) / np.linalg.norm(want)
            if not error < 1e-5:
                raise ValueError(f"relative error {error:.1e}")


def through_eager(problem: Problem) -> Call:
    return partial(problem.function, *problem.inputs)


def through_torch(problem: Problem, **settings: Any) -> Call:
    inputs = [x.clone() for x in problem.inputs]
    for x, axes in zip(inputs, problem.dynamic, strict=True):
        for axis in axes:
            torch._dynamo.maybe_mark_dynamic(x, axis)
    # A code object of its own, so that no backend pays for another's guards.
    shared: Any = problem.function
    function = FunctionType(
        shared.__code__.replace(), shared.__globals__, closure=shared.__closure__
    )
    return partial(torch.compile(function, fullgraph=True, **settings), *inputs)


def through_onnxruntime(problem: Problem) -> Call:
    return partial(load_onnxruntime(problem.model), problem.feed())


def through_openvino(problem: Problem) -> Call:
    return partial(load_openvino(problem.model), problem.feed())


def through_xla(problem: Problem) -> Call:
    return xla_twins.build(problem.name, problem.feed().values())


def through_braze(problem: Problem) -> Call:
    """Checks a second shape too, to show that the timed code is not specialised to the first."""
    executable = braze.compile(problem.model)
    other, feed = problem.resized(), problem.feed()
    other.check(list(executable.run(other.feed()).values()))
    return lambda: list(executable.run(feed).values())


def tuned(model: Source, feed: Feed, seconds: float, is_random: bool = False) -> braze.Executable:
    """Tunes the model for the sizes of `feed`, starting from empty records, and compiles it."""
    with tempfile.TemporaryDirectory() as folder:
        records = f"{folder}/records"
        search(
            read(model, None),
            options("native", records=records),
            [Sample.of(feed)],
            seconds,
            progress=False,
            is_random=is_random,
        )
        return braze.compile(model, records=records)


def contenders(name: str) -> dict[str, Callable[[Problem], Call]]:
    """The contenders that can run the workload `name`."""
    return {
        "eager": through_eager,
        "inductor": partial(through_torch, backend="inductor"),
        "onnxruntime": through_onnxruntime,
        **({"openvino": through_openvino} if HAS_OPENVINO else {}),
        **({"xla": through_xla} if name in xla_twins.TWINS else {}),
        "braze": through_braze,
        "braze-torch": partial(through_torch, backend="braze", options={"strict": True}),
    }


def copy_of_same_bytes(problem: Problem) -> Call:
    """Streams as many bytes as the problem must touch: a floor for memory-bound work."""
    written = sum(x.nbytes for x in as_tuple(problem.function(*problem.inputs)))
    # An embedding reads only the rows that it returns.
    is_embedding = problem.name.startswith("embedding")
    read = written if is_embedding else sum(x.nbytes for x in problem.inputs)
    source = torch.randn((read + written) // 8)
    return partial(torch.neg, source, out=torch.empty_like(source))
