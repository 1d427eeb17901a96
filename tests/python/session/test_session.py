"""`InferenceSession`, asked what onnxruntime's class is asked, and held to its answers."""

import gc
import inspect
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from comparison import assert_close
from graphs import normal
from onnx_nodes import from_text
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

import braze

X = normal(3, 4)


def model(signature, body, opset=18):
    return from_text(signature, body, opset).SerializeToString()


PAIR = model("(float[n, 4] x) => (float[n, 4] y, float[n, 4] z)", "y = Neg(x) z = Abs(x)")
WEIGHTED = model("(float[n, 4] x) => (float[n, 4] y) <float[4] w = {1, 2, 3, 4}>", "y = Add(x, w)")


def both(source, *arguments, **options):
    return [runtime.InferenceSession(source, *arguments, **options) for runtime in (braze, ort)]


def agree(source, *feeds):
    ours, theirs = both(source)
    for feed in feeds:
        assert_close(ours.run(None, feed), theirs.run(None, feed), of_largest=1e-6)
    return ours


def ports(session):
    kinds = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    return [[(port.name, port.type, port.shape) for port in kind] for kind in kinds]


def test_it_has_the_parameters_of_onnxruntimes_methods():
    def parameters(kind, method):
        return list(inspect.signature(getattr(kind, method)).parameters)

    for kind in ("InferenceSession", "IOBinding"):
        ours, theirs = getattr(braze, kind), getattr(ort, kind)
        for method in (name for name in dir(ours) if name == "__init__" or name[0] != "_"):
            assert parameters(ours, method) == parameters(theirs, method), method


@pytest.mark.parametrize("names", [None, [], ["z"], ("z", "y"), ["y", "y"]])
def test_outputs_come_as_they_are_named(names):
    ours, theirs = both(PAIR)
    got = ours.run(names, {"x": X})
    assert isinstance(got, list) and all(y.flags.writeable for y in got)
    assert_close(got, theirs.run(names, {"x": X}))


def test_a_model_may_be_a_path_of_any_name(tmp_path):
    (tmp_path / "model.json").write_bytes(PAIR)
    for source in (tmp_path / "model.json", str(tmp_path / "model.json")):
        assert agree(source, {"x": X})._model_path == str(source)


def test_inputs_may_be_lists_views_and_ortvalues():
    values = [
        X.tolist(),
        list(X),
        [[1, 2, 3, 4]],
        X[::-1],
        np.asfortranarray(X),
        np.zeros((0, 4), "f"),
    ]
    agree(
        PAIR,
        *({"x": x} for x in values),
        {"x": ort.OrtValue.ortvalue_from_numpy(X), "unused": None},
    )


def test_a_declared_scalar_takes_numbers_and_any_rank():
    source = model("(int64 k) => (int64 y)", "y = Neg(k)")
    session = agree(
        source, *({"k": k} for k in (np.array(3), [3], np.ones((2, 2), int), np.array(4)))
    )
    for number in (3, np.int64(3)):
        assert_close(session.run(None, {"k": number}), [np.array(-3)])


def test_ports_and_metadata_read_as_in_onnxruntime():
    proto = from_text(
        "(float[b, ?, 3] x, bool[] m, double[2] w, int64[-1] i) => (float[b, wide, 3] y, "
        "int64[count] s, double[?] v, bool[] k, float[] a) <double[2] w = {1, 2}>",
        "y = Neg(x) s = Shape(x) v = Abs(w) k = Not(m) a = Abs(x)",
    )
    proto.graph.input[1].type.tensor_type.shape.dim.add().dim_param = "b"
    proto.producer_name, proto.doc_string, proto.graph.doc_string = "maker", "déjà", "inner"
    proto.domain, proto.model_version = "example", 7
    onnx.helper.set_model_props(proto, {"character": "a\nb", "empty": ""})
    ours, theirs = both(proto.SerializeToString())
    assert ports(ours) == ports(theirs)
    assert str(ours.get_inputs()[0]) == str(theirs.get_inputs()[0])
    for name in ours.get_modelmeta()._fields:
        assert getattr(ours.get_modelmeta(), name) == getattr(theirs.get_modelmeta(), name)


