"""Python's view of the operator library is derived from its C++ declarations."""

import ast

import pytest
from folders import ROOT

from braze import _native, ops

HEADER = """
enum class Side : uint8_t { Left, FarRight };

struct Pair {
  /// A comment; with a semicolon.
  Value first;
  std::optional<Value> second = {};
};

/// Bends `x`.
Value bend(const Value& x, const Operand& knee = 0.5, int axis = -1,
           Side side = Side::Left);  // braze.ops.crook
Pair halves(const std::vector<Value>& parts, const Shape& sizes);
Value with_callback(const Value& x, const Activation& activation);
inline Value same(const Value& x) { return x; }
"""


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    import op_bindings

    return op_bindings


def test_the_generated_files_are_current(tool):
    for file, text in tool.python_files(tool.current_library()).items():
        assert file.read_text() == text, "run ./dev generate"


def test_the_stub_declares_only_what_is_bound():
    stub = ast.parse((ROOT / "python/braze/_operators.pyi").read_text())
    classes = {node.name: node for node in stub.body if isinstance(node, ast.ClassDef)}
    methods = {method.name for method in classes.pop("Operators").body}
    assert {"attention", "max_pool", "sum"} <= methods <= set(dir(_native.Value))
    assert set(classes) <= set(dir(_native))
    assert all(callable(getattr(ops, name)) for name in ops.__all__)


def test_one_declaration_gives_a_binding_a_stub_and_a_wrapper(tool):
    library = tool.read_library(HEADER)
    assert "braze::bend(x, operand_of(knee), axis, side)" in tool.bindings(library)
    stub = tool.stub(library)
    assert "def bend(self, knee: Value | float = ..., axis: int = ..., side: Side = ...)" in stub
    assert (
        "@staticmethod\n    def halves(parts: Sequence[Value], sizes: Sequence[Dim | int])" in stub
    )
    assert "far_right = 1" in stub
    assert "second: Value | None" in stub
    assert "with_callback" not in stub
    assert "same" not in stub
    assert tool.public_module(library).endswith(
        "def crook(x: Value, knee: Operand = 0.5, axis: int = -1) -> Value:\n"
        '    """Bends `x`."""\n'
        "    return apply(_native.Value.bend, [x, knee], axis)\n"
    )


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("Value f(const Value& x, const Shape& sizes);  // braze.ops\n", "f is not plain"),
        ("Value f(const Value& x);  // braze.ops\nValue f(int x);\n", "not overloaded"),
        ("Value f(const Value& x, double lambda);\n", "Python reserves"),
    ],
)
def test_a_declaration_that_python_cannot_have_is_refused(tool, header, message):
    with pytest.raises(ValueError, match=message):
        tool.public_module(tool.read_library(header))
