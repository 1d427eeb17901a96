"""Outputs that are written where the caller says, and state that is updated in place."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from onnx_nodes import untyped
from tiny_models import X, refuses, twice_and_square

import braze


@pytest.fixture(scope="module")
def executable():
    return braze.compile(twice_and_square())


@pytest.fixture(scope="module")
def write_rows():
    inputs = "float[N, 4] cache, int64[K, 1] at, float[K, 4] rows"
    body = "new = ScatterND(cache, at, rows) total = ReduceSum(new) before = ReduceSum(cache)"
    return braze.compile(untyped(inputs, "new, total, before", body))


def step(cache, *at):
    return {"cache": cache, "at": np.int64(at)[:, None], "rows": np.ones((len(at), 4), np.float32)}


def test_some_outputs_may_be_given(executable):
    square = np.empty_like(X)
    outputs = executable.run({"x": X}, out={"square": square})
    assert outputs["square"] is square
    assert_array_equal([outputs["twice"], square], [2 * X, X * X])


def test_a_torch_tensor_takes_an_output(executable):
    square = torch.empty(X.shape)
    executable.run({"x": X}, out={"square": square})
    assert_array_equal(square, X * X)


def test_an_output_may_replace_an_input_that_others_read(executable):
    x = X.copy()
    assert_array_equal(executable.run({"x": x}, out={"twice": x})["square"], X * X)
    assert_array_equal(x, 2 * X)


def test_a_cache_is_updated_in_place(write_rows):
    cache = np.zeros((5, 4), np.float32)
    for count, row in enumerate([3, 0, -1]):
        outputs = write_rows.run(step(cache, row), out={"new": cache})
        assert (outputs["before"], outputs["total"]) == (4 * count, 4 * count + 4)
    assert cache[:, 0].tolist() == [1, 0, 0, 1, 1]


def test_a_cache_that_is_not_shared_is_left_alone(write_rows):
    cache = np.zeros((5, 4), np.float32)
    assert write_rows.run(step(cache, 2))["new"].sum() == 4
    assert not cache.any()


def test_a_failed_check_leaves_the_state_untouched(write_rows):
    cache = np.zeros((5, 4), np.float32)
    with refuses("index 5"):
        write_rows.run(step(cache, 1, 5, 2), out={"new": cache})
    assert not cache.any()


def frozen(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ({"cube": np.empty_like(X)}, "'cube'"),
        ({"twice": np.empty(X.shape)}, "output 'twice'"),
        ({"twice": np.empty_like(X[1:])}, "output 'twice'"),
        ({"twice": np.empty_like(X.T, order="C").T}, "output 'twice'"),
        ({"twice": frozen(np.empty_like(X))}, "output 'twice'"),
        ({"twice": X.tolist()}, "output 'twice'"),
        (dict.fromkeys(["twice", "square"], np.empty_like(X)), "overlap"),
    ],
)
def test_a_wrong_array_for_an_output_is_refused(executable, out, cause):
    with refuses(cause):
        executable.run({"x": X}, out=out)