class TestWhatNeedsAnotherCompile:
    def test_axes_that_share_a_name_may_differ(self):
        source = model(
            "(float[n, 4] a, float[n, 4] b) => (float[?, 4] y)", "y = Concat<axis=0>(a, b)"
        )
        agree(
            source,
            *({"a": normal(m, 4), "b": normal(n, 4)} for m, n in ((2, 2), (3, 1), (0, 5), (4, 4))),
        )

    def test_one_of_them_may_then_broadcast(self):
        source = model("(float[n, n] a, float[n, n] b) => (float[n, n] y)", "y = Add(a, b)")
        session = agree(source, {"a": X, "b": X[:1]}, {"a": X[:, :1], "b": X})
        with pytest.raises(ort_errors.InvalidArgument, match="Add"):
            session.run(None, {"a": X, "b": X[:2]})

    def test_a_name_may_be_wrong_at_every_size(self):
        source = model(
            """(float[n] a, float[n] b) => (float[?] y)
            <float[1] one = {1}, float[3] three = {1, 2, 3}>""",
            """p = MatMul(a, three) c = Concat<axis=0>(one, one) q = MatMul(b, c)
            r = Add(p, q) y = Mul(r, one)""",
        )
        agree(source, {"a": normal(3), "b": normal(2)})

    def test_a_rank_may_be_open(self):
        agree(
            model("(float[] x) => (float[] y)", "y = Softmax(x)"), {"x": X}, {"x": X[0]}, {"x": X.T}
        )

    def test_a_default_may_be_replaced(self):
        source = model(
            "(float[n, 4] x, float[4] w) => (float[n, 4] y) <float[4] w = {1, 2, 3, 4}>",
            "y = Add(x, w)",
        )
        agree(source, {"x": X}, {"x": X, "w": X[0]}, {"x": X, "w": X[1]}, {"x": X})

    def test_only_the_inputs_that_decide_a_rank_are_compiled_in(self, cache):
        source = model(
            "(float[m, n] x, int64[k] axes) => (float[] y)", "y = ReduceSum<keepdims=0>(x, axes)"
        )
        feeds = [
            {"x": normal(size, 5), "axes": axes} for size in (2, 3, 9) for axes in ([0], [1, 0])
        ]
        agree(source, *feeds)
        assert len(list(cache.glob("*.artifact"))) == 2

    def test_a_file_that_was_deleted_still_serves_and_one_that_was_rewritten_is_named(
        self, tmp_path
    ):
        file, feed = tmp_path / "model.onnx", {"k": np.ones(2, int)}
        file.write_bytes(model("(int64 k) => (int64 y)", "y = Neg(k)"))
        session = braze.InferenceSession(file)
        file.unlink()
        assert session.run(None, feed)[0].tolist() == [-1, -1]
        file.write_bytes(model("(int64 k) => (int64 y)", "y = Abs(k)"))
        assert session.run(None, {"k": [[1]]})[0].tolist() == [[-1]]
        session = braze.InferenceSession(file)
        os.utime(file, (0, 0))
        with pytest.raises(braze.Error, match=r"model\.onnx: the file has changed"):
            session.run(None, feed)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.run(None, {}), "missing input 'x'"),
        (lambda s: s.run(None, {"x": X, "q": X}), "unknown input 'q'"),
        (lambda s: s.run(None, {"x": X.astype("d")}), "input 'x': expected float32"),
        (lambda s: s.run(None, {"x": X[0]}), "the rank must be 2"),
        (lambda s: s.run(None, {"x": X[:, :2]}), "axis 1 must be 4"),
        (lambda s: s.run(None, {"x": [["a"]]}), "input 'x': cannot be a tensor of float"),
        (lambda s: s.run(None, {"x": range(3)}), "input 'x': expected an array or a list"),
        (lambda s: s.run(["q"], {"x": X}), "unknown output 'q'"),
        (lambda s: s.run("y", {"x": X}), "must be a list"),
        (lambda s: s.io_binding().bind_cpu_input("q", X), "unknown input 'q'"),
        (lambda s: s.run_with_iobinding(s.io_binding()), "no output is bound"),
        (lambda s: type(s)("/no/such.onnx"), "such.onnx: cannot read the file"),
        (lambda s: type(s)(b"junk"), "not an ONNX model"),
        (lambda s: type(s)(3), "expected a path or bytes"),
        (lambda s: type(s)(model("(float x) => (float y)", "y = Foo(x)")), "Foo"),
        (lambda s: s.set_providers(["CPUExecutionProvider"], [{}, {}]), "a dict for each"),
    ],
)
def test_an_error_names_its_cause_and_has_onnxruntimes_type(call, message):
    ours, theirs = both(PAIR)
    with pytest.raises(Exception) as expected:
        call(theirs)
    with pytest.raises(braze.Error, match=message) as raised:
        call(ours)
    # braze does not tell an invalid graph from one that it cannot compile.
    assert isinstance(raised.value, expected.type) or expected.type is ort_errors.InvalidGraph
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


