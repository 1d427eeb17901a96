"""The Python package: compiling, running on every kind of array, saving and loading."""

import gc
import pickle
import re
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_array_equal
from tiny_models import X, model, refuses, twice_and_square

import braze


@pytest.fixture(scope="module")
def executable():
    return braze.compile(twice_and_square())


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_compiles_a_path_bytes_or_a_proto(tmp_path):
    proto, path = twice_and_square(), tmp_path / "model.onnx"
    onnx.save(proto, path)
    for source in (proto, path, str(path), path.read_bytes(), memoryview(path.read_bytes())):
        assert_array_equal(braze.compile(source).run({"x": X})["square"], X * X)


def test_refuses_what_it_cannot_compile(tmp_path):
    with refuses(
        "expected a path, bytes, an onnx.ModelProto, an ExportedProgram, a Graph or a traced "
        "function, got int"
    ):
        braze.compile(3)
    with refuses("absent.onnx"):
        braze.compile(tmp_path / "absent.onnx")
    with refuses("z80"):
        braze.compile(twice_and_square(), target="z80")


def test_describes_itself(executable):
    assert executable.inputs == (braze.TensorSpec("x", "float32", ("rows", 4)),)
    assert [output.name for output in executable.outputs] == ["twice", "square"]
    assert executable.op_count == 2
    assert len(executable.kernels) == 1
    assert len(executable.kernels[0].nodes) == 2
    assert "(x: float32[rows, 4]) -> (twice: " in repr(executable)


def test_dims_pin_or_bound_a_dimension():
    assert braze.compile(twice_and_square(), dims={"rows": 6}).inputs[0].shape == (6, 4)
    with refuses("rows must be from 0 to 5"):
        braze.compile(twice_and_square(), dims={"rows": (None, 5)}).run({"x": X})


@pytest.mark.parametrize("dim", [-1, (5, 2), (1, 2, 3), "8", 1.5, 2**63])
def test_refuses_a_malformed_dim(dim):
    with refuses("dimension 'rows': expected a size or (min, max)"):
        braze.compile(twice_and_square(), dims={"rows": dim})


def test_outputs_are_new_aligned_arrays_in_graph_order():
    executable = braze.compile(twice_and_square())
    outputs = executable.run({"x": X})
    executable.run({"x": -X})
    del executable
    gc.collect()
    assert list(outputs) == ["twice", "square"]
    assert_array_equal(outputs["twice"], X + X, strict=True)
    for array in outputs.values():
        assert array.flags.writeable and array.flags.c_contiguous and array.ctypes.data % 64 == 0


@pytest.mark.parametrize("wrap", [lambda x: x, OnlyDLPack], ids=["numpy", "dlpack"])
@pytest.mark.parametrize(
    "x",
    [
        pytest.param(X, id="dense"),
        pytest.param(X[:0], id="empty"),
        pytest.param(X[1::2], id="strided"),
        pytest.param(X[::-1, ::-1], id="reversed"),
        pytest.param(np.asfortranarray(X), id="column-major"),
        pytest.param(np.broadcast_to(X[1], (3, 4)), id="broadcast"),
        pytest.param(np.frombuffer(X.tobytes(), np.float32).reshape(6, 4), id="read-only"),
    ],
)
def test_takes_any_layout(executable, x, wrap):
    assert_array_equal(executable.run({"x": wrap(x)})["square"], x * x, strict=True)


def test_takes_byte_swapped_and_unaligned_arrays(executable):
    unaligned = np.frombuffer(b"?" + X.tobytes(), np.float32, offset=1).reshape(6, 4)
    for x in (X.astype(">f4"), unaligned):
        assert_array_equal(executable.run({"x": x})["square"], X * X, strict=True)


def test_takes_any_mapping_and_numpy_scalars():
    executable = braze.compile(twice_and_square(shape=""))
    outputs = executable.run(MappingProxyType({"x": np.float32(3)}))
    assert_array_equal(outputs["square"], np.array(9, np.float32), strict=True)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("double", np.float64), ("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)]
    + [(f"{sign}int{bits}",) * 2 for sign in ("", "u") for bits in (8, 16, 32, 64)],
)
def test_every_number_type_goes_in_and_comes_out(name, dtype):
    x = X.astype(dtype)[::2]
    outputs = braze.compile(twice_and_square(name)).run({"x": x})
    assert_array_equal(outputs["twice"], x + x, strict=True)


