"""Artifacts on disk, keyed by a hash of their sources. Any I/O failure counts as a miss."""

import contextlib
import functools
import hashlib
import os
from pathlib import Path

from braze import _native

_DEFAULT_BYTES = 1 << 30
_SUFFIX = ".region"


def _folder() -> Path:
    if chosen := os.environ.get("BRAZE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "braze", "regions")


def _most_bytes() -> int:
    text = os.environ.get("BRAZE_CACHE_BYTES", "")
    return int(text) if text.isdecimal() else _DEFAULT_BYTES


@functools.cache
def _build() -> bytes:
    """Identifies this build of the compiler, so that a new build misses old entries."""
    status = Path(_native.__file__).stat()
    return repr((_native.__version__, status.st_size, status.st_mtime_ns)).encode()


def _digest(*parts: bytes) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


class Entry:
    """A file that holds a checksum of its name and contents, and then the artifact."""

    def __init__(self, description: str) -> None:
        self._key = _digest(_build(), description.encode())
        self._file = _folder() / (self._key.hex() + _SUFFIX)

    def read(self) -> bytes | None:
        try:
            contents = self._file.read_bytes()
        except OSError:
            return None
        checksum, artifact = contents[: len(self._key)], contents[len(self._key) :]
        if checksum != _digest(self._key, artifact):
            return None
        with contextlib.suppress(OSError):
            os.utime(self._file)
        return artifact

    def write(self, artifact: bytes) -> None:
        folder = self._file.parent
        with contextlib.suppress(OSError, _native.Error):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _native.write_file_atomically(
                self._file, _digest(self._key, artifact) + artifact, 0o600
            )
            _evict(folder)


def _evict(folder: Path) -> None:
    """Removes the entries that were used longest ago, until the rest fit."""
    entries = []
    for entry in os.scandir(folder):
        with contextlib.suppress(FileNotFoundError):
            if entry.name.endswith(_SUFFIX):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    room = _most_bytes()
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            Path(path).unlink(missing_ok=True)
