"""Running the tuner on a small model, and watching its records while it runs."""

import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from graphs import graph

import braze

SOFTMAX = graph("float[rows, 96] x", "y = Softmax(x)")


def query(file, sql, *parameters):
    with closing(sqlite3.connect(file, timeout=30)) as database, database:
        return database.execute(sql, parameters).fetchall()


def count(file, where="1"):
    try:
        return (
            query(file, f"SELECT count(*) FROM trials WHERE {where}")[0][0] if file.exists() else 0
        )
    except sqlite3.OperationalError:
        return 0


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def tune_while(action, **options):
    """Runs `action` on another thread, and then interrupts the tuner as Ctrl-C would."""
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):
        acting = pool.submit(action)
        acting.add_done_callback(lambda _: os.kill(os.getpid(), signal.SIGUSR1))
        braze.tune(SOFTMAX, dims={"rows": (1, 1000)}, budget="5m", **options)
    signal.signal(signal.SIGUSR1, previous)
    acting.result()
