"""The random operators, whose numbers are judged by their statistics."""

import numpy as np
import pytest
from onnx_nodes import untyped

import braze

X = {"x": np.full((400, 500), 0.25, np.float32)}


def generator(body, outputs="y"):
    return braze.compile(untyped("float[M, N] x", outputs, body))


@pytest.mark.parametrize(
    ("body", "mean", "deviation"),
    [
        ("y = RandomNormalLike<mean = 3.0, scale = 2.0>(x)", 3, 2),
        ("y = RandomNormal<shape = [400, 500], dtype = 11>()", 0, 1),
        ("y = RandomUniformLike<low = -1.0, high = 5.0>(x)", 2, 3**0.5),
        ("y = RandomUniform<shape = [400, 500]>()", 0.5, 12**-0.5),
        ("y = Bernoulli(x)", 0.25, 3**0.5 / 4),
        (
            "p = Constant<value_float = 0.5>() on = Constant<value = bool {1}>()"
            "y = Dropout(x, p, on)",
            0.25,
            0.25,
        ),
    ],
)
def test_numbers_have_their_distribution_and_are_independent(body, mean, deviation):
    executable = generator(body)
    y, again = (executable.run(X)["y"].astype(float) for _ in range(2))
    assert y.mean() == pytest.approx(mean, abs=0.02 * deviation)
    assert y.std() == pytest.approx(deviation, rel=0.02)
    for a, b in [(y[1:], y[:-1]), (y[:, 1:], y[:, :-1]), (y, again)]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.02


def test_multinomial_follows_its_logits():
    executable = generator("y = Multinomial<sample_size = 50000>(x)")
    chances = np.float32([[0.1, 0.2, 0.7], [0.5, 0, 0.5]])
    with np.errstate(divide="ignore"):
        y = executable.run({"x": np.log(chances) + 3})["y"]
    shares = [np.bincount(row, minlength=3) / len(row) for row in y]
    np.testing.assert_allclose(shares, chances, atol=0.015)
    assert shares[1][1] == 0


def test_a_seed_repeats_the_series_of_runs_with_any_number_of_threads():
    seeded, threads = "y = RandomNormalLike<seed = 7.0>(x)", braze.get_num_threads()
    first, second = generator(seeded), generator(seeded)
    series = [first.run(X)["y"] for _ in range(2)]
    braze.set_num_threads(1)
    try:
        np.testing.assert_array_equal([second.run(X)["y"] for _ in range(2)], series)
    finally:
        braze.set_num_threads(threads)
    assert not np.array_equal(*series)


def test_without_a_seed_each_load_and_each_node_differs():
    body = "y = RandomUniformLike(x) z = RandomUniformLike(x)"
    draws = [y for _ in range(2) for y in generator(body, "y, z").run(X).values()]
    assert len({y.tobytes() for y in draws}) == 4


def test_each_step_of_a_loop_draws_again():
    body = """n = Constant<value_int = 5>()
        y = Loop(n, ) <body = step (int64 i, bool go) => (on, row) {
            on = Identity(go) row = RandomUniform<shape = [4], seed = 1.0>() }>"""
    assert len(np.unique(generator(body).run(X)["y"])) == 20
