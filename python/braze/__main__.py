"""The `braze` command."""

import signal
import sys

from braze import _command


def main() -> int:
    # Python's own handling would delay Ctrl-C until the command ends, and ignore a closed pipe.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _command.run(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
