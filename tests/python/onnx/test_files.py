"""ONNX files as they really come: where weights are kept, how inputs are declared, and damage."""

import contextlib
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from folders import BUILD
from onnx import TensorProto, helper, numpy_helper

import braze

WEIGHT = np.float32([1, 2, 3])
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 90405214\n"


def model_of(signature, body, opset=17):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> graph {signature} {{ {body} }}'
    )


def adds(weight):
    """`y = x + w`, with the given initialiser."""
    model = model_of("(float[N, 3] x) => (float[N, 3] y)", "y = Add(x, w)")
    model.graph.initializer.append(weight)
    return model


def inline_model():
    return adds(numpy_helper.from_array(WEIGHT, "w"))


def external(name="w", **entries):
    tensor = TensorProto(
        name=name, data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL
    )
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return path


def weight_in(source):
    return braze.compile(source).run({"x": np.zeros((2, 3), np.float32)})["y"][1].tolist()


def refusal(source, **options):
    with pytest.raises(braze.Error) as caught:
        braze.compile(source, **options)
    return str(caught.value)


# Weights.

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64"]


@pytest.mark.parametrize("raw", [False, True], ids=["typed", "raw"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_weights_of_every_type_keep_their_values(dtype, raw):
    values = np.array([[0, 1, -1], [-128, 100, 7]]).astype(dtype)
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    model = model_of("() => (float[2, 3] y)", "y = Identity(w)")
    data = values.tobytes() if raw else values.flatten()
    model.graph.initializer.append(helper.make_tensor("w", element, [2, 3], data, raw=raw))
    np.testing.assert_array_equal(braze.compile(model).run({})["y"], values, strict=True)


def test_repeated_fields_may_be_packed_or_not():
    def field(number, payload):
        return bytes([number << 3 | 2, len(payload)]) + payload

    packed_dims = field(1, bytes([3]))
    unpacked_floats = b"".join(bytes([4 << 3 | 5]) + value.tobytes() for value in WEIGHT)
    header = TensorProto(name="w", data_type=TensorProto.FLOAT).SerializeToString()
    model = model_of("(float[N, 3] x) => (float[N, 3] y)", "y = Add(x, w)").SerializeToString()
    # Protobuf merges a second `graph` field into the first.
    assert weight_in(model + field(7, field(5, header + packed_dims + unpacked_floats))) == [
        1,
        2,
        3,
    ]


def test_an_initialiser_that_is_also_an_input_is_a_constant():
    model = inline_model()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [3]))
    assert weight_in(model) == [1, 2, 3]


def test_an_unused_initialiser_is_never_read():
    model = inline_model()
    model.graph.initializer.append(helper.make_tensor("labels", TensorProto.STRING, [1], [b"cat"]))
    assert weight_in(model) == [1, 2, 3]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, "float32[3] needs 12 bytes, but has 8"),
        ({"dims": [3], "float_data": [1, 2]}, "float32[3] needs 3 values, but has 2"),
        ({"dims": [2**40]}, f"float32[{2**40}] needs {2**40} values, but has 0"),
        ({"dims": [-3]}, "float32[-3] is not a possible shape"),
        ({"dims": [2**40, 2**40]}, f"float32[{2**40}, {2**40}] is not a possible shape"),
    ],
)
def test_weights_must_fill_their_shape(fields, cause):
    weight = TensorProto(name="w", data_type=TensorProto.FLOAT, **fields)
    assert refusal(adds(weight)) == f"Add 'y': initialiser 'w': {cause}"


# External data.


def test_external_data_may_be_unaligned_and_in_several_files(tmp_path):
    folder = tmp_path / "mes modèles"
    model = model_of("(float[N, 3] x) => (float[N, 3] y)", "y = Sum(x, v, w)")
    model.graph.initializer.append(external("v", location="v.bin", offset=5, length=12))
    model.graph.initializer.append(external("w", location="more/w.bin"))
    write(folder / "v.bin", bytes(5) + WEIGHT.tobytes() + bytes(2))
    write(folder / "more/w.bin", (WEIGHT * 10).tobytes())
    assert weight_in(write(folder / "model.onnx", model)) == [11, 22, 33]


