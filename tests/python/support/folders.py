"""Where the tests find the checkout, the build and the stored files."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("BRAZE_BUILD_DIR", ROOT / "build")).resolve()
# Files that earlier versions wrote, which every later version must still read.
ARTIFACTS = ROOT / "tests/python/artifacts"
