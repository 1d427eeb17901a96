"""The parts of the command, and running one of them in this process."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor

import torch

import braze
from braze.gpu_check.backend import BACKEND_CHECKS, BackendCheck
from braze.gpu_check.cases import Case
from braze.gpu_check.values import CHECKS, Check
from braze.gpu_check.whole_card import WHOLE_CARD_CHECKS

WITHOUT_CUBLASLT = "products-without-cublaslt"
PASSED = "ok"

# The most important come first.
PARTS: Mapping[str, Iterable[Check | BackendCheck]] = {
    **CHECKS,
    WITHOUT_CUBLASLT: CHECKS["products"],
    "torch": BACKEND_CHECKS,
    **WHOLE_CARD_CHECKS,
}


def brief(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def compile_all(cases: Iterable[Case]) -> Mapping[Case, Future[braze.Executable]]:
    """Compiles on every core, and returns when all is done. A failure is kept in its future."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return {
            case: pool.submit(
                braze.compile, case.model(), target="cuda", allow_tf32=case.allow_tf32
            )
            for case in dict.fromkeys(cases)
        }


def checks_of(part: str, match: str) -> list[Check | BackendCheck]:
    return [check for check in PARTS[part] if str(check).startswith(match)]


def _card_still_works() -> bool:
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


def run_checks(checks: list[Check | BackendCheck], report: Callable[[str], None]) -> None:
    """Reports each check's outcome. Stops early if one has broken this process's context."""
    torch.manual_seed(0)
    executables = compile_all(check.case for check in checks if isinstance(check, Check))
    for check in checks:
        try:
            if isinstance(check, Check):
                check.function(check.case, executables[check.case].result())
            else:
                check.function(torch.device("cuda"))
            report(PASSED)
        except Exception as error:
            report(f"FAILED {brief(error)}")
            if not _card_still_works():
                return
