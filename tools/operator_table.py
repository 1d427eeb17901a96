"""Rewrites the tables of operators in docs/ from the importers' own tables."""

import re
from pathlib import Path

from braze import _native

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {
    DOCS / "onnx.md": _native.onnx_operators(),
    DOCS / "paddle-operators.md": _native.paddle_operators(),
}
HEADER = "| Family | Operators |\n|---|---|\n"


def with_current_table(page: Path) -> str:
    rows = "".join(f"| {title} | {', '.join(sorted(names))} |\n" for title, names in PAGES[page])
    return re.sub(rf"{re.escape(HEADER)}(\|.*\n)*", HEADER + rows, page.read_text())


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_current_table(page))
