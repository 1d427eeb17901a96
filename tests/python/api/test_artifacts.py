"""Artifacts are reproducible, and those of each format version keep loading."""

import pickle
import re
import shutil
from pathlib import Path

import cuda_emulator
import numpy as np
import onnx
import pytest
from folders import ARTIFACTS

import braze

# These files are never rebuilt. Each is `softmax(x @ w)`, with `w = arange(12).reshape(4, 3) / 10`.
STORED = sorted(ARTIFACTS.glob("format*.bin"))
every_format = pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)

NEGATION = '<ir_version: 10, opset_import: ["": 17]> g (float[n] x) => (float[n] y) { y = Neg(x) }'


def negation(target):
    return braze.compile(onnx.parser.parse_model(NEGATION), target=target)


@pytest.mark.parametrize("target", ["native", "x86-64-v2,x86-64-v3"])
def test_there_is_a_stored_artifact_of_each_format_that_is_written(tmp_path, target):
    negation(target).save(tmp_path / "new.so")
    version_and_magic = (tmp_path / "new.so").read_bytes()[-16:]
    assert any(path.read_bytes().endswith(version_and_magic) for path in STORED)


def assert_is_the_stored_model(executable):
    x = np.random.default_rng(0).standard_normal((5, 4), np.float32)
    powers = np.exp(x @ (np.arange(12).reshape(4, 3) / 10))
    expected = powers / powers.sum(1, keepdims=True)
    np.testing.assert_allclose(executable.run({"x": x})["y"], expected, rtol=1e-5)


@every_format
@pytest.mark.parametrize("mmap", [False, True])
def test_a_stored_artifact_still_runs(path, mmap):
    assert_is_the_stored_model(braze.load(path, mmap=mmap))


@every_format
def test_a_stored_pickle_still_loads(path):
    class AsFirstReleased:
        def __reduce__(self):
            return braze.Executable, (path.read_bytes(),), {"op_count": 7, "kernels": None}

    assert_is_the_stored_model(pickle.loads(pickle.dumps(AsFirstReleased())))


@every_format
def test_copying_over_a_loaded_file_changes_neither_runs_nor_saves(path, tmp_path):
    executable = braze.load(shutil.copyfile(path, tmp_path / "model.so"))
    (tmp_path / "model.so").write_bytes(b"shorter")
    assert_is_the_stored_model(executable)
    pickle.loads(pickle.dumps(executable)).save(tmp_path / "saved.so")
    assert (tmp_path / "saved.so").read_bytes() == path.read_bytes()


@every_format
def test_a_stored_artifact_that_is_damaged_or_cut_short_is_refused(path):
    whole = path.read_bytes()
    code = whole.index(b"\x7fELF") + 100
    # A format 2 file that is cut after one of its members has the ending of a format 1 file.
    ends = [found.end() for found in re.finditer(b"BRAZEART", whole[:-1])]
    for damaged in [
        whole[:code] + bytes([whole[code] ^ 1]) + whole[code + 1 :],
        *(whole[:end] for end in [len(whole) - 1, *ends]),
        *(whole[:at] + b"\xff" * 8 + whole[at + 8 :] for at in range(8, 48, 8)),
        *(whole[:-at] + b"\xff" * 8 + whole[8 - at :] for at in range(16, 56, 8)),
    ]:
        with pytest.raises(braze.Error, match=r"damaged|truncated|format version"):
            braze.load(damaged)


@every_format
def test_the_command_verifies_a_stored_artifact(run_program, path):
    version = path.stem[-1]
    report = run_program("braze", "check", path).stdout
    assert f"format {version}, " in report
    assert ("weights ok" if version >= "3" else "have no hash") in report


def test_only_a_file_can_be_mapped():
    with pytest.raises(braze.Error, match="mmap needs the path of a file"):
        braze.load(STORED[0].read_bytes(), mmap=True)


def test_the_bytes_depend_neither_on_the_process_nor_on_its_earlier_compiles(run_program):
    run_program("examples/make_block.py")
    run_program("braze", "compile", "block.onnx", "-o", "first.so")
    for _ in range(2):
        braze.compile("block.onnx").save("later.so")
        assert Path("later.so").read_bytes() == Path("first.so").read_bytes()


def test_the_command_makes_and_runs_one_file_of_several_targets(run_program):
    run_program("examples/make_block.py")
    targets = ["--target", "x86-64-v4", "--target", "x86-64-v2", "--target", "x86-64-v3"]
    run_program("braze", "compile", "block.onnx", "-o", "all.so", *targets)
    run_program("braze", "run", "all.so", "--inputs", "short.npz", "--output", "out.npz")
    native = braze.compile("block.onnx")
    assert braze.load("all.so").target == native.target
    expected = native.run(dict(np.load("short.npz")))["y"]
    np.testing.assert_allclose(np.load("out.npz")["y"], expected, atol=1e-5)
    assert "one target" in run_program("braze", "check", "block.onnx", *targets, status=1).stderr


@pytest.mark.parametrize(
    ("cards", "architecture", "chosen"),
    [(1, 90, "cuda:sm_90"), (1, 86, "cuda:sm_80"), (1, 75, "x86-64-v2"), (0, 90, "x86-64-v2")],
)
def test_a_card_is_preferred_if_there_is_one_that_fits(emulated_card, cards, architecture, chosen):
    emulator = cuda_emulator.library()
    emulator.braze_emulator_set_cards(cards)
    emulator.braze_emulator_set_architecture(architecture)
    executable = negation("cuda:sm_90,x86-64-v2,cuda:sm_80")
    assert executable.target == chosen
    assert executable.run({"x": np.float32([1, -2])})["y"].tolist() == [-1, 2]


@pytest.mark.parametrize("targets", ["x86-64-v2,", ",native", "x86-64-v2,z80"])
def test_every_target_in_a_list_must_be_known(targets):
    with pytest.raises(braze.Error, match="unknown target"):
        negation(targets)
