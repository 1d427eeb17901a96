"""A program from torch.export becomes an artifact that matches eager, and needs no PyTorch."""

import collections
import io
import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from folders import BUILD
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch._higher_order_ops import scan
from torch.export import Dim, export

import braze
from braze import _command


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def exported(function, rows=Dim.AUTO, **options):
    module = function if isinstance(function, nn.Module) else Function(function)
    return export(module, (torch.randn(5, 4),), dynamic_shapes=({0: rows},), **options)


def saved(program, folder):
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


def assert_matches(actual, expected):
    assert_allclose(actual, expected.detach().numpy(), rtol=1e-4, atol=1e-5, strict=True)


@pytest.fixture(scope="module")
def layer():
    torch.manual_seed(0)
    return nn.Linear(4, 3)


@pytest.fixture(scope="module")
def layer_file(layer, tmp_path_factory):
    return saved(exported(layer, Dim("batch", max=8)), tmp_path_factory.mktemp("layer"))


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


RUN_WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
import braze, numpy
artifact, inputs, outputs = sys.argv[1:]
numpy.savez(outputs, **braze.load(artifact).run(dict(numpy.load(inputs))))
"""


def test_a_convolutional_network_runs_at_other_sizes_without_pytorch(tmp_path):
    layers = [nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers).eval()
    sizes = {0: Dim.AUTO, 2: Dim.AUTO, 3: Dim.AUTO}
    file = saved(export(model, (torch.randn(2, 3, 16, 16),), dynamic_shapes=(sizes,)), tmp_path)
    assert _command.run(["compile", str(file), "-o", str(tmp_path / "model.so")]) == 0
    x = torch.randn(1, 3, 21, 34)
    np.savez(tmp_path / "in.npz", input=x.numpy())
    result = python(RUN_WITHOUT_TORCH, *(tmp_path / x for x in ("model.so", "in.npz", "out.npz")))
    assert result.returncode == 0, result.stderr
    assert_matches(np.load(tmp_path / "out.npz")["output"], model(x))


def test_a_transformer_takes_any_batch_and_length(tmp_path):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Embedding(11, 8)
            self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
            self.head = nn.Linear(8, 11, bias=False)
            self.head.weight = self.embed.weight

        def forward(self, tokens):
            return {"logits": self.head(self.block(self.embed(tokens)))}

    model = Model().eval()
    sizes = {"tokens": {0: Dim("batch"), 1: Dim("seq", max=64)}}
    program = export(model, (torch.randint(11, (2, 7)),), dynamic_shapes=sizes)
    executable = braze.compile(saved(program, tmp_path))
    assert list(map(str, executable.inputs)) == ["tokens: int64[tokens.0, tokens.1]"]
    for shape in ((1, 1), (3, 20)):
        tokens = torch.randint(11, shape)
        assert_matches(executable.run({"tokens": tokens})["logits"], model(tokens)["logits"])


def test_dimensions_keep_their_names_bounds_and_formulas():
    class Model(nn.Module):
        def forward(self, x, pair, *, scale):
            return x * scale + pair[0][1:], [pair[1].view(-1, 4).sum(1)]

    rows, groups = Dim("rows", min=3, max=9), Dim("groups", min=1, max=5)
    pair = (torch.randn(5), torch.randn(8))
    sizes = {"x": {0: rows}, "pair": ({0: rows + 1}, {0: 4 * groups}), "scale": None}
    executable = braze.compile(
        export(Model(), (torch.randn(4), pair), {"scale": 2}, dynamic_shapes=sizes)
    )
    assert [(x.name, x.shape) for x in executable.inputs] == [
        ("x", ("rows",)),
        ("pair.0", ("rows + 1",)),
        ("pair.1", ("pair.1.0",)),
    ]

    def run(*lengths):
        x, *pair = map(torch.randn, lengths)
        results = executable.run({"x": x, "pair.0": pair[0], "pair.1": pair[1]})
        first, (second,) = Model()(x, pair, scale=2)
        assert_matches(results["output.0"], first)
        assert_matches(results["output.1.0"], second)

    run(3, 4, 4)
    run(9, 10, 20)
    for lengths, cause in [
        ((2, 3, 4), "rows must be from 3 to 9"),
        ((4, 4, 4), "axis 0 must be 5"),
        ((4, 5, 6), "input 'pair.1' needs"),
        ((4, 5, 24), "must be from 4 to 20"),
    ]:
        with pytest.raises(braze.Error, match=cause):
            run(*lengths)


@pytest.mark.parametrize("strict", [False, True])
def test_a_guard_on_sizes_is_checked(strict, tmp_path):
    program = exported(lambda x: x + 1 if x.shape[0] % 2 else x - 1, strict=strict)
    executable = braze.compile(saved(program, tmp_path))
    assert_matches(executable.run({"x": torch.zeros(3, 4)})["output"], torch.ones(3, 4))
    with pytest.raises(braze.Error, match=r"the guard .*x\.0"):
        executable.run({"x": torch.zeros(4, 4)})


def test_a_size_read_from_data_is_checked():
    def function(x):
        count = (x > 0).sum().item()
        torch._check(count <= 8)
        return torch.arange(count), count

    executable = braze.compile(exported(function))
    results = executable.run({"x": torch.eye(4)})
    assert (results["output.0"].tolist(), results["output.1"]) == ([0, 1, 2, 3], 4)
    with pytest.raises(braze.Error, match="Runtime assertion failed"):
        executable.run({"x": torch.ones(3, 4)})


def test_branches_and_loops_are_part_of_the_artifact(tmp_path):
    def function(x):
        rows = scan(lambda total, row: (total + row, total * row), torch.ones(4), x)[1]
        return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y[1:] * 2, (rows,))

    executable = braze.compile(saved(exported(function), tmp_path))
    for x in (torch.rand(7, 4), -torch.rand(3, 4)):
        rows = (1 + x.cumsum(0) - x) * x
        expected = rows.sin() if x.sum() > 0 else rows[1:] * 2
        assert_matches(executable.run({"x": x})["output"], expected)


@pytest.mark.parametrize("is_decomposed", [False, True])
def test_what_the_program_mutates_is_state(is_decomposed):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            self.total.add_(x.sum(0))
            return x.mul_(2) + self.total

    program = exported(Model())
    executable = braze.compile(program.run_decompositions() if is_decomposed else program)
    model, total = Model(), torch.zeros(4)
    for rows in (2, 6):
        x = torch.randn(rows, 4)
        ours = x.clone()
        results = executable.run(
            {"x": ours, "total": total}, out={"x.new": ours, "total.new": total}
        )
        assert_matches(results["output"], model(x))
        assert_matches(ours, x)
        assert_matches(total, model.total)


def test_random_numbers_follow_a_seed_input():
    executable = braze.compile(exported(torch.rand_like))
    first, again, other = (
        executable.run({"x": torch.zeros(9, 4), "seed": np.array(seed)})["output"]
        for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not (first == other).any()


def test_the_options_of_compile_apply(layer, layer_file):
    x = torch.randn(2, 4)
    executable = braze.compile(layer_file, dims={"input.0": 2}, override=["bias"])
    assert list(map(str, executable.inputs)) == ["input: float32[2, 4]", "bias: float32[3]"]
    assert_matches(
        executable.run({"input": x, "bias": torch.zeros(3)})["output"], x @ layer.weight.T
    )
    assert_matches(braze.compile(layer_file, constants={"input": x}).run({})["output"], layer(x))
    assert braze.check(layer_file, {"input": x})
    with pytest.raises(
        braze.Error, match="outputs: there is no output 'y': the model has 'output'"
    ):
        braze.compile(layer_file, outputs=["y"])


def test_grad_names_a_weight():
    class Model(nn.Linear):
        def forward(self, x):
            return super().forward(x).tanh().sum()

    model, x = Model(4, 3), torch.randn(6, 4)
    executable = braze.compile(exported(model), grad=["weight"])
    results = executable.run({"x": x, "weight": model.weight.detach()})
    assert_matches(results["weight.grad"], torch.autograd.grad(model(x), model.weight)[0])


def test_an_operator_that_braze_lacks_is_named_with_its_node():
    with pytest.raises(braze.Error, match=r"no such operator: aten\._fft_r2c\.default '_fft_r2c'"):
        braze.compile(exported(lambda x: torch.fft.rfft(x).abs()))


def rewritten(file, folder, changes):
    """A copy of the archive. `changes` has a function for some entries, by their file names."""
    copy = folder / "changed.pt2"
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            change = changes.get(name.rpartition("/")[2], bytes)
            target.writestr(name, change(source.read(name)))
    return copy


def replacing(old, new):
    return lambda data: data.replace(old, new)


def pickled(value):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def newer(data):
    version = {"schema_version": {"major": 99, "minor": 0}, "torch_version": "9.1"}
    return json.dumps(json.loads(data) | version)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model.json": newer}, "its schema has version 99, .*PyTorch 9.1 saved it"),
        ({"archive_version": lambda _: b"7"}, "its archive has version 7"),
        ({"archive_format": lambda _: b"other"}, "this is a zip file, but"),
        ({"model.json": lambda data: data[:-9]}, "the file is damaged: JSONDecodeError"),
        ({"weight_0": lambda data: data[:8]}, "the file is damaged: .*out of bounds"),
        ({"model.json": replacing(b"aten.linear", b"mine.linear")}, "mine.linear.default 'linear'"),
        ({"model_weights_config.json": replacing(b'"bias"', b'"b"')}, ".*bias"),
        (
            {
                "model_weights_config.json": replacing(
                    b'"use_pickle": false', b'"use_pickle": true'
                ),
                "weight_0": lambda _: pickled(collections.deque()),
            },
            "'weight' is a pickled object",
        ),
    ],
    ids=["schema", "archive", "format", "graph", "data", "operator", "weight", "pickle"],
)
def test_a_bad_archive_is_refused_with_its_name_and_cause(changes, cause, layer_file, tmp_path):
    with pytest.raises(braze.Error, match=rf"changed\.pt2: {cause}"):
        braze.compile(rewritten(layer_file, tmp_path, changes))


def test_the_pickle_of_sample_inputs_is_never_read(layer, layer_file, tmp_path):
    file, x = (
        rewritten(layer_file, tmp_path, {"model.pt": lambda _: b"no pickle"}),
        torch.ones(2, 4),
    )
    assert_matches(braze.compile(file).run({"input": x})["output"], layer(x))


def test_the_command_refuses_a_damaged_file_in_one_line(layer, layer_file, tmp_path, capsys):
    whole, file = layer_file.read_bytes(), tmp_path / "bad.pt2"
    weights = layer.weight.detach().numpy().tobytes()
    for contents in (b"", whole[: len(whole) // 2], whole.replace(weights, bytes(len(weights)))):
        file.write_bytes(contents)
        assert _command.run(["compile", str(file), "-o", str(tmp_path / "bad.so")]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith(f"braze: {file}: the file is damaged")
    assert not (tmp_path / "bad.so").exists()


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("compile MODEL", 2, "--output is required"),
        ("compile MODEL -o a.so --dim rows", 2, "expected NAME=SIZE"),
        ("compile MODEL -o a.so --fast", 2, "compile does not take --fast"),
        ("compile MODEL -o MODEL", 1, "the output would replace the model"),
        ("compile absent.pt2 -o a.so", 1, "absent.pt2: cannot open"),
        ("tune MODEL", 1, "braze.tune in Python"),
    ],
)
def test_the_command_refuses_mistakes(words, status, message, layer_file, capsys):
    assert _command.run([str(layer_file) if x == "MODEL" else x for x in words.split()]) == status
    assert message in capsys.readouterr().err


def test_the_command_runs_a_file(layer, layer_file, tmp_path):
    x, inputs, outputs = torch.randn(3, 4), tmp_path / "x.npy", tmp_path / "y.npy"
    np.save(inputs, x.numpy())
    assert _command.run(["run", str(layer_file), f"--inputs={inputs}", "-o", str(outputs)]) == 0
    assert_matches(np.load(outputs), layer(x))


def test_the_command_says_when_pytorch_is_missing(layer_file, tmp_path):
    script = (
        "import sys; sys.modules['torch'] = None; from braze.__main__ import main; exit(main())"
    )
    result = python(script, "compile", layer_file, "-o", tmp_path / "model.so")
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"braze: {layer_file}: reading a torch.export file needs PyTorch")


def test_the_native_command_hands_the_file_to_python(tmp_path):
    command = [BUILD / "braze", "compile", tmp_path / "absent.pt2", "-o", tmp_path / "model.so"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr == f"braze: {tmp_path}/absent.pt2: cannot open: there is no such file\n"
