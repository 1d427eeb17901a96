"""`braze explain`, `bench --trace`, the symbols that a profiler reads, and the progress line."""

import contextlib
import json
import os
import pty
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from folders import BUILD

LAYERS = """g (float[n, 64] x, float[64, 64] w) => (float[n, 64] y) {
  [first] a = MatMul(x, w)  [gate] b = Relu(a)  [probs] c = LogSoftmax(b)
  [second] d = MatMul(c, w)  [again] e = Relu(d)  [last] y = LogSoftmax(e)
}"""
RECURRENT = """g (float[t, 2, 4] x, float[1, 3, 4] w, float[1, 3, 3] r) => (float[t, 1, 2, 3] y) {
  y = RNN<hidden_size = 3>(x, w, r)
}"""
POOLS = """g (float[n, 32, h, w] x) => (float[n, 32, h, w] y) {
  a = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)
  y = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)
}"""
LAYER_INPUTS = {"x": (10, 64), "w": (64, 64)}
RECURRENT_INPUTS = {"x": (5, 2, 4), "w": (1, 3, 4), "r": (1, 3, 3)}


@pytest.fixture
def cli(run_program):
    return lambda line, status=0: run_program("braze", *shlex.split(line), status=status)


def write(graph, shapes=None):
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph)
    onnx.save(model, "m.onnx")
    np.savez("in.npz", **{name: np.ones(s, np.float32) for name, s in (shapes or {}).items()})
    return model


def launches_in(text):
    """For each launch, its heading and the lines of each of its fields."""
    launches = []
    for block in text.split("\n\n"):
        heading, *lines = block.splitlines()
        if heading.startswith("#"):
            launches.append({"heading": heading})
            for line in lines:
                if name := line[:12].strip():
                    field = launches[-1].setdefault(name, [])
                field.append(line[12:])
    return launches


def test_each_launch_has_its_nodes_shape_schedule_bytes_and_reasons(cli):
    write(LAYERS)
    text = cli("explain m.onnx").stdout
    assert re.match(r"m.onnx: \d+ ops in 4 launches of 2 kernels, for x86-64", text)
    product, softmax, second, last = launches_in(text)
    assert product["nodes"][0] == "MatMul 'first'"
    assert product["shape"] == ["[n, 64] by [64]"]
    assert product["reads"] == ["'x' float32[n, 64]", "'w' float32[64, 64]"]
    assert product["bytes"] == ["n*512 + 16384"]
    assert re.fullmatch(r"if n <= \d:", product["schedule"][0])
    assert "otherwise:" in product["schedule"]
    assert "apart" not in product
    assert "LogSoftmax 'probs'" in softmax["nodes"]
    assert softmax["shape"] == ["[n] by [64]"]
    assert softmax["apart"] == ["from #0 dot0: only elementwise work fits after a product"]
    assert second["heading"] == "#2 dot0, as in #0"
    assert second["apart"] == ["from #1 reduce1: a product reads its operands many times"]
    assert "schedule" not in last
    assert "time" not in last


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("a = CumSum(x, zero)  y = Exp(a)", "loops of its own"),
        ("a = Softmax(x)  b = Transpose(a)  c = Add(a, b)  y = Softmax(c)", "other points"),
        ("y = ReduceSum(x)", "cut into pieces"),
    ],
)
def test_reasons(cli, nodes, reason):
    write(f"g (float[n, n] x) => (float[a, b] y) <int64 zero = {{0}}> {{ {nodes} }}")
    [apart] = launches_in(cli("explain m.onnx").stdout)[-1]["apart"]
    assert reason in apart


def test_a_look_up_moves_only_the_rows_that_it_reads(cli):
    write("g (float[9999, 8] table, int64[n] ids) => (float[n, 8] y) { y = Gather(table, ids) }")
    assert launches_in(cli("explain m.onnx").stdout)[0]["bytes"] == ["n*72"]


def test_inputs_add_work_and_times(cli):
    write(LAYERS, LAYER_INPUTS)
    text = cli("explain m.onnx --inputs in.npz --seconds 0").stdout
    launches = launches_in(text)
    assert "\nAt n=10\n" in text
    # 2 * 10 * 64 * 64, and perhaps the activation.
    assert re.fullmatch(r"21.5 kB, 8(1.9|2.6) kop", launches[0]["work"][0])
    shares = [float(re.search(r"([\d.]+)% of", each["time"][0])[1]) for each in launches]
    assert sum(shares) == pytest.approx(100, abs=0.3)
    assert len(re.findall(r"(?m)^ +[\d.]+% .* (dot0|reduce1)$", text)) == 2


def test_a_chain_is_timed_on_its_last_link(cli):
    write(POOLS, {"x": (1, 32, 200, 200)})
    launches = launches_in(cli("explain m.onnx --inputs in.npz --seconds 0").stdout)
    *earlier, last = (each for each in launches if each.get("chain") == launches[-1]["chain"])
    assert earlier
    assert not any("time" in each or "work" in each for each in earlier)
    assert "time" in last


