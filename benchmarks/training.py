"""Measures torch.compile backends: a BERT layer's training step, and the time spent compiling.

A step's peak memory is how far the resident set rises in the first step at the full batch size, so
it counts the arenas that braze keeps between steps.
"""

import argparse
import ctypes
import logging
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from memory import forget_peak, in_fresh_process, peak_resident_mib, resident_mib
from timing import Call, keep_freed_memory, take_turns
from torch import Tensor, nn
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch.nn import functional
from torch_jobs import Block
from workloads import KINDS

from braze._torch import backend

BATCH, TOKENS, WIDTH, HEADS = 8, 128, 768, 12


class BertLayer(nn.Module):
    def __init__(self, dropout: float) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(q, k, v, dropout_p=self.dropout.p)
        x = self.first_norm(x + self.dropout(self.out(heads.transpose(1, 2).flatten(2))))
        y: Tensor = self.second_norm(x + self.dropout(self.down(functional.gelu(self.up(x)))))
        return y


def stepper(layer: nn.Module, x: Tensor, name: str) -> Callable[[], tuple[Tensor, ...]]:
    run: Any = layer if name == "eager" else torch.compile(layer, backend=name, fullgraph=True)
    return lambda: torch.autograd.grad(run(x), list(layer.parameters()), x)


def check(name: str) -> None:
    """Checks a backend without dropout, since no two backends draw the same random numbers."""
    layer, x = BertLayer(0), torch.randn(BATCH, TOKENS, WIDTH)
    for got, want in zip(stepper(layer, x, name)(), stepper(layer, x, "eager")(), strict=True):
        if not (got - want).norm() <= 1e-4 * want.norm():
            raise SystemExit(f"{name} gives a wrong gradient")


def peak_mib(name: str, is_long: bool) -> float:
    """Call this in a new process, so that no other contender's memory counts.

    The model is the BERT layer, or if it `is_long`, two causal blocks over 2,048 tokens.
    """
    # Every tensor is then mapped on its own, and leaves the resident set when it is freed.
    m_mmap_threshold = -3
    ctypes.CDLL(None).mallopt(m_mmap_threshold, 1 << 16)
    warnings.simplefilter("ignore")
    layer = nn.Sequential(Block(), Block()) if is_long else BertLayer(0.1)
    shapes = (
        ((2, 64, 256), (2, 2048, 256)) if is_long else ((2, TOKENS, WIDTH), (BATCH, TOKENS, WIDTH))
    )
    small, x = map(torch.randn, shapes)
    run: Any = layer if name == "eager" else torch.compile(layer, backend=name, fullgraph=True)
    # Compiles for every size, but makes no room for the large one.
    torch._dynamo.mark_dynamic(small, 1 if is_long else 0)
    torch.autograd.grad(run(small), list(layer.parameters()), small)
    before = resident_mib()
    forget_peak()
    torch.autograd.grad(run(x), list(layer.parameters()), x)
    return peak_resident_mib() - before


@torch.no_grad()
def race_compiles() -> None:
    """Times only what a backend does with the ATen graph: Dynamo and AOTAutograd serve both."""
    spent: list[float] = []

    def timed(compiler: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter()
            result = compiler(*args, **kwargs)
            spent.append(time.perf_counter() - start)
            return result

        return run

    backend.compile_graph = timed(backend.compile_graph)
    inductor = partial(compile_fx, inner_compile=timed(compile_fx_inner))
    times: dict[str, list[float]] = {"inductor": [], "braze": [], "braze, cached": []}
    for workload in KINDS["fusion"].values():
        function, inputs = workload.make()
        for x, axes in zip(inputs, workload.dynamic, strict=True):
            torch._dynamo.maybe_mark_dynamic(x, list(axes))
        for who, seconds in times.items():
            torch.compiler.reset()
            torch.compile(function, backend=inductor if who == "inductor" else "braze")(*inputs)
            seconds.append(sum(spent))
            spent.clear()
    for who, seconds in times.items():
        usual, most = statistics.median(seconds) * 1e3, max(seconds) * 1e3
        print(f"{who:14} compiles in {usual:5.0f} ms (median), {most:5.0f} ms at most")
    worst = max(
        ours / theirs for ours, theirs in zip(times["braze"], times["inductor"], strict=True)
    )
    print(f"braze takes at most {worst:.0%} of Inductor's time", flush=True)


def race_steps() -> None:
    names = ("eager", "inductor", "braze")
    for name in names[1:]:
        check(name)
    layer, x = BertLayer(0.1), torch.randn(BATCH, TOKENS, WIDTH)
    steps: dict[str, Call] = {name: stepper(layer, x, name) for name in names}
    peaks = {
        name: [in_fresh_process(peak_mib, name, is_long) for is_long in (False, True)]
        for name in names
    }
    keep_freed_memory()
    for name, seconds in take_turns(steps).items():
        bert, long = peaks[name]
        print(
            f"{name:9} {seconds * 1e3:6.1f} ms a step, peak {bert:4.0f} MiB;",
            f"two blocks at 2,048 tokens peak at {long:4.0f} MiB",
        )


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"
        os.environ.update(BRAZE_CACHE_DIR=f"{scratch}/braze", BRAZE_CACHE_BYTES="")
        race_compiles()
        race_steps()


if __name__ == "__main__":
    main()
