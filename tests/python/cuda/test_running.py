"""Running CUDA artifacts from Python, on the emulator, whose streams run only when waited for."""

import gc
import pickle
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cuda_emulator as emulator
import numpy as np
import onnxruntime
import pytest
import torch
from cuda_emulator import CardArray, counts, new_stream, read, tensor_in
from minilm import random_tokens
from numpy.testing import assert_array_equal
from tiny_models import X, model, refuses, twice_and_square

import braze

pytestmark = pytest.mark.usefixtures("emulated_card")


@pytest.fixture(scope="module")
def executable(emulated_cuda):
    return braze.compile(twice_and_square(), target="cuda:sm_90")


@pytest.fixture
def lookup():
    graph = "(float[5] table, int64[n] ids) => (float[n] y) { y = Gather(table, ids) }"
    return braze.compile(model(graph), target="cuda")


def lookup_inputs(*ids):
    return {"table": CardArray(X.ravel()[:5]), "ids": CardArray(np.array(ids))}


def outputs_like(x):
    return {"square": CardArray(np.zeros_like(x)), "twice": CardArray(np.zeros_like(x))}


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def test_host_arrays_are_copied_to_the_card_and_back(executable):
    assert_array_equal(executable.run({"x": X[::2]})["square"], X[::2] ** 2, strict=True)
    assert counts().launches == 1


def test_device_tensors_are_neither_copied_nor_waited_for(executable):
    x = CardArray(X)
    executable.run({"x": x})
    before = counts()
    outputs = executable.run({"x": x})
    assert counts().bytes_uploaded == before.bytes_uploaded
    assert counts().synchronizations == before.synchronizations
    assert list(outputs) == ["twice", "square"]
    assert isinstance(outputs["twice"], braze.DeviceArray)
    assert repr(outputs["twice"]) == "<braze.DeviceArray float32[6, 4] on cuda:0>"
    assert_array_equal(read(outputs["square"]), X * X, strict=True)


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda x: x[:0], id="empty"),
        pytest.param(lambda x: x[::2][:1], id="one-strided-row"),
        pytest.param(lambda x: x.ravel()[1:9].reshape(2, 4), id="misaligned"),
        pytest.param(read_only, id="read-only"),
    ],
)
def test_takes_any_dense_tensor(executable, view):
    square = executable.run({"x": CardArray(X, view=view)})["square"]
    assert_array_equal(read(square), view(X) ** 2, strict=True)


def test_takes_a_producer_from_before_dlpack_1(executable):
    class OldArray(CardArray):
        def __dlpack__(self, stream):
            return super().__dlpack__(stream=stream)

    assert_array_equal(read(executable.run({"x": OldArray(X)})["twice"]), X + X)


def test_an_output_feeds_a_run_on_another_stream(executable):
    twice = executable.run({"x": CardArray(X)}, stream=new_stream())["twice"]
    stream = new_stream()
    square = executable.run({"x": twice}, stream=stream)["square"]
    del twice
    assert_array_equal(read(square, stream), 4 * X * X)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda handle: handle,
        lambda handle: SimpleNamespace(cuda_stream=handle),
        lambda handle: SimpleNamespace(__cuda_stream__=lambda: (0, handle)),
    ],
    ids=["int", "cuda_stream", "__cuda_stream__"],
)
def test_runs_on_the_given_stream_after_the_producer(executable, wrap):
    stream, x = new_stream(), CardArray(X, stream=new_stream())
    twice = executable.run({"x": x}, stream=wrap(stream))["twice"]
    assert x.streams_told == [stream]
    before = counts().synchronizations
    twice.__dlpack__(stream=stream)
    assert counts().synchronizations == before
    assert_array_equal(read(twice, stream), X + X)


@pytest.mark.parametrize("stream", [None, 0, 1])
def test_dlpack_knows_the_default_stream_as_1(executable, stream):
    x = CardArray(X, stream=new_stream())
    assert_array_equal(read(executable.run({"x": x}, stream=stream)["twice"], 1), X + X)
    assert x.streams_told == [1]


