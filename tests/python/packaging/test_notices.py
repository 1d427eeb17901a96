"""The wheel's notices come from the installed packages, and none may be missing."""

import importlib.util
import json
import shutil
from pathlib import Path

import nanobind
import pytest
from folders import BUILD, ROOT

SPEC = importlib.util.spec_from_file_location("notices", ROOT / "tools/notices.py")
notices = importlib.util.module_from_spec(SPEC)
SPEC.loader.exec_module(notices)

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-query"), reason="the wheel needs Debian")


def test_headers_and_static_libraries_bring_their_notices(tmp_path):
    notices.write(notices.owners_of(notices.built_in_files(BUILD)), tmp_path)
    for package in ("llvm-22-dev", "liblld-22-dev", "libprotozero-dev", "libxxhash-dev"):
        assert "Copyright" in (tmp_path / package / "copyright").read_text()
    assert "Apache License" in (tmp_path / "llvm-22-dev/Apache-2.0").read_text()
    assert "Wenzel Jakob" in (tmp_path / "nanobind/LICENSE").read_text()
    assert "Goetghebuer" in (tmp_path / "nanobind/robin_map.h.txt").read_text()
    assert "Debian: cli11 " in (tmp_path / "README").read_text()


def test_a_bundled_library_is_traced_to_its_package(tmp_path):
    original = next(Path("/usr/lib").glob("*/libgmp.so.10")).resolve()
    (tmp_path / original.name.replace(".so", "-0123abcd.so")).touch()
    (package,) = notices.owners_of(notices.bundled_files(BUILD, tmp_path))
    assert package.name == "libgmp10"
    assert {"copyright", "LGPL-3"} <= package.notices.keys()


def test_a_bundled_library_of_unknown_origin_is_refused(tmp_path):
    (tmp_path / "libstranger-0123abcd.so.1").touch()
    with pytest.raises(SystemExit, match="no notice for libstranger"):
        notices.bundled_files(BUILD, tmp_path)


@pytest.mark.parametrize(("licence", "notice"), [("MIT", "LICENSE"), ("blessing", "SPDX")])
def test_a_file_of_the_conda_environment_is_traced(tmp_path, monkeypatch, licence, notice):
    for folder in ("conda-meta", "package/info/licenses"):
        (tmp_path / folder).mkdir(parents=True)
    if notice == "LICENSE":
        (tmp_path / "package/info/licenses/LICENSE").write_text("Copyright")
    record = {"name": "x", "version": "1", "build": "h0", "license": licence, "files": ["lib/x.a"]}
    record["extracted_package_dir"] = str(tmp_path / "package")
    (tmp_path / "conda-meta/x.json").write_text(json.dumps(record))
    monkeypatch.setattr("sys.base_prefix", str(tmp_path))
    (package,) = notices.owners_of([tmp_path / "lib/x.a"])
    assert (package.source, list(package.notices)) == ("conda-forge: x 1 h0", [notice])


def test_a_file_of_no_package_is_refused(tmp_path):
    with pytest.raises(SystemExit, match=r"no notice for .*/libloose\.a, which belongs to no"):
        notices.owners_of([tmp_path / "libloose.a", Path(nanobind.__file__).resolve()])


def test_a_package_with_no_notice_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(notices, "DEBIAN_DOCS", tmp_path)
    with pytest.raises(SystemExit, match="no notice for the package libxxhash-dev"):
        notices.owners_of([Path("/usr/include/xxhash.h")])
