"""The tuner and its records. No test depends on what turns out to be faster."""

import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from comparison import assert_close
from folders import ARTIFACTS, BUILD
from graphs import graph, normal
from tuner import SOFTMAX, count, query, tune_while, wait_for

import braze

# A model that spends nearly all of its time in the product.
LOPSIDED = graph(
    "float[rows, 256] x, float[8] z", "y = MatMul(x, w) t = Neg(z)", "y t", w=normal(256, 512)
)
FIXTURE = ARTIFACTS / "records1.sqlite"
# The names of a model's own knobs have a dot.
OF_KERNELS = "settings NOT LIKE '%.%'"


@pytest.fixture(autouse=True)
def records(tmp_path, monkeypatch):
    """The path of the default records, which are private to this test."""
    monkeypatch.setenv("BRAZE_CACHE_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    onnx.save(SOFTMAX, "softmax.onnx")
    return tmp_path / "tuning.sqlite"


def start_tuner(*options, **settings):
    command = [BUILD / "braze", "tune", "softmax.onnx", "--dim", "rows=1:1000", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **settings)


def children_of(pid):
    files = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for file in files for child in file.read_text().split()]


def tune_until(is_enough, model, **options):
    """Tunes with longer budgets until the report `is_enough`, so a busy machine passes too."""
    for budget in (0.5, 2, 8, 30):
        if is_enough(report := braze.tune(model, budget=budget, **options)):
            return report
    raise AssertionError(f"too little was measured:\n{report}")


def tune_until_measured(model, **options):
    return tune_until(lambda report: any(f.before for f in report.findings), model, **options)


def plant_gain(file, settings, bucket="64"):
    """Leaves one trial, which found `settings` faster."""
    row = query(file, f"SELECT * FROM trials WHERE {OF_KERNELS}")[0]
    query(file, "DELETE FROM trials")
    query(
        file,
        "INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, 3, 1e-5, 0.5, '')",
        *row[:4],
        bucket,
        row[5],
        settings,
    )


@pytest.fixture
def tuned(records):
    tune_until_measured(SOFTMAX, dims={"rows": (64, 255)})
    plant_gain(records, "rows=4")
    return records


def test_the_command_prints_a_table_and_writes_an_artifact(run_program, records):
    table = run_program(
        "braze", "tune", "softmax.onnx", "--dim", "rows=16:255", "--budget", "3s", "-o", "out.so"
    )
    assert re.findall(r", at (.*)", table.stdout) == ["rows=32", "rows=128"]
    assert re.search(r"^reduce0 +1 +[\d.]+ .s +[\d.]+ .s +[\d.]+x +\d+", table.stdout, re.MULTILINE)
    assert table.stdout.endswith(f"records: {records}\n")
    assert table.stderr == ""
    y = braze.load("out.so").run({"x": normal(40, 96)})["y"]
    assert_close(y.sum(1), np.ones(40, np.float32), absolute=1e-6)


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    with start_tuner("--budget", "500ms", stderr=theirs) as tuner:
        assert re.match(rb"\r\[#* *\] \d+ of \d+ s", os.read(ours, 100))
        tuner.communicate()
    os.close(ours)
    os.close(theirs)


def test_the_budget_goes_where_the_time_goes():
    feed = {"x": normal(256, 256), "z": normal(8)}
    report = tune_until(lambda r: sum(f.trials for f in r.findings) >= 8, LOPSIDED, inputs=feed)
    trials = {finding.kernel[:3]: finding.trials for finding in report.findings}
    assert trials["dot"] > 3 * trials["map"]


def test_a_gain_becomes_a_variant_for_its_sizes_in_any_compile(tuned):
    assert "when $i0 runs 64 to 255 times" in braze.schedules(SOFTMAX)
    for rows in (63, 64, 201, 256):
        assert braze.check(SOFTMAX, {"x": normal(rows, 96)})
    assert "_tuned" not in braze.schedules(SOFTMAX, dims={"rows": (1, 63)})
    assert "_tuned" not in braze.schedules(SOFTMAX, records="")