def test_external_data_is_found_through_the_links_of_a_hub_cache(tmp_path):
    write(tmp_path / "blobs/1f", adds(external(location="model.onnx_data")))
    write(tmp_path / "blobs/2e", WEIGHT.tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1f")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2e")
    assert weight_in(snapshot / "model.onnx") == [1, 2, 3]


@pytest.mark.parametrize(
    ("location", "link", "target"),
    [
        ("w.bin", "w.bin", "../private/w.bin"),
        ("w.bin", "w.bin", "../model-2/w.bin"),
        ("data/w.bin", "data", "../private"),
        ("up/private/w.bin", "up", ".."),
    ],
)
def test_external_data_may_not_lie_outside_the_models_folder(tmp_path, location, link, target):
    for folder in ("private", "model-2"):
        write(tmp_path / folder / "w.bin", WEIGHT.tobytes())
    model = write(tmp_path / "model/model.onnx", adds(external(location=location)))
    (model.parent / link).symlink_to(target)
    assert refusal(model).endswith("w.bin, which is outside the model's folder")


def test_links_may_lead_to_the_models_folder_and_within_it(tmp_path):
    write(tmp_path / "real/model.onnx", adds(external(location="w.bin")))
    (tmp_path / "real/w.bin").symlink_to(write(tmp_path / "real/parts/1", WEIGHT.tobytes()))
    (tmp_path / "latest").symlink_to("real")
    assert weight_in(tmp_path / "latest/model.onnx") == [1, 2, 3]


def test_external_data_that_is_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "w.bin")
    model = write(tmp_path / "model.onnx", adds(external(location="w.bin")))
    assert refusal(model).endswith("this is not a regular file")


@pytest.mark.parametrize("is_external", [False, True], ids=["inline", "external"])
def test_a_file_that_is_rewritten_during_a_compile_gives_one_version_or_none(tmp_path, is_external):
    model = model_of("() => (float[N] y)", "y = Concat<axis = 0>(v, w)")
    for name in "vw":
        model.graph.initializer.append(numpy_helper.from_array(np.ones(2**20, np.float32), name))
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=is_external, location="w.bin")
    rewritten = tmp_path / "w.bin" if is_external else path
    ones = rewritten.read_bytes()
    twos = ones.replace(np.float32([1] * 64).tobytes(), np.float32([2] * 64).tobytes())

    def rewrite(contents, delay):
        time.sleep(delay)
        rewritten.write_bytes(contents)

    with ThreadPoolExecutor(1) as writer:
        for attempt in range(12):
            written = writer.submit(rewrite, [twos, ones][attempt % 2], attempt / 1000)
            with contextlib.suppress(braze.Error):
                y = braze.compile(path).run({})["y"]
                assert y.min() == y.max()
            written.result()
    assert braze.compile(path).run({})["y"].max() == 1


def test_external_data_may_have_a_length_of_0_and_a_checksum(tmp_path):
    write(tmp_path / "w.bin", WEIGHT.tobytes() + bytes(4))
    weight = external(location="./w.bin", length=0, checksum="0123")
    assert weight_in(write(tmp_path / "model.onnx", adds(weight))) == [1, 2, 3]


def test_a_model_in_the_working_folder_finds_its_external_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "poids é.bin", WEIGHT.tobytes())
    write(tmp_path / "modèle 1.onnx", adds(external(location="poids é.bin")))
    assert weight_in("modèle 1.onnx") == [1, 2, 3]


