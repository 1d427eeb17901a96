"""Writes every model that the command compiles into a folder, for a wheel to hold."""

import argparse
from pathlib import Path

from braze.gpu_check.parts import PARTS
from braze.gpu_check.values import Check


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for case in {
        check.case for part in PARTS.values() for check in part if isinstance(check, Check)
    }:
        (folder / case.file_name).write_bytes(case.model())


if __name__ == "__main__":
    main()