@pytest.mark.parametrize(
    "change",
    [
        "machine = 'another'",
        "threads = threads + 1",
        "target = 'x86-64-v2'",
        "verdict = 2",
        "settings = 'rows=5'",
        "settings = 'gone=1'",
        "settings = 'rows=four'",
        "variant = '_gone'",
        "bucket = '64 64'",
        "bucket = '-3'",
        "ratio = 'fast'",
    ],
)
def test_a_record_that_does_not_apply_is_skipped(tuned, change):
    query(tuned, f"UPDATE trials SET {change}")
    assert braze.schedules(SOFTMAX) == braze.schedules(SOFTMAX, records="")


def test_a_named_target_takes_another_machines_records(tuned):
    query(tuned, "UPDATE trials SET target = 'x86-64-v2', machine = 'another'")
    assert "_tuned" in braze.schedules(SOFTMAX, target="x86-64-v2")


def plant_plan(records, model, knob, bucket, **options):
    """Leaves one trial, a plan that turns the first knob whose name starts so."""
    is_it = f"variant = 'step' AND settings LIKE '{knob}%'"
    tune_until(lambda _: count(records, is_it), model, **options)
    row = query(records, f"SELECT * FROM trials WHERE {is_it}")[0]
    query(records, "DELETE FROM trials")
    insert = "INSERT INTO trials VALUES (?, ?, ?, ?, ?, '', ?, 3, 1e-5, 0.5, '')"
    query(records, insert, *row[:4], bucket, row[6])
    return row[6]


def test_a_close_call_in_fusion_is_tried_and_can_be_overruled(records):
    model = graph("float[64, 2048] x", "y = Sin(x) t = Cos(x)", "y t")
    setting = plant_plan(records, model, "merge.", "")
    assert len(braze.compile(model, records="").kernels) == 1
    assert len(braze.compile(model).kernels) == 2
    assert braze.check(model, {"x": normal(64, 2048)})

    # Format 1 also has rows that overrule one merge in every model.
    structure = setting.removeprefix("merge.").removesuffix("=1")
    query(records, "UPDATE trials SET structure = ?, settings = 'overrule=1'", structure)
    assert len(braze.compile(model).kernels) == 2
    query(records, "UPDATE trials SET verdict = 2")
    assert len(braze.compile(model).kernels) == 1


def test_a_plan_serves_only_the_sizes_at_which_it_was_tried(records):
    model = graph(
        "float[1, 16, h, 20] x", "c = Conv<pads = [1, 1, 1, 1]>(x, w) y = Relu(c)", "y",
        w=normal(16, 16, 3, 3),
    )  # fmt: skip
    plant_plan(records, model, "winograd.", "16", dims={"h": (16, 63)})
    default, tuned = braze.compile(model, records=""), braze.compile(model)
    for height, is_planned in [(15, False), (16, True), (63, True), (64, False)]:
        feed = {"x": normal(1, 16, height, 20)}
        assert braze.check(model, feed)
        # Winograd's method rounds differently.
        assert np.array_equal(tuned.run(feed)["y"], default.run(feed)["y"]) != is_planned


def plant_pins(records, model, feed, *plans, **options):
    """Leaves a gain for each of `plans`, in the bucket of `feed`."""
    is_it = "settings LIKE '%pin.%'"
    tune_until(lambda _: count(records, is_it), model, inputs=feed, **options)
    row = query(records, f"SELECT * FROM trials WHERE {is_it}")[0]
    query(records, "DELETE FROM trials")
    for plan in plans:
        insert = "INSERT INTO trials VALUES (?, ?, ?, ?, ?, '', ?, 3, 1e-5, 0.5, '')"
        query(records, insert, *row[:5], plan)


