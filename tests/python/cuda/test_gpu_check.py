"""`python -m braze.gpu_check` against the emulator: every value check, and the command itself."""

import functools
import re
import sys
from pathlib import Path

import pytest
import torch

import braze
from braze.gpu_check import command, values
from braze.gpu_check.accuracy import WrongResult, error_of
from braze.gpu_check.cases import Case
from braze.gpu_check.fusion_workloads import FUSION_WORKLOADS

pytestmark = pytest.mark.usefixtures("emulated_torch")


def compiled(case):
    return braze.compile(case.model(), target="cuda:sm_90", allow_tf32=case.allow_tf32)


def test_covers_all_the_fusion_workloads_in_both_dtypes():
    assert len(FUSION_WORKLOADS) == 18
    assert {check.case for check in values.CHECKS["workloads"]} >= {
        Case(name, dtype) for name in FUSION_WORKLOADS for dtype in ("float32", "bfloat16")
    }


@pytest.mark.parametrize("check", [c for part in values.CHECKS.values() for c in part], ids=str)
def test_values(check):
    check.function(check.case, compiled(check.case))


def test_the_error_sees_one_wrong_element_and_a_stray_nan():
    expected = torch.ones(1_000_000, dtype=torch.float64)
    expected[0] = torch.nan
    assert error_of(expected.float(), expected) == 0
    for index, value, error in [(5, 1.5, 0.5), (5, torch.nan, torch.inf), (0, 1, torch.inf)]:
        result = expected.float()
        result[index] = value
        assert error_of(result, expected) == error
    assert error_of(torch.tensor([2**60 + 1]), torch.tensor([2**60])) == torch.inf


def test_a_wrong_model_fails_its_check(monkeypatch):
    case = Case("adamw_step")
    executable, step = compiled(case), case.function
    monkeypatch.setattr(Case, "function", staticmethod(lambda p, g, m, v: step(g, p, m, v)))
    with pytest.raises(WrongResult, match="rows=64, aligned: output 0 has an error"):
        values.check_shapes(case, executable)


def test_a_fence_sees_a_write_just_past_its_tensor():
    fenced = values.Fenced(torch.Size([3]), torch.float32, shift=1)
    fenced.tensor.copy_(torch.zeros(3))
    assert fenced.is_intact()
    fenced.tensor.as_strided([4], [1]).copy_(torch.zeros(4))
    assert not fenced.is_intact()


@pytest.fixture
def in_a_process(run_program):
    return functools.partial(run_program, "tests/python/support/cuda_torch.py")


def test_the_command_checks_and_writes_a_table(in_a_process):
    report = in_a_process("--match", "lstm_gates", "--table", "table.md").stdout
    assert report.startswith("Emulated card, sm_90")
    assert len(re.findall(r"^lstm_gates \w+ shapes +ok$", report, re.MULTILINE)) == 2
    assert re.search(r"2 checks in \d+ s: 0 failed.\n$", report)
    assert Path("table.md").read_text().endswith("|---|\n| `workloads` | 2 | 2 |  |\n")


def test_the_command_checks_products_without_cublaslt(in_a_process):
    result = in_a_process("--only", "products-without-cublaslt", "--match", "dense_layer float32")
    assert re.search(r"without-cublaslt:\ndense_layer float32 shapes +ok", result.stdout)


def test_the_command_reports_each_failure_and_goes_on(in_a_process, monkeypatch):
    monkeypatch.setenv("BRAZE_NVRTC", "absent.so")
    result = in_a_process("--only", "workloads", "--match", "swiglu", status=1)
    assert result.stdout.count("FAILED") == 2
    assert "Failed: swiglu float32 shapes; swiglu bfloat16 shapes" in result.stderr


@pytest.fixture
def main(monkeypatch):
    """Runs the command in this process. Its children, if any, are `script`."""

    def run(*arguments, script=""):
        monkeypatch.setattr(sys, "argv", ["gpu_check", *arguments])
        monkeypatch.setattr(sys, "orig_argv", ["python", "-c", script])
        return command.main()

    return run


def test_a_check_that_kills_its_process_fails_alone(main, capsys):
    script = """if True:
        import os, sys
        if sys.argv[-2] == "0":
            os.abort()
        print("ok", file=open(sys.argv[-1], "w"))
    """
    assert main("--match", "swiglu", script=script) == "Failed: swiglu float32 shapes"
    assert re.search(
        r"process exited with -6.*\nswiglu bfloat16 shapes +ok", capsys.readouterr().out
    )


def test_the_command_stops_when_time_is_up(main, capsys):
    assert main("--match", "swiglu", "--minutes", "0.01", script="while True: pass")
    assert re.search(r"ran out of time\n.* not run: the time was up", capsys.readouterr().out)


def test_the_command_says_where_the_race_is(main):
    assert "benchmarks/gpu_race.py" in main("--only", "race")


def test_the_command_does_not_pass_by_checking_nothing(main):
    assert main("--match", "swiggle") == "no check starts with 'swiggle'"
