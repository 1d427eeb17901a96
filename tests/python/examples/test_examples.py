"""The examples run and print the right values. Those with a model have their own tests."""

import re
import wave
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from folders import ROOT


@pytest.fixture
def block(run_program):
    """Writes block.onnx, and gives its reference function."""
    run_program("examples/make_block.py")
    session = onnxruntime.InferenceSession("block.onnx")
    return lambda x: session.run(None, {"x": x})[0]


def assert_reports_block_on_ones(stdout, block):
    reports = re.findall(r"y has shape (.*) and mean (.*)", stdout)
    for (shape, mean), expected in zip(reports, [(1, 7, 256), (4, 100, 256)], strict=True):
        assert shape == str(expected)
        assert float(mean) == pytest.approx(block(np.ones(expected, np.float32)).mean(), abs=1e-4)


def test_the_demo_model_runs_at_both_of_its_shapes(run_program, block):
    run_program("braze", "compile", "block.onnx", "-o", "block.so")
    for inputs in ["short.npz", "long.npz"]:
        run_program("braze", "run", "block.so", "--inputs", inputs, "--output", "out.npz")
        expected = block(np.load(inputs)["x"])
        np.testing.assert_allclose(np.load("out.npz")["y"], expected, atol=1e-4, strict=True)


def test_python(run_program, block):
    stdout = run_program("examples/basic.py").stdout
    assert_reports_block_on_ones(stdout, block)
    assert re.search(r"refused: .*256.*255", stdout)


def test_c(run_program, block):
    run_program("braze", "compile", "block.onnx", "-o", "block.so")
    assert_reports_block_on_ones(run_program("examples/run_block", "block.so").stdout, block)


def test_cpp(run_program):
    summary, *reports = run_program("examples/rms_norm").stdout.splitlines()
    assert summary.endswith("kernels: 1")
    for report, columns in zip(reports, [2, 1001], strict=True):
        last_row = np.arange(2 * columns, 3 * columns)
        expected = last_row[-1] / np.sqrt(np.mean(last_row**2))
        assert float(report.split()[-1]) == pytest.approx(expected, abs=1e-4)


def test_c_trains_a_classifier_with_one_artifact(run_program):
    run_program("examples/make_training_step.py")
    stdout = run_program("examples/train_classifier", "step.so").stdout
    first, *_, last = map(float, re.findall(r"loss ([^,\n]*)", stdout))
    assert last < first / 10
    assert float(stdout.split()[-1]) > 0.98


def test_the_physics_informed_network_finds_the_exact_solution(run_program):
    stdout = run_program("examples/fit_pinn.py").stdout
    first, *_, last = map(float, re.findall(r"loss (.*)", stdout))
    assert last < first / 1000
    assert float(stdout.split()[-1]) < 0.01


def lstm_losses(run_program, *arguments):
    stdout = run_program("examples/train_lstm.py", *arguments).stdout
    losses = np.array(re.findall(r"loss (.*)", stdout), float)
    assert len(losses) == 50
    return losses


@pytest.mark.exhaustive
def test_the_lstm_learns_with_dropout(run_program):
    losses = lstm_losses(run_program)
    assert losses[-5:].mean() < losses[0] / 4


def test_the_lstm_follows_eager_without_dropout(run_program):
    expected = lstm_losses(run_program, "--dropout=0", "--eager")
    np.testing.assert_allclose(lstm_losses(run_program, "--dropout=0"), expected, atol=1e-4)


@pytest.mark.exhaustive
def test_piper_speaks_for_longer_when_given_more_phonemes(run_program):
    seconds = []
    for phonemes in ["wan", "wan tu fo faiv siks"]:
        run_program("examples/speak.py", "speech.wav", phonemes)
        with wave.open("speech.wav") as file:
            seconds.append(file.getnframes() / file.getframerate())
            assert np.frombuffer(file.readframes(file.getnframes()), "<i2").std() > 300
    assert 0.1 < seconds[0] < seconds[1] < 5


@pytest.mark.exhaustive
def test_the_chat_model_answers_a_question(run_program):
    pytest.importorskip("onnxruntime_genai", reason="`./dev bench chat` installs the builder")
    assert "Paris" in run_program("examples/chat.py", "What is the capital of France?").stdout


def test_the_architecture_page_shows_the_real_dumps(run_program):
    run_program("examples/dump_softmax.py")
    dumps = [file.read_text().expandtabs() for file in Path("dumps").iterdir()]
    page = (ROOT / "docs/architecture.md").read_text()
    excerpts = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert len(excerpts) == 9
    assert [text for text in excerpts if not any(text in dump for dump in dumps)] == []
