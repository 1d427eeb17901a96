"""Compiles tensor programs ahead of time into fused kernels that run at any shape.

>>> executable = braze.compile("model.onnx")
>>> outputs = executable.run({"x": x})
"""

import importlib
from pathlib import Path
from types import ModuleType

from braze import ops
from braze._compiler import CheckReport, Comparison, check, compile, schedules
from braze._control import cond, while_loop
from braze._cuda import DeviceArray
from braze._dim import Dim
from braze._executable import Executable, Kernel, TensorSpec, load
from braze._grad import grad
from braze._graph import Graph
from braze._native import Error, __version__, get_num_threads, set_num_threads
from braze._session.binding import IOBinding
from braze._session.options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
)
from braze._session.session import InferenceSession
from braze._session.values import OrtValue
from braze._trace import Traced, trace
from braze._tuning import Finding, TuningReport, tune
from braze._value import Value

__all__ = [
    "CheckReport",
    "Comparison",
    "DeviceArray",
    "Dim",
    "Error",
    "Executable",
    "ExecutionMode",
    "Finding",
    "Graph",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Kernel",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "TensorSpec",
    "Traced",
    "TuningReport",
    "Value",
    "__version__",
    "check",
    "compile",
    "cond",
    "get_available_providers",
    "get_num_threads",
    "grad",
    "include_dir",
    "library_dir",
    "load",
    "ops",
    "schedules",
    "set_num_threads",
    "trace",
    "tune",
    "while_loop",
]


def __getattr__(name: str) -> ModuleType:
    """`braze.paddle` needs Paddle, which is optional and slow to import."""
    if name == "paddle":
        return importlib.import_module("braze.paddle")
    raise AttributeError(f"module 'braze' has no attribute {name!r}")


def include_dir() -> Path:
    """The folder that holds `braze/runtime.h`, for a C compiler's `-I`."""
    return Path(__file__).with_name("include")


def library_dir() -> Path:
    """The folder that holds `libbraze_rt.so`, for a linker's `-L`."""
    return Path(__file__).with_name("lib")
