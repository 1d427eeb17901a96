"""Ctrl-C stops work that would last for minutes, and leaves nothing behind."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from folders import BUILD

import braze


def model(graph):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> graph {graph}')


def powers(count):
    layers = " ".join(f"x{i + 1} = MatMul(x{i}, x0)" for i in range(count))
    return model(f"(float[n, n] x0) => (float[n, n] x{count}) {{ {layers} }}")


def distinct_kernels(count):
    inputs = ", ".join(f"float[n, {i + 2}] x{i}" for i in range(count))
    outputs = ", ".join(f"float[n, {i + 2}] y{i}" for i in range(count))
    nodes = " ".join(f"y{i} = Softmax(x{i})" for i in range(count))
    return model(f"({inputs}) => ({outputs}) {{ {nodes} }}")


@contextlib.contextmanager
def interrupted(is_due=lambda: True):
    """Expects a signal handler to stop the work while it runs, and not after it has ended.

    Pending signals are merged into one, so only work that lets handlers run sees a third.
    """
    calls = 0

    def handle(_number, _frame):
        nonlocal calls
        calls += is_due()
        if calls == 3:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize(("count", "side"), [(500, 1500), (1, 10_000)], ids=["many", "one"])
def test_a_run_of_many_launches_or_of_one_stops_and_can_run_again(count, side):
    executable, x = braze.compile(powers(count)), np.zeros((side, side), np.float32)
    with interrupted():
        executable.run({"x0": x})
    identity = np.eye(300, dtype=np.float32)
    np.testing.assert_array_equal(executable.run({"x0": identity})[f"x{count}"], identity)


def test_a_loop_that_never_ends_stops():
    graph = braze.Graph()
    x = graph.input("x", "float32", [])
    graph.output("y", braze.while_loop(lambda v: v >= 1, lambda v: v * v, x))
    executable = braze.compile(graph)
    with interrupted():
        executable.run({"x": np.float32(1)})
    assert executable.run({"x": np.float32(0.5)})["y"] == 0.5


def test_a_region_of_torch_compile_stops():
    def function(x):
        for _ in range(100):
            x = x @ x
        return x

    compiled = torch.compile(function, backend="braze", dynamic=True, options={"strict": True})
    assert torch.equal(compiled(torch.eye(70)), torch.eye(70))
    x = torch.eye(3000)
    with torch.compiler.set_stance("fail_on_recompile"), interrupted():
        compiled(x)


def test_a_compile_stops_and_the_next_one_works():
    large = distinct_kernels(2000).SerializeToString()
    with interrupted():
        braze.compile(large)
    assert braze.compile(powers(1)).run({"x0": np.float32([[3]])})["x1"] == 9


def test_a_compile_stops_inside_llvm(tmp_path, monkeypatch):
    monkeypatch.setenv("BRAZE_DUMP", str(tmp_path))
    large = distinct_kernels(150).SerializeToString()
    # This dump is written just before the code generator starts.
    with interrupted(lambda: any(tmp_path.glob("*memory_plan.txt"))):
        braze.compile(large)
    assert not (tmp_path / "times.txt").exists()


def test_a_check_stops_inside_the_interpreter():
    product, x = powers(1).SerializeToString(), np.zeros((2500, 2500), np.float32)
    with interrupted():
        braze.check(product, {"x0": x})


def test_tuning_stops_without_waiting_for_a_worker(tmp_path, monkeypatch):
    monkeypatch.setattr("braze._tuning.own_command", lambda: [b"/bin/sh", b"-c", b"exec sleep 999"])
    with interrupted():
        braze.tune(powers(1), records=tmp_path / "records", progress=False)


@pytest.mark.parametrize("command", [[BUILD / "braze"], [sys.executable, "-m", "braze"]])
def test_the_command_stops_and_leaves_no_file(tmp_path, command):
    onnx.save(distinct_kernels(2000), tmp_path / "m.onnx")
    (folder := tmp_path / "out").mkdir()
    settings = {"TMPDIR": str(folder), "BRAZE_DUMP": str(tmp_path / "dump")}
    with subprocess.Popen(
        [*command, "compile", tmp_path / "m.onnx", "-o", folder / "m.so"],
        env=os.environ | settings,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not Path(settings["BRAZE_DUMP"]).exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert not any(folder.iterdir())