def test_an_export_to_another_stream_waits_unless_told_not_to(executable):
    twice = executable.run({"x": CardArray(X)}, stream=new_stream())["twice"]
    before = counts().synchronizations
    twice.__dlpack__(stream=-1)
    assert counts().synchronizations == before
    assert_array_equal(read(twice, new_stream()), X + X)


def test_an_output_lives_until_its_last_capsule_is_gone(executable):
    x = CardArray(X)
    executable.run({"x": x})
    before = counts().live_bytes
    capsule = executable.run({"x": x})["twice"].__dlpack__()
    assert counts().live_bytes == before + X.nbytes
    result = np.empty_like(X)
    emulator.copy_to_host(result.ctypes.data, tensor_in(capsule).data, X.nbytes, 0)
    assert_array_equal(result, X + X)
    del capsule
    assert counts().live_bytes == before


def test_an_output_outlives_its_executable_and_keeps_its_stream():
    executable = braze.compile(twice_and_square(), target="cuda")
    stream = SimpleNamespace(cuda_stream=new_stream())
    references = sys.getrefcount(stream)
    twice = executable.run({"x": CardArray(X)}, stream=stream)["twice"]
    executable.synchronize()
    del executable
    gc.collect()
    assert sys.getrefcount(stream) == references + 1
    assert_array_equal(read(twice), X + X)


def test_an_output_is_never_copied_on_export(executable):
    twice = executable.run({"x": CardArray(X)})["twice"]
    twice.__dlpack__(max_version=(1, 0), dl_device=(2, 0), copy=False)
    for request in ({"copy": True}, {"dl_device": (1, 0)}):
        with pytest.raises(BufferError):
            twice.__dlpack__(**request)


def test_a_steady_run_into_given_outputs_neither_allocates_nor_waits(executable):
    inputs, out = {"x": CardArray(X)}, outputs_like(X)
    executable.run(inputs, out=out)
    before = counts()
    results = executable.run(inputs, out=out)
    assert counts().allocations == before.allocations
    assert counts().synchronizations == before.synchronizations
    assert list(results.items()) == [("twice", out["twice"]), ("square", out["square"])]
    assert_array_equal(out["square"].read(), X * X)


def test_a_repeated_run_is_replayed_as_a_graph(executable):
    x, out = CardArray(X), outputs_like(X)
    for step in range(5):
        x.write(X + step)
        executable.run({"x": x}, out=out, graph=True)
        assert_array_equal(out["twice"].read(), 2 * (X + step))
    assert (counts().launches, counts().graph_launches) == (2, 4)


def test_synchronize_waits_for_every_stream_and_thread(executable):
    def run(step):
        out = outputs_like(X)
        executable.run({"x": CardArray(X + step)}, out=out, stream=new_stream())
        return out["twice"]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, range(8)))
    executable.synchronize()
    for step, twice in enumerate(results):
        assert_array_equal(twice.read(), 2 * (X + step))


def test_a_run_raises_its_own_fault(lookup):
    with refuses("index 77 is out of range"):
        lookup.run(lookup_inputs(1, 77))
    assert read(lookup.run(lookup_inputs(4, 0))["y"]).tolist() == [4, 0]


def test_a_queued_run_holds_its_tensors_until_it_ends(executable):
    x = CardArray(X)
    watched = weakref.ref(x)
    executable.run({"x": x}, stream=new_stream())
    del x
    assert watched() is not None
    executable.synchronize()
    assert watched() is None


def test_synchronize_raises_a_pending_fault_once(lookup):
    lookup.run(lookup_inputs(1, 77), stream=new_stream(), wait_for_faults=False)
    good = lookup.run(lookup_inputs(4, 0))["y"]
    with refuses("index 77 is out of range"):
        lookup.synchronize()
    lookup.synchronize()
    assert read(good).tolist() == [4, 0]


def test_a_run_on_host_arrays_raises_its_own_fault(lookup):
    with refuses("index 77 is out of range"):
        lookup.run({"table": X.ravel()[:5], "ids": np.array([77])})