def test_booleans_go_in_and_come_out():
    executable = braze.compile(model("(bool[n] x) => (bool[n] y) { y = Not(x) }"))
    x = np.array([True, False, False])
    for given in (x, OnlyDLPack(x)):
        assert_array_equal(executable.run({"x": given})["y"], ~x, strict=True)


def test_a_bfloat16_output_names_the_package_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with refuses("pip install ml_dtypes"):
        braze.compile(twice_and_square("bfloat16")).run({"x": X.astype(ml_dtypes.bfloat16)})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "missing input 'x' (float32[rows, 4])"),
        ({"y": X}, "unknown input 'y': the model takes 'x'"),
        ({"x": X.astype(float)}, "input 'x': expected float32[rows, 4], got float64[6, 4]"),
        ({"x": X.ravel()}, "got float32[24]: the rank must be 2"),
        ({"x": X.T}, "got float32[4, 6]: axis 1 must be 4"),
        ({"x": np.zeros((1,) * 17)}, "expected at most 16 axes, got 17"),
        ({"x": X.astype(np.complex64)}, "got complex64"),
        ({"x": OnlyDLPack(X.astype(np.complex64))}, "got DLPack type 5 of 64 bits"),
        ({"x": X.tolist()}, "expected a NumPy array or a DLPack tensor in host memory, got list"),
        ({"x": None}, "got NoneType"),
        ({0: X}, "expected an input's name to be a str, got int"),
        ([X], "expected a dict of inputs by name, got list"),
    ],
)
def test_a_wrong_input_says_what_was_expected_and_what_came(executable, inputs, message):
    with refuses(message):
        executable.run(inputs)


def test_a_run_keeps_no_reference_to_its_inputs(executable):
    x = X.copy()
    before = sys.getrefcount(x)
    executable.run({"x": x})
    executable.run({"x": OnlyDLPack(x)})
    assert sys.getrefcount(x) == before


def test_many_threads_may_run_one_executable(executable):
    inputs = [np.full((5000 + n, 4), n, np.float32) for n in range(64)]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda x: executable.run({"x": x})["twice"], inputs)
    for x, twice in zip(inputs, results, strict=True):
        assert_array_equal(twice, x + x)


def test_the_thread_count_can_be_set_and_restored():
    default = braze.get_num_threads()
    braze.set_num_threads(default + 3)
    assert braze.get_num_threads() == default + 3
    braze.set_num_threads(0)
    assert braze.get_num_threads() == default


