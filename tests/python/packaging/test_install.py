"""What `cmake --install` gives is enough to build a program outside the tree."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from folders import BUILD, ROOT

PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(app C)
find_package(braze 0.1 REQUIRED)
braze_add_model(block {arguments})
add_executable(app run_block.c)
target_link_libraries(app PRIVATE braze::runtime)
"""


def run(*command, status=0):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def sources(run_program):
    run_program("examples/make_block.py")
    shutil.copy(ROOT / "examples/run_block.c", ".")


def configure(prefix, arguments, status=0):
    Path("CMakeLists.txt").write_text(PROJECT.format(arguments=arguments))
    return run("cmake", "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", status=status)


def test_the_runtimes_soname_has_a_version(prefix):
    assert "[libbraze_rt.so.1]" in run("readelf", "-d", next(prefix.rglob("libbraze_rt.so")))


def test_cmake_compiles_the_model_again_only_when_it_changes(prefix, sources):
    Path("block.onnx").rename("my modèle.onnx")
    configure(prefix, 'MODEL "my modèle.onnx" OUTPUT models/block.so OPTIONS --target x86-64-v2')
    assert "Compiling model block" in run("ninja", "-C", "out")
    assert "y has shape (4, 100, 256)" in run("out/app", "out/models/block.so")
    assert b"x86-64-v2" in Path("out/models/block.so").read_bytes()

    assert "no work to do" in run("ninja", "-C", "out")
    Path("my modèle.onnx").touch()
    assert "Compiling model block" in run("ninja", "-C", "out")


@pytest.mark.parametrize(
    ("arguments", "problem"), [("", "MODEL is missing"), ("block.onnx", "unknown arguments")]
)
def test_cmake_names_a_wrong_call(prefix, run_program, arguments, problem):
    assert f"braze_add_model(block): {problem}" in configure(prefix, arguments, status=1)


def test_pkg_config(prefix, sources, monkeypatch):
    libraries = next(prefix.rglob("libbraze_rt.so")).parent
    monkeypatch.setenv("PKG_CONFIG_PATH", os.fspath(libraries / "pkgconfig"))
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "braze"))
    run("cc", "run_block.c", *flags, f"-Wl,-rpath,{libraries}", "-o", "app")
    run(prefix / "bin/braze", "compile", "block.onnx", "-o", "block.so")
    assert "y has shape (4, 100, 256)" in run("./app", "block.so")


def test_the_runtime_is_small_and_the_python_package_stays_out(prefix):
    assert next(prefix.rglob("libbraze_rt.so")).stat().st_size < 500_000
    assert not list(prefix.rglob("_native*"))
