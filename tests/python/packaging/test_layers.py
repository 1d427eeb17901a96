"""The build refuses an include that points up the layers."""

import subprocess

import pytest
from folders import ROOT


@pytest.mark.parametrize(
    ("header", "is_allowed"),
    [
        ("ir/op.h", True),
        ("frontend/builder/builder.h", True),
        ("support/visible.h", True),
        ("frontend/ops/norms.h", False),
        ("lowering/sketch.h", False),
    ],
)
def test_a_layer_includes_only_what_it_uses(tmp_path, header, is_allowed):
    (tmp_path / "source.cc").write_text(f'#include <vector>\n#include "{header}"\n')
    settings = [f"-DFOLDER={tmp_path}", "-DALLOWED=ir,frontend/builder"]
    result = subprocess.run(
        ["cmake", *settings, "-P", ROOT / "cmake/check_includes.cmake"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode == 0) == is_allowed
    assert (header in result.stderr) != is_allowed
