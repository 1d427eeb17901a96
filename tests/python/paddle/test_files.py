"""Paddle's files as they really come: their names and dimensions, their variants, and damage."""

import contextlib
import json
import random
import shutil
from pathlib import Path

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.static import InputSpec
from paddle_cases import CASES, Function
from paddle_saved import assert_matches, edit, operations, save

import braze
from braze._compiler import read

SPEC = InputSpec([None, 8], "float32", "x")
ROWS = np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)


@pytest.fixture
def layer():
    """More than ten layers, so that the order of names is not that of the layers."""
    return nn.Sequential(*[nn.Linear(8, 8) for _ in range(11)], nn.Linear(8, 5))


@pytest.fixture
def path(layer, tmp_path):
    return save(layer, [SPEC], tmp_path)


@pytest.fixture
def parameters(path):
    return path.with_suffix(".pdiparams")


def refusal(path: Path) -> str:
    with pytest.raises(braze.Error) as caught:
        braze.compile(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


def test_the_command_compiles_runs_and_checks_a_program(layer, path, run_program):
    np.savez("in.npz", x=ROWS)
    run_program("braze", "compile", path, "-o", "model.so", "--dim", "x.0=1:4")
    run_program("braze", "run", "model.so", "--inputs", "in.npz", "--output", "out.npz")
    expected = layer(paddle.to_tensor(ROWS)).numpy()
    np.testing.assert_allclose(np.load("out.npz")["fetch_name_0"], expected, atol=1e-5)
    run_program("braze", "check", path)


def test_parameters_may_be_a_link_only_to_where_the_program_is(path, parameters, tmp_path_factory):
    blobs = tmp_path_factory.mktemp("blobs")
    parameters.symlink_to(parameters.rename(blobs / "1f"))
    assert refusal(path).endswith("1f, which is outside the model's folder")
    path.symlink_to(path.rename(blobs / "2e"))
    assert braze.compile(path).run({"x": ROWS})["fetch_name_0"].shape == (3, 5)


def test_unknown_dimensions_are_named_and_those_that_must_be_equal_are_one(tmp_path):
    specs = [InputSpec([None, None], "float32", name) for name in "ab"]
    path = save(Function(lambda a, b: a @ b), specs, tmp_path)
    executable = braze.compile(path, dims={"b.1": 4})
    a, b = executable.inputs
    assert a.shape[1] == b.shape[0]
    assert executable.outputs[0].shape == ("a.0", 4)
    with pytest.raises(braze.Error, match=r"no dimension 'batch': the model has 'a\.0', 'a\.1'"):
        braze.compile(path, dims={"batch": 4})


def test_unknown_dimensions_may_broadcast(tmp_path):
    specs = [InputSpec([None, None], "float32", name) for name in "ab"]
    executable = braze.compile(save(Function(lambda a, b: a * b), specs, tmp_path))
    assert_matches(executable, paddle.multiply, [ROWS[:1], ROWS[:, :1].copy()])


@pytest.mark.parametrize("trainable", [False, True])
def test_a_readable_program_with_or_without_its_flags(trainable, tmp_path):
    lstm = nn.LSTM(8, 4)
    path = save(lstm, [InputSpec([None, None, 8], "float32", "x")], tmp_path)
    program = paddle.static.Program()
    paddle.base.core.deserialize_pir_program(str(path), program)
    paddle.base.core.serialize_pir_program(program, str(path), readable=True, trainable=trainable)
    assert_matches(braze.compile(path), lstm, [ROWS[None]])


def test_a_byte_order_mark_and_other_line_ends(layer, path):
    text = json.dumps(json.loads(path.read_text()), indent=1)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_matches(braze.compile(path), layer, [ROWS])


def test_an_extension_in_capitals(layer, path):
    assert_matches(braze.compile(path.rename(path.with_suffix(".JSON"))), layer, [ROWS])


class Buffers(nn.Layer):
    def __init__(self):
        super().__init__()
        for dtype in (
            "bool",
            "uint8",
            "int8",
            "int16",
            "int32",
            "int64",
            "float16",
            "bfloat16",
            "float64",
        ):
            self.register_buffer(f"of_{dtype}", paddle.arange(8, dtype="float32").astype(dtype))
        self.register_buffer("single", paddle.to_tensor(2.5))

    def forward(self, x):
        return [x * buffer.astype("float32") for buffer in self.buffers()]


def test_buffers_of_every_type(tmp_path):
    assert_matches(braze.compile(save(Buffers(), [SPEC], tmp_path)), Buffers(), [ROWS])


def test_a_program_that_overwrites_a_parameter_is_refused(tmp_path):
    path = save(nn.BatchNorm1D(8), [SPEC], tmp_path)
    edit(path, "batch_norm_", is_test=False, use_global_stats=False)
    assert "overwrites its parameter 'batch_norm1d_" in refusal(path)


def test_all_unsupported_operators_are_listed_at_once(tmp_path):
    def function(x):
        y = paddle.lgamma(paddle.lgamma(x))
        return paddle.static.nn.cond(y.sum() > 0, lambda: paddle.erfinv(y), lambda: y * 2)

    message = refusal(save(Function(function), [SPEC], tmp_path))
    assert message.endswith("unsupported operators: pd_op.erfinv, pd_op.lgamma (2 times)")


def test_an_unknown_attribute_is_refused(path):
    path.write_text(path.read_text().replace('"transpose_y"', '"conjugate_y"'))
    assert "attribute 'conjugate_y' is not supported" in refusal(path)


def test_an_unknown_value_of_an_attribute_is_refused(tmp_path):
    path = edit(save(nn.Dropout(), [SPEC], tmp_path), "dropout", mode="sideways")
    assert "attribute 'mode' must be 'upscale_in_train' or 'downgrade_in_infer'" in refusal(path)


def test_the_older_format_is_refused(tmp_path):
    (tmp_path / "model.pdmodel").write_bytes(b"\x0a\x04\x08\x00\x10\x00")
    assert "older format" in refusal(tmp_path / "model.pdmodel")


def test_parameters_are_not_a_program(parameters):
    assert "give the program beside it, model.json" in refusal(parameters)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "the file is empty"),
        (lambda text: text[:500], "the JSON is cut short"),
        (lambda text: "hello", "this is not JSON"),
        (lambda text: '{"model_type": "bert"}', "not a Paddle program"),
        (lambda text: "[" * 100_000 + "]" * 100_000, "not a Paddle program"),
        (lambda text: "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (lambda text: text.replace('"version":4', '"version":5'), "PIR version 5 is not"),
        (lambda text: text.replace('[{"%":25}', '[{"%":99}'), "%99 is used before it is defined"),
        (lambda text: text.replace('{"%":2,', '{"%":1,'), "%1 is defined twice"),
        (lambda text: text.replace('"I"', '"J"'), 'the field "I" is missing'),
    ],
)
def test_a_damaged_program_is_refused(change, message, path):
    path.write_text(change(path.read_text()))
    assert message in refusal(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "(1 of 24): the file ends before it"),
        (lambda data: data[:10], "(1 of 24): the file is cut short"),
        (lambda data: data[:-1], "(24 of 24): the file is cut short"),
        (lambda data: data + data[:56], "56 bytes are left after the program's 24 parameters"),
        (lambda data: b"PK\x03\x04" + data, "is not a .pdiparams file"),
        (lambda data: data[:20] + b"\xff" * 4 + data[24:], "its header is damaged"),
        (lambda data: data[:21] + b"\x06" + data[22:], "but the file holds float64["),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_damaged_parameters_are_refused(change, message, path, parameters):
    parameters.write_bytes(change(parameters.read_bytes()))
    assert f"{parameters}: " in refusal(path)
    assert message in refusal(path)


