"""Checks braze's values on a CUDA card. The exit status is 1 if a check fails."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

import braze
from braze.gpu_check.parts import PARTS, PASSED, WITHOUT_CUBLASLT, checks_of, run_checks

_WHERE_THE_RACE_IS = "The race is in braze's source tree: run `python benchmarks/gpu_race.py`."
_NOT_RUN = "not run: the time was up"

# For each check of a part, by name, its outcome.
Outcomes = dict[str, str]


def describe_card() -> str:
    """The card and the versions, for a report's first line. Exits if there is no card."""
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no CUDA card")
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    return (
        f"{card.name}, sm_{card.major}{card.minor}, {card.L2_cache_size / 2**20:.0f} MiB of L2; "
        f"braze {braze.__version__}, PyTorch {torch.__version__}"
    )


def _run_child(part: str, first: int, seconds: float) -> tuple[list[str], str | None]:
    """The outcomes of the checks from `first` on that a new process got to, and how it died."""
    # A process loads its libraries only once.
    hidden = {"BRAZE_CUBLASLT": os.devnull} if part == WITHOUT_CUBLASLT else {}
    with tempfile.NamedTemporaryFile("r") as log:
        command = [sys.executable, *sys.orig_argv[1:], "--child", part, str(first), log.name]
        try:
            child = subprocess.run(
                command, env=os.environ | hidden, timeout=seconds, capture_output=True, check=False
            )
            last_words = b" ".join(child.stderr.split())[-300:].decode(errors="replace")
            death = f"exited with {child.returncode}: {last_words}" if child.returncode else None
        except subprocess.TimeoutExpired:
            death = "ran out of time"
        return log.read().splitlines(), death


def run_part(part: str, match: str, deadline: float) -> Outcomes:
    """A check that kills its process or breaks its context fails alone: a new process goes on."""
    names = list(map(str, checks_of(part, match)))
    outcomes: list[str] = []
    while len(outcomes) < len(names) and (seconds := deadline - time.monotonic()) > 0:
        found, death = _run_child(part, len(outcomes), seconds)
        outcomes += found
        if death or not found:
            outcomes.append(f"FAILED: its process {death or 'checked nothing'}")
    return dict(zip(names, outcomes + [_NOT_RUN] * len(names), strict=False))


def table(card: str, results: Mapping[str, Outcomes]) -> Iterator[str]:
    """The results in Markdown, as docs/cuda.md shows them."""
    yield from (f"{card}.", "", "| Part | Checks | Passed | Others |", "|---|---|---|---|")
    for part, outcomes in results.items():
        others = [name for name, outcome in outcomes.items() if outcome != PASSED]
        passed = len(outcomes) - len(others)
        yield f"| `{part}` | {len(outcomes)} | {passed} | {', '.join(others)} |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m braze.gpu_check", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=(*PARTS, "race"),
        default=PARTS,
        metavar="PART",
        help=f"of {', '.join(PARTS)}",
    )
    parser.add_argument(
        "--match", default="", metavar="TEXT", help="only the lines that start with this"
    )
    parser.add_argument(
        "--minutes", type=float, default=10, help="stop after this long (default: %(default)s)"
    )
    parser.add_argument("--table", type=Path, metavar="FILE", help="write the summary here too")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> str | None:
    start, args = time.monotonic(), parse_arguments()
    if args.child:
        part, first, path = args.child
        with Path(path).open("w", buffering=1) as log:
            run_checks(checks_of(part, args.match)[int(first) :], lambda x: print(x, file=log))
        return None
    if set(args.only) == {"race"}:
        return _WHERE_THE_RACE_IS
    print(card := describe_card())
    parts = [part for part in PARTS if part in args.only and checks_of(part, args.match)]
    if not parts:
        return f"no check starts with {args.match!r}"

    results = {}
    deadline = start + 60 * args.minutes
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 2, 1)) as pool:
        running = {part: pool.submit(run_part, part, args.match, deadline) for part in parts}
        for part, future in running.items():
            results[part] = future.result()
            print(f"\n{part}:", *(f"{n:56}{x}" for n, x in results[part].items()), sep="\n")
    summary = "\n".join(table(card, results))
    if args.table:
        args.table.write_text(summary + "\n")
    outcomes = [item for part in results.values() for item in part.items()]
    failures = [name for name, outcome in outcomes if outcome != PASSED]
    seconds = time.monotonic() - start
    print(f"\n{summary}\n\n{len(outcomes)} checks in {seconds:.0f} s: {len(failures)} failed.")
    return f"Failed: {'; '.join(failures)}" if failures else None