def test_inputs_get_a_program_for_exactly_their_sizes(records):
    model = graph(
        "float[1, 16, h, w] x", "c = Conv<pads = [1, 1, 1, 1]>(x, k) y = Relu(c)", "y",
        k=normal(16, 16, 3, 3),
    )  # fmt: skip
    plant_plan(
        records, model, "pin.0=20 pin.1=24 winograd.", "16 16", inputs={"x": normal(1, 16, 20, 24)}
    )
    default, tuned = braze.compile(model, records=""), braze.compile(model)
    for sizes in [(20, 24), (24, 20), (20, 25), (19, 24), (1, 1)]:
        feed = {"x": normal(1, 16, *sizes)}
        assert braze.check(model, feed)
        is_usual = np.array_equal(tuned.run(feed)["y"], default.run(feed)["y"])
        assert is_usual != (sizes == (20, 24))
    narrow = {"dims": {"h": (21, 99)}}
    assert braze.schedules(model, **narrow) == braze.schedules(model, records="", **narrow)


def test_a_pinned_plan_keeps_the_sizes_that_depend_on_data(records):
    model = graph("float[n] x", "r = Relu(x) y = NonZero(r)")
    plant_pins(records, model, {"x": normal(20)}, "pin.0=20", "pin.0=21")
    assert len(braze.compile(model).kernels) > len(braze.compile(model, records="").kernels)
    for x in (
        normal(20),
        np.ones(20, np.float32),
        np.zeros(20, np.float32),
        normal(21),
        normal(22),
    ):
        assert np.array_equal(braze.compile(model).run({"x": x})["y"], np.nonzero(x > 0))


@pytest.mark.parametrize("plan", ["pin.0=-5 pin.1=20", "pin.0=20", "pin.0=20 pin.1=1", "pin.7=20"])
def test_pins_that_no_run_can_have_are_skipped(records, plan):
    model = graph("float[1, 1, h, w] x", "y = Conv(x, k)", "y", k=normal(1, 1, 5, 5))
    plant_pins(records, model, {"x": normal(1, 1, 20, 20)}, plan)
    assert braze.schedules(model) == braze.schedules(model, records="")


