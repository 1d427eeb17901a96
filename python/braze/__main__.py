"""The `braze` command."""

import os
import signal
import sys

from braze import _native
from braze._workers import own_command


def main() -> int:
    # Python's own handling would delay Ctrl-C until the command ends, and ignore a closed pipe.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _native.run_cli([b"braze", *map(os.fsencode, sys.argv[1:])], own_command())


if __name__ == "__main__":
    sys.exit(main())
