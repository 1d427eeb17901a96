"""An output that is declared to update an input, in a builder and in a graph's text."""

import pytest
from graphs import normal
from numpy.testing import assert_allclose, assert_array_equal

import braze

TEXT = """braze graph 2
symbol N 0:
%0: float32[N] = input
%1: float32[N] = mul %0 %0
input "x" is %0
output "y" is %1 updates "x"
"""

# A graph's function of x and w, and the same in NumPy.
NEW_VALUES = {
    "elementwise": (lambda x, w: x * w + 1,) * 2,
    "centred rows": (lambda x, w: x - x.sum(1, keepdims=True),) * 2,
    "centred columns": (lambda x, w: x - x.sum(0, keepdims=True),) * 2,
    "unread": (lambda x, w: w * 2,) * 2,
    "unchanged": (lambda x, w: x,) * 2,
    "the other input": (lambda x, w: w,) * 2,
    "transposed": (lambda x, w: x.T + x,) * 2,
    "reversed": (lambda x, w: x[::-1] + w,) * 2,
    "less its first row": (lambda x, w: x - x[:1],) * 2,
    "product": (lambda x, w: x @ w + x,) * 2,
    "running sum": (lambda x, w: braze.ops.cumsum(x, 0), lambda x, w: x.cumsum(0)),
}


def updating(function):
    graph = braze.Graph()
    x, w = (graph.input(name, "float32[N, N]") for name in "xw")
    graph.output("y", function(x, w))
    graph.output("old", x.T * 2)
    graph._builder.update("x", "y")
    return graph


@pytest.mark.parametrize("name", NEW_VALUES)
def test_the_values_are_the_same_in_place_and_not(name):
    function, reference = NEW_VALUES[name]
    executable = braze.compile(updating(function))
    for n in (1, 3, 67):
        old, w = normal(2, n, n)
        for is_in_place in (False, True):
            x = old.copy()
            got = executable.run({"x": x, "w": w}, out={"y": x} if is_in_place else None)
            assert_allclose(got["y"], reference(old, w), atol=1e-4)
            assert_array_equal(got["old"], old.T * 2)
            assert_array_equal(x, got["y"] if is_in_place else old)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("x", "z"), "no output is named 'z'"),
        (("z", "y"), "output 'y' updates 'z', which is no input of its dtype"),
        (("count", "y"), "output 'y' updates 'count', which is no input of its dtype"),
    ],
)
def test_a_builder_refuses_a_wrong_update(names, message):
    graph = braze.Graph()
    graph.input("count", "int32[N]")
    graph.output("y", graph.input("x", "float32[N]") * 2)
    with pytest.raises(braze.Error, match=message):
        graph._builder.update(*names)


def test_the_text_runs_in_place(tmp_path):
    (tmp_path / "square.braze").write_text(TEXT)
    x = normal(37)
    braze.compile(tmp_path / "square.braze").run({"x": x}, out={"y": x})
    assert_array_equal(x, normal(37) ** 2)


def test_the_text_survives_a_round_trip(tmp_path, monkeypatch):
    source = tmp_path / "square.braze"
    source.write_text(TEXT)
    for turn in ("first", "second"):
        monkeypatch.setenv("BRAZE_DUMP", str(tmp_path / turn))
        braze.compile(source)
        source.write_text(min((tmp_path / turn).iterdir()).read_text())
        assert source.read_text() == TEXT


@pytest.mark.parametrize(
    ("ending", "message"),
    [('updates "z"', "output 'y' updates 'z', which is no input"), ("updates", "expected")],
)
def test_the_text_refuses_a_wrong_update(ending, message, tmp_path):
    (tmp_path / "wrong.braze").write_text(TEXT.replace('updates "x"', ending))
    with pytest.raises(braze.Error, match=message):
        braze.compile(tmp_path / "wrong.braze")