@pytest.mark.exhaustive
def test_external_data_may_be_over_2_gb(tmp_path):
    """The last row lies beyond 2^31 bytes in the artifact, and beyond 2^32 in a sparse file."""
    rows, width = 2**18 + 1, 1024
    table_bytes = rows * width * 4
    model = model_of(
        "(int64[N] i) => (float[N, M] y)", "s = Gather(v, i) t = Gather(w, i) y = Sub(s, t)"
    )
    with (tmp_path / "weights.bin").open("wb") as file:
        for name, offset, last in [("v", 0, 7), ("w", 2**32 + 1, 2)]:
            table = external(name, location="weights.bin", offset=offset, length=table_bytes)
            table.dims[:] = [rows, width]
            model.graph.initializer.append(table)
            file.seek(offset + table_bytes - 4)
            file.write(np.float32(last).tobytes())
    path, artifact = write(tmp_path / "model.onnx", model), tmp_path / "model.so"

    with subprocess.Popen([BUILD / "braze", "compile", path, "-o", artifact]) as compiler:
        _, status, usage = os.wait4(compiler.pid, 0)
    assert status == 0
    executable = braze.load(artifact)
    assert artifact.stat().st_size > 2**31
    artifact.unlink()
    assert executable.run({"i": np.int64([0, -1])})["y"][:, -1].tolist() == [0, 5]
    # The weights as read, and the artifact.
    assert usage.ru_maxrss * 1024 < 2.2 * (2 * table_bytes)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"offset": 0}, "its external data has no location"),
        ({"location": ""}, 'location "" is not a file name'),
        ({"location": "w.bin\0x"}, 'location "w.bin\\x00x" is not a file name'),
        ({"location": "w.bin", "Offset": 4}, 'the key "Offset", which is none of location, offset'),
    ],
)
def test_malformed_external_data_is_refused(tmp_path, entries, cause):
    write(tmp_path / "w.bin", bytes(4) + WEIGHT.tobytes())
    assert cause in refusal(write(tmp_path / "model.onnx", adds(external(**entries))))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent.bin"}, "No such file"),
        ({"location": "w.bin", "offset": 4}, "it has 12 bytes, and 12 are needed at offset 4"),
        ({"location": "w.bin", "offset": 2**64 - 1}, "the file is too short"),
        ({"location": "w.bin", "offset": -4}, "the offset '-4' is not a number of bytes"),
        ({"location": "w.bin", "length": 8}, "needs 12 bytes, but has 8"),
        ({"location": "pointer.bin"}, "Git LFS pointer"),
    ],
)
def test_missing_or_short_external_data_is_refused(tmp_path, entries, cause):
    write(tmp_path / "w.bin", WEIGHT.tobytes())
    write(tmp_path / "pointer.bin", LFS_POINTER)
    path = write(tmp_path / "model.onnx", adds(external(**entries)))
    message = refusal(path)
    assert message.startswith(f"{path}: ")
    assert f"initialiser 'w': external data '{entries['location']}': " in message
    assert cause in message


def test_an_external_location_cannot_leave_the_folder(tmp_path):
    outside = write(tmp_path / "w.bin", WEIGHT.tobytes())
    for location in (outside, "../w.bin", "a/../../w.bin"):
        path = write(tmp_path / "inner/model.onnx", adds(external(location=location)))
        assert "must be relative to the model's folder" in refusal(path)


def test_external_data_needs_a_path():
    assert "pass the file's path" in refusal(adds(external(location="w.bin")).SerializeToString())


# Dimensions.


def relu_of(shape):
    model = model_of("(float[N] x) => (float[N] y)", "y = Relu(x)")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))
    return model


def run_at(executable, *shape):
    return executable.run({"x": np.ones(shape, np.float32)})["y"].shape


@pytest.mark.parametrize("unknown", [None, -1, "?"])
def test_unnamed_dimensions_are_independent(unknown):
    assert run_at(braze.compile(relu_of([unknown, unknown])), 2, 5) == (2, 5)


def test_free_text_is_a_name_and_equal_text_is_one_size():
    executable = braze.compile(relu_of(["past + seq", "past + seq", "(seq // 2)"]))
    assert run_at(executable, 3, 3, 7) == (3, 3, 7)
    with pytest.raises(braze.Error, match=re.escape("past + seq")):
        run_at(executable, 3, 4, 7)


