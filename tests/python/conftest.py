"""The `--full` option, and fixtures for the build's programs, MiniLM and the CUDA emulator."""

import gc
import os
import subprocess
import sys

import cuda_emulator
import pytest
from folders import BUILD, ROOT
from huggingface_hub import hf_hub_download

# The build's package comes before any that is installed, here and in child processes.
sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(BUILD / "python"), os.environ.get("PYTHONPATH")])
)
# Other test processes share the cores, so PyTorch's idle threads must sleep and not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `exhaustive`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("full"):
        left_out = [item for item in items if item.get_closest_marker("exhaustive")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


def pytest_collection_finish():
    # The frameworks are imported by now. Every full garbage collection would walk their objects.
    gc.freeze()


def pytest_sessionfinish():
    # Otherwise nanobind reports the frozen objects as leaks.
    gc.unfreeze()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No cache, so that tests compile what they test. One that turns it on gets an empty one."""
    os.environ["BRAZE_CACHE_BYTES"] = "0"
    os.environ["BRAZE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("BRAZE_RECORDS", None)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Turns the cache on, here and in child processes. Returns its folder, not yet made."""
    monkeypatch.setenv("BRAZE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("BRAZE_CACHE_BYTES")
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def seeded_torch():
    """A test's random tensors must not depend on which tests its worker ran before."""
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


@pytest.fixture
def run_program(tmp_path, monkeypatch):
    """Runs one of the build's programs, or a Python file of the project's, and checks its status.

    The test and the program share an empty working directory.
    """
    monkeypatch.chdir(tmp_path)

    def run(program, *arguments, status=0):
        command = [sys.executable, ROOT / program] if program.endswith(".py") else [BUILD / program]
        result = subprocess.run(
            [*command, *arguments], capture_output=True, errors="surrogateescape", check=False
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def minilm_file():
    """The path of MiniLM's ONNX file. Only outside CI may a failed download skip a test."""
    try:
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"cannot download MiniLM: {error}")


@pytest.fixture(scope="module")
def emulated_cuda():
    """Points braze, here and in child processes, at the doubles of NVIDIA's libraries."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("BRAZE_CUDA_DRIVER", "BRAZE_NVRTC", "BRAZE_CUBLASLT"):
            patch.setenv(variable, str(BUILD / "tests/libbraze_cuda_emulator.so"))
        yield


@pytest.fixture
def emulated_card(emulated_cuda):
    """A card with no queued work, no fault and counts of zero."""
    cuda_emulator.library().braze_emulator_reset()


@pytest.fixture
def emulated_torch(emulated_card, monkeypatch):
    """Makes `torch.cuda` use the emulated card."""
    import cuda_torch  # Here, because it needs braze on the path and is slow to import.

    cuda_torch.install(monkeypatch)


@pytest.fixture
def regions(monkeypatch):
    """Resets torch.compile. Returns a list that gets the kernel names of each compiled region."""
    import torch  # Here, because it is slow to import.

    from braze import _native

    torch.compiler.reset()
    torch.manual_seed(0)
    compiled, compile_model = [], _native.Model.compile

    def recorded(*arguments):
        loaded = compile_model(*arguments)
        compiled.append([name for name, _ in loaded.kernels])
        return loaded

    monkeypatch.setattr(_native.Model, "compile", recorded)
    return compiled
