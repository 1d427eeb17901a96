"""Past a limit of braze's, or of the machine's, a command refuses and leaves old files whole."""

import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from folders import BUILD

HEADER = '<ir_version: 8, opset_import: ["": 17, "f": 1]>'


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def braze(line, file_bytes=None, on_full=signal.SIG_IGN):
    """Runs braze with 2 GB of memory, and no file longer than `file_bytes`."""

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if file_bytes is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes,) * 2)
            signal.signal(signal.SIGXFSZ, on_full)

    command = [BUILD / "braze", *line.split()]
    return subprocess.run(command, capture_output=True, text=True, preexec_fn=limit, check=False)


def write(text):
    onnx.save(onnx.parser.parse_model(HEADER + text), "m.onnx")


def refusal(line, **options):
    result = braze(line, **options)
    assert result.returncode == 1, result.stderr
    return result.stderr


def test_too_many_primitives():
    functions = "".join(
        f'<domain: "f", opset_import: ["": 17, "f": 1]> F{i} (x) => (y) {{ {body} }}'
        for i, body in enumerate(
            ["y = LogSoftmax(x)", *(f"t = f.F{i}(x)  y = f.F{i}(t)" for i in range(16))]
        )
    )
    write("g (float[n] x) => (float[n] y) { y = f.F16(x) }" + functions)
    assert "more than 1000000 primitive ops" in refusal("compile m.onnx -o m.so")


@pytest.mark.parametrize(
    ("rank", "cause"),
    [(17, "'x' has 17 axes, and the most is 16"), (65, "65 axes, and the most is 64")],
)
def test_too_many_axes(rank, cause):
    ones = ", ".join("1" * rank)
    write(f"g (float[{ones}] x) => (float[{ones}] y) {{ y = Exp(x) }}")
    assert cause in refusal("compile m.onnx -o m.so")


def test_a_huge_constant_is_not_folded_and_its_memory_is_refused():
    write("""g (float x) => (float[a, b] y) <int64[2] shape = {1000000, 1000000}> {
        zeros = ConstantOfShape(shape)  ones = Exp(zeros)  y = Add(ones, x) }""")
    assert braze("compile m.onnx -o m.so").returncode == 0
    assert Path("m.so").stat().st_size < 100_000
    np.savez("in.npz", x=np.float32(1))
    assert "out of memory" in refusal("run m.so --inputs in.npz -o out.npz")


def test_memory_for_a_temporary_that_cannot_be_had():
    write("""g (float[n, 1] x) => (float[n, 1] y) {
        t = Transpose(x)  p = MatMul(x, t)  q = MatMul(p, p)  y = MatMul(q, x) }""")
    np.savez("in.npz", x=np.ones((100_000, 1), np.float32))
    assert "cannot allocate" in refusal("run m.onnx --inputs in.npz -o out.npz")


def test_a_size_that_overflows():
    write("""g (float[1] x) => (float[a, b] y) <int64[2] shape = {4000000000, 4000000000}> {
        y = Expand(x, shape) }""")
    assert "overflow" in refusal("compile m.onnx -o m.so")


def test_no_room_for_linking_is_refused_with_its_cause():
    write("g (float[n] x) => (float[n] y) { y = Exp(x) }")
    assert "for linking: File too large" in refusal("compile m.onnx -o m.so", file_bytes=100)


@pytest.mark.parametrize("had_one", [False, True])
@pytest.mark.parametrize("on_full", [signal.SIG_IGN, signal.SIG_DFL], ids=["full", "killed"])
def test_a_write_that_is_cut_short_leaves_the_old_artifact_or_none(on_full, had_one):
    model = onnx.parser.parse_model(HEADER + "g (float[n] x) => (float[n] y) { y = Add(x, w) }")
    weights = np.arange(500_000, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, "m.onnx")
    if had_one:
        Path("m.so").write_text("old")
    result = braze("compile m.onnx -o m.so", weights.nbytes // 2, on_full)
    if on_full == signal.SIG_IGN:
        assert "m.so: cannot write" in result.stderr
    else:
        assert result.returncode == -signal.SIGXFSZ
    assert len(list(Path().iterdir())) == 1 + had_one
    assert Path("m.so").read_text() == "old" if had_one else not Path("m.so").exists()
