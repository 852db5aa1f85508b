"""A table's ratios as an SVG bar chart."""

from __future__ import annotations

from html import escape

from benchmarks.report import Table

WIDTH, LABELS, BARS, TOP, PITCH = 720, 180, 470, 64, 24


def svg(table: Table) -> str:
    ratios = {line.name: line.ratio for line in table.lines if line.ratio}
    scale = BARS / max([1.0, *ratios.values()])
    bottom, parity = TOP + PITCH * len(ratios), LABELS + scale
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(12, 24, f"{table.title}: the best peer's time over ours", 'font-weight="bold"'),
        _text(12, 44, f"Geometric means: {', '.join(table.means()) or 'none'}"),
    ]
    for number, (name, ratio) in enumerate(ratios.items()):
        y, colour = TOP + PITCH * number, "#2b7bba" if ratio >= 1 else "#d9822b"
        parts += [
            _text(LABELS - 8, y + 14, name, 'text-anchor="end"'),
            f'<rect x="{LABELS}" y="{y}" width="{ratio * scale:.1f}" height="18" fill="{colour}"/>',
            _text(max(LABELS + ratio * scale, parity) + 6, y + 14, f"{ratio:.2f}x"),
        ]
    parts += [
        f'<path d="M{parity:.1f} {TOP - 6}V{bottom}" stroke="#222" stroke-dasharray="3"/>',
        _text(parity, bottom + 16, "equal", 'text-anchor="middle"'),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(words)}</text>'
