"""GroupQueryAttention through whole conversations, beside onnxruntime, and how it is compiled."""

import functools
import mmap
import re
import resource
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from comparison import assert_close
from graphs import graph, normal
from onnx import helper, numpy_helper
from quantized_cases import packed, scales

import braze

INPUTS = [
    *("query", "key", "value", "past_key", "past_value", "seqlens_k", "total"),
    *("cos", "sin", "position_ids", "bias", "sink", "", "", "q_norm", "k_norm", "query_seqlens"),
]


@dataclass
class Layer:
    """One GroupQueryAttention. As in a decoder, the width of a mask gives its total length."""

    attributes: dict = field(default_factory=dict)
    heads: int = 6
    groups: int = 2
    size: int = 32
    rotated: int = 32
    extras: tuple = ()
    is_packed: bool = True
    dtype: type = np.float32

    def widths(self):
        own, shared = self.heads * self.size, self.groups * self.size
        if self.is_packed:
            return {"query": own + 2 * shared}
        return {"query": own, "key": shared, "value": shared}

    def model(self):
        real, cache = (
            helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype)),
            ["B", self.groups, "P", "D"],
        )
        ports = {name: (real, ["B", "S", width]) for name, width in self.widths().items()}
        ports |= {"past_key": (real, cache), "past_value": (real, cache)}
        ports |= {
            "seqlens_k": (onnx.TensorProto.INT32, ["B"]),
            "mask": (onnx.TensorProto.INT8, ["T"]),
        }
        optional = {
            "position_ids": (onnx.TensorProto.INT64, ["B", "S"]),
            "bias": (real, ["B", 1, "S", "T"]),
            "query_seqlens": (onnx.TensorProto.INT32, ["B"]),
        }
        ports |= {name: port for name, port in optional.items() if name in self.extras}
        angles = normal(900, self.rotated // 2, scale=3)
        constants = {"cos": np.cos(angles), "sin": np.sin(angles)} if self.rotated else {}
        if "sink" in self.extras:
            constants["sink"] = normal(self.heads)
        if "norms" in self.extras:
            constants |= {"q_norm": normal(self.size) + 1, "k_norm": normal(self.size) - 1}
        names = [name if name in {*ports, *constants, "total"} else "" for name in INPUTS]
        while not names[-1]:
            names.pop()
        nodes = [
            helper.make_node("Size", ["mask"], ["length"]),
            helper.make_node("Cast", ["length"], ["total"], to=onnx.TensorProto.INT32),
            helper.make_node(
                "GroupQueryAttention",
                names,
                ["y", "present_key", "present_value"],
                domain="com.microsoft",
                num_heads=self.heads,
                kv_num_heads=self.groups,
                do_rotary=int(self.rotated > 0),
                **self.attributes,
            ),
        ]
        whole = helper.make_graph(
            nodes,
            "layer",
            [helper.make_tensor_value_info(name, *port) for name, port in ports.items()],
            [helper.make_tensor_value_info(name, real, None) for name in nodes[-1].output],
            [numpy_helper.from_array(x.astype(self.dtype), name) for name, x in constants.items()],
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(whole, opset_imports=opsets, ir_version=10).SerializeToString()

    def feed(self, queries, added, lengths):
        batch, total = len(lengths), max(queries, *lengths)
        feed = {
            name: normal(batch, queries, width + total + len(name), dtype=self.dtype)[
                ..., :width
            ].copy()
            for name, width in self.widths().items()
        }
        feed |= {"seqlens_k": np.int32(lengths) - 1, "mask": np.ones(total, np.int8)}
        optional = {
            "position_ids": (np.int64(lengths) - added)[:, None] + np.arange(queries) + 5,
            "bias": normal(batch, 1, queries, total, dtype=self.dtype),
            "query_seqlens": np.int32(added),
        }
        return feed | {name: x for name, x in optional.items() if name in self.extras}


class Conversation:
    """With a `capacity`, each cache is one buffer, whose unused rows start as `unused`."""

    def __init__(self, runtime, layer, batch, capacity, unused=0):
        self.session, self.is_shared = runtime.InferenceSession(layer.model()), capacity > 0
        shape = (batch, layer.groups, capacity, layer.size)
        self.caches = {name: np.full(shape, unused, layer.dtype) for name in ("key", "value")}

    def step(self, feed):
        binding = self.session.io_binding()
        for name, x in feed.items():
            binding.bind_cpu_input(name, x)
        binding.bind_output("y")
        for name, cache in self.caches.items():
            binding.bind_cpu_input(f"past_{name}", cache)
            place = ("cpu", 0, cache.dtype, cache.shape, cache.ctypes.data)
            binding.bind_output(f"present_{name}", *(place if self.is_shared else ()))
        self.session.run_with_iobinding(binding)
        y, *present = binding.copy_outputs_to_cpu()
        if not self.is_shared:
            self.caches = dict(zip(self.caches, present, strict=True))
        return y


def converse(layer, steps, capacity, runtime=braze):
    """Each of `steps` says how many tokens each sequence gains."""
    batch, tolerance = len(steps[0]), 4e-3 if layer.dtype == np.float16 else 2e-5
    ours = Conversation(runtime, layer, batch, capacity, unused=np.nan)
    theirs = Conversation(onnxruntime, layer, batch, capacity)
    lengths = np.zeros(batch, int)
    for added in steps:
        lengths += added
        feed = layer.feed(max(added), added, lengths)
        got, want = ours.step(feed), theirs.step(feed)
        for row, count in enumerate(added):
            assert_close(
                got[row, :count], want[row, :count], of_largest=tolerance, note=f"y at {lengths}"
            )
            held = lengths[row]
            if layer.attributes.get("sliding_window_cache"):
                dropped = capacity - layer.attributes["local_window_size"] + 1
                held -= -(-max(held - capacity, 0) // dropped) * dropped
            for name, cache in ours.caches.items():
                assert cache.shape == theirs.caches[name].shape
                rows = theirs.caches[name][row, :, :held]
                assert_close(
                    cache[row, :, :held], rows, of_largest=tolerance, note=f"{name} at {lengths}"
                )


ALONE = [[37], [1], [1], [3], [2], [90], [1], [4], [300], [1], [1]]
RAGGED = [[140, 3, 77], *[[1, 1, 1]] * 4]
LAYERS = {
    "plain": Layer(),
    "apart": Layer({"scale": 0.3}, is_packed=False, rotated=0),
    "interleaved": Layer({"rotary_interleaved": 1}, heads=7, groups=1, size=48, rotated=16),
    "ungrouped": Layer(heads=2, groups=2, size=16, rotated=16),
    "window": Layer({"local_window_size": 20}),
    "capped": Layer({"softcap": 2.5}, heads=8, groups=1),
    "sinks": Layer(extras=("sink",)),
    "smooth": Layer({"smooth_softmax": 1}),
    "bias": Layer(extras=("bias", "position_ids")),
    "bidirectional": Layer({"causal": 0}),
    "float16": Layer(dtype=np.float16),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_conversation_follows_onnxruntime(name, cache):
    for steps in (ALONE, RAGGED):
        for capacity in (0, 512):
            converse(LAYERS[name], steps, capacity)


@pytest.mark.parametrize("capacity", [20, 33, 600])
def test_a_sliding_cache_drops_the_rows_that_onnxruntime_drops(capacity, cache):
    layer = Layer({"local_window_size": 20, "sliding_window_cache": 1})
    converse(layer, [[7], [9], *[[1]] * 35, [3], [50], [1]], capacity)
    layer.extras = ("query_seqlens",)
    converse(layer, [[30, 3, 19], *[[1, 1, 1]] * 20], capacity)


@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 6, "sliding_window_cache": 1}])
def test_padded_chunks(attributes):
    layer = Layer(attributes, extras=("query_seqlens",))
    converse(layer, [[8, 5], [3, 8], [8, 0], [1, 1], [8, 8]], 9 if attributes else 64)


def caches_in_place(layer, capacity, lengths):
    feed = layer.feed(1, [1] * len(lengths), lengths)
    shape = (len(lengths), layer.groups, capacity, layer.size)
    feed |= {"past_key": normal(*shape), "past_value": normal(*shape) + 1}
    return feed, {"present_key": feed["past_key"], "present_value": feed["past_value"]}


@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 99, "sliding_window_cache": 1}])
def test_a_step_touches_only_the_filled_part_of_a_shared_cache(attributes):
    """The rest of this cache is never mapped in, which any copy or read would do."""
    layer, capacity = Layer(attributes), 1 << 18
    executable = braze.compile(layer.model())
    feed, _ = caches_in_place(layer, 1, [50])
    maps = [mmap.mmap(-1, layer.groups * capacity * layer.size * 4) for _ in range(2)]
    caches = [np.frombuffer(m, np.float32).reshape(1, layer.groups, capacity, -1) for m in maps]
    feed |= dict(zip(("past_key", "past_value"), caches, strict=True))
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    executable.run(feed, out={"present_key": caches[0], "present_value": caches[1]})
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 1000
    assert caches[1][0, :, 49].all() and not caches[1][0, :, 50].any()


