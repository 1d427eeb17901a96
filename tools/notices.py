"""Puts into an unpacked wheel the notices of all the code in it that is not braze's.

No list of libraries is kept. The build names the headers and static libraries that went in, and
the wheel the shared ones that auditwheel bundled. Each of those files must belong to the running
Python's packages, to its conda environment or to a Debian package, and that owner must have a
notice.
"""

import argparse
import importlib.metadata
import json
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
DEBIAN_DOCS = Path("/usr/share/doc")
# Debian's copyright files refer to these in place of quoting them.
COMMON_LICENCE = re.compile(rb"/usr/share/common-licenses/([\w-]+(?:\.\d+)*)")
# auditwheel turns libzip.so.4.0 into libzip-0123abcd.so.4.0.
AUDITWHEEL_HASH = re.compile(r"-[0-9a-f]{8}(?=\.)")
# SQLite's and that of GCC's runtime ask for no notice in a binary, and their packages hold none.
LICENCES_WITHOUT_NOTICE = {"blessing", "GPL-3.0-only WITH GCC-exception-3.1"}
LEADING_COMMENT = re.compile(rb"\s*/\*.*?\*/", re.DOTALL)


class Package(NamedTuple):
    name: str
    source: str
    """Where to get the package's source, for the licences that require saying so."""
    notices: dict[str, bytes]
    """The text of each notice, by file name."""


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def built_in_files(build: Path) -> set[Path]:
    """The headers, sources and static libraries from outside the project."""
    included = re.findall(r"^ +(.+)", output_of("ninja", "-C", build, "-t", "deps"), re.MULTILINE)
    inputs = output_of("ninja", "-C", build, "-t", "inputs", "braze_python").splitlines()
    linked = [name for name in inputs if name.endswith(".a")]
    if not included or not linked:
        sys.exit(f"{build} holds no build of braze_python")
    files = {(build / name).resolve() for name in {*included, *linked}}
    return {file for file in files if not any(map(file.is_relative_to, (ROOT, build)))}


def bundled_files(build: Path, wheel: Path) -> set[Path]:
    """The originals of the wheel's shared libraries, apart from those that the build made."""
    made = [*build.glob("python/braze/_native*.so"), *build.glob("src/runtime/libbraze_rt.so*")]
    loaded = re.findall(r"=> (/.*) \(0x", output_of("ldd", *made))
    originals = {file.name: file for file in [*(Path(name).resolve() for name in loaded), *made]}
    files = set()
    for library in [*wheel.rglob("*.so"), *wheel.rglob("*.so.*")]:
        original = originals.get(AUDITWHEEL_HASH.sub("", library.name))
        if original is None:
            sys.exit(f"no notice for {library.name}: the extension loads no library of that name")
        files.add(original)
    return {file for file in files if not file.is_relative_to(build)}


def take_python(files: set[Path]) -> list[Package]:
    """Removes from `files` those of the interpreter's packages."""
    packages, names = [], {file.name for file in files}
    for distribution in importlib.metadata.distributions():
        contents = distribution.files or []
        # Resolving every installed file would take seconds.
        used = files & {Path(file.locate()).resolve() for file in contents if file.name in names}
        if not used:
            continue
        files -= used
        notices = {
            str(Path(*file.parts[2:])): file.read_binary()
            for file in contents
            if file.match("*.dist-info/licenses/*")
        }
        if notices:
            # A package may vendor a header whose licence is only in that header.
            notices |= licences_at_top_of(used)
        source = f"PyPI: {distribution.name} {distribution.version}"
        packages.append(Package(distribution.name, source, notices))
    return packages


def licences_at_top_of(files: Iterable[Path]) -> dict[str, bytes]:
    comments = {file.name: LEADING_COMMENT.match(file.read_bytes()) for file in files}
    return {
        f"{name}.txt": comment[0] + b"\n"
        for name, comment in comments.items()
        if comment and b"Permission is hereby granted" in comment[0]
    }


def take_conda(files: set[Path], prefix: Path) -> list[Package]:
    """Removes from `files` those of the conda environment at `prefix`."""
    packages = []
    for file in prefix.glob("conda-meta/*.json"):
        record = json.loads(file.read_text())
        used = files & {prefix / name for name in record["files"]}
        if not used:
            continue
        files -= used
        folder = Path(record["extracted_package_dir"], "info/licenses")
        notices = {file.name: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
        if record["license"] in LICENCES_WITHOUT_NOTICE:
            notices["SPDX"] = f"{record['license']}\n".encode()
        source = f"conda-forge: {record['name']} {record['version']} {record['build']}"
        packages.append(Package(record["name"], source, notices))
    return packages


def take_debian(files: set[Path]) -> list[Package]:
    """Removes from `files` those of Debian's packages."""
    # dpkg knows some of /usr/lib by its older name, /lib.
    spellings = {
        name: file for file in files for name in (str(file), str(file).removeprefix("/usr"))
    }
    # dpkg fails if it does not know one of the paths, but still lists the others.
    search = subprocess.run(
        ["dpkg-query", "--search", *spellings], capture_output=True, text=True, check=False
    )
    names = set()
    for name, spelling in re.findall(
        r"^([^\s:,]+)\S*(?:, .*)?: (/.*)", search.stdout, re.MULTILINE
    ):
        names.add(name)
        files.discard(spellings[spelling])
    return [debian_package(name) for name in names]


def debian_package(name: str) -> Package:
    fields = "--showformat=${source:Package} ${source:Version}\n"
    source = "Debian: " + output_of("dpkg-query", "--show", fields, name).splitlines()[0]
    file = DEBIAN_DOCS / name / "copyright"
    if not file.exists():
        return Package(name, source, {})
    notices = {file.name: file.read_bytes()}
    for reference in COMMON_LICENCE.finditer(notices[file.name]):
        notices[reference[1].decode()] = Path(reference[0].decode()).read_bytes()
    return Package(name, source, notices)


def owners_of(files: Iterable[Path]) -> list[Package]:
    """Exits if a file has no owner, or an owner no notice."""
    rest = set(files)
    prefix = Path(sys.base_prefix).resolve()
    packages = sorted([*take_python(rest), *take_conda(rest, prefix), *take_debian(rest)])
    missing = [f"{file}, which belongs to no package" for file in sorted(rest)]
    missing += [f"the package {package.name}" for package in packages if not package.notices]
    if missing:
        sys.exit("\n".join(f"no notice for {what}" for what in missing))
    return packages


def write(packages: list[Package], folder: Path) -> None:
    index = "braze holds code from these packages. Each one's folder has its notices.\n\n"
    for package in packages:
        index += f"{package.name:28}{package.source}\n"
        (folder / package.name).mkdir(parents=True, exist_ok=True)
        for name, text in package.notices.items():
            (folder / package.name / name).write_bytes(text)
    (folder / "README").write_text(index)
    print(index, end="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the Ninja build that made the wheel")
    parser.add_argument("wheel", type=Path, help="the wheel, repaired and unpacked")
    arguments = parser.parse_args()
    build, wheel = arguments.build.resolve(), arguments.wheel
    packages = owners_of(built_in_files(build) | bundled_files(build, wheel))
    write(packages, next(wheel.glob("*.dist-info")) / "licenses/third-party")


if __name__ == "__main__":
    main()
