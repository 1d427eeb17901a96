"""Checks braze's values on a CUDA card. The exit status is 1 if a check fails."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch

import braze
from braze.gpu_check.cases import Case
from braze.gpu_check.values import CHECKS, Check

_WITHOUT_CUBLASLT = "products-without-cublaslt"
_PARTS = (*CHECKS, _WITHOUT_CUBLASLT)
_WHERE_THE_RACE_IS = "The race is in braze's source tree: run `python benchmarks/gpu_race.py`."

Executables = Mapping[Case, Future[braze.Executable]]


def brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def describe_card() -> str:
    """The card and the versions, for a report's first line. Exits if there is no card."""
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no CUDA card")
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    return (
        f"{card.name}, sm_{card.major}{card.minor}, {card.L2_cache_size / 2**20:.0f} MiB of L2; "
        f"braze {braze.__version__}, PyTorch {torch.__version__}"
    )


def compile_all(cases: Iterable[Case]) -> Executables:
    """Compiles on every core, and returns when all is done. A failure is kept in its future."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return {
            case: pool.submit(
                braze.compile, case.model(), target="cuda", allow_tf32=case.allow_tf32
            )
            for case in dict.fromkeys(cases)
        }


def run_checks(checks: Sequence[Check], executables: Executables) -> list[str]:
    """Prints each check's outcome, and returns the names of those that failed."""
    failures = []
    for check in checks:
        print(f"{check!s:56}", end="", flush=True)
        try:
            check.function(check.case, executables[check.case].result())
            print("ok")
        except Exception as error:
            print("FAILED", brief(error))
            failures.append(str(check))
    return failures


def run_without_cublaslt(match: str) -> list[str]:
    """Checks the products in a new process, since a process loads its libraries only once."""
    print("\nThe products again, without cuBLASLt:")
    command = [sys.executable, *sys.orig_argv[1:], "--only", "products", "--match", match]
    child = subprocess.run(command, env={**os.environ, "BRAZE_CUBLASLT": os.devnull}, check=False)
    return [_WITHOUT_CUBLASLT] if child.returncode else []


def matching_checks(parts: Iterable[str], match: str) -> list[Check]:
    return [c for part in parts for c in CHECKS.get(part, ()) if str(c).startswith(match)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m braze.gpu_check", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=(*_PARTS, "race"),
        default=_PARTS,
        metavar="PART",
        help=f"of {', '.join(_PARTS)}",
    )
    parser.add_argument(
        "--match", default="", metavar="TEXT", help="only the lines that start with this"
    )
    # Like `--only race`, this is accepted only to say where the race is.
    parser.add_argument("--minutes", help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> str | None:
    start, args = time.monotonic(), parse_arguments()
    if set(args.only) == {"race"}:
        return _WHERE_THE_RACE_IS
    if "race" in args.only or args.minutes:
        print(_WHERE_THE_RACE_IS, file=sys.stderr)
    print(describe_card())
    torch.manual_seed(0)

    checks = matching_checks(args.only, args.match)
    repeated = matching_checks(["products"], args.match) if _WITHOUT_CUBLASLT in args.only else []
    if not (checks or repeated):
        return f"no check starts with {args.match!r}"
    executables = compile_all(check.case for check in checks)
    print(f"Compiled {len(executables)} models by {time.monotonic() - start:.0f} s.")

    failures = run_checks(checks, executables)
    if repeated:
        failures += run_without_cublaslt(args.match)
    seconds = time.monotonic() - start
    print(f"{len(checks) + len(repeated)} checks in {seconds:.0f} s: {len(failures)} failed.")
    return f"Failed: {'; '.join(failures)}" if failures else None