def test_the_norms_of_queries_and_keys_come_before_the_rotation():
    """onnxruntime has these norms only on a GPU."""
    plain = Layer(is_packed=False)
    normed = Layer({"qk_norm_epsilon": 0.25}, is_packed=False, extras=("norms",))
    feed, _ = caches_in_place(plain, 16, [9])
    got = braze.InferenceSession(normed.model()).run(["y"], feed)
    for name, shift in (("query", 1), ("key", -1)):
        x = feed[name].reshape(-1, plain.size)
        x = x / np.sqrt(np.mean(x**2, 1, keepdims=True) + 0.25) * (normal(plain.size) + shift)
        feed[name] = x.reshape(feed[name].shape)
    want = onnxruntime.InferenceSession(plain.model()).run(["y"], feed)
    assert_close(got, want, of_largest=2e-5)


@pytest.mark.usefixtures("emulated_card")
def test_the_cuda_provider_takes_a_prompt_and_then_single_tokens():
    on_a_card = functools.partial(braze.InferenceSession, providers=["CUDAExecutionProvider"])
    layer = Layer(heads=4, size=16, rotated=16)
    assert on_a_card(layer.model()).get_providers()[0] == "CUDAExecutionProvider"
    for capacity in (0, 16):
        converse(layer, [[5], [1], [1]], capacity, SimpleNamespace(InferenceSession=on_a_card))


