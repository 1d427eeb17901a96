"""Draws speed ratios as SVG bars, on a logarithmic axis: wins go right of 1x, and losses left."""

import math
from collections.abc import Mapping
from html import escape

WIDTH, LINE = 760, 17
# The ends of the axis. Names lie to its left.
LEFT, RIGHT = 260, 710
WIN, LOSS, GRID = "#2b6cb0", "#dd6b20", "#d0d7de"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw(panels: Mapping[str, Mapping[str, float]]) -> str:
    """`panels` has, under each title, the speed of each bar. They share one scale."""

    def power_of(speed: float) -> float:
        return math.log2(max(speed, 0.01))

    powers = [power_of(speed) for speeds in panels.values() for speed in speeds.values()]
    low, high = math.floor(min(-1, *powers)), math.ceil(max(1, *powers))

    def x_of(power: float) -> float:
        return LEFT + (RIGHT - LEFT) * (power - low) / (high - low)

    parts, y = [], 0
    for title, speeds in panels.items():
        y += 2 * LINE
        parts.append(text(12, y - 8, title, 'font-weight="bold"'))
        height = LINE * len(speeds)
        for power in range(low, high + 1):
            parts.append(box(x_of(power) - 0.5, y, 1, height, GRID if power else "black"))
            label = f"{2**power:.3g}x"
            parts.append(text(x_of(power), y + height + 13, label, 'text-anchor="middle"'))
        for name, speed in speeds.items():
            start, end = sorted((x_of(0), x_of(power_of(speed))))
            parts.append(text(LEFT - 8, y + 12, name, 'text-anchor="end"'))
            parts.append(box(start, y + 2, end - start, LINE - 4, WIN if speed >= 1 else LOSS))
            parts.append(text(end + 4, y + 12, f"{speed:.2f}x"))
            y += LINE
        y += LINE

    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 8}"'
        ' font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, box(0, 0, WIDTH, y + 8, "white"), *parts, "</svg>\n"])
