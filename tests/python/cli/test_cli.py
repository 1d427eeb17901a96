"""The `braze` command, as a user at a shell meets it."""

import io
import re
import shlex
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

SOFTMAX = "g (float[rows, n] x) => (float[rows, n] y) { y = Softmax<axis = -1>(x) }"


@pytest.fixture
def cli(run_program):
    return lambda line, status=0: run_program("braze", *shlex.split(line), status=status)


@pytest.fixture
def refusal(cli):
    """Runs a command that must be refused, and gives its one message."""

    def run(line):
        message = cli(line, status=1).stderr
        assert message.startswith("braze: ")
        assert message.count("braze: ") == 1
        return message

    return run


@pytest.fixture
def x(cli):
    """Writes m.onnx, a softmax, and in.npz, which holds this input for it."""
    write_model(SOFTMAX)
    x = np.random.default_rng(0).normal(size=(3, 11)).astype(np.float32)
    np.savez("in.npz", x=x)
    return x


def write_model(graph):
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph), "m.onnx")


def write_identity(arrays):
    """Writes a model that copies each of `arrays` to an output whose name ends in a prime."""

    def ports(suffix):
        return [
            onnx.helper.make_tensor_value_info(
                name + suffix, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]

    nodes = [onnx.helper.make_node("Identity", [name], [name + "'"]) for name in arrays]
    graph = onnx.helper.make_graph(nodes, "identity", ports(""), ports("'"))
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), "m.onnx")


def npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


def npy_of_rank(rank):
    """NumPy itself makes no array of more than 64 axes."""
    buffer = io.BytesIO()
    header = {"descr": "|u1", "fortran_order": True, "shape": (1,) * rank}
    np.lib.format.write_array_header_2_0(buffer, header)
    return buffer.getvalue() + b"\0"


def write_entry(contents):
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("x.npy", contents)


def assert_output_is_softmax_of(x):
    expected = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    np.testing.assert_allclose(np.load("out.npz")["y"], expected, rtol=1e-5, strict=True)


class TestUsage:
    def test_version(self, cli):
        assert re.fullmatch(r"braze \d+\.\d+\.\d+\n", cli("--version").stdout)

    def test_help_lists_every_command(self, cli):
        assert {"compile", "run", "check", "bench", "doctor"} <= set(cli("--help").stdout.split())

    @pytest.mark.parametrize(
        ("line", "complaint"),
        [
            ("", "subcommand"),
            ("comple m.onnx", "comple"),
            ("compile m.onnx", "--output"),
            ("compile -o m.so", "model"),
            ("check m.onnx --fast", "--fast"),
            ("check m.onnx --dim n", "NAME=SIZE"),
            ("check m.onnx --dim =3", "NAME=SIZE"),
            ("check m.onnx --dim n=", "whole numbers"),
            ("check m.onnx --dim n=-1", "whole numbers"),
            ("check m.onnx --dim n=1:2:3", "whole numbers"),
            ("check m.onnx --dim n=99999999999999999999", "whole numbers"),
            ("check m.onnx --dim n=9:1", "at most"),
            ("check m.onnx --dim n=1 --dim n=2", "once"),
            ("bench m.onnx --seconds soon", "--seconds"),
        ],
    )
    def test_mistakes_exit_with_2(self, cli, line, complaint):
        assert complaint in cli(line, status=2).stderr