def test_a_launch_far_below_its_roofline_is_flagged(cli):
    write("g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }", {"x": (256, 256)})
    cli("schedule m.onnx -o schedules.txt")
    heading = Path("schedules.txt").read_text().split("\nvariant")[0]
    Path("scalar.txt").write_text(heading + "\nvariant\n")
    command = "explain m.onnx --inputs in.npz --seconds 0"
    [usual], [scalar] = (
        launches_in(cli(command + option).stdout) for option in ("", " --schedules scalar.txt")
    )
    assert usual["code"][0].endswith(", 0% of them on single elements")
    # Each of the 256^3 terms takes two loads and a multiply-add at least.
    millions = float(re.match(r"about ([\d.]+) M instructions, [1-9]\d% of", scalar["code"][0])[1])
    assert 50 < millions < 100
    assert "far below its roofline" in scalar["slow"][0]


def test_a_recurrence_repeats_its_launches(cli):
    write(RECURRENT, RECURRENT_INPUTS)
    launches = launches_in(cli("explain m.onnx --inputs in.npz --seconds 0").stdout)
    repeated = [each for each in launches if "repeats" in each]
    assert {each["repeats"][0] for each in repeated} == {"t times"}
    assert all("a loop starts or ends" in reason for reason in repeated[0]["apart"])

    cli("bench m.onnx --inputs in.npz --seconds 0 --trace t.json")
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert sum("launch" in event["args"] for event in events) == 5 * (
        len(launches) + 4 * len(repeated)
    )


def test_a_step_of_a_loop_is_no_chain(cli):
    weight = f"float[1, 288, 96] {{{', '.join(str(i % 7) for i in range(288 * 96))}}}"
    write(f"""g (float[t, n, 96] x) => (float[t, 1, n, 96] y) {{
        w = Constant<value = {weight}>()  y = GRU<hidden_size = 96>(x, w, w) }}""")
    repeated = [each for each in launches_in(cli("explain m.onnx").stdout) if "repeats" in each]
    assert repeated
    assert not any("chain" in each for each in repeated)


@pytest.mark.parametrize("target", ["cuda:sm_90", "aarch64"])
def test_another_machines_kernels_have_work_but_no_time(cli, target):
    write(LAYERS, LAYER_INPUTS)
    launches = launches_in(cli(f"explain m.onnx --target {target} --inputs in.npz").stdout)
    assert all("work" in each and "time" not in each for each in launches)
    assert all("schedule" in each for each in launches if "as in" not in each["heading"])


def test_a_trace_nests_each_launch_in_its_run(cli):
    write(LAYERS)
    assert "median" in cli("bench m.onnx --seconds 0 --trace t.json").stdout
    _, run, *events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert [event["name"].split(".")[0] for event in events[:5]] == [
        *("dot0", "reduce1") * 2,
        "run",
    ]
    assert "MatMul 'second'" in events[2]["args"]["nodes"]
    times = [run["ts"], *(t for e in events[:4] for t in (e["ts"], e["ts"] + e["dur"]))]
    assert times == sorted(times)
    assert times[-1] <= run["ts"] + run["dur"]


def test_names_stay_text(cli):
    model = write(LAYERS)
    model.graph.node[0].name = 'a\n#9 fake\x1b[2J"é'
    Path("m.onnx").write_bytes(model.SerializeToString().replace("é".encode(), b"\xff\xfe"))
    text = cli("explain m.onnx").stdout
    assert len(launches_in(text)) == 4
    assert "a\\x0a#9 fake\\x1b[2J" in text
    cli("bench m.onnx --seconds 0 --trace t.json")
    launch = json.loads(Path("t.json").read_text())["traceEvents"][2]
    assert launch["args"]["nodes"][0] == "MatMul 'a\n#9 fake\x1b[2J\"\ufffd\ufffd'"


def test_refusals(cli):
    write(LAYERS, {"x": (10, 63), "w": (64, 64)})
    cli("compile m.onnx -o m.so")
    for line, cause in [
        ("explain m.so", "got a compiled artifact"),
        ("explain m.onnx --inputs in.npz", "input 'x'"),
        ("explain m.onnx --target x86-64-v2 --target x86-64-v3", "only one target"),
        ("bench m.so --inputs in.npz --trace t.json", "--trace needs the model file"),
        ("bench m.onnx --trace m.onnx", "would replace the model"),
        ("bench m.onnx --target cuda:sm_90 --trace t.json", "the CPU's launches"),
    ]:
        assert cause in cli(line, status=1).stderr
    assert not Path("t.json").exists()


def test_code_may_be_kept_for_a_profiler(cli, monkeypatch, tmp_path):
    write(LAYERS, LAYER_INPUTS)
    monkeypatch.setenv("BRAZE_CODE_DIR", str(tmp_path / "code"))
    line = "run m.onnx --inputs in.npz --output out.npz"
    assert "BRAZE_CODE_DIR: No such file" in cli(line, status=1).stderr
    Path("code").mkdir()
    cli(line)
    [file] = Path("code").iterdir()
    symbols = subprocess.run(["nm", file], capture_output=True, text=True, check=True).stdout
    assert re.search(r"(?m) t dot0\.MatMul", symbols)
    assert re.search(r"(?m) t reduce1\.(Relu\.)?LogSoftmax$", symbols)


def test_progress_shows_only_on_a_terminal_and_is_wiped(cli):
    write(LAYERS, LAYER_INPUTS)
    # The progress line also shows the timing step, whose length the options set.
    line = "explain m.onnx --inputs in.npz --seconds 1.2"
    assert cli(line).stderr == ""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    command = [BUILD / "braze", *line.split()]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, env=environment, check=True)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while piece := terminal.read(4096):
            shown += piece
    assert re.search(rb"\r\d+ s: timing\x1b\[K", shown)
    assert shown.endswith(b"\r\x1b[K")
