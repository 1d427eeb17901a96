"""Timing on the card, with CUDA events."""

import statistics
from collections.abc import Callable, Mapping

import torch

Call = Callable[[], object]

ROUNDS = 5
BLOCK_CALLS = 20


def occupy_stream() -> None:
    """Keeps the current stream busy for about 10 ms, so that the host gets ahead of the card."""
    torch.cuda._sleep(20_000_000)


def block_seconds(call: Call) -> float:
    """The card's time for one call. The block is queued before it starts, to leave Python out."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    occupy_stream()
    call()
    start.record()
    for _ in range(BLOCK_CALLS):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / BLOCK_CALLS


def take_turns(calls: Mapping[str, Call]) -> dict[str, float]:
    """The seconds that each call takes: the median of its blocks."""
    rounds = [{who: block_seconds(call) for who, call in calls.items()} for _ in range(ROUNDS)]
    return {who: statistics.median(times[who] for times in rounds) for who in calls}
