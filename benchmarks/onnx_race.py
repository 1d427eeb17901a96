"""Races one ONNX model in braze, onnxruntime and OpenVINO, after checking each one's result."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from runtimes import HAS_OPENVINO, Feed, Run, load_onnxruntime, load_openvino
from timing import ROUNDS, Call, take_turns


class WrongResult(Exception):
    pass


class Result(NamedTuple):
    # braze's largest difference from onnxruntime in an output, over that output's largest value.
    error: float
    # Without OpenVINO if it fails or is wrong.
    seconds: dict[str, float]

    def speed(self) -> float:
        """Against the faster peer."""
        return min(t for who, t in self.seconds.items() if who != "braze") / self.seconds["braze"]


def load_peers(model: Path | bytes, *, is_quantised: bool = False) -> dict[str, Run]:
    """The first is the reference."""
    peers = {"onnxruntime": load_onnxruntime(model)}
    if is_quantised:
        peers = {"Exact onnxruntime": load_onnxruntime(model, is_exact=True)} | peers
    if HAS_OPENVINO:
        with suppress(RuntimeError):
            peers["OpenVINO"] = load_openvino(model)
    return peers


def error_of(run: Run, reference: Run, feed: Feed, chaotic_outputs: int = 0) -> float:
    pairs = list(zip(run(feed), reference(feed), strict=True))
    if any(got.shape != want.shape for got, want in pairs):
        return np.inf
    errors = [
        np.abs(got - want).max(initial=0) / (np.abs(want).max(initial=0) or 1)
        for got, want in pairs[chaotic_outputs:]
    ]
    return float(np.max(errors))


def race(
    ours: Run,
    peers: Mapping[str, Run],
    feed: Feed,
    tolerance: float,
    rounds: int = ROUNDS,
    chaotic_outputs: int = 0,
) -> Result:
    """Raises WrongResult unless braze's error is within `tolerance`."""
    reference = next(iter(peers.values()))
    error = error_of(ours, reference, feed, chaotic_outputs)
    if not error <= tolerance:
        raise WrongResult(f"braze's error of {error:.1e} is not within {tolerance}")
    calls: dict[str, Call] = {"braze": partial(ours, feed)}
    for who, run in peers.items():
        with suppress(RuntimeError):
            if "onnxruntime" in who or error_of(run, reference, feed, chaotic_outputs) <= tolerance:
                calls[who] = partial(run, feed)
    return Result(error, take_turns(calls, rounds=rounds))
