"""Writes every model that the command compiles into a folder, for a wheel to hold."""

import argparse
from pathlib import Path

from braze.gpu_check import values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for case in {check.case for checks in values.CHECKS.values() for check in checks}:
        (folder / case.file_name).write_bytes(case.model())


if __name__ == "__main__":
    main()
