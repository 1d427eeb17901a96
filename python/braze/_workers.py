"""The processes that measure candidates for the tuner, on this machine or on a Ray cluster."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

# Takes a request and a time limit in seconds. Returns the answer, or None if the worker was lost.
Worker = Callable[[bytes, float], bytes | None]


def own_command() -> list[bytes]:
    """The command line that runs `braze` from this copy of the package, wherever it is."""
    script = "import sys; sys.path.insert(0, sys.argv.pop(1)); from braze.__main__ import main; "
    script += "sys.exit(main())"
    words = [sys.executable, "-P", "-c", script, Path(__file__).parents[1]]
    return [os.fsencode(str(word)) for word in words]