@pytest.mark.usefixtures("x")
class TestCompile:
    @pytest.mark.parametrize(
        ("target", "chosen"),
        [
            ("native", r"x86-64-v\d \((SSE4.2|AVX2|AVX-512).*\)"),
            ("x86-64-v2,x86-64-v3", r"x86-64-v2 \(SSE4.2\) and x86-64-v3 \(AVX2\)"),
        ],
    )
    def test_reports_ops_kernels_time_and_instruction_set(self, cli, target, chosen):
        report = cli(f"compile m.onnx -o m.so --target {target}").stdout
        assert re.fullmatch(
            rf"m\.so: \d+ ops in 1 kernel, compiled in [\d.]+ m?s for {chosen}\n", report
        )

    def test_options_may_come_before_the_model(self, cli, x):
        cli("compile --dim rows=3 --target x86-64-v2 m.onnx -o m.so")
        cli("run m.so --inputs in.npz --output out.npz")
        assert_output_is_softmax_of(x)

    def test_white_space_around_sizes_and_targets_is_ignored(self, cli):
        cli("compile m.onnx -o a.so --dim n=1:16 --target x86-64-v2 --target x86-64-v3")
        cli("compile m.onnx -o b.so --dim 'n= 1 : 16\r' --target 'x86-64-v2, x86-64-v3\r'")
        assert Path("a.so").read_bytes() == Path("b.so").read_bytes()

    def test_a_refusal_shows_control_characters(self, refusal):
        assert "no dimension 'n\\x0d'" in refusal("compile m.onnx -o m.so --dim 'n\r=3'")

    @pytest.mark.parametrize("sizes", ["8", "1:8", ":8", "12:"])
    def test_dim_limits_what_the_artifact_accepts(self, cli, refusal, sizes):
        cli(f"compile m.onnx -o m.so --dim n={sizes}")
        assert re.search(r"m\.so.*11", refusal("run m.so --inputs in.npz --output out.npz"))

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            ("absent.onnx", r"absent\.onnx"),
            ("in.npz", r"in\.npz"),
            ("m.onnx --dim width=3", r"m\.onnx.*width"),
            ("m.onnx --target x86-64-v2,", r"unknown target ''"),
            ("m.onnx --target z80", r"z80.*x86-64-v3"),
            ("m.onnx --target x86-64-v2 --target x86-64-v2", r"x86-64-v2 twice"),
        ],
    )
    def test_a_refusal_leaves_the_old_output_whole(self, refusal, arguments, message):
        Path("m.so").write_text("old")
        assert re.search(message, refusal(f"compile {arguments} -o m.so"))
        assert Path("m.so").read_text() == "old"

    def test_unsupported_operators_are_listed_together(self, refusal):
        write_model("g (float[2] x) => (float[2] z) { [first] y = Foo(x) [second] z = Bar(y) }")
        message = refusal("compile m.onnx -o m.so")
        assert all(word in message for word in ["m.onnx", "Foo", "first", "Bar", "second"])

    def test_an_unwritable_output_is_named(self, refusal):
        assert "absent/m.so" in refusal("compile m.onnx -o absent/m.so")

    def test_needs_no_temporary_folder(self, cli, monkeypatch):
        monkeypatch.setenv("TMPDIR", "/proc")
        cli("compile m.onnx -o m.so")
        assert sorted(path.name for path in Path().iterdir()) == ["in.npz", "m.onnx", "m.so"]

    def test_a_private_output_stays_private(self, cli):
        Path("m.so").touch(0o600)
        cli("compile m.onnx -o m.so")
        assert Path("m.so").stat().st_mode & 0o077 == 0

    def test_the_model_is_never_overwritten(self, refusal):
        assert "would replace the model" in refusal("compile m.onnx -o ./m.onnx")


