"""benchmarks/gpu_race.py, against the emulator."""

import re
import sys

import gpu_race
import pytest
import torch._dynamo  # noqa: F401  It must read torch.cuda before the emulator's stand-ins go in.

from braze.gpu_check.cases import Case
from braze.gpu_check.values import CHECKS

pytestmark = pytest.mark.usefixtures("emulated_torch")


@pytest.fixture
def main(monkeypatch):
    """Runs the script in this process, and times each contender only once."""
    monkeypatch.setattr(gpu_race, "ROUNDS", 1)
    monkeypatch.setattr(gpu_race, "BLOCK_CALLS", 1)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu_race.py", *arguments])
        return gpu_race.main()

    return run


def test_a_wheel_holds_every_raced_model():
    """A wheel holds only the models that `braze.gpu_check` checks."""
    assert len(gpu_race.CASES) == 36
    assert set(gpu_race.CASES) <= {check.case for check in CHECKS["workloads"]}


@pytest.mark.parametrize("case", gpu_race.CASES, ids=str)
def test_the_race_grows_each_workload_past_the_cache(case):
    cache_bytes = 2**21
    inputs = gpu_race.enlarged_inputs(case, cache_bytes)
    touched = gpu_race.bytes_touched(case, inputs)
    assert 8 * cache_bytes <= touched < 24 * cache_bytes


def test_the_summary_compares_with_the_targets():
    def result(name, **seconds):
        return gpu_race.Result(Case(name), 3 * 10**12, {"braze": 1, "eager": 4, **seconds})

    results = [result("fast", copy=1, inductor=2), result("slow", copy=0.5, inductor=0.5)]
    assert list(gpu_race.summary(results)) == [
        "float32: 1 of 2 reach the target of 85% of a copy's 4500 GB/s; below it: slow",
        "float32: 4.00x eager (geometric mean of 2, worst 4.00x)",
        "float32: 1.00x inductor (geometric mean of 2, worst 0.50x), "
        "which misses the target of 1.2x",
    ]


def test_the_script_races(main, capsys):
    assert main("--match", "lstm_gates") is None
    report = capsys.readouterr().out
    assert report.startswith("Emulated card, sm_90")
    assert len(re.findall(r"^lstm_gates \w+( +[\d.]+%?){8}$", report, re.MULTILINE)) == 2
    assert re.search(r"bfloat16: [\d.]+x inductor .* the target of 1.2x", report)
    assert re.search(r"2 races in \d+ s: 0 failed.\n$", report)


def test_the_script_leaves_inductor_out_when_time_is_up(main, capsys):
    assert main("--match", "lstm_gates float32", "--minutes", "0") is None
    report = capsys.readouterr().out
    assert "no time left for Inductor" in report
    assert "x inductor (" not in report


def test_the_script_does_not_pass_by_racing_nothing(main):
    assert main("--match", "swiggle") == "no race starts with 'swiggle'"


def test_a_wrong_result_is_not_timed_and_the_script_goes_on(main, capsys, monkeypatch):
    expected = Case.expected
    monkeypatch.setattr(Case, "expected", lambda *given: [-y for y in expected(*given)])
    assert main("--match", "swiglu") == "Failed: swiglu float32; swiglu bfloat16"
    assert capsys.readouterr().out.count("FAILED WrongResult: output 0 has an error") == 2


def test_the_script_starts_with_only_braze_and_pytorch(run_program, tmp_path, monkeypatch):
    for package in ("halide", "jax", "onnx", "onnxruntime", "openvino", "transformers"):
        (tmp_path / f"{package}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "finds no CUDA card" in run_program("benchmarks/gpu_race.py", status=1).stderr
