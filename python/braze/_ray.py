"""Tuning workers on a Ray cluster. Each actor drives a worker process, just as the tuner does."""

import fcntl
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError, RayTaskError

from braze import _native
from braze._workers import Worker, own_command

# The seconds that Ray may take to place an actor, or to deliver an answer.
_PATIENCE = 30


def _reserve_cores(count: int) -> list[int]:
    """Ray counts cores but does not assign them, so an actor claims each by locking a file."""
    folder = Path(tempfile.gettempdir(), f"braze-cores-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    cores: list[int] = []
    for core in sorted(os.sched_getaffinity(0)):
        lock = os.open(folder / str(core), os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            continue
        cores.append(core)
        if len(cores) == count:
            return cores
    raise _native.Error(f"a tuning worker needs {count} cores of its own, and found {len(cores)}")


class TuningActor:
    def __init__(self) -> None:
        self._process: _native.WorkerProcess | None = None

    def start(self, threads: int) -> None:
        self._process = _native.WorkerProcess(own_command(), _reserve_cores(threads), threads)

    def ask(self, question: bytes, time_limit: float) -> bytes:
        assert self._process
        return self._process.ask(question, time_limit)


class _RemoteWorker:
    """Sends requests to an actor, which it starts on first use and replaces if it is lost."""

    def __init__(self, threads: int, is_gpu: bool) -> None:
        self._threads = threads
        self._kind: Any = ray.remote(num_cpus=threads, num_gpus=int(is_gpu))(TuningActor)
        self._actor: Any = None

    def __call__(self, question: bytes, time_limit: float) -> bytes | None:
        try:
            if self._actor is None:
                self._actor = self._kind.remote()
                ray.get(self._actor.start.remote(self._threads), timeout=_PATIENCE)
            pending = self._actor.ask.remote(question, time_limit)
            return bytes(ray.get(pending, timeout=time_limit + _PATIENCE))
        except (RayActorError, RayTaskError, GetTimeoutError) as error:
            logging.getLogger("braze.tuning").warning("A tuning worker was lost: %s", error)
            self.stop()
            return None

    def stop(self) -> None:
        if self._actor is not None:
            ray.kill(self._actor)
        self._actor = None


@contextmanager
def ray_workers(is_gpu: bool) -> Iterator[list[Worker]]:
    """A worker for each card of the cluster, or for each `braze.get_num_threads()` cores."""
    if not ray.is_initialized():
        ray.init()
    threads = 1 if is_gpu else _native.get_num_threads()
    resource, need = ("GPU", "a card") if is_gpu else ("CPU", f"{threads} cores")
    nodes: list[dict[str, Any]] = ray.nodes()
    count = sum(
        int(node["Resources"].get(resource, 0)) // threads for node in nodes if node["Alive"]
    )
    if count == 0:
        raise _native.Error(f"a tuning worker needs {need}, which no machine of the cluster has")
    workers = [_RemoteWorker(threads, is_gpu) for _ in range(count)]
    try:
        yield list(workers)
    finally:
        for worker in workers:
            worker.stop()