@pytest.mark.usefixtures("x")
class TestRun:
    def test_takes_an_onnx_file(self, cli, x):
        report = cli("run m.onnx --inputs in.npz --output out.npz").stdout
        assert report == "output y: float32[3, 11]\n"
        assert_output_is_softmax_of(x)

    def test_knows_an_artifact_under_any_name(self, cli, x):
        cli("compile m.onnx -o artifact")
        cli("run artifact --inputs in.npz --output out.npz")
        assert_output_is_softmax_of(x)

    def test_an_artifact_takes_no_compile_options(self, cli, refusal):
        cli("compile m.onnx -o m.so")
        assert "already compiled" in refusal("run m.so --dim n=11 --inputs in.npz -o out.npz")

    def test_a_truncated_artifact_is_refused(self, cli, refusal):
        cli("compile m.onnx -o m.so")
        Path("m.so").write_bytes(Path("m.so").read_bytes()[:-100])
        assert "m.so" in refusal("run m.so --inputs in.npz --output out.npz")

    def test_a_refusal_names_the_model_however_short_its_name(self, refusal):
        Path("m.onnx").rename("n")
        np.savez("in.npz", z=np.zeros(2))
        assert refusal("run n --inputs in.npz -o out.npz").startswith("braze: n: unknown input")

    @pytest.mark.parametrize(
        ("arrays", "message"),
        [
            ({"i": [0]}, "missing input 'j'"),
            ({"i": [0, 1], "j": [0, 1, 0]}, "input 'j'.*3.*'i'"),
            (
                {"i": [0], "j": [-9]},
                "Gather 'pick': index -9 is out of range for an axis of size 1",
            ),
        ],
    )
    def test_a_failed_run_names_the_input_or_node_and_the_value(self, refusal, arrays, message):
        write_model("g (int64[n] i, int64[n] j) => (int64[n] y) { [pick] y = Gather(i, j) }")
        np.savez("in.npz", **arrays)
        assert re.search(rf"m\.onnx: {message}", refusal("run m.onnx --inputs in.npz -o out.npz"))

    def test_paths_may_have_spaces_and_accents(self, cli, x):
        Path("mes modèles").mkdir()
        Path("m.onnx").rename("mes modèles/é 1.onnx")
        Path("in.npz").rename("mes modèles/entrée 1.npz")
        cli("compile 'mes modèles/é 1.onnx' -o 'mes modèles/é 1.so'")
        cli("run 'mes modèles/é 1.so' --inputs 'mes modèles/entrée 1.npz' -o out.npz")
        assert_output_is_softmax_of(x)

    def test_asks_for_inputs(self, refusal):
        assert "give --inputs" in refusal("run m.onnx --output out.npz")

    @pytest.mark.parametrize(
        ("arrays", "words"),
        [
            ({"z": np.zeros((2, 2), np.float32)}, ["'x'", "'z'"]),
            ({"x": np.zeros((2, 2))}, ["float32", "float64"]),
            ({"x": np.zeros(7, np.float32)}, ["rows", "7"]),
        ],
    )
    def test_a_wrong_input_leaves_the_old_output_whole(self, refusal, arrays, words):
        np.savez("in.npz", **arrays)
        Path("out.npz").write_text("old")
        message = refusal("run m.onnx --inputs in.npz --output out.npz")
        assert all(word in message for word in ["m.onnx", *words]), message
        assert Path("out.npz").read_text() == "old"


