"""Artifacts are reproducible, and those of each format version keep loading."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import braze

# Never rebuilt. Each is `softmax(x @ w)` for x86-64-v2, with `w = arange(12).reshape(4, 3) / 10`.
STORED = sorted(Path(__file__).with_name("artifacts").glob("format*.bin"))


def test_there_is_a_stored_artifact_of_the_present_format(tmp_path):
    version_and_magic = slice(-16, None)
    model = '<ir_version: 10, opset_import: ["": 17]> g (float x) => (float y) { y = Neg(x) }'
    braze.compile(onnx.parser.parse_model(model)).save(tmp_path / "new.so")
    assert (tmp_path / "new.so").read_bytes()[version_and_magic] == STORED[-1].read_bytes()[
        version_and_magic
    ]


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_artifact_still_runs(path):
    x = np.random.default_rng(0).standard_normal((5, 4), np.float32)
    powers = np.exp(x @ (np.arange(12).reshape(4, 3) / 10))
    expected = powers / powers.sum(1, keepdims=True)
    np.testing.assert_allclose(braze.load(path).run({"x": x})["y"], expected, rtol=1e-5)


def test_two_processes_compile_the_same_bytes(run_program):
    run_program("examples/make_block.py")
    for name in ("first.so", "second.so"):
        run_program("braze", "compile", "block.onnx", "-o", name)
    assert Path("first.so").read_bytes() == Path("second.so").read_bytes()
