"""`braze.cond` and `braze.while_loop`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tiny_models import refuses

import braze


def compiled(build, **inputs):
    graph = braze.Graph()
    graph.output("y", build(*(graph.input(name, *kind) for name, kind in inputs.items())))
    executable = braze.compile(graph)
    return lambda *arrays: executable.run(dict(zip(inputs, arrays, strict=True)))["y"]


VECTOR = ("float32", ["n"])


def test_branches_may_differ_in_size():
    run = compiled(lambda x: braze.cond(x.sum() > 0, lambda: x * 2, lambda: x[:1]), x=VECTOR)
    assert run(np.float32([1, 2, 3])).tolist() == [2, 4, 6]
    assert run(np.float32([1, 2, -4])).tolist() == [1]


def test_a_branch_has_a_gradient():
    def slope(x):
        y = braze.cond(x.sum() > 0, lambda: {"y": x * x * x}, lambda: {"y": -x})["y"]
        return braze.grad(y.sum(), [x])[0]

    run, x = compiled(slope, x=VECTOR), np.float32([1, 2, 3])
    assert_allclose(run(x), 3 * x * x)
    assert_array_equal(run(-x), [-1, -1, -1])


def test_a_loop_runs_until_its_data_says():
    def collatz_steps(n):
        def step(state):
            count, k = state
            return count + 1, braze.cond(k % 2 == 0, lambda: k // 2, lambda: 3 * k + 1)

        return braze.while_loop(lambda state: state[1] > 1, step, (n * 0, n))[0]

    run = compiled(collatz_steps, n=("int64", []))
    assert [run(np.int64(n)) for n in (1, 6, 27)] == [0, 8, 111]


def test_a_loop_may_grow_what_it_carries():
    def doubled(x):
        return braze.while_loop(lambda v: v.sum() < 20, lambda v: braze.ops.concat([v, v], 0), x)

    assert compiled(doubled, x=VECTOR)(np.float32([1, 2])).tolist() == [1, 2] * 8


def leak(x):
    made = []
    braze.cond(x.sum() > 0, lambda: made.append(-x) or x, lambda: x)
    return made[0] + 1


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda x: braze.cond(x, lambda: x, lambda: x), "the condition must be one bool"),
        (lambda x: braze.cond(x.sum() > 0, lambda: x, x.sum), "differ in dtype or rank"),
        (lambda x: braze.while_loop(lambda v: v.sum() > 0, lambda v: v.sum(), x), "a step turns"),
        (leak, "outside the branch or loop"),
    ],
)
def test_a_mistake_is_refused(build, cause):
    with refuses(cause):
        compiled(build, x=VECTOR)