class TestNpz:
    RUN = "run m.onnx --inputs in.npz --output out.npz"

    def assert_copied(self, cli, arrays):
        write_identity(arrays)
        cli(self.RUN)
        outputs = np.load("out.npz")
        assert list(outputs) == [name + "'" for name in arrays]
        for array, output in zip(arrays.values(), outputs.values(), strict=True):
            # NumPy loads bfloat16 as an opaque type.
            actual = output.view(array.dtype) if output.dtype == "V2" else output
            np.testing.assert_array_equal(actual, array, strict=True)

    def test_every_dtype(self, cli):
        dtypes = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
        arrays = {dtype: np.arange(-2, 3).astype(dtype) for dtype in dtypes}
        arrays["bfloat16"] = np.arange(-2, 3).astype(ml_dtypes.bfloat16)
        np.savez("in.npz", **arrays)
        self.assert_copied(cli, arrays)

    def test_an_array_saved_with_no_name_is_the_only_input(self, cli, refusal, x):
        np.savez("in.npz", x)
        cli(self.RUN)
        assert_output_is_softmax_of(x)
        write_identity({"a": x, "b": x})
        assert "unknown input 'arr_0'" in refusal(self.RUN)

    def test_scalars_and_empty_arrays(self, cli):
        arrays = {"scalar": np.array(7), "empty": np.zeros((2, 0, 3))}
        np.savez("in.npz", **arrays)
        self.assert_copied(cli, arrays)

    def test_any_names(self, cli):
        names = ["/layer.0/out:0", "with space", "größe", "张量", "x.npy", "../up", "a\\b", "dir/"]
        arrays = {name: np.array([i]) for i, name in enumerate(names)}
        np.savez("in.npz", **arrays)
        self.assert_copied(cli, arrays)

    def test_compressed_fortran_ordered_and_big_endian(self, cli):
        array = np.arange(30030, dtype=np.float32).reshape(2, 15, 1001)
        stored = {
            "fortran": np.asfortranarray(array),
            "big": array.astype(">f4"),
            "both": np.asfortranarray(array.astype(">f4")),
        }
        np.savez_compressed("in.npz", **stored)
        self.assert_copied(cli, dict.fromkeys(stored, array))

    @pytest.mark.parametrize("version", [(2, 0), (3, 0)])
    def test_later_format_versions(self, cli, version):
        write_entry(npy(np.arange(5), version))
        self.assert_copied(cli, {"x": np.arange(5)})

    @pytest.mark.parametrize(
        "header",
        [
            "{'descr': '<i8', 'fortran_order': False, 'shape': (2L, 3L), }\n",
            '{"shape":(2,3),"fortran_order":False,"descr":"i8"}',
            "{\r\n\t'descr': '=i8',\r\n\t'fortran_order': False,\r\n\t'shape': (2, 3,)\r\n}\r\n",
        ],
    )
    def test_headers_of_other_writers(self, cli, header):
        array = np.arange(6).reshape(2, 3)
        write_entry(b"\x93NUMPY\1\0%c\0%s%s" % (len(header), header.encode(), array.tobytes()))
        self.assert_copied(cli, {"x": array})

    @pytest.mark.parametrize(
        ("contents", "cause"),
        [
            (b"plain text", "not in NumPy's"),
            (npy(np.zeros(3))[:40], "cut short"),
            (npy(np.zeros(3))[:-1], "expected 24 bytes for float64[3], got 23"),
            (npy(np.zeros(3)).replace(b"(3,), ", b"(-3,),"), "malformed"),
            (npy(np.zeros(3)).replace(b"shape", b"sizes"), "malformed"),
            (npy(np.zeros(3)).replace(b"3,), }" + b" " * 18, b"%d,), }" % 2**62), "overflows"),
            (npy_of_rank(65), "more than 64 axes"),
            (npy(np.zeros(3, np.complex64)), "got dtype '<c8'"),
            (npy(np.array([None])), "got dtype '|O'"),
            (npy(np.zeros(3, "i4,f4")), "structured"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_a_bad_array_is_refused(self, refusal, x, contents, cause):
        write_entry(contents)
        message = refusal(self.RUN)
        assert message.startswith("braze: in.npz: array 'x': ")
        assert cause in message

    def test_a_changed_element_fails_the_checksum(self, refusal, x):
        Path("in.npz").write_bytes(Path("in.npz").read_bytes().replace(x[0, 0].tobytes(), bytes(4)))
        assert "in.npz: array 'x': damaged" in refusal(self.RUN)

    @pytest.mark.parametrize("kept", [0, 10, -10])
    def test_a_truncated_archive_is_refused(self, refusal, x, kept):
        Path("in.npz").write_bytes(Path("in.npz").read_bytes()[:kept])
        assert "in.npz: cannot read as .npz" in refusal(self.RUN)

    def test_a_missing_archive_is_refused(self, refusal, x):
        Path("in.npz").unlink()
        assert re.search(r"in\.npz.*No such file", refusal(self.RUN))


@pytest.mark.usefixtures("x")
class TestNpy:
    @pytest.mark.parametrize("dtype", ["<f4", ">f4"])
    @pytest.mark.parametrize("order", ["C", "F"])
    def test_is_the_only_input(self, cli, x, dtype, order):
        np.save("in.npy", x.astype(dtype, order))
        cli("run m.onnx --inputs in.npy --output out.npz")
        assert_output_is_softmax_of(x)

    @pytest.mark.parametrize("command", ["check m.onnx", "bench m.so --seconds 0"])
    def test_serves_the_other_commands(self, cli, x, command):
        np.save("in.npy", x)
        cli("compile m.onnx -o m.so")
        assert "input x: float32[3, 11]" in cli(f"{command} --inputs in.npy").stdout

    def test_is_written_for_the_only_output(self, cli, x):
        write_identity({"x": x})
        cli("run m.onnx --inputs in.npz --output out.npy")
        np.testing.assert_array_equal(np.load("out.npy"), x, strict=True)

    def test_is_refused_for_several_outputs(self, refusal, x):
        write_identity({"a": x, "b": x})
        np.savez("in.npz", a=x, b=x)
        message = refusal("run m.onnx --inputs in.npz --output out.npy")
        assert "out.npy: an .npy file holds one array, but the model has 2 outputs" in message
        assert not Path("out.npy").exists()

    def test_is_refused_for_several_inputs(self, refusal, x):
        np.save("in.npy", x)
        write_identity({"a": x, "b": x})
        assert "in.npy: an .npy file holds one array, but the model has 2 inputs" in refusal(
            "check m.onnx --inputs in.npy"
        )

    @pytest.mark.parametrize(
        ("contents", "cause"),
        [
            (b"", "the file is empty"),
            (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
            (npy(np.zeros(3))[:-1], "expected 24 bytes"),
            (b"1,2,3\n", "Not a zip archive"),
        ],
        ids=lambda value: value if isinstance(value, str) else "",
    )
    def test_a_bad_file_is_named(self, refusal, contents, cause):
        Path("in.npy").write_bytes(contents)
        assert re.match(rf"braze: in\.npy: .*{cause}", refusal("check m.onnx --inputs in.npy"))


@pytest.mark.usefixtures("x")
class TestCheck:
    def test_reports_the_error_on_given_inputs(self, cli):
        report = cli("check m.onnx --inputs in.npz").stdout
        match = re.fullmatch(r"input x: float32\[3, 11\]\noutput y: error (\S+), .*, ok\n", report)
        assert match
        assert float(match[1]) < 1e-5

    @pytest.mark.parametrize(
        ("dims", "shape"),
        [("", "3, 37"), ("--dim rows=8 --dim n=1:16", "8, 16"), ("--dim n=100:", "3, 100")],
    )
    def test_makes_inputs_within_the_ranges(self, cli, dims, shape):
        assert f"input x: float32[{shape}]" in cli(f"check m.onnx {dims}").stdout

    def test_makes_sizes_that_the_model_accepts(self, cli):
        write_model("""g (float[n] x) => (float[m, 8] y) <int64[2] shape = {-1, 8}> {
            y = Reshape(x, shape)
        }""")
        assert "input x: float32[48]" in cli("check m.onnx").stdout

    def test_makes_valid_indices_and_divisors(self, cli):
        write_model("""g (int32[2] table, int64[n] i, int32[n] d) => (int32[n] y) {
            rows = Gather(table, i)
            y = Div(rows, d)
        }""")
        assert "output y: error 0.0e+00" in cli("check m.onnx").stdout

    def test_takes_a_jump_where_the_models_own_floats_do(self, cli):
        # In float64, 3 times float32's third is above 1.
        write_model("""g (float[n] x) => (float[n] y) <float third = {0.33333334}> {
            scaled = Mul(x, third)
            y = Ceil(scaled)
        }""")
        np.savez("in.npz", x=np.float32([3, 6]))
        assert "error 0.0e+00" in cli("check m.onnx --inputs in.npz").stdout

    def test_tries_ties_and_outliers_unless_the_precision_is_fast(self, cli):
        report = cli("check m.onnx").stdout
        assert re.search(
            r"with zeros and ties, output y: .*, ok\nwith outliers, output y: .*, ok", report
        )
        assert "with" not in cli("check m.onnx --precision fast").stdout

    def test_notices_an_outlier_that_spoils_other_results(self, cli):
        # The last bits of ordinary numbers are within the tolerance, but a million swallows them.
        write_model("""g (float[n] x) => (float[n] y) <float one = {1}, float limit = {1e30}> {
            finite = Less(x, limit)
            kept = Where(finite, x, one)
            huge = ReduceMax(kept)
            sum = Add(kept, huge)
            y = Sub(sum, huge)
        }""")
        result = cli("check m.onnx", status=1)
        assert re.search(r"with outliers, output y: .*, DIFFERS", result.stdout)

    def test_names_the_first_kernel_that_differs(self, cli):
        # The interpreter keeps float64, so only the compiled code loses `small` in the sum.
        write_model("""g (float[n] big, float[n] small) => (float[n] y) {
            [absorb] sum = Add(big, small)
            [cancel] y = Sub(sum, big)
        }""")
        np.savez("in.npz", big=np.full(4, 1e9, np.float32), small=np.ones(4, np.float32))
        result = cli("check m.onnx --inputs in.npz", status=1)
        assert re.search(r"output y: error 1\.0e\+00, .*, DIFFERS", result.stdout)
        assert re.search(r"m\.onnx: kernel \S+ is the first to differ.*cancel", result.stderr)

    @pytest.mark.parametrize(
        ("targets", "count"), [("aarch64", "1 target"), ("x86-64-v2,x86-64-v4", "2 targets")]
    )
    def test_verifies_an_artifact_for_any_cpu(self, cli, refusal, targets, count):
        write_model("g (float[n] x) => (float[n] y) <float[2] w = {1.5, 2.5}> { y = Mul(x, w) }")
        cli(f"compile m.onnx -o m.so --target {targets}")
        assert cli("check m.so").stdout == f"m.so: format 3, {count}, code and weights ok\n"
        assert "--inputs does not apply" in refusal("check m.so --inputs in.npz")
        weights = np.float32([1.5, 2.5]).tobytes()
        Path("m.so").write_bytes(Path("m.so").read_bytes().replace(weights, weights[::-1]))
        assert "m.so: damaged: its weights" in refusal("check m.so")

    def test_explaining_needs_the_onnx_file(self, cli, refusal):
        cli("compile m.onnx -o m.so")
        assert "m.so: expected an ONNX or Paddle file" in refusal("explain m.so")


@pytest.mark.usefixtures("x")
class TestBench:
    def test_reports_inputs_times_and_threads(self, cli, monkeypatch):
        monkeypatch.setenv("BRAZE_NUM_THREADS", "1")
        inputs, timing = cli("bench m.onnx --dim n=5 --seconds 0").stdout.splitlines()
        assert inputs == "input x: float32[3, 5]"
        assert re.fullmatch(r"median .+s, best .+s in 5 runs \(x86-64-v\d, 1 thread\)", timing)

    def test_takes_an_artifact_with_inputs(self, cli, refusal):
        cli("compile m.onnx -o m.so")
        assert "float32[3, 11]" in cli("bench m.so --inputs in.npz --seconds 0").stdout
        assert "give --inputs" in refusal("bench m.so")


def test_doctor_passes_every_target_that_the_processor_runs(cli, monkeypatch):
    monkeypatch.setenv("BRAZE_CUDA_DRIVER", "absent.so")
    verdicts = dict(line.split()[:2] for line in cli("doctor").stdout.splitlines()[1:])
    flags = Path("/proc/cpuinfo").read_text().split()
    assert verdicts == {
        "cuda": "skipped:",
        "native": "ok",
        "x86-64-v2": "ok",
        "x86-64-v3": "ok" if "avx2" in flags else "skipped:",
        "x86-64-v4": "ok" if "avx512vl" in flags else "skipped:",
    }


def test_doctor_checks_each_kind_of_kernel_on_a_card(cli, emulated_cuda):
    verdicts = dict(re.findall(r"^cuda (\w.*?) +(\S+)$", cli("doctor").stdout, re.MULTILINE))
    assert verdicts.keys() >= {"rows", "scatters", "int8 products", "float16 attention"}
    assert set(verdicts.values()) == {"ok"}
