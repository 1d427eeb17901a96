"""Prints rows of results, and with `--record` writes them to docs/performance.md.

A recorded block lies between `<!-- record: NAME -->` and `<!-- end -->`. The chart is drawn from
the page's own tables, so the two agree whichever benchmark ran last.
"""

import argparse
import re
import statistics
from collections.abc import Collection, Sequence
from pathlib import Path

import chart

# The text of each column, by its heading. The first column names the row.
Row = dict[str, str]

PAGE = Path(__file__).resolve().parents[1] / "docs/performance.md"
# The blocks whose "Speed" column is drawn.
PANELS = {
    "published": "Published models, against the faster of onnxruntime and OpenVINO",
    "sweep": "Random layers, against the faster of onnxruntime and OpenVINO",
    "fusion": "Fusion workloads, against the fastest peer",
    "model_part": "Parts of real models, against the fastest peer",
    "matrix": "Matrix workloads, against the fastest peer",
    "matmul": "Plain products, against the faster of MKL and OpenBLAS",
    "models": "Large models, against the faster of onnxruntime and OpenVINO",
}


def add_selection(parser: argparse.ArgumentParser, known: Collection[str]) -> None:
    """Adds `--only` and `--record`. They exclude each other, so a table never loses a row."""

    def names(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            mistake = f"nothing is named {', '.join(unknown)}; try {', '.join(known)}"
            raise argparse.ArgumentTypeError(mistake)
        return text.split(",")

    group = parser.add_mutually_exclusive_group()
    group.add_argument("--only", metavar="NAME,...", type=names)
    group.add_argument("--record", action="store_true", help="rewrite the docs' table and chart")


def show(row: Row) -> Row:
    (_, name), *cells = row.items()
    print(f"{name:28}", " | ".join(f"{heading} {text}" for heading, text in cells), flush=True)
    return row


def summary(speeds: Sequence[float]) -> str:
    mean = statistics.geometric_mean(speeds)
    return f"**{mean:.2f}x** as a geometric mean, and {min(speeds):.2f}x at worst"


def shortfall(speeds: Sequence[float], geomean: float, worst: float) -> str | None:
    if statistics.geometric_mean(speeds) < geomean:
        return f"the geometric mean is below {geomean}x"
    return f"the worst speed is below {worst}x" if min(speeds) < worst else None


def table(rows: Sequence[Row]) -> str:
    headings = list(dict.fromkeys(key for row in [max(rows, key=len), *rows] for key in row))
    lines = [headings, *([row.get(heading, "-") for heading in headings] for row in rows)]
    head, *body = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([head, "|---|" + "--:|" * (len(headings) - 1), *body])


def find_block(page: str, name: str) -> re.Match[str]:
    block = re.search(rf"<!-- record: {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if block is None:
        raise SystemExit(f"{PAGE} has no block named {name}")
    return block


def recorded_speeds(page: str, name: str) -> dict[str, float]:
    lines = [line for line in find_block(page, name)[1].splitlines() if line.startswith("| ")]
    cells = [[cell.strip(" `*") for cell in line.strip("|").split("|")] for line in lines]
    if not cells or "Speed" not in cells[0]:
        return {}
    column = cells[0].index("Speed")
    return {row[0]: float(row[column].removesuffix("x")) for row in cells[1:]}


def record(name: str, *paragraphs: str) -> None:
    page = PAGE.read_text()
    start, end = find_block(page, name).span(1)
    page = page[:start] + "\n" + "".join(f"{text}\n\n" for text in paragraphs) + page[end:]
    PAGE.write_text(page)
    panels = {title: recorded_speeds(page, block) for block, title in PANELS.items()}
    if drawn := {title: speeds for title, speeds in panels.items() if speeds}:
        PAGE.with_suffix(".svg").write_text(chart.draw(drawn))