def test_runs_on_the_card_that_holds_the_tensors():
    emulator.library().braze_emulator_set_cards(2)
    executable = braze.compile(twice_and_square(), target="cuda:sm_90")
    twice = executable.run({"x": CardArray(X, card=1)})["twice"]
    assert twice.__dlpack_device__() == (2, 1)
    assert_array_equal(read(twice), X + X)
    with refuses("input 'x' is on cuda:1 and output 'square' is on cuda:0"):
        executable.run({"x": CardArray(X, card=1)}, out=outputs_like(X))


def test_refuses_tensors_on_the_host_and_a_card_together(lookup):
    with refuses("one device, but input 'table' is on cuda:0 and input 'ids' is on the host"):
        lookup.run(lookup_inputs(0) | {"ids": np.array([0])})


def test_refuses_wrong_device_inputs(executable):
    with refuses("must be dense and row-major, but its shape is [3, 4] and its strides are [8, 1]"):
        executable.run({"x": CardArray(X, view=lambda x: x[::2])})
    with refuses("input 'x': expected float32[rows, 4], got float64[6, 4]"):
        executable.run({"x": CardArray(X.astype(float))})
    with refuses("got DLPack type 5 of 64 bits"):
        executable.run({"x": CardArray(X.astype(np.complex64))})
    with refuses("input 'x': cannot take it by DLPack"):
        executable.run({"x": CardArray(X.astype(">f4"))})
    with refuses("expected a dict of inputs by name, got list"):
        executable.run([CardArray(X)])
    assert counts().launches == 0


def test_a_cache_is_updated_in_place_on_the_card():
    graph = """(float[n, 4] cache, int64[1, 1] at, float[1, 4] row)
        => (float[n, 4] y, float[1, 4] z) { y = ScatterND(cache, at, row) z = Neg(row) }"""
    executable, cache = braze.compile(model(graph), target="cuda"), CardArray(np.zeros_like(X))

    def write(at):
        inputs = {"cache": cache, "at": CardArray(np.array([[at]])), "row": CardArray(X[1:2])}
        return executable.run(inputs, out={"y": cache})

    assert_array_equal(read(write(2)["z"]), -X[1:2])
    with refuses("index 6"):
        write(6)
    assert_array_equal(cache.read(), X[1] * (np.arange(6) == 2)[:, None])


def test_an_output_of_a_computed_size_is_allocated_on_the_card():
    graph = "(float[m, n] x) => (int64[2, k] y) { y = NonZero(x) }"
    executable = braze.compile(model(graph), target="cuda")
    for x in (X * (X.mean() < X), X[:1]):
        assert_array_equal(read(executable.run({"x": CardArray(x)})["y"]), np.nonzero(x))
        assert_array_equal(executable.run({"x": x})["y"], np.nonzero(x))


def test_refuses_wrong_outputs(executable):
    inputs, out = {"x": CardArray(X)}, outputs_like(X)
    for wrong, message in [
        (out | {"cube": out["twice"]}, "unknown output 'cube'"),
        (out | {"twice": CardArray(X[:2])}, "got float32[2, 4]: axis 0 must be 6"),
        (out | {"twice": CardArray(X.T, view=np.transpose)}, "output 'twice': a tensor in CUDA"),
        (out | {"twice": CardArray(X, view=read_only)}, "output 'twice': expected a writable"),
        (out | {"twice": out["square"]}, "overlaps"),
        (out | {"twice": X.copy()}, "output 'twice' is on the host"),
        (list(out.values()), "expected a dict of outputs by name, got list"),
    ]:
        with refuses(message):
            executable.run(inputs, out=wrong)
    assert counts().launches == 0


@pytest.mark.parametrize("stream", ["main", -1, 2**64, True, SimpleNamespace(cuda_stream=1.5)])
def test_refuses_what_is_not_a_stream(executable, stream):
    with refuses("expected a stream's handle, or an object with cuda_stream or __cuda_stream__"):
        executable.run({"x": CardArray(X)}, stream=stream)


