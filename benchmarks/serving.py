"""Races an embedding service: several callers share one session of MiniLM, in threads.

Each caller sends its next request as soon as it has an answer. Most requests are one short text,
and some are a long text or a batch. onnxruntime runs both with its pool and with one thread a run.
"""

import argparse
import itertools
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime
from published_models import PUBLISHED
from runtimes import Feed
from timing import wait_until_idle

import braze

ROUNDS = 3
SECONDS = 3


def requests(count: int, is_mixed: bool) -> list[Feed]:
    random = np.random.default_rng(0)
    feeds = []
    for _ in range(count):
        batch = 8 if is_mixed and random.random() < 0.05 else 1
        length = int(min(random.lognormal(3.3, 0.7) + 3, 256)) if is_mixed else 32
        ids = random.integers(1000, 30000, (batch, length))
        feeds.append(
            {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        )
    return feeds


def serve(session: Any, feeds: list[Feed], callers: int) -> tuple[float, float, float]:
    """Requests per second, and the median and 99th percentile of their latency in milliseconds."""
    wait_until_idle()
    queue, begin = itertools.cycle(feeds), time.perf_counter()

    def call(_: int) -> list[float]:
        latencies = []
        while (start := time.perf_counter()) < begin + SECONDS:
            session.run(None, next(queue))
            latencies.append(time.perf_counter() - start)
        return latencies

    with ThreadPoolExecutor(callers) as pool:
        latencies = np.concatenate(list(pool.map(call, range(callers))))
    median, tail = np.percentile(latencies, [50, 99]) * 1e3
    return len(latencies) / (time.perf_counter() - begin), median, tail


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callers", type=int, default=8)
    callers = parser.parse_args().callers
    model, alone = PUBLISHED["minilm"].fetch(), onnxruntime.SessionOptions()
    alone.intra_op_num_threads = 1
    sessions = {
        "braze": braze.InferenceSession(model),
        "onnxruntime": onnxruntime.InferenceSession(model),
        "onnxruntime, 1 thread": onnxruntime.InferenceSession(model, alone),
    }
    for title, is_mixed in (("32 tokens", False), ("mixed", True)):
        feeds = requests(200, is_mixed)
        for feed in feeds[:20]:
            got, want, _ = (session.run(None, feed)[0] for session in sessions.values())
            if not np.allclose(got, want, atol=1e-4):
                sys.exit("the embeddings differ")
        rounds = [
            {who: serve(s, feeds, callers) for who, s in sessions.items()} for _ in range(ROUNDS)
        ]
        for who in sessions:
            rate, median, tail = map(statistics.median, zip(*(r[who] for r in rounds), strict=True))
            print(
                f"{title:10} {who:22} {rate:5.0f} requests/s, "
                f"median {median:5.1f} ms, p99 {tail:5.1f} ms"
            )


if __name__ == "__main__":
    main()
