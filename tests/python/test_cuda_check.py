"""`python -m braze.gpu_check` against the emulator: every value check, and the command itself."""

import functools
import re

import pytest
import torch

import braze
from braze.gpu_check import race, values
from braze.gpu_check.accuracy import WrongResult, error_of
from braze.gpu_check.programs import FUSION_WORKLOADS, Program

pytestmark = pytest.mark.usefixtures("emulated_torch")


def compiled(program):
    return braze.compile(program.model(), target="cuda:sm_90", allow_tf32=program.allow_tf32)


def test_covers_all_the_fusion_workloads_in_both_dtypes():
    assert len(FUSION_WORKLOADS) == 18
    assert len(values.CHECKS["workloads"]) == len(race.PROGRAMS) == 36


@pytest.mark.parametrize("check", [c for part in values.CHECKS.values() for c in part], ids=str)
def test_values(check):
    check.function(check.program, compiled(check.program))


def test_the_error_sees_one_wrong_element_and_a_stray_nan():
    expected = torch.ones(1_000_000, dtype=torch.float64)
    expected[0] = torch.nan
    assert error_of(expected.float(), expected) == 0
    for index, value, error in [(5, 1.5, 0.5), (5, torch.nan, torch.inf), (0, 1, torch.inf)]:
        result = expected.float()
        result[index] = value
        assert error_of(result, expected) == error
    assert error_of(torch.tensor([2**60 + 1]), torch.tensor([2**60])) == torch.inf


def test_a_wrong_model_fails_its_check_and_is_not_timed(monkeypatch):
    program = Program("adamw_step")
    executable, step = compiled(program), program.function
    monkeypatch.setattr(Program, "function", staticmethod(lambda p, g, m, v: step(g, p, m, v)))
    with pytest.raises(WrongResult, match="rows=64, aligned: output 0 has an error"):
        values.check_shapes(program, executable)
    with pytest.raises(WrongResult, match="output 0 has an error"):
        race.race(program, executable, 2**12, with_inductor=False)


def test_a_fence_sees_a_write_just_past_its_tensor():
    fenced = values.Fenced(torch.Size([3]), torch.float32, shift=1)
    fenced.tensor.copy_(torch.zeros(3))
    assert fenced.is_intact()
    fenced.tensor.as_strided([4], [1]).copy_(torch.zeros(4))
    assert not fenced.is_intact()


@pytest.mark.parametrize("program", race.PROGRAMS, ids=str)
def test_the_race_grows_each_workload_past_the_cache(program):
    cache_bytes = 2**21
    inputs = race.enlarged_inputs(program, cache_bytes)
    touched = race.bytes_touched(program, inputs)
    assert 8 * cache_bytes <= touched < 24 * cache_bytes


def test_the_summary_compares_with_the_targets():
    def result(name, **seconds):
        return race.Result(Program(name), 3 * 10**12, {"braze": 1, "eager": 4, **seconds})

    results = [result("fast", copy=1, inductor=2), result("slow", copy=0.5, inductor=0.5)]
    assert list(race.summary(results)) == [
        "float32: 1 of 2 reach the target of 85% of a copy's 4500 GB/s; below it: slow",
        "float32: 4.00x eager (geometric mean of 2, worst 4.00x)",
        "float32: 1.00x inductor (geometric mean of 2, worst 0.50x), "
        "which misses the target of 1.1x",
    ]


@pytest.fixture
def command(run_program):
    return functools.partial(run_program, "tests/python/cuda_torch.py")


def test_the_command_checks_and_races(command):
    report = command("--match", "lstm_gates").stdout
    assert report.startswith("Emulated card, sm_90")
    assert len(re.findall(r"^lstm_gates \w+ shapes +ok$", report, re.MULTILINE)) == 2
    assert len(re.findall(r"^lstm_gates \w+( +[\d.]+%?){8}$", report, re.MULTILINE)) == 2
    assert re.search(r"bfloat16: [\d.]+x inductor .* the target of 1.1x", report)
    assert re.search(r"2 checks and 2 races on Emulated card in \d+ s: 0 failed.\n$", report)


def test_the_command_leaves_inductor_out_when_time_is_up(command):
    report = command("--only", "race", "--match", "lstm_gates float32", "--minutes", "0").stdout
    assert "no time left for Inductor" in report
    assert "x inductor (" not in report


def test_the_command_checks_products_without_cublaslt(command):
    report = command("--only", "products-without-cublaslt", "--match", "dense_layer float32").stdout
    assert re.search(r"without cuBLASLt:\n.*dense_layer float32 shapes +ok", report, re.DOTALL)


def test_the_command_does_not_pass_by_checking_nothing(command):
    assert (
        "no check or race starts with 'swiggle'" in command("--match", "swiggle", status=1).stderr
    )


def test_the_command_reports_each_failure_and_goes_on(command, monkeypatch):
    monkeypatch.setenv("BRAZE_NVRTC", "absent.so")
    result = command("--only", "workloads", "race", "--match", "swiglu", status=1)
    assert result.stdout.count("FAILED") == 4
    assert (
        "Failed: swiglu float32 shapes; swiglu bfloat16 shapes; swiglu float32 race"
        in result.stderr
    )