class TestOptions:
    def test_the_thread_count_is_one_sessions_own(self):
        script = """
import os, sys, numpy as np, braze
def workers():
    names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
    return names.count("braze-worker\\n")
feed = {"x": np.ones((10**6, 4), "f")}
for threads in (1, 0, 5):
    options = braze.SessionOptions()
    options.intra_op_num_threads = threads
    braze.InferenceSession(bytes.fromhex(sys.argv[1]), options).run(None, feed)
    print(workers(), braze.get_num_threads(), "onnxruntime" in sys.modules)
"""
        result = subprocess.run(
            [sys.executable, "-c", script, PAIR.hex()],
            env=os.environ | {"BRAZE_NUM_THREADS": "3"},
            capture_output=True,
            text=True,
            check=True,
        )
        assert result.stdout.splitlines() == ["0 3 False", "2 3 False", "4 3 False"]

    def test_settings_that_are_about_speed_are_accepted(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.execution_mode, options.enable_profiling = ort.ExecutionMode.ORT_PARALLEL, True
        options.optimized_model_filepath = "optimised.onnx"
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        with pytest.warns(UserWarning, match="optimized_model_filepath"):
            session = braze.InferenceSession(WEIGHTED, options, disabled_optimizers=["Any"])
        assert_close(session.run(None, {"x": X}), [X + np.float32([1, 2, 3, 4])])
        assert session.get_session_options() is options and options.enable_profiling
        assert not list(Path().iterdir())

    @pytest.mark.parametrize("runtime", [braze, ort])
    def test_a_size_may_be_fixed(self, runtime):
        options = runtime.SessionOptions()
        options.add_free_dimension_override_by_name("n", 3)
        options.add_free_dimension_override_by_name("unused", 9)
        session = braze.InferenceSession(WEIGHTED, options)
        assert [port.shape for port in session.get_inputs() + session.get_outputs()] == [[3, 4]] * 2
        session.run(None, {"x": X})
        with pytest.raises(braze.Error, match="axis 0 must be 3"):
            session.run(None, {"x": X[:2]})

    @pytest.mark.parametrize(
        ("change", "name"),
        [
            (lambda o, w: o.add_initializer("w", w), "add_initializer .* 'w'"),
            (lambda o, w: o.add_external_initializers(["w"], [w]), "add_external_initializers"),
            (
                lambda o, w: o.add_session_config_entry("session.set_denormal_as_zero", "1"),
                "denormal",
            ),
        ],
    )
    def test_a_setting_that_would_change_results_is_refused_by_name(self, change, name):
        options, weight = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(X[0])
        change(options, weight)
        with pytest.raises(braze.Error, match=name):
            braze.InferenceSession(WEIGHTED, options)

    def test_an_active_adapter_is_refused(self, tmp_path):
        file, adapter, options = ort.AdapterFormat(), ort.LoraAdapter(), ort.RunOptions()
        file.set_parameters({"w": ort.OrtValue.ortvalue_from_numpy(X[0])})
        file.export_adapter(str(tmp_path / "w.onnx_adapter"))
        adapter.Load(str(tmp_path / "w.onnx_adapter"))
        signature = "(float[4] x, float[4] w) => (float[4] y) <float[4] w = {1, 1, 1, 1}>"
        session = braze.InferenceSession(model(signature, "y = Mul(x, w)"))
        assert_close(session.run(None, {"x": X[1]}, options), [X[1]])
        options.add_active_adapter(adapter)
        with pytest.raises(braze.Error, match="add_active_adapter"):
            session.run(None, {"x": X[1]}, options)

    @pytest.mark.parametrize(
        "given",
        [
            {"providers": ort.get_available_providers()},
            {
                "providers": [
                    ("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})
                ]
            },
            {"providers": ["CPUExecutionProvider"], "provider_options": [{}]},
            {"providers": []},
        ],
    )
    def test_the_cpu_provider(self, given):
        with warnings.catch_warnings(action="error"):
            session = braze.InferenceSession(PAIR, **given)
        assert (
            session.get_providers()
            == list(session.get_provider_options())
            == ["CPUExecutionProvider"]
        )

    def test_a_provider_that_is_missing_gives_way_to_the_cpu(self):
        with pytest.warns(UserWarning, match="'OpenVINOExecutionProvider' is not available"):
            session = braze.InferenceSession(PAIR, providers=["OpenVINOExecutionProvider"])
        assert session.get_providers() == ["CPUExecutionProvider"]

    def test_terminate_ends_a_run_that_has_started(self):
        endless = model(
            "(float x) => (float y) <bool yes = {1}>",
            """y = Loop("", yes, x) <body = step (int64 i, bool go, float a) => (bool on, float b) {
                on = Identity(go) b = Cos(a) }>""",
        )
        session, options = braze.InferenceSession(endless), ort.RunOptions()
        threading.Timer(0.05, setattr, (options, "terminate", True)).start()
        for _ in range(2):
            with pytest.raises(ort_errors.Fail, match="terminate"):
                session.run(None, {"x": np.float32(1)}, options)


class TestBinding:
    @pytest.mark.parametrize("runtime", [braze, ort])
    def test_pointers_ortvalues_and_allocated_outputs(self, runtime):
        """onnxruntime passes this too, which shows that the behaviour is its own."""
        session, x, z = runtime.InferenceSession(PAIR), X.copy(), np.empty_like(X)
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("z", "cpu", 0, onnx.TensorProto.FLOAT, list(z.shape), z.ctypes.data)
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        (_, y), copies = binding.get_outputs(), binding.copy_outputs_to_cpu()
        x *= 2
        session.run_with_iobinding(binding)
        assert_close([z, y.numpy(), *copies], [abs(x), -x, abs(X), -X])
        assert (y.shape(), y.data_type(), y.element_type()) == ([3, 4], "tensor(float)", 1)

        binding.clear_binding_inputs()
        binding.clear_binding_outputs()
        result = ort.OrtValue.ortvalue_from_shape_and_type([3, 4], np.float32)
        binding.bind_ortvalue_input("x", y)
        binding.bind_ortvalue_output("y", result)
        session.run_with_iobinding(binding)
        assert_close([result.numpy(), *binding.copy_outputs_to_cpu()], [x, x])

    def test_a_bound_ortvalue_stays_alive_and_an_allocated_output_follows_its_input(self):
        session = braze.InferenceSession(PAIR)
        binding = session.io_binding()
        binding.bind_output("y")
        for rows in (3000, 7, 7, 3000):
            binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(normal(rows, 4)))
            gc.collect(0)
            np.ones((rows, 4), "f")
            session.run_with_iobinding(binding)
            assert_close(binding.copy_outputs_to_cpu(), [-normal(rows, 4)])

    @pytest.mark.parametrize(
        ("bind", "message"),
        [
            (lambda b: b.bind_output("y", "cuda"), "device_type 'cuda' is not supported"),
            (lambda b: b.bind_input("x", "cpu", 0, np.float32, (3, 4), 0), "null pointer"),
            (lambda b: b.bind_input("x", "cpu", 0, np.float32, (-1, 4), 8), "not a shape"),
            (
                lambda b: b.bind_output("y", "cpu", 0, np.float32, (2, 4), X.ctypes.data + 64),
                "axis 0 must be 3",
            ),
        ],
    )
    def test_mistakes(self, bind, message):
        session = braze.InferenceSession(PAIR)
        binding = session.io_binding()
        binding.bind_cpu_input("x", X)
        with pytest.raises(braze.Error, match=message):
            bind(binding)
            session.run_with_iobinding(binding)


def test_a_subclass_may_wrap_run_and_keep_its_own_attributes():
    class Counting(braze.InferenceSession):
        def __init__(self, source):
            self._model, self.runs = "mine", 0
            super().__init__(source, providers=["CPUExecutionProvider"])

        def run(self, *arguments, **options):
            self.runs += 1
            return super().run(*arguments, **options)

    session = Counting(PAIR)
    assert_close(session.run(output_names=["y"], input_feed={"x": X}), [-X])
    (value,) = session.run_with_ort_values(["z"], {"x": braze.OrtValue.ortvalue_from_numpy(X)})
    assert_close(value.numpy(), abs(X))
    assert (session.runs, session._model) == (1, "mine")


def test_run_async_calls_back_with_results_or_an_error():
    session, answers = braze.InferenceSession(PAIR), queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *answer: answers.put(answer), "tag")
    outputs, tag, error = answers.get(timeout=20)
    assert_close(outputs, [-X])
    assert (tag, error) == ("tag", "")
    session.run_async(["y"], {}, lambda *answer: answers.put(answer), None)
    assert "missing input 'x'" in answers.get(timeout=20)[2]