def test_missing_parameters_are_refused(path, parameters):
    parameters.unlink()
    assert str(parameters) in refusal(path)


def test_another_models_parameters_are_refused(path, parameters, tmp_path_factory):
    other = save(nn.Linear(8, 3), [SPEC], tmp_path_factory.mktemp("other"))
    shutil.copy(other.with_suffix(".pdiparams"), parameters)
    assert "but the file holds float32[3]: it is another model's" in refusal(path)


def test_a_state_dict_is_refused_as_parameters(layer, path, parameters):
    paddle.save(layer.state_dict(), str(parameters))
    assert "this is a pickle" in refusal(path)


def leaves(tree):
    """Each container in `tree`, with the key of one of its numbers, strings or empty lists."""
    for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if child and isinstance(child, dict | list):
            yield from leaves(child)
        else:
            yield tree, key


@pytest.mark.parametrize("case", CASES[::3], ids=lambda case: case.name)
def test_no_change_to_a_program_does_worse_than_a_refusal(case, tmp_path):
    path = save(case.make(), case.specs(), tmp_path)
    program = json.loads(path.read_text())
    places = [place for operation in operations(program) for place in leaves(operation)]
    numbers = [(tree, key) for tree, key in places if type(tree[key]) in (int, float)]
    chance = random.Random(0)
    for _ in range(40):
        tree, key = chance.choice(chance.choice([numbers, numbers, places]))
        original = tree[key]
        tree[key] = chance.choice([0, 1, 2, 3, -1, -2, 7, 2**31, 2**63 - 1, -(2**63), 0.5, "", []])
        path.write_text(json.dumps(program))
        with contextlib.suppress(braze.Error):
            read(path, None)
        tree[key] = original
