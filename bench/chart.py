"""The figures as text, and as a pair of bars each."""

from collections.abc import Mapping
from xml.sax.saxutils import escape

from work import Figure

Pairs = Mapping[Figure, tuple[float, float]]
"""Reach's value and Restate's."""

_BAR_X, _BAR_WIDTH, _ROW = 290, 300, 54


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def table(pairs: Pairs) -> str:
    lines = [f"{'':34}{'Reach':>9}{'Restate':>9}"]
    for figure, (ours, theirs) in pairs.items():
        ratio = f"{ours / theirs:.2f} times" if theirs else ""
        lines += [f"{figure.label:34}{_number(ours):>9}{_number(theirs):>9} {figure.unit:10}{ratio}"]
    return "\n".join(lines)


def svg(pairs: Pairs) -> str:
    """Each pair has a scale of its own."""
    height = _ROW * len(pairs) + 16
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" font-family="sans-serif" font-size="13">',
        f'<rect width="720" height="{height}" rx="8" fill="#fff"/>',
    ]
    for row, (figure, values) in enumerate(pairs.items()):
        top, better = 16 + _ROW * row, "more" if figure.more_is_better else "less"
        parts += [
            f'<text x="16" y="{top + 13}" font-weight="bold">{escape(figure.label)}</text>',
            f'<text x="16" y="{top + 32}" fill="#666">{figure.unit}; {better} is better</text>',
        ]
        for y, name, colour, value in zip(
            [top, top + 19], ["Reach", "Restate"], ["#2563eb", "#aab"], values, strict=True
        ):
            width = _BAR_WIDTH * value / (max(values) or 1)
            parts += [
                f'<rect x="{_BAR_X}" y="{y}" width="{width:.0f}" height="16" rx="2" fill="{colour}"/>',
                f'<text x="{_BAR_X + width + 6:.0f}" y="{y + 13}">{name} {_number(value)}</text>',
            ]
    return "\n".join([*parts, "</svg>", ""])
