"""Checks braze's values on a CUDA card, then races the fusion workloads there.

The exit status is 1 if a check fails or a raced result is wrong. Speed does not change it.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch

import braze
from braze.gpu_check import race
from braze.gpu_check.programs import Program
from braze.gpu_check.race import brief
from braze.gpu_check.values import CHECKS, Check

_WITHOUT_CUBLASLT = "products-without-cublaslt"
_PARTS = (*CHECKS, _WITHOUT_CUBLASLT, "race")

Executables = Mapping[Program, Future[braze.Executable]]


def compile_all(programs: Iterable[Program]) -> Executables:
    """On many threads, and to the end, so that no compiler competes with a timed launch."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return {
            program: pool.submit(
                braze.compile, program.model(), target="cuda", allow_tf32=program.allow_tf32
            )
            for program in dict.fromkeys(programs)
        }


def run_checks(checks: Sequence[Check], executables: Executables) -> list[str]:
    """Returns those that failed."""
    failures = []
    for check in checks:
        print(f"{check!s:56}", end="", flush=True)
        try:
            check.function(check.program, executables[check.program].result())
            print("ok")
        except Exception as error:
            print("FAILED", brief(error))
            failures.append(str(check))
    return failures


def run_without_cublaslt(match: str) -> list[str]:
    """A process loads its libraries once, so this starts the same command again."""
    print("\nThe products again, without cuBLASLt:")
    command = [sys.executable, *sys.orig_argv[1:], "--only", "products", "--match", match]
    child = subprocess.run(command, env={**os.environ, "BRAZE_CUBLASLT": os.devnull}, check=False)
    return [_WITHOUT_CUBLASLT] if child.returncode else []


def run_races(
    programs: Sequence[Program], executables: Executables, cache_bytes: int, deadline: float
) -> list[str]:
    """Returns those that failed."""
    print(f"\n{race.HEADING}")
    results, failures = [], []
    for program in programs:
        try:
            executable, has_time = executables[program].result(), time.monotonic() < deadline
            results.append(race.race(program, executable, cache_bytes, with_inductor=has_time))
            print(results[-1])
        except Exception as error:
            print(f"{program!s:36}FAILED", brief(error))
            failures.append(f"{program} race")
    print("", *race.summary(results), sep="\n")
    return failures


def matching_checks(parts: Iterable[str], match: str) -> list[Check]:
    return [c for part in parts for c in CHECKS.get(part, ()) if str(c).startswith(match)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m braze.gpu_check", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=_PARTS, default=_PARTS, metavar="PART", help="of %(choices)s"
    )
    parser.add_argument(
        "--match", default="", metavar="TEXT", help="only the lines that start with this"
    )
    parser.add_argument(
        "--minutes",
        type=float,
        default=8,
        help="after which Inductor is left out (default: %(default)s)",
    )
    return parser.parse_args()


def main() -> str | None:
    start, args = time.monotonic(), parse_arguments()
    if not torch.cuda.is_available():
        return f"PyTorch {torch.__version__} finds no CUDA card"
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    print(
        f"{card.name}, sm_{card.major}{card.minor}, {card.L2_cache_size / 2**20:.0f} MiB of L2; "
        f"braze {braze.__version__}, PyTorch {torch.__version__}"
    )
    torch.manual_seed(0)

    checks = matching_checks(args.only, args.match)
    repeated = matching_checks(["products"], args.match) if _WITHOUT_CUBLASLT in args.only else []
    raced = [p for p in race.PROGRAMS if "race" in args.only and str(p).startswith(args.match)]
    if not (checks or repeated or raced):
        return f"no check or race starts with {args.match!r}"
    executables = compile_all([*(check.program for check in checks), *raced])
    print(f"Compiled {len(executables)} models by {time.monotonic() - start:.0f} s.")

    failures = run_checks(checks, executables)
    if repeated:
        failures += run_without_cublaslt(args.match)
    if raced:
        failures += run_races(raced, executables, card.L2_cache_size, start + 60 * args.minutes)
    print(
        f"{len(checks) + len(repeated)} checks and {len(raced)} races on {card.name} in "
        f"{time.monotonic() - start:.0f} s: {len(failures)} failed."
    )
    return f"Failed: {'; '.join(failures)}" if failures else None
