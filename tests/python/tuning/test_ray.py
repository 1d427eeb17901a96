"""Tuning on a real Ray cluster, on this machine."""

import os
import signal
from pathlib import Path

import pytest
import ray
from tuner import SOFTMAX, count, query, tune_while, wait_for

import braze
from braze import _compiler, _native, _tuning, _workers

WORKERS = min(len(os.sched_getaffinity(0)), 2)


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(
        "local",
        num_cpus=WORKERS,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        object_store_memory=100 << 20,
    )
    braze.set_num_threads(1)
    yield
    braze.set_num_threads(0)
    ray.shutdown()


def measuring_processes():
    """For each process that measures for this cluster, the actor that started it."""
    alive = {
        actor["Pid"] for actor in ray._private.state.actors().values() if actor["State"] == "ALIVE"
    }
    found = {}
    for pid in alive:
        for file in Path(f"/proc/{pid}/task").glob("*/children"):
            found |= dict.fromkeys(map(int, file.read_text().split()), pid)
    return found


def test_workers_have_their_own_cores_and_a_killed_one_is_replaced(cluster, tmp_path):
    records = tmp_path / "tuning.sqlite"

    def kill_a_worker():
        wait_for(lambda: count(records) >= 2 and len(measuring_processes()) == WORKERS)
        processes = measuring_processes()
        cores = [os.sched_getaffinity(pid) for pid in processes]
        assert [len(own) for own in cores] == [1] * WORKERS
        assert len(set.union(*cores)) == WORKERS

        os.kill(next(iter(processes.values())), signal.SIGKILL)
        wait_for(lambda: measuring_processes().keys() - processes.keys())
        so_far = count(records)
        wait_for(lambda: count(records) > so_far + 5)

    tune_while(kill_a_worker, workers="ray", records=records)
    assert count(records, "verdict = 0") == 0
    assert query(records, "SELECT DISTINCT threads FROM trials") == [(1,)]


def test_unlike_workers_are_tuned_apart(tmp_path):
    records = tmp_path / "tuning.sqlite"
    workers = [_native.WorkerProcess(_workers.own_command(), [], threads).ask for threads in (1, 2)]
    model, options = _compiler.read(SOFTMAX, None), _compiler.options("native", records=records)
    table = str(_tuning.search(model, options, [], 5, remote=workers))
    assert query(records, "SELECT DISTINCT threads FROM trials ORDER BY 1") == [(1,), (2,)]
    assert ", 1 thread, " in table
    assert ", 2 threads, " in table