@pytest.mark.parametrize("option", [{"stream": 0}, {"graph": True}])
def test_the_options_need_a_cuda_model_and_device_tensors(executable, option):
    with refuses("stream and graph need tensors in CUDA memory"):
        executable.run({"x": X}, **option)
    with refuses("stream and graph need a model for CUDA"):
        braze.compile(twice_and_square()).run({"x": X}, **option)


def test_a_cpu_model_refuses_device_tensors_and_has_nothing_to_wait_for():
    class AnyStream(CardArray):
        def __dlpack__(self, stream=1):
            return super().__dlpack__(stream=stream)

    executable = braze.compile(twice_and_square())
    with refuses("input 'x' is on cuda:0, where only the run of a model compiled for CUDA can"):
        executable.run({"x": AnyStream(X)})
    before = counts().synchronizations
    executable.synchronize()
    assert counts().synchronizations == before


def test_a_full_card_is_an_error_that_leaks_nothing(executable):
    x = CardArray(X)
    executable.run({"x": x})
    before = counts().live_bytes
    emulator.library().braze_emulator_set_memory_limit(emulator.c_int64(before + X.nbytes))
    with pytest.raises(braze.Error, match="memory"):
        executable.run({"x": x})
    assert counts().live_bytes == before


def test_survives_pickling_with_runs_pending(executable):
    executable.run({"x": CardArray(X)}, stream=new_stream())
    copy = pickle.loads(pickle.dumps(executable))
    assert copy.target == "cuda:sm_90"
    assert_array_equal(read(copy.run({"x": CardArray(X)})["twice"]), X + X)


@pytest.mark.usefixtures("emulated_torch")
def test_torch_tensors_run_on_its_current_stream(executable):
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        x = torch.from_numpy(X).requires_grad_().cuda()
        twice = executable.run({"x": x})["twice"]
    before = counts().synchronizations
    twice.__dlpack__(stream=side.cuda_stream)
    assert counts().synchronizations == before
    assert_array_equal(torch.from_dlpack(twice), X + X)


@pytest.mark.usefixtures("emulated_torch")
def test_torch_orders_its_tensors_before_a_run_on_another_stream(executable):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.from_numpy(X).requires_grad_().cuda()
        twice = executable.run({"x": x}, stream=0)["twice"]
    assert_array_equal(torch.from_dlpack(twice), X + X)


@pytest.mark.usefixtures("emulated_torch")
def test_a_torch_tensor_may_be_freed_while_its_run_is_queued_on_another_stream(executable):
    side = torch.cuda.Stream()
    twice = executable.run({"x": torch.from_numpy(X).cuda()}, stream=side)["twice"]
    gc.collect()
    emulator.call("cuStreamSynchronize", None)
    assert_array_equal(read(twice, side.cuda_stream), X + X)


def test_tf32_is_used_only_on_request():
    product = model(
        "(float[m, 256] a, float[256, 256] b) => (float[m, 256] y) { y = MatMul(a, b) }"
    )
    inputs = {"a": np.full((256, 256), 1 + 2**-15, np.float32), "b": np.eye(256, dtype=np.float32)}
    exact = braze.compile(product, target="cuda").run(inputs)["y"]
    rounded = braze.compile(product, target="cuda", allow_tf32=True).run(inputs)["y"]
    assert_array_equal(exact, inputs["a"])
    assert_array_equal(rounded, np.ones_like(exact))


def test_minilm_matches_onnxruntime(minilm_file):
    executable = braze.compile(minilm_file, target="cuda:sm_90")
    feed = random_tokens(2, 13)
    (expected,) = onnxruntime.InferenceSession(minilm_file).run(None, feed)
    (result,) = executable.run({name: CardArray(x) for name, x in feed.items()}).values()
    tolerance = 1e-4 * np.abs(expected).max()
    np.testing.assert_allclose(read(result), expected, rtol=0, atol=tolerance, strict=True)
    assert counts().products > 0