def test_a_cache_that_has_to_grow_within_one_buffer_is_still_right():
    layer = Layer()
    executable = braze.compile(layer.model())
    feed, _ = caches_in_place(layer, 8, [9])
    want = executable.run(feed)
    memory = np.zeros(want["present_key"].size, np.float32)
    past = memory[: feed["past_key"].size].reshape(feed["past_key"].shape)
    past[...] = feed["past_key"]
    out = {"present_key": memory.reshape(want["present_key"].shape)}
    got = executable.run(feed | {"past_key": past}, out=out)
    assert_close(list(got.values()), list(want.values()))


@pytest.mark.parametrize(
    ("length", "problem"), [(12, "its past to hold the tokens"), (901, "out of range")]
)
def test_a_step_that_fails_leaves_the_cache_as_it_was(length, problem):
    layer = Layer()
    feed, out = caches_in_place(layer, 8 if length < 900 else 1000, [length])
    feed["mask"] = feed["mask"][:8]
    before = [cache.copy() for cache in out.values()]
    with pytest.raises(braze.Error, match=f"GroupQueryAttention.*{problem}"):
        braze.compile(layer.model()).run(feed, out=out)
    assert_close(list(out.values()), before)


def test_a_long_context_has_the_same_bits_on_any_number_of_threads(cache):
    layer = Layer()
    feed, _ = caches_in_place(layer, 880, [870])
    results = []
    for threads in (1, 2, 7):
        options = braze.SessionOptions()
        options.intra_op_num_threads = threads
        results.append(braze.InferenceSession(layer.model(), options).run(["y"], feed))
    assert_close(results[1:], [results[0]] * 2)