def test_a_variant_may_lay_the_weights_out_in_its_own_way(records):
    model = graph("float[rows, 64] x", "y = MatMul(x, w)", "y", w=normal(64, 256))
    tune_until(lambda _: count(records, "variant = ''"), model, dims={"rows": (64, 255)})
    query(records, "DELETE FROM trials WHERE variant = 'step' OR bucket != '64'")
    plant_gain(records, "panel_vectors=1")
    assert "_tuned" in braze.schedules(model)
    for rows in (1, 63, 64, 256):
        assert braze.check(model, {"x": normal(rows, 64)})


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_trials_and_the_next_goes_on(records, run_program, ending):
    with start_tuner(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as tuner:
        wait_for(lambda: count(records, OF_KERNELS) >= 3)
        workers = children_of(tuner.pid)
        tuner.send_signal(ending)
    for pid in workers:
        command = Path(f"/proc/{pid}/cmdline")
        wait_for(lambda command=command: not command.exists() or not command.read_bytes())
    before = set(query(records, f"SELECT bucket, settings FROM trials WHERE {OF_KERNELS}"))
    assert len(before) >= 3
    report = tune_until_measured(SOFTMAX, dims={"rows": (1, 1000)})
    after = set(query(records, f"SELECT bucket, settings FROM trials WHERE {OF_KERNELS}"))
    assert before <= after
    assert sum(f.trials for f in report.findings if f.kernel != "fusion") == len(after)


def test_ctrl_c_reaches_python(records):
    tune_while(lambda: wait_for(lambda: count(records)))
    assert count(records) > 0


@pytest.mark.parametrize(
    ("mishap", "note"),
    [(signal.SIGSEGV, "its process died of signal 11"), (signal.SIGSTOP, "it took more than 4 s")],
)
def test_a_crash_or_a_hang_costs_one_candidate(records, mishap, note):
    with start_tuner("--time-limit", "4") as tuner:
        wait_for(lambda: count(records))
        os.kill(children_of(tuner.pid)[0], mishap)
        wait_for(lambda: count(records, "verdict = 0"))
        so_far = count(records)
        wait_for(lambda: count(records) > so_far + 1)
        tuner.kill()
    assert query(records, "SELECT note FROM trials WHERE verdict = 0") == [(note,)]


def test_what_failed_is_explained_and_tried_again_in_the_next_run():
    assert "failed, the last because it took more than 0.001 s" in str(
        tune_until(lambda r: r.findings[0].failures, SOFTMAX, time_limit="1ms")
    )
    tune_until(lambda report: report.findings[0].before, SOFTMAX)


def test_no_output_replaces_the_records(run_program):
    refusal = run_program(
        "braze", "tune", "softmax.onnx", "--records", "a.db", "-o", "./a.db", status=1
    )
    assert "the output would replace the tuning records" in refusal.stderr


def test_two_tuners_share_a_new_file(records):
    tuners = [start_tuner("--budget", "3") for _ in range(2)]
    tables = [tuner.communicate()[0] for tuner in tuners]
    assert [tuner.returncode for tuner in tuners] == [0, 0]
    assert all(re.search(r"^[1-9]\d* new measurement", table, re.MULTILINE) for table in tables)
    assert query(records, "PRAGMA integrity_check") == [("ok",)]


def test_a_merge_keeps_the_more_settled_of_two_trials(tuned, run_program, tmp_path):
    other = tmp_path / "other.sqlite"
    other.write_bytes(tuned.read_bytes())
    query(other, "UPDATE trials SET verdict = 1")
    run_program("braze", "merge", other, FIXTURE, tuned)
    assert count(tuned) == 1 + count(FIXTURE)
    run_program("braze", "merge", tuned, "--records", other)
    assert query(other, "SELECT * FROM trials") == query(tuned, "SELECT * FROM trials")
    assert "_tuned" in braze.schedules(SOFTMAX, records=other)


def test_records_of_format_1_still_apply():
    schedules = braze.schedules(SOFTMAX, target="x86-64-v3", records=FIXTURE)
    assert "variant _tuned1\n  l0: when $i0 runs 64 to 255 times" in schedules


def another_programs(file):
    file.unlink()
    query(file, "CREATE TABLE notes (text)")


DAMAGE = {
    "are damaged .file is not a database": lambda file: file.write_text("Not a database. " * 99),
    "are damaged .the file is cut short": lambda file: file.write_text("S"),
    "records are damaged": lambda file: file.write_bytes(file.read_bytes()[:5000]),
    "are damaged": lambda file: file.write_bytes(
        file.read_bytes()[:4096].ljust(file.stat().st_size, b"\xff")
    ),
    "are damaged .no such table": lambda file: query(file, "DROP TABLE trials"),
    "have format 2": lambda file: query(file, "PRAGMA user_version = 2"),
    "does not hold tuning records": another_programs,
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_bad_file_is_reported_and_left_alone(records, run_program, cause):
    records.write_bytes(FIXTURE.read_bytes())
    DAMAGE[cause](records)
    contents = records.read_bytes()
    for command in (
        ["tune", "softmax.onnx"],
        ["compile", "softmax.onnx", "-o", "out.so"],
        ["merge", FIXTURE],
    ):
        assert re.search(f"{records}: .*{cause}", run_program("braze", *command, status=1).stderr)
    assert records.read_bytes() == contents
    run_program("braze", "compile", "softmax.onnx", "-o", "out.so", "--no-records")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": "soon"}, "budget: expected seconds"),
        ({"budget": 0}, "cannot be 0 s"),
        ({"workers": "many"}, "expected 'local' or 'ray'"),
        ({"records": ""}, "needs a file for its records"),
        ({"records": "."}, "must be a regular file"),
        ({"inputs": {"x": normal(3, 5)}}, r"input 'x': \[3, 5\] does not fit"),
        ({"inputs": {"z": normal(3, 96)}}, "no input 'z'"),
        ({"target": "aarch64"}, "no tuning worker could start: .*aarch64"),
        ({"target": "native,x86-64-v2"}, "only one target"),
    ],
)
def test_a_bad_request_is_refused(options, cause):
    with pytest.raises(braze.Error, match=cause):
        braze.tune(SOFTMAX, **options)


