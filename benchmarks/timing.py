"""How contenders are timed: in one process, taking turns in short blocks.

Turns expose every contender to the same drift in clock speed and in load. On a CPU, a contender's
time is its best block median: the median ignores interruptions. gpu_race.py times blocks on a card.
"""

import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping

Call = Callable[[], object]

ROUNDS = 7
BLOCK_SECONDS = 0.06
BLOCK_CALLS = 5
CORES = os.sched_getaffinity(0)


def keep_freed_memory() -> None:
    """Keeps freed buffers in the heap, so that no contender is timed on page faults."""
    m_trim_threshold, m_mmap_threshold = -1, -3
    libc = ctypes.CDLL(None)
    libc.mallopt(m_trim_threshold, 1 << 30)
    libc.mallopt(m_mmap_threshold, 1 << 25)


def wait_until_idle() -> None:
    """Waits out the last contender's spinning threads, which can slow the next one threefold."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return
    sys.exit("a contender's threads never go idle")


def block_median(call: Call) -> float:
    os.sched_setaffinity(0, CORES)  # In case the last contender pinned this thread.
    wait_until_idle()
    call()
    times: list[float] = []
    end = time.perf_counter() + BLOCK_SECONDS
    while len(times) < BLOCK_CALLS or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def take_turns(
    calls: Mapping[str, Call],
    time_block: Callable[[Call], float] = block_median,
    rounds: int = ROUNDS,
    choose: Callable[[list[float]], float] = min,
) -> dict[str, float]:
    """The seconds that each call takes. `choose` makes one time of the times of its blocks."""
    blocks = [{who: time_block(call) for who, call in calls.items()} for _ in range(rounds)]
    return {who: choose([times[who] for times in blocks]) for who in calls}
