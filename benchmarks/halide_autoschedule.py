"""Runs one of Halide's autoschedulers in a child process, where it may crash or take too long."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import halide as hl
from halide_bridge import Program
from numpy.typing import NDArray

AUTOSCHEDULERS = ("Mullapudi2016", "Adams2019", "Li2018")
LIMIT_SECONDS = 60
CORES = len(os.sched_getaffinity(0))


def schedule(autoscheduler: str, model: bytes, inputs: Sequence[NDArray[Any]]) -> list[bytes]:
    """Each group's scheduled pipeline, once it has run with all of Halide's checks."""
    (plugin,) = Path(hl.install_dir()).glob(f"lib*/libautoschedule_{autoscheduler.lower()}.so")
    hl.load_plugin(str(plugin))
    target = hl.get_host_target()
    settings = hl.AutoschedulerParams(autoscheduler, {"parallelism": CORES})
    pipelines = []
    for group in Program(model, inputs).groups:
        group.pipeline.apply_autoscheduler(target, settings)
        pipelines.append(hl.serialize_pipeline(group.pipeline))
        group.compile(group.pipeline, target)()
    return pipelines


def autoscheduled(
    autoscheduler: str, model: bytes, inputs: Sequence[NDArray[Any]]
) -> Callable[[], list[NDArray[Any]]]:
    """The call that runs the model, with no checks, into outputs that it reuses."""
    child = subprocess.run(
        [sys.executable, __file__],
        input=pickle.dumps((autoscheduler, model, inputs)),
        capture_output=True,
        timeout=LIMIT_SECONDS,
        check=False,
    )
    if child.returncode:
        last_words = child.stderr.decode(errors="replace").strip().rpartition("Error: ")[2]
        raise RuntimeError(f"status {child.returncode}: {last_words}")

    # Halide would start a thread for each of the machine's cores, even those that we may not use.
    os.environ["HL_NUM_THREADS"] = str(CORES)
    unchecked = [hl.TargetFeature.NoAsserts, hl.TargetFeature.NoBoundsQuery]
    target = hl.get_host_target()
    target.set_features(unchecked)
    program = Program(model, inputs)
    launches = [
        group.compile(hl.deserialize_pipeline(pipeline), target)
        for group, pipeline in zip(program.groups, pickle.loads(child.stdout), strict=True)
    ]

    def call() -> list[NDArray[Any]]:
        for launch in launches:
            launch()
        return program.outputs

    return call


if __name__ == "__main__":
    # Whatever Halide prints goes to stderr, clear of the reply.
    with os.fdopen(os.dup(1), "wb") as reply:
        os.dup2(2, 1)
        pickle.dump(schedule(*pickle.load(sys.stdin.buffer)), reply)
