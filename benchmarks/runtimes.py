"""Loads a model into each runtime, as a function from its inputs to its outputs in graph order.

Each loader imports its own runtime, so that a process that measures one holds no other.
"""

import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
Run = Callable[[Feed], list[NDArray[Any]]]

HAS_OPENVINO = importlib.util.find_spec("openvino") is not None


def load_braze(artifact: Path) -> Run:
    import braze

    executable = braze.load(artifact)
    return lambda feed: list(executable.run(feed).values())


def load_onnxruntime(model: Path | bytes, *, is_exact: bool = False) -> Run:
    """Without VNNI, its sums of 8-bit products saturate unless `is_exact`."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", str(int(is_exact)))
    # By default it pins a thread to each of the machine's cores, even those that we may not use.
    if (allowed := len(os.sched_getaffinity(0))) != os.cpu_count():
        options.intra_op_num_threads = allowed
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda feed: list(session.run(None, feed))


def load_openvino(model: Path | bytes) -> Run:
    # Importing OpenVINO reports to a server, unless this module cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    # It would compute in bfloat16 where the processor can.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda feed: list(request.infer(feed, share_inputs=True, share_outputs=True).values())