def test_survives_saving_loading_and_pickling(executable, tmp_path):
    path = tmp_path / "model.so"
    executable.save(path)
    braze.load(path).save(path)
    pickled = pickle.loads(pickle.dumps(executable))
    for copy in (braze.load(str(path)), braze.load(path.read_bytes()), pickled):
        assert_array_equal(copy.run({"x": X})["square"], X * X)
    assert pickled.kernels == executable.kernels
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_save_leaves_the_old_file_whole(executable, tmp_path):
    path = tmp_path / "model.so"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with refuses("model.so: cannot write: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            executable.save(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_loading_names_the_file_that_it_refuses(tmp_path):
    onnx.save(twice_and_square(), tmp_path / "model.onnx")
    with refuses("model.onnx: not a braze artifact"):
        braze.load(tmp_path / "model.onnx")
    with refuses("caf\\xe9.so: cannot open the file"):
        braze.load(tmp_path / "caf\udce9.so")


def test_check_compares_every_output():
    report = braze.check(twice_and_square(), {"x": X[::2]})
    assert report
    assert [(output.name, output.error) for output in report.outputs] == [
        ("twice", 0),
        ("square", 0),
    ]
    assert report.first_difference is None


def test_the_command_line_is_in_the_package():
    assert braze.__version__ in output_of(sys.executable, "-m", "braze", "--version")


def exports(library):
    return output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()


def test_the_extension_hides_its_llvm():
    assert exports(braze._native.__file__) == ["PyInit__native"]


def test_the_runtime_library_is_its_header_and_needs_only_the_system():
    library = braze.library_dir() / "libbraze_rt.so"
    header = (braze.include_dir() / "braze/runtime.h").read_text()
    assert sorted(exports(library)) == sorted(re.findall(r"BRAZE_API [^(\n]*(braze_\w+)\(", header))
    needed = re.findall(r"NEEDED.*\[lib(.*)\.so", output_of("readelf", "--dynamic", library))
    assert set(needed) <= {"c", "m", "gcc_s", "stdc++"}
    assert b"N4llvm" not in library.read_bytes()


def test_shares_a_process_with_pytorch_and_its_threads_only_through_torch_compile(tmp_path):
    onnx.save(twice_and_square("bfloat16"), tmp_path / "model.onnx")
    script = """
import os, pathlib, sys, braze
executable = braze.compile(sys.argv[1])
braze.set_num_threads(2)

import torch
weight = torch.nn.Parameter(torch.randn(4, 500_000, dtype=torch.bfloat16))
expected = (weight + weight).T.float().detach().numpy()
def is_right():
    return (executable.run({"x": weight.T})["twice"].astype("float32") == expected).all()

def has_own_threads():
    names = pathlib.Path("/proc/self/task").glob("*/comm")
    return any(name.read_text() == "braze-worker\\n" for name in names)

torch.set_num_threads(2)
doubled = torch.compile(lambda x: x + x, backend="braze", options={"strict": True})
assert torch.equal(doubled(weight.detach()), weight + weight)
assert not has_own_threads()
assert is_right()
assert has_own_threads()
if os.fork() == 0:
    os._exit(0 if is_right() else 1)
print(os.wait()[1])
"""
    assert output_of(sys.executable, "-c", script, tmp_path / "model.onnx") == "0\n"


def test_a_lazily_negated_tensor_keeps_its_sign():
    x = torch.tensor([1j, 2j]).conj().imag
    twice = braze.compile(twice_and_square(shape="[rows]")).run({"x": x})["twice"]
    assert_array_equal(twice, [-2, -4])
    assert_array_equal(braze.trace(lambda x: x + x)(x), [-2, -4])


def freed(tensor):
    tensor.untyped_storage().resize_(0)
    return tensor


WITHOUT_MEMORY = {
    "MaskedTensor": lambda x: torch.masked.masked_tensor(x, x > 0),
    "FakeTensor": lambda x: torch._subclasses.FakeTensorMode().from_tensor(x),
    "meta device": lambda x: x.to("meta"),
    "sparse": lambda x: x.to_sparse(),
    "has 0 of the 96 bytes": freed,
    "has 0 of the 80 bytes": lambda x: freed(x[1::3]),
    "no storage": lambda x: torch._efficientzerotensor(2, 4),
}


@pytest.mark.filterwarnings("ignore:.*MaskedTensors")
@pytest.mark.parametrize("cause", WITHOUT_MEMORY)
def test_a_tensor_with_no_memory_is_refused(executable, cause):
    x = WITHOUT_MEMORY[cause](torch.tensor(X))
    for call in (
        lambda: executable.run({"x": x}),
        lambda: braze.check(twice_and_square(), {"x": x}),
        lambda: braze.trace(lambda x: x + 1)(x),
    ):
        with pytest.raises(braze.Error, match=f"input 'x' has no memory .*{cause}"):
            call()


def test_a_tensor_inside_vmap_is_refused(executable):
    with refuses("input 'x' has no memory"):
        torch.vmap(lambda x: executable.run({"x": x}))(torch.zeros(2, 6, 4))


def test_a_dlpack_tensor_with_no_memory_is_refused(executable):
    with refuses("input 'x' has no memory"):
        executable.run({"x": OnlyDLPack(freed(torch.tensor(X)))})


def test_compiling_leaves_signal_handlers_alone():
    received = []
    previous = signal.signal(signal.SIGUSR1, lambda number, frame: received.append(number))
    try:
        braze.compile(twice_and_square())
        signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert received == [signal.SIGUSR1]