def test_decoding_splits_the_keys_and_streams_them_for_a_whole_group():
    text = braze.schedules(Layer().model(), target="x86-64-v3")
    few = re.search(r"kernel attention.*?variant.*?\nvariant", text, re.DOTALL)[0]
    assert re.search(r"l0: unroll \S+ by 3", few)
    assert few.count(": stream ") == 2
    kinds = [kernel.name.rstrip("0123456789") for kernel in braze.compile(Layer().model()).kernels]
    assert kinds[-2:] == ["attention", "reduce"]


@pytest.mark.parametrize(
    ("layer", "problem"),
    [
        (Layer(groups=4), "num_heads is 6, which is not a multiple of kv_num_heads, 4"),
        (Layer({"k_quant_type": "PER_TENSOR"}), "a quantised cache is not supported"),
        (Layer({"sliding_window_cache": 1}), "needs a local_window_size"),
        (Layer({"local_window_size": 0}), "local_window_size must be -1, or positive"),
        (Layer(rotated=64), "32 pairs cannot be rotated in a head of size 32"),
    ],
)
def test_refusals(layer, problem):
    with pytest.raises(braze.Error, match=problem):
        braze.compile(layer.model())


def test_a_choice_between_two_tables_copies_neither():
    """Phi-3 picks its rotary tables by length. A branch would also prevent updates in place."""
    body = """
        length = Size(ids) is_long = Greater(length, most)
        table = If(is_long) <then_branch = long () => (t) { t = Constant() },
                             else_branch = short () => (t) { t = Constant() }>
        y = Gather(table, ids)
    """
    model, tables = graph("int64[n] ids", body, most=4), (normal(900, 8), normal(300, 8))
    for branch, table in zip(model.graph.node[2].attribute, tables, strict=True):
        branch.g.node[0].attribute.append(
            helper.make_attribute("value", numpy_helper.from_array(table))
        )
    executable = braze.compile(model)
    assert len(executable.kernels) == 1
    for ids, table in (([0, 899, 5, -1, 300], tables[0]), ([299, -1, 0], tables[1])):
        assert_close(executable.run({"ids": np.int64(ids)})["y"], table[ids])
    with pytest.raises(braze.Error, match="out of range"):
        executable.run({"ids": np.int64([300])})


class TestTiedWeights:
    """An embedding and the last product share one matrix, which an artifact holds once."""

    @staticmethod
    def check(model, weight_bytes, tolerance, tmp_path):
        executable = braze.compile(model)
        executable.save(tmp_path / "tied.so")
        assert (tmp_path / "tied.so").stat().st_size < 1.2 * weight_bytes
        ids = np.array([[0, 7, 16, 4098, -1, 2050, 33]]) % 4099
        (want,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"ids": ids})
        assert_close(executable.run({"ids": ids})["y"], want, of_largest=tolerance)

    @pytest.mark.parametrize("dtype", [np.float32, np.float16])
    def test_floats(self, dtype, tmp_path):
        table = normal(4099, 200, scale=0.1, dtype=dtype)
        body = "x = Gather(table, ids) h = Tanh(x) t = Transpose(table) y = MatMul(h, t)"
        self.check(graph("int64[B, S] ids", body, table=table), table.nbytes, 4e-3, tmp_path)

    def test_four_bits(self, tmp_path):
        codes = packed(4099, 16, 16)
        factors = scales(4099, 16, dtype=np.float16).astype(np.float32)
        body = """
            flat = Reshape(codes, shape)
            x = com.microsoft.GatherBlockQuantized<bits=4, block_size=32>(flat, ids, factors)
            y = com.microsoft.MatMulNBits<K=512, N=4099, bits=4, block_size=32, accuracy_level=4>(
                x, codes, factors)
        """
        model = graph("int64[B, S] ids", body, codes=codes, factors=factors, shape=[4099, 256])
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        self.check(model, codes.nbytes + factors.nbytes // 2, 1e-2, tmp_path)
