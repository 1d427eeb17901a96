"""Runs clang-tidy on the sources that it has not already passed.

A pass is remembered under a hash of all that decides it: the tool, its configuration, the compile
command, and the contents of every file that the source includes. Paths are hashed relative to the
checkout and the build folder, so that checkouts share their passes.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CLANG_TIDY = "clang-tidy-22"
CLANG_SCAN_DEPS = "clang-scan-deps-22"
# A precompiled header may not have been built yet, and would hide which files a source includes.
PRECOMPILED_HEADER = re.compile(r' -Xclang -include-pch -Xclang ("[^"]*"|\S+)')

# An entry of compile_commands.json.
Entry = dict[str, str]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def own_sources(build: Path, only: list[Path]) -> list[Entry]:
    """One entry for each source that is neither generated nor another library's."""
    entries = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        is_wanted = any(source.is_relative_to(path.resolve()) for path in only)
        if is_wanted and not source.is_relative_to(build) and "site-packages" not in source.parts:
            entries[source] = entry | {"command": PRECOMPILED_HEADER.sub("", entry["command"])}
    return list(entries.values())


def included_files(database: Path) -> dict[str, list[str]]:
    """For each source in a compilation database, the files that compiling it reads."""
    scan = output_of(
        CLANG_SCAN_DEPS, "-format=experimental-full", "-compilation-database", database
    )
    return {
        command["input-file"]: command["file-deps"]
        for unit in json.loads(scan)["translation-units"]
        for command in unit["commands"]
    }


@functools.cache
def digest_of(file: str) -> str:
    """Hashes a file's contents without the checkout's path, which generated headers contain."""
    return hashlib.sha256(Path(file).read_bytes().replace(bytes(ROOT), b"")).hexdigest()


def cache_key(entry: Entry, files: list[str], tool: str, build: Path) -> str:
    text = "\n".join([tool, entry["command"], *(f"{file} {digest_of(file)}" for file in files)])
    portable = text.replace(str(build), "<build>").replace(str(ROOT), "<root>")
    return hashlib.sha256(portable.encode()).hexdigest()


def tidy(source: str, database: Path, marker: Path) -> bool:
    """Prints what is wrong with `source`, or else creates `marker` and returns true."""
    command = [CLANG_TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", f"-p={database}"]
    result = subprocess.run([*command, source], capture_output=True, text=True, check=False)
    if result.returncode == 0:
        marker.touch()
    else:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder")
    parser.add_argument("only", type=Path, nargs="*", default=[ROOT], help="files or folders")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    args = parser.parse_args()
    build = args.build.resolve()
    args.cache.mkdir(parents=True, exist_ok=True)

    entries = own_sources(build, args.only)
    tool = digest_of(str(ROOT / ".clang-tidy")) + output_of(CLANG_TIDY, "--version").split("\n")[0]
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder, "compile_commands.json")
        database.write_text(json.dumps(entries))
        files = included_files(database)
        markers = {
            entry["file"]: args.cache / cache_key(entry, files[entry["file"]], tool, build)
            for entry in entries
        }
        stale = [source for source, marker in markers.items() if not marker.exists()]
        print(f"{len(stale)} of {len(entries)} sources are new to clang-tidy", flush=True)
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            passes = list(pool.map(lambda s: tidy(s, database.parent, markers[s]), stale))
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
