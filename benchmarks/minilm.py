"""Measures all-MiniLM-L6-v2: one compile, then accuracy and speed against onnxruntime by shape.

The error is the largest difference over the largest output. A speed above 1 means braze is faster.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from timing import keep_freed_memory, take_turns

import braze

SHAPES = ((1, 13), (1, 128), (7, 61), (2, 500))
VOCABULARY = 30522
TOLERANCE = 1e-4


def compile_and_report(model: str, target: str) -> braze.Executable:
    """Compiles with the `braze` command, in a process of its own whose memory can be measured."""
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder, "minilm.so")
        start = time.perf_counter()
        subprocess.run(["braze", "compile", model, "-o", artifact, "--target", target], check=True)
        seconds = time.perf_counter() - start
        peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        print(f"compile: {seconds:.2f} s, peak memory {peak_kib / 1024:.0f} MiB", flush=True)
        return braze.load(artifact)


def random_tokens(batch: int, sequence: int) -> dict[str, NDArray[np.int64]]:
    """A batch whose rows end in more and more padding."""
    random = np.random.default_rng(0)
    lengths = sequence - (1 + np.arange(batch)) * sequence // (4 * batch)
    mask = (np.arange(sequence) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": random.integers(VOCABULARY, size=mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="native")
    parser.add_argument("--worst", type=float, default=0, help="fail below this speed at any shape")
    args = parser.parse_args()

    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    # First, because a child's peak memory starts from its parent's.
    executable = compile_and_report(model, args.target)
    session = onnxruntime.InferenceSession(model)
    keep_freed_memory()

    failures = []
    print(f"{'shape':>6} {'error':>8} {'braze':>11} {'onnxruntime':>11} {'speed':>6}")
    for batch, sequence in SHAPES:
        shape, feed = f"{batch}x{sequence}", random_tokens(batch, sequence)
        (got,), (want,) = executable.run(feed).values(), session.run(None, feed)
        error = np.abs(got - want).max() / np.abs(want).max()
        ours, theirs = take_turns(
            {"ours": partial(executable.run, feed), "theirs": partial(session.run, None, feed)}
        ).values()
        speed = theirs / ours
        print(
            f"{shape:>6} {error:8.1e} {ours * 1e3:8.2f} ms {theirs * 1e3:8.2f} ms {speed:5.2f}x",
            flush=True,
        )
        if not error <= TOLERANCE:
            failures.append(f"the error at {shape} is not within {TOLERANCE}")
        if speed < args.worst:
            failures.append(f"the speed at {shape} is below {args.worst}x")
    return "\n".join(failures) or None


if __name__ == "__main__":
    sys.exit(main())
