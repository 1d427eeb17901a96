"""A model's names are only text, whatever characters they hold and wherever they are shown."""

import zipfile

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import braze

NAMES = {
    "quotes": 'it\'s "quoted" `twice`',
    "lines": "two\nlines\r\n\tand more\\",
    "comment": "*/ #error no // ??/",
    "raw string": ')cuda" )"',
    "dollar": "$0",
    "backslash": "\\n",
    "percent": "%s%n%1",
    "braces": "{}{0}{",
    "keyword": "int",
    "number": "768",
    "arithmetic": "[a, b] -> { c : 2*d + 1 }",
    "path": "/../a b/c.npy",
    "unicode": "größe 张量 🔥",
    "control": "\x01\x1b[0m\x7f",
    "8-bit control": "\x9b2K \u202eright to left",
    "latin-1": "caf\udce9",
    "long": "n" * 5000,
}
SHOWN = {
    NAMES["lines"]: "two\\x0alines\\x0d\\x0a\\x09and more\\",
    NAMES["control"]: r"\x01\x1b[0m\x7f",
    NAMES["8-bit control"]: r"\u009b2K \u202eright to left",
    NAMES["latin-1"]: r"caf\xe9",
}
TABLE = np.float32([[1, 2], [3, 4], [5, 6]])
INDICES = np.int64([2, 0, 2])
EXPECTED = TABLE[INDICES] - TABLE[INDICES].sum(0)

every_name = pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)


def encode(name):
    return name.encode(errors="surrogateescape")


def named(name, ports=None):
    """A model whose names start with `name`. Its input's and output's use `ports`, if given.

    The input and its dimension have no suffix. The output's name ends in "y".
    """
    ports = name if ports is None else ports
    # Protobuf writes only UTF-8, so stand-ins of the same lengths are replaced afterwards.
    inner, outer = "<".ljust(len(encode(name)), "="), ">".ljust(len(encode(ports)), "=")
    nodes = [
        helper.make_node("Gather", [inner + "w", outer], [inner + "t"], name=inner + "g"),
        helper.make_node("ReduceSum", [inner + "t"], [inner + "s"], name=inner + "r", axes=[0]),
        helper.make_node("Sub", [inner + "t", inner + "s"], [outer + "y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_tensor_value_info(outer, TensorProto.INT64, [inner])],
        [helper.make_tensor_value_info(outer + "y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(TABLE, inner + "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)])
    contents = model.SerializeToString()
    return contents.replace(inner.encode(), encode(name)).replace(outer.encode(), encode(ports))


def assert_runs(executable, port):
    ((name, y),) = executable.run({port: INDICES}).items()
    assert name == port + "y"
    np.testing.assert_array_equal(y, EXPECTED)


@every_name
def test_names_come_back_as_they_went_in(name):
    executable = braze.compile(named(name), dims={name: (1, 9)})
    assert executable.inputs == (braze.TensorSpec(name, "int64", (name,)),)
    assert f"Gather '{name}g'" in {node for kernel in executable.kernels for node in kernel.nodes}
    assert_runs(executable, name)
    report = braze.check(named(name), {name: INDICES})
    assert report
    assert report.outputs[0].name == name + "y"


@every_name
def test_a_fault_names_its_node(name):
    with pytest.raises(braze.Error) as caught:
        braze.compile(named(name)).run({name: np.int64([7])})
    shown = SHOWN.get(name, name)
    assert str(caught.value) == f"Gather '{shown}g': index 7 is out of range for an axis of size 3"


@every_name
def test_names_are_not_code_for_cuda(emulated_card, monkeypatch, tmp_path, name):
    monkeypatch.setenv("BRAZE_DUMP", str(tmp_path))
    monkeypatch.delenv("BRAZE_EMULATOR_SKIP_NVRTC", raising=False)
    assert_runs(braze.compile(named(name), target="cuda:sm_90"), name)
    assert ".entry" in next(tmp_path.glob("*code.ptx")).read_text()


@every_name
def test_names_pass_through_the_command_line(run_program, tmp_path, name):
    (tmp_path / "m.onnx").write_bytes(named(name))
    np.save("in.npy", INDICES)
    run_program("braze", "compile", "m.onnx", "-o", "m.so", f"--dim={name}=3")
    run_program("braze", "run", "m.so", "--inputs", "in.npy", "-o", "out.npz")
    if name == NAMES["latin-1"]:
        # NumPy cannot write such a name, and Python reads it as code page 437.
        assert zipfile.ZipFile("out.npz").namelist() == [encode(name).decode("cp437") + "y.npy"]
        return
    np.savez("in.npz", **{name: INDICES})
    run_program("braze", "run", "m.so", "--inputs", "in.npz", "-o", "out.npz")
    np.testing.assert_equal(dict(np.load("out.npz")), {name + "y": EXPECTED})


def test_an_output_with_a_control_character_and_an_accent_keeps_its_name(run_program, tmp_path):
    (tmp_path / "m.onnx").write_bytes(named("é\x1b"))
    np.save("in.npy", INDICES)
    run_program("braze", "run", "m.onnx", "--inputs", "in.npy", "-o", "out.npz")
    np.testing.assert_equal(dict(np.load("out.npz")), {"é\x1by": EXPECTED})


HOSTILE = "a\x1b[2K\r\nforged\x9b\u202e\udc9b"


@pytest.mark.parametrize(
    ("status", "arguments"),
    [
        (0, ["compile", "-o", HOSTILE + ".so"]),
        (0, ["run", "--inputs", "in.npy", "-o", "out.npy"]),
        (0, ["check"]),
        (0, ["bench", "--seconds=0"]),
        (0, ["explain"]),
        (0, ["schedule"]),
        (0, ["tune", "--budget=0.2", "--inputs", "in.npy", "--records", HOSTILE + ".sqlite"]),
        (1, ["run", "--inputs", "bad.npy", "-o", "out.npy"]),
        (1, ["run", "--inputs", HOSTILE, "-o", "out.npy"]),
        (2, ["check", HOSTILE]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else None,
)
def test_no_command_prints_a_control_character(run_program, tmp_path, status, arguments):
    (tmp_path / f"{HOSTILE}.onnx").write_bytes(named(HOSTILE))
    np.save("in.npy", INDICES)
    np.save("bad.npy", INDICES + 7)
    command, *options = arguments
    result = run_program("braze", command, f"{HOSTILE}.onnx", *options, status=status)
    lines = (result.stdout + result.stderr).split("\n")
    assert r"a\x1b[2K\x0d" in "".join(lines)
    assert all(line.isprintable() and not line.startswith("forged") for line in lines)


def test_python_shows_no_control_character():
    executable = braze.compile(named(HOSTILE))
    for text in (repr(executable), str(executable.inputs[0])):
        assert r"a\x1b[2K\x0d\x0aforged\u009b\u202e\x9b" in text
    with pytest.raises(braze.Error) as caught:
        braze.compile(named("x"), dims={"a\x1b\r\u202e": -1})
    assert str(caught.value).startswith(r"dimension 'a\x1b\x0d\u202e': expected")


def test_a_nul_may_be_in_any_name_but_an_input_or_output():
    executable = braze.compile(named("a\0b", ports="port"))
    assert_runs(executable, "port")
    with pytest.raises(braze.Error, match=r"Gather 'a\\0bg': index 7"):
        executable.run({"port": np.int64([7])})
    with pytest.raises(braze.Error, match=r"unknown input 'port\\x00s'"):
        executable.run({"port\0s": INDICES})
    with pytest.raises(braze.Error, match=r"a\\x00b.*cannot hold a NUL"):
        braze.compile(named("a\0b"))
