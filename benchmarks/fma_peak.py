"""Measures the most multiplications and additions a second that this process's cores can do."""

import ctypes
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing import CORES, wait_until_idle

# Many short trials, so that some run undisturbed.
TRIALS, STEPS = 40, 10_000_000


def peak_flops(function: str = "multiply_and_add") -> float:
    """By `function` of fma_peak.c. The default is for float32."""
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_suffix(".c"), f"{folder}/fma_peak.so"
        flags = ["-O2", "-march=native", "-mprefer-vector-width=512", "-ffp-contract=fast"]
        subprocess.run(["clang-22", *flags, "-shared", "-fPIC", source, "-o", library], check=True)
        multiply_and_add = ctypes.CDLL(library)[function]
    multiply_and_add.argtypes, multiply_and_add.restype = [ctypes.c_int64], ctypes.c_int64

    def work_on(core: int) -> int:
        os.sched_setaffinity(0, {core})
        return int(multiply_and_add(STEPS))

    rates = []
    wait_until_idle()
    with ThreadPoolExecutor(len(CORES)) as pool:
        for _ in range(TRIALS):
            start = time.perf_counter()
            operations = sum(pool.map(work_on, CORES))
            rates.append(operations / (time.perf_counter() - start))
    return max(rates)
