"""A run cuts its work by its threads, and the bits stay the same."""

import numpy as np
import pytest
from graphs import graph, normal

import braze
from braze import _native

CONVOLUTIONS = "a = Conv<pads = [1, 1, 1, 1]>(x, v) r = Relu(a) y = Conv<pads = [1, 1, 1, 1]>(r, v)"
MODELS = {
    "product": (graph("float[m, 256] x", "y = MatMul(x, w)", "y", w=normal(256, 64)), (301, 256)),
    "columns": (graph("float[m, n] x", "y = Softmax<axis = 0>(x)", "y"), (300, 2001)),
    "chain": (
        graph("float[b, 24, h, w] x", CONVOLUTIONS, "y", v=normal(24, 24, 3, 3)),
        (2, 24, 45, 37),
    ),
}


@pytest.fixture(autouse=True)
def default_threads():
    yield
    braze.set_num_threads(0)


def launches_of(executable, feed, threads):
    return _native.time_tasks(executable._artifact(), feed, threads)[1]


@pytest.mark.parametrize("name", MODELS)
def test_more_threads_get_more_tasks_and_the_same_bits(name):
    model, shape = MODELS[name]
    executable, feed = braze.compile(model), {"x": normal(*shape)}
    results = []
    for threads in (1, 2, 3, 16, 64):
        braze.set_num_threads(threads)
        results.append(executable.run(feed)["y"])
        assert np.array_equal(results[-1], results[0])
    assert max(shares for *_, shares, _ in launches_of(executable, feed, 16)) >= 12


def test_a_launch_waits_only_for_those_that_it_reads():
    body = "a = MatMul(x, w) b = MatMul(z, w) y = MatMul(a, b)"
    model = graph("float[64, 64] x, float[64, 64] z", body, "y", w=normal(64, 64))
    feed = {"x": normal(64, 64), "z": normal(64, 64)}
    waits = [sorted(after) for _, after, *_ in launches_of(braze.compile(model), feed, 2)]
    assert waits == [[], [], [0, 1]]
