"""The value checks. Each runs one case's executable, and raises unless it agrees with PyTorch."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

import braze
from braze.gpu_check.accuracy import WrongResult, require_right
from braze.gpu_check.cases import WORKLOAD_DTYPES, Case, Sizes
from braze.gpu_check.fusion_workloads import FUSION_WORKLOADS
from braze.gpu_check.probes import HEADS
from braze.gpu_check.workload import by_name

ODD = {"batch": 3, "seq": 37, "rows": 37, "columns": 131, "depth": 67}
ALIGNED = {"batch": 2, "seq": 64, "rows": 64, "columns": 128, "depth": 256}
# Around the lengths at which a row's schedule changes: from a warp to a block, and to streaming.
ROW_LENGTHS = (2, 31, 32, 33, 255, 256, 260, 1024, 1025, 4096, 4100, 16384, 40001)


class Check(NamedTuple):
    case: Case
    function: Callable[[Case, braze.Executable], None]
    topic: str = "shapes"

    def __str__(self) -> str:
        return f"{self.case} {self.topic}"


class Fenced:
    """A tensor on the card, `shift` elements off alignment, between bytes that must not change."""

    _FENCE_BYTES = 256
    # A NaN in every float type, so that a stray read or an unwritten element shows.
    _POISON = 0xFF

    def __init__(self, shape: torch.Size, dtype: torch.dtype, shift: int) -> None:
        self._start = self._FENCE_BYTES + shift * dtype.itemsize
        self._end = self._start + shape.numel() * dtype.itemsize
        total = self._end + self._FENCE_BYTES
        self._bytes = torch.full([total], self._POISON, dtype=torch.uint8).cuda()
        self.tensor = self._bytes[self._start : self._end].view(dtype).view(shape)

    def is_intact(self) -> bool:
        fences = torch.cat([self._bytes[: self._start], self._bytes[self._end :]])
        return bool((fences == self._POISON).all())


def _fenced_outputs(
    executable: braze.Executable, expected: Sequence[Tensor], shift: int = 0
) -> dict[str, Fenced]:
    return {
        spec.name: Fenced(exact.shape, getattr(torch, spec.dtype), shift)
        for spec, exact in zip(executable.outputs, expected, strict=True)
    }


def _check_one_shape(case: Case, executable: braze.Executable, sizes: Sizes, shift: int) -> None:
    inputs = case.inputs(sizes)
    expected = case.expected(inputs)
    fenced = _fenced_outputs(executable, expected, shift)
    results = executable.run(
        by_name([Fenced(x.shape, x.dtype, shift).tensor.copy_(x) for x in inputs]),
        out={name: output.tensor for name, output in fenced.items()},
    )
    executable.synchronize()
    require_right(case, results.values(), expected)
    if not all(output.is_intact() for output in fenced.values()):
        raise WrongResult("a kernel wrote outside its output")


def check_sizes(
    case: Case, executable: braze.Executable, shapes: Iterable[Sizes], shift: int = 0
) -> None:
    for sizes in shapes:
        try:
            _check_one_shape(case, executable, sizes, shift)
        except (WrongResult, braze.Error) as error:
            where = [f"{name}={sizes[name]}" for name in case.symbols]
            alignment = "misaligned" if shift else "aligned"
            raise WrongResult(f"{', '.join([*where, alignment])}: {error}") from error


def check_shapes(case: Case, executable: braze.Executable) -> None:
    """Checks at aligned, odd, single and empty shapes, and at misaligned addresses."""
    shapes = [ALIGNED]
    if case.symbols:
        shapes += [ODD, dict.fromkeys(ODD, 1), {**ODD, case.symbols[0]: 0}]
    check_sizes(case, executable, shapes)
    check_sizes(case, executable, [ALIGNED], shift=1)


def check_host_arrays(case: Case, executable: braze.Executable) -> None:
    inputs = case.inputs(ODD)
    results = executable.run(by_name(inputs)).values()
    require_right(case, map(torch.from_numpy, results), case.expected(inputs))


def check_bad_index(case: Case, executable: braze.Executable) -> None:
    ids, table = case.inputs(ODD)
    ids[5] = bad = 1_000_003
    inputs = by_name([ids.cuda(), table.cuda()])
    executable.run(inputs, wait_for_faults=False)
    for report in (executable.synchronize, partial(executable.run, inputs)):
        try:
            report()
        except braze.Error as error:
            if str(bad) not in str(error):
                raise
        else:
            raise WrongResult("an index out of range was not reported")
    check_sizes(case, executable, [ODD])


def occupy_stream() -> None:
    """Keeps the current stream busy for about 10 ms, so that the host gets ahead of the card."""
    torch.cuda._sleep(20_000_000)


def check_side_stream(case: Case, executable: braze.Executable) -> None:
    """The inputs arrive late, so a run or a consumer that is out of order reads other values."""
    current, side = torch.cuda.current_stream(), torch.cuda.Stream()
    on_card = [x.cuda() for x in case.inputs(ODD)]
    # Twice, because a stream's first run may wait, which would hide a race.
    for producer, stream in [(side, None), (current, side)] * 2:
        inputs = case.inputs(ODD)
        staged = [x.cuda() for x in inputs]
        torch.cuda.synchronize()
        with torch.cuda.stream(producer):
            occupy_stream()
            for x, contents in zip(on_card, staged, strict=True):
                x.copy_(contents)
            outputs = executable.run(by_name(on_card), stream=stream)
        results = [torch.from_dlpack(y).clone() for y in outputs.values()]
        require_right(case, results, case.expected(inputs))


def check_graph_replay(case: Case, executable: braze.Executable) -> None:
    """Two shapes take turns, with new values at the same addresses."""
    steady = []
    for sizes in (ODD, ALIGNED):
        inputs = case.inputs(sizes)
        outputs = _fenced_outputs(executable, case.expected(inputs))
        out = {name: output.tensor for name, output in outputs.items()}
        steady.append((sizes, [x.cuda() for x in inputs], out))

    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        for sizes, on_card, out in steady * 3:
            inputs = case.inputs(sizes)
            for x, contents in zip(on_card, inputs, strict=True):
                x.copy_(contents)
            results = executable.run(by_name(on_card), out=out, stream=stream, graph=True)
            executable.synchronize()
            require_right(case, results.values(), case.expected(inputs))


def _at(*shapes: tuple[int, int]) -> Callable[[Case, braze.Executable], None]:
    return partial(check_sizes, shapes=[{"rows": m, "columns": n} for m, n in shapes])


_SEVERAL_BLOCKS = partial(
    check_sizes,
    shapes=[
        {"batch": 1, "rows": 130, "columns": 264, "depth": 144},
        {"batch": 1, "rows": 257, "columns": 70, "depth": 33},
    ],
)
_HALVES = ("bfloat16", "float16")
_ATTENTIONS = [
    *(Case(f"{kind}attention_{n}", "bfloat16") for kind in ("", "causal_") for n in HEADS),
    *(Case(f"causal_attention_{n}", dtype) for dtype in ("float16", "float32") for n in HEADS),
    *(Case("biased_attention", dtype) for dtype in (*_HALVES, "float32", "float64")),
]
_CONVOLUTIONS = [
    *(Case("convolution", dtype) for dtype in (*_HALVES, "float32")),
    Case("convolution", allow_tf32=True),
]
_OTHER_DTYPES = ("float16", "float64", "int8", "uint8", "int16", "int32", "int64")
_PRODUCTS = ("dense_layer", "batched_product")

# The checks of each part that runs under the emulator too. The most important come first.
CHECKS = {
    "workloads": [
        Check(Case(name, dtype), check_shapes)
        for name in (*FUSION_WORKLOADS, "rms_norm_one_token_batched")
        for dtype in WORKLOAD_DTYPES
    ],
    "attention": [
        Check(case, *how)
        for case in _ATTENTIONS
        for how in ((check_shapes,), (_SEVERAL_BLOCKS, "several blocks"))
    ],
    "convolution": [Check(case, check_shapes) for case in _CONVOLUTIONS],
    "schedules": [
        *(Check(Case(n), check_shapes) for n in ("along_rows", "along_columns", "transpose")),
        Check(Case("along_rows"), _at(*((5, n) for n in ROW_LENGTHS)), "row lengths"),
        Check(Case("along_rows"), _at((70001, 3)), "many rows"),
        Check(Case("along_columns"), _at((70001, 3), (3, 70001), (1030, 516)), "long axes"),
        Check(Case("transpose"), _at((70001, 3), (3, 70001), (1030, 516)), "long axes"),
        Check(Case("scan_and_scatter"), check_shapes),
        Check(Case("scan_and_scatter"), _at((3, 5001), (1030, 516)), "long axes"),
        Check(Case("replaced_rows"), partial(check_sizes, shapes=[ODD, {"rows": 600}])),
    ],
    "loops": [Check(Case("recurrent_layer"), partial(check_sizes, shapes=[ODD, ALIGNED]))],
    "dtypes": [Check(Case("arithmetic", dtype), check_shapes) for dtype in _OTHER_DTYPES],
    "products": [
        *(
            Check(Case(name, dtype), check_shapes)
            for name in _PRODUCTS
            for dtype in ("float32", "bfloat16", "float16", "float64")
        ),
        Check(Case("dense_layer", allow_tf32=True), check_shapes),
        Check(Case("integer_products"), check_shapes),
        *(
            Check(case, _SEVERAL_BLOCKS, "several blocks")
            for case in (Case("integer_products"), Case("batched_product", "float16"))
        ),
        Check(
            Case("batched_product"),
            partial(check_sizes, shapes=[{**ODD, "depth": 0}]),
            "no depth",
        ),
    ],
    "runtime": [
        Check(Case("lookup"), check_bad_index, "index out of range"),
        *(
            Check(Case(name), function, topic)
            for name in ("layer_norm_backward", "dense_layer")
            for function, topic in (
                (check_host_arrays, "host arrays"),
                (check_side_stream, "side stream"),
                (check_graph_replay, "graph replay"),
            )
        ),
    ],
}
