"""Rewrites the table of operators in docs/onnx.md from the importer's own tables."""

import re
from pathlib import Path

from braze import _native

PAGE = Path(__file__).parents[1] / "docs/onnx.md"
HEADER = "| Family | Operators |\n|---|---|\n"


def with_current_table(page: str) -> str:
    rows = "".join(
        f"| {title} | {', '.join(sorted(names))} |\n" for title, names in _native.onnx_operators()
    )
    return re.sub(rf"{re.escape(HEADER)}(\|.*\n)*", HEADER + rows, page)


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text()))
