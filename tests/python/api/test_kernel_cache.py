"""A compile generates code only for the kernels that no earlier compile had."""

import numpy as np
from graphs import graph, normal

import braze


def layers(activation, seed=0, rows="rows"):
    weights = {name: normal(32, 32) + seed for name in "vw"}
    body = f"a = MatMul(x, v) s = Softmax(a) b = MatMul(s, w) y = {activation}(b)"
    return graph(f"float[{rows}, 32] x", body, "y", **weights)


def new_units(cache, model):
    before = set(cache.glob("*.code"))
    assert braze.compile(model).run({"x": normal(5, 32)})["y"].shape == (5, 32)
    return len(set(cache.glob("*.code")) - before)


def test_only_what_changed_is_compiled(cache):
    assert new_units(cache, layers("Relu")) > 2
    assert new_units(cache, layers("Relu", seed=1)) == 0
    assert new_units(cache, layers("Tanh")) == 1
    # Only the descriptor holds the names of sizes.
    assert new_units(cache, layers("Relu", rows="batch")) == 1


def test_damaged_code_is_compiled_again(cache):
    feed = {"x": normal(5, 32)}
    expected = braze.compile(layers("Relu")).run(feed)["y"]
    for file in cache.glob("*.artifact"):
        file.unlink()
    for file in cache.glob("*.code"):
        file.write_bytes(file.read_bytes()[:-200] + bytes(200))
    assert np.array_equal(braze.compile(layers("Relu")).run(feed)["y"], expected)