def test_a_named_file_has_to_exist():
    with pytest.raises(braze.Error, match=r"gone\.sqlite: cannot use the tuning records"):
        braze.compile(SOFTMAX, records="gone.sqlite")


def test_the_kernels_of_a_loop_count_once_for_each_step():
    model = graph("float[T, 2, 8] x", "y = RNN<hidden_size = 8>(x, w, w)", w=normal(1, 8, 8))
    report = tune_until_measured(model, inputs={"x": normal(50, 2, 8)})
    assert {finding.launches for finding in report.findings} == {1, 50}
    assert sum(finding.failures for finding in report.findings) == 0


def test_a_size_that_depends_on_data_is_tuned_at_the_value_that_it_takes(records):
    model = graph(
        "float[n, 64] x",
        "a = ReduceMax<keepdims = 0>(x, one) k = Greater(a, low) c = Compress<axis = 0>(x, k) "
        "h = MatMul(c, w) r = Relu(h) y = MatMul(r, v)",
        one=[1], low=-9.0, w=normal(64, 256), v=normal(256, 64),
    )  # fmt: skip
    in_bucket = f"{OF_KERNELS} AND bucket IN ('256', '1024')"
    report = tune_until(lambda _: count(records, in_bucket), model, inputs={"x": normal(2000, 64)})
    assert not any(f.failures for f in report.findings if f.kernel == "fusion"), str(report)


def test_cuda_kernels_are_tuned_on_the_card(emulated_card, records):
    report = tune_until_measured(SOFTMAX, target="cuda:sm_90", dims={"rows": (64, 255)})
    assert [(f.machine, f.failures) for f in report.findings] == [("Emulated card", 0)]
    plant_gain(records, "per_thread=4")
    assert "_tuned" in braze.schedules(SOFTMAX, target="cuda:sm_90")
    assert braze.check(SOFTMAX, {"x": normal(70, 96)}, target="cuda:sm_90")


def test_a_plan_may_pin_the_sizes_on_a_card(emulated_card, records):
    feed = {"x": normal(64, 96)}
    plant_pins(records, SOFTMAX, feed, "pin.0=64", target="cuda:sm_90")
    assert len(braze.compile(SOFTMAX, target="cuda:sm_90").kernels) == 2
    for rows in (64, 65):
        assert braze.check(SOFTMAX, {"x": normal(rows, 96)}, target="cuda:sm_90")


def test_max_autotune_tunes_a_region_once_and_its_cache_follows_the_records(cache, monkeypatch):
    import torch

    records, x = cache / "tuning.sqlite", torch.randn(100, 96)
    monkeypatch.setattr("braze._torch.backend._AUTOTUNE_SECONDS", 3)

    def run(mode):
        torch.compiler.reset()
        softmax = torch.compile(lambda x: x.softmax(-1), backend="braze", mode=mode, dynamic=True)
        torch.testing.assert_close(softmax(x), x.softmax(-1))

    run(None)
    assert not records.exists()
    run("max-autotune")
    plant_gain(records, "rows=4", "64 64")
    entries = set(cache.glob("*.artifact"))
    run("max-autotune")
    run(None)
    assert count(records) == 1
    assert len(set(cache.glob("*.artifact")) - entries) == 1
