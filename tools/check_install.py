"""Compiles and runs a model with the braze that is installed in this Python's environment."""

import argparse
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

ENVIRONMENT = Path(sys.prefix).resolve()
# The part of manylinux's list that is neither graphics nor GLib.
MANYLINUX = re.compile(r"(ld-linux-.*|lib(c|dl|gcc_s|m|pthread|rt|stdc\+\+|z))\.so[.\d]*")


def require(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(f"check_install: {problem}")


def loaded_libraries() -> set[Path]:
    maps = Path("/proc/self/maps").read_text()
    return set(map(Path, re.findall(r" (/.*\.so[.\d]*)$", maps, re.MULTILINE)))


def run_package(model: str, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    import braze  # Here, so that the caller can tell what it loads.

    package = Path(braze.__file__).resolve()
    require(package.is_relative_to(ENVIRONMENT), f"{package} is not in {ENVIRONMENT}")
    libraries = [braze.library_dir() / name for name in ("libbraze_rt.so", "libbraze_rt.so.1")]
    for file in (braze.include_dir() / "braze/runtime.h", *libraries):
        require(file.exists(), f"{file} is missing")
    require(bool(braze.check(model, inputs)), "the outputs differ from the interpreter's")
    braze.compile(model).save("from_package.so")
    return braze.load("from_package.so").run(inputs)


def run_command(model: str, inputs: str) -> dict[str, np.ndarray]:
    for arguments in (
        ["compile", model, "-o", "from_command.so"],
        ["run", "from_command.so", "--inputs", inputs, "-o", "outputs.npz"],
    ):
        subprocess.run([ENVIRONMENT / "bin/braze", *arguments], check=True)
    return dict(np.load("outputs.npz"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("inputs", help="an .npz file")
    parser.add_argument(
        "--self-contained",
        action="store_true",
        help="fail if braze loads a system library that manylinux does not allow",
    )
    arguments = parser.parse_args()
    inputs = dict(np.load(arguments.inputs))

    before = loaded_libraries(), resource.getrusage(resource.RUSAGE_CHILDREN)
    outputs = run_package(arguments.model, inputs)
    require(resource.getrusage(resource.RUSAGE_CHILDREN) == before[1], "braze ran another program")
    if arguments.self_contained:
        for library in sorted(loaded_libraries() - before[0]):
            print("loaded", library)
            allowed = library.is_relative_to(ENVIRONMENT) or MANYLINUX.fullmatch(library.name)
            require(bool(allowed), f"{library} comes from the system")
    np.testing.assert_equal(run_command(arguments.model, arguments.inputs), outputs)


if __name__ == "__main__":
    main()
