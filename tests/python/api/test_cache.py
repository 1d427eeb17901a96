"""The cache on disk: what hits, what must miss, and what happens when it is damaged or full."""

import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from comparison import assert_close
from folders import BUILD
from graphs import graph, normal

import braze

X = normal(3, 64)


def layer(scale=1):
    return graph("float[n, 64] x", "h = MatMul(x, w) y = Relu(h)", w=normal(64, 64) * scale)


def check(executable, scale=1):
    want = np.maximum(X @ (normal(64, 64) * scale), 0)
    assert_close(executable.run({"x": X})["y"], want, of_largest=1e-5)


def entries(cache):
    """Compiling again writes a new file, whatever its name."""
    return {(file.name, file.stat().st_ino) for file in cache.glob("*.artifact")}


def files_of_models(cache):
    """All but the code of single kernels."""
    return sorted(file for file in cache.iterdir() if file.suffix != ".code")


def built(scale=1):
    model = braze.Graph()
    x = model.input("x", "float32", ["n", 64])
    model.output("y", braze.ops.relu(x @ (normal(64, 64) * scale)))
    return model


@pytest.fixture
def file(tmp_path):
    onnx.save(layer(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("source", [layer, built])
def test_an_equal_model_hits_and_one_with_other_weights_misses(cache, source):
    first = braze.compile(source())
    before = entries(cache)
    second = braze.compile(source())
    assert entries(cache) == before and len(before) == 1
    assert (second.op_count, second.kernels) == (first.op_count, first.kernels)
    check(second)
    check(braze.compile(source(-1)), -1)


def test_every_front_end_shares_an_entry(cache, file, monkeypatch):
    monkeypatch.chdir(file.parent)
    command = [sys.executable, "-m", "braze", "compile"]
    subprocess.run([*command, file, "-o", "first.so"], check=True)
    before = entries(cache)
    subprocess.run([*command, shutil.copy(file, "renamed.onnx"), "-o", "second.so"], check=True)
    braze.InferenceSession(file)
    braze.compile(file).save("third.so")
    assert entries(cache) == before
    assert len({Path(f"{name}.so").read_bytes() for name in ("first", "second", "third")}) == 1


def test_each_option_is_part_of_the_key(cache, file):
    choices = [
        {},
        {"target": "x86-64-v2"},
        {"precision": "fast"},
        {"dims": {"n": 3}},
        {"dims": {"n": (1, 3)}},
        {"outputs": ["h"]},
        {"constants": {"x": X}},
        {"constants": {"x": -X}},
        {"schedules": braze.schedules(file)},
    ]
    for options in choices:
        braze.compile(file, **options)
    assert len(entries(cache)) == len(choices)


def test_external_data_is_part_of_the_key_even_with_the_same_size_and_time(cache, file):
    onnx.save(layer(), file, save_as_external_data=True, location="weights")
    check(braze.compile(file))
    weights = file.with_name("weights")
    before = weights.stat()
    weights.write_bytes((-normal(64, 64)).tobytes())
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    check(braze.compile(file), -1)
    weights.unlink()
    with pytest.raises(braze.Error, match="external data 'weights': cannot read"):
        braze.compile(file)


def test_another_build_misses(cache, file, tmp_path):
    """The copy differs only in the hash that the linker gave it."""
    program = BUILD / "braze"
    notes = subprocess.run(["readelf", "-n", program], capture_output=True, text=True, check=True)
    build = bytes.fromhex(notes.stdout.split("Build ID: ")[1].split()[0])
    other = tmp_path / "other"
    other.write_bytes(program.read_bytes().replace(build, build[::-1], 1))
    other.chmod(0o700)
    for command in (program, other, program):
        subprocess.run([command, "compile", file, "-o", tmp_path / "model.so"], check=True)
    assert len(entries(cache)) == 2


@pytest.mark.parametrize("extension", ["artifact", "note"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:70], lambda b: b"", lambda b: b[: len(b) // 2] + b"?!" + b[len(b) // 2 + 2 :]],
)
def test_a_damaged_entry_is_compiled_again(cache, extension, damage):
    model = graph(
        "float[n, 64] x", "h = MatMul(x, w) y = MatMul(h, v)", w=normal(64, 900), v=normal(900, 3)
    )
    want = braze.compile(model).run({"x": X})["y"]
    (entry,) = cache.glob(f"*.{extension}")
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert_close(braze.compile(model).run({"x": X})["y"], want)
    assert entry.read_bytes() == whole


def test_an_entry_under_another_key_is_not_used(cache):
    braze.compile(layer())
    own = files_of_models(cache)
    braze.compile(layer(-1))
    for other, file in zip(sorted(set(files_of_models(cache)) - set(own)), own, strict=True):
        other.replace(file)
    check(braze.compile(layer()))


def test_entries_are_private_and_one_that_others_could_write_is_not_loaded(cache):
    braze.compile(layer())
    assert {stat.S_IMODE(p.stat().st_mode) for p in (cache, *cache.iterdir())} == {0o700, 0o600}
    (entry,) = cache.glob("*.artifact")
    entry.chmod(0o666)
    with entry.open("rb") as exposed:
        braze.compile(layer())
        assert entry.stat().st_ino != os.fstat(exposed.fileno()).st_ino
    assert stat.S_IMODE(entry.stat().st_mode) == 0o600


def test_a_link_in_place_of_an_entry_is_not_written_through(cache, file):
    braze.compile(layer())
    (entry,) = cache.glob("*.artifact")
    entry.unlink()
    entry.symlink_to(file)
    check(braze.compile(layer()))
    assert onnx.load(file) == layer()


def test_the_entry_used_longest_ago_goes_first_and_other_files_stay(cache, monkeypatch):
    braze.compile(layer(2))
    (first,) = cache.glob("*.artifact")
    (cache / "mine.artifact").write_bytes(bytes(10**6))
    code = sum(file.stat().st_size for file in cache.glob("*.code"))
    monkeypatch.setenv("BRAZE_CACHE_BYTES", str(code + first.stat().st_size * 5 // 2))
    for scale in (3, 2, 4):
        braze.compile(layer(scale))
    assert first.exists() and (cache / "mine.artifact").exists()
    assert len(files_of_models(cache)) == 5


def test_nothing_is_written_with_a_size_of_zero_or_for_dumps(cache, monkeypatch, tmp_path):
    for name, value in (("BRAZE_CACHE_BYTES", "0"), ("BRAZE_DUMP", str(tmp_path / "dump"))):
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            check(braze.compile(layer()))
    assert not cache.exists()


def test_a_folder_that_cannot_be_made_is_only_a_miss(cache):
    cache.write_text("a file is in the way")
    check(braze.compile(layer()))


def test_a_full_disk_is_only_a_miss_and_leaves_no_part(cache, file):
    script = f"""
import braze, resource
braze.compile({str(file)!r}, outputs=["x"])
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
print(braze.compile({str(file)!r}).op_count)
"""
    onnx.save(graph("float[n, 64] x", "y = Add(x, w)", w=normal(4000, 1, 64)), file)
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(files_of_models(cache)) == 2


def test_many_callers_may_fill_one_entry_at_once(cache, file):
    with ThreadPoolExecutor(6) as pool:
        for executable in pool.map(braze.compile, [file] * 6):
            check(executable)
    assert len(files_of_models(cache)) == 2


@pytest.mark.parametrize("size", ["100K", "-1", "9" * 30])
def test_a_size_that_is_no_number_is_refused(size, monkeypatch):
    monkeypatch.setenv("BRAZE_CACHE_BYTES", size)
    with pytest.raises(braze.Error, match=f"BRAZE_CACHE_BYTES must be .* not '{size}'"):
        braze.compile(layer())