def test_dimensions_can_be_pinned_and_bounded():
    executable = braze.compile(relu_of(["batch", None]), dims={"batch": 2, "x.1": (1, 4)})
    assert run_at(executable, 2, 4) == (2, 4)
    for shape in [(3, 4), (2, 5), (2, 0)]:
        with pytest.raises(braze.Error, match="'x'"):
            run_at(executable, *shape)


def test_an_unknown_dimension_lists_the_known_ones():
    message = refusal(relu_of(["batch", None]), dims={"seq": 8})
    assert message == "there is no dimension 'seq': the model has 'batch', 'x.1'"


def test_an_input_needs_a_rank():
    assert refusal(relu_of(None)).startswith("input 'x': it has no declared shape")


def test_stale_shapes_of_values_and_outputs_are_ignored():
    model = model_of("(float[N] x) => (float[1, 9] y)", "t = Relu(x) y = Neg(t)")
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.INT8, [4]))
    assert run_at(braze.compile(model), 6) == (6,)


# Graphs.


def test_nodes_may_be_out_of_order():
    model = model_of("(float[N] x) => (float[N] y)", "y = Neg(t) t = Relu(x)")
    assert braze.compile(model).run({"x": np.float32([-1, 2])})["y"].tolist() == [0, -2]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("t = Add(x, y) y = Neg(t)", "Neg 'y': the graph has a cycle through 't'"),
        ("y = Add(x, ghost)", "Add 'y': input 'ghost' is never defined"),
        ("t = Neg(x)", "output 'y' is never defined"),
        ("y = Neg(x) y = Abs(x)", "Abs 'y': value 'y' is defined twice"),
        ("[flip] y = Transpose<perm = [1]>(x)", "Transpose 'flip': axis 1 is out of range"),
        (
            "a = Constant<value_floats = [1.0, 2.0]>() b = Concat<axis = 0>(a, a) y = Add(a, b)",
            "Add 'y': shapes [2] and [4] do not broadcast",
        ),
    ],
)
def test_a_malformed_graph_is_refused_with_its_file(tmp_path, body, cause):
    path = write(tmp_path / "model.onnx", model_of("(float[N] x) => (float[N] y)", body))
    assert refusal(path).startswith(f"{path}: {cause}")


def test_all_unsupported_operators_are_listed_before_other_faults():
    body = """
        [bad] a = Transpose<perm = [1]>(x)
        [first] b = StringSplit(a)
        [custom] c = com.example.Relu(b)
        [second] y = StringSplit(c)"""
    message = refusal(model_of("(float[N] x) => (float[N] y)", body))
    assert message.startswith(
        "unsupported operators: StringSplit ('first', 'second'), com.example.Relu ('custom');"
    )


def test_an_operator_set_from_the_future_is_refused():
    model = model_of("(float[N] x) => (float[N] y)", "y = Relu(x)", opset=99)
    assert "operator set 99 is not supported" in refusal(model)


# Files that are not models.


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (b"PK\x03\x04" + bytes(60), "it looks like a zip archive"),
        ((8).to_bytes(8, "little") + b'{"a":{}}', "it looks like a safetensors file"),
        (b"<!DOCTYPE html><p>Not found</p>", "it looks like a web page"),
        (b"hello, world\n", "this is not an ONNX model"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, content, cause):
    path = write(tmp_path / "model.onnx", content)
    assert re.fullmatch(f"{re.escape(str(path))}: .*{cause}.*", refusal(path))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    assert refusal(tmp_path / "absent.onnx").startswith(f"{tmp_path}/absent.onnx: cannot read")
    assert refusal(tmp_path) == f"{tmp_path}: this is a folder, not a file"


def test_a_model_cut_anywhere_is_called_truncated():
    whole = inline_model().SerializeToString()
    for length in range(1, len(whole)):
        assert "truncated" in refusal(whole[:length]), length