def test_many_threads_may_run_and_compile_in_one_session():
    source = model("(float[n] a, float[n] b) => (float[?] y)", "y = Concat<axis=0>(a, b)")
    session = braze.InferenceSession(source)

    def run(i):
        a, b = normal(i % 3 + 1), normal(i % 2 + 1)
        assert_close(session.run(None, {"a": a, "b": b}), [np.concatenate([a, b])])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(200)))


class TestFeedsThatNeedAnotherCompile:
    SQUEEZE = model("(float[n, m] x) => (float[] y)", "y = Squeeze(x)")

    @pytest.fixture
    def compiles(self, monkeypatch):
        made = []
        monkeypatch.setattr(
            "braze._specialiser.Executable", lambda new: made.append(1) or braze.Executable(new)
        )
        return made

    def test_axes_of_size_1_are_squeezed_with_one_compile_for_all_other_sizes(self, compiles):
        session = braze.InferenceSession(self.SQUEEZE)
        for shape in [(2, 3), (1, 3), (1, 5), (4, 3), (1, 7)]:
            assert_close(session.run(None, {"x": normal(*shape)}), [normal(*shape).squeeze()])
        assert len(compiles) == 2

    def test_a_computed_size_of_1_is_squeezed(self):
        signature = "(float[n] x) => (float[] y) <int64[2] pairs = {-1, 2}>"
        source = model(signature, "r = Reshape(x, pairs) y = Squeeze(r)")
        agree(source, {"x": normal(2)})

    def test_a_wrong_feed_compiles_nothing(self, compiles):
        signature = "(float[n, 4] x, int64[k] at) => (float[] y) <int64[2] rows = {-1, 8}>"
        session = braze.InferenceSession(model(signature, "r = Reshape(x, rows) y = Gather(r, at)"))
        for shape, at in [((2, 5), [0]), ((3, 4), [0]), ((1, 4), [0]), ((2, 4), [9])]:
            with pytest.raises(ort_errors.InvalidArgument):
                session.run(None, {"x": normal(*shape), "at": at})
        assert len(compiles) == 1

    def test_neither_other_feeds_nor_a_forked_child_wait_for_a_compile(self):
        session = braze.InferenceSession(self.SQUEEZE)
        session.run(None, {"x": X[:1]})
        with session._specialiser._compiling:
            for x in (X, X[:1]):
                assert_close(session.run(None, {"x": x}), [x.squeeze()])
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(session.run(None, {"x": X[:, :1]})[0].shape != (3,))
        assert os.waitpid(child, 0)[1] == 0

    def test_missing_external_data_is_blamed_on_the_models_own_path(self):
        signature = "(float[n, 4] x, float[n] z) => (float[] y, float[] q)"
        source = from_text(signature, "y = Mul(x, w) q = Neg(z)", 18)
        source.graph.initializer.append(onnx.numpy_helper.from_array(X[0], "w"))
        onnx.save(source, "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
        session = braze.InferenceSession("m.onnx")
        for file in ("m.onnx", "w"):
            Path(file).unlink()
        assert_close(session.run(["y"], {"x": X, "z": X[:, 0]}), [X * X[0]])
        with pytest.raises(braze.Error, match=r"m\.onnx \(deleted\).*'w': cannot read"):
            session.run(None, {"x": X, "z": X[0]})


def test_an_error_keeps_its_types_in_another_process():
    session = braze.InferenceSession(WEIGHTED)
    for feed, kind in [({}, ValueError), ({"x": np.float64(X)}, ort_errors.InvalidArgument)]:
        with pytest.raises(kind) as raised:
            session.run(None, feed)
        copy = pickle.loads(pickle.dumps(raised.value))
        assert isinstance(copy, kind) and isinstance(copy, braze.Error)
