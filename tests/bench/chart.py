"""Draws rates against their peers', as bars from 1 × on a logarithmic scale."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from .report import Row, number

LABEL_WIDTH, BARS_WIDTH, MARGIN, LINE = 560, 340, 44, 20
AHEAD, BEHIND, RULE = "#1b6ca8", "#c8551b", "#c8c8c8"


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y + 14}" text-anchor="{anchor}">{escape(words)}</text>'


def box(left: float, right: float, y: float, height: float, colour: str) -> str:
    size = f'width="{max(right - left, 1):.1f}" height="{height}"'
    return f'<rect x="{left:.1f}" y="{y}" {size} fill="{colour}"/>'


def shapes(bars: Sequence[tuple[str, float]]) -> Iterator[str]:
    powers = [math.log2(ratio) for _, ratio in bars]
    least, most = math.floor(min([-1, *powers])), math.ceil(max([1, *powers]))

    def place(power: float) -> float:
        return LABEL_WIDTH + MARGIN + BARS_WIDTH * (power - least) / (most - least)

    for tick in range(least, most + 1):
        yield box(place(tick), place(tick), LINE, LINE * len(bars), RULE)
        yield text(place(tick), 0, "middle", f"{2.0**tick:g} ×")
    for line, ((label, ratio), power) in enumerate(zip(bars, powers, strict=True), 1):
        left, right = sorted([place(0), place(power)])
        yield text(LABEL_WIDTH, LINE * line, "end", label)
        yield box(left, right, LINE * line + 3, LINE - 6, AHEAD if ratio >= 1 else BEHIND)
        yield text(right + 4, LINE * line, "start", number(ratio))


def chart(rows: Sequence[Row]) -> str:
    """An SVG document. Rows that are no rate, or have no peer, are left out."""
    bars = [
        (f"{row.work}, against {row.peer[0].split(' (')[0]}".replace("`", ""), row.ratio)
        for row in rows
        if row.peer and row.ratio and row.unit.endswith("/s")
    ]
    width, height = LABEL_WIDTH + BARS_WIDTH + 2 * MARGIN, LINE * (len(bars) + 1) + 4
    head = f'xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
    lines = [f'<svg {head} font-family="sans-serif" font-size="12">']
    return "\n".join([*lines, box(0, width, 0, height, "white"), *shapes(bars), "</svg>\n"])
