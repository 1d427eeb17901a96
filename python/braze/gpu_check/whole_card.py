"""The checks that only a real card can run: PyTorch's graph capture, and very large tensors."""

import gc

import torch

import braze
from braze.gpu_check.accuracy import require_right
from braze.gpu_check.cases import Case
from braze.gpu_check.values import ODD, Check
from braze.gpu_check.workload import by_name


def check_capture(case: Case, executable: braze.Executable) -> None:
    """Another executable is freed in the middle of the capture, as Python's collector may do."""
    on_card = [x.cuda() for x in case.inputs(ODD)]
    out = {name: torch.from_dlpack(y) for name, y in executable.run(by_name(on_card)).items()}
    other = braze.compile(case.model(), target="cuda")
    other.run(by_name(on_card), out=out)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        executable.run(by_name(on_card), out=out)
        del other
        gc.collect()
    for _ in range(3):
        inputs = case.inputs(ODD)
        for x, contents in zip(on_card, inputs, strict=True):
            x.copy_(contents)
        graph.replay()
        require_right(case, out.values(), case.expected(inputs))


def check_long_indices(case: Case, executable: braze.Executable) -> None:
    """The first input has over 2^31 elements. Its rows repeat, and so must those of the results."""
    piece, *others = case.inputs({"rows": 1000, "columns": 1024}, on_card=True)
    repeats = 2**31 // piece.numel() + 2
    results = executable.run(by_name([piece.repeat(repeats, 1), *others]))
    expected = case.expected([piece, *others])
    pieces = [torch.from_dlpack(y).unflatten(0, (repeats, -1)) for y in results.values()]
    for place in (0, repeats // 2, -2, -1):
        require_right(case, [y[place] for y in pieces], expected)


WHOLE_CARD_CHECKS = {
    "capture": [
        Check(Case(name), check_capture, "captured")
        for name in ("layer_norm_backward", "dense_layer", "lookup")
    ],
    "large": [
        Check(Case(name, "bfloat16"), check_long_indices, "over 2^31 elements")
        for name in ("bias_gelu", "along_rows", "dense_layer")
    ],
}
