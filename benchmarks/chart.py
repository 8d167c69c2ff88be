"""Bars of milliseconds a task, on a logarithmic scale, as SVG."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from contestants import Contestant

_LEFT, _TOP, _DECADE, _BAR, _ROW = 230, 56, 130, 13, 68
_COLOURS = {"chain": "#1d5fa8", "fan": "#e08a1e", "ladder": "#4d9a6a", "frames": "#8a4fa3"}


def figure(value: float) -> str:
    return f"{value:.1f}" if value < 100 else f"{value:,.0f}"


def draw(medians: dict["Contestant", dict[str, float]], floor: float) -> str:
    def x_of(ms: float) -> float:
        return round(_LEFT + max(0.02, math.log10(ms)) * _DECADE, 1)

    width, bottom = _LEFT + 4 * _DECADE + 20, _TOP + len(medians) * _ROW
    parts = [f'<rect width="{width}" height="{bottom + 26}" fill="white"/>']
    parts.append('<text x="12" y="22" font-size="14" font-weight="bold">Milliseconds a task (log scale)</text>')
    for number, (name, colour) in enumerate(_COLOURS.items()):
        parts.append(f'<text x="{width - 222 + 52 * number}" y="22" fill="{colour}" font-weight="bold">{name}</text>')
    for power in range(4):
        parts.append(f'<path d="M{_LEFT + power * _DECADE} {_TOP - 6}V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT + power * _DECADE}" y="{bottom + 16}" text-anchor="middle">{10**power:,}</text>')
    parts.append(f'<path d="M{x_of(floor)} {_TOP - 8}V{bottom}" stroke="#555" stroke-dasharray="3"/>')
    parts.append(f'<text x="{x_of(floor)}" y="{_TOP - 12}" text-anchor="middle">floor</text>')
    for row, (each, costs) in enumerate(sorted(medians.items(), key=lambda item: item[1]["chain"])):
        top = _TOP + row * _ROW
        traits = f"{'isolated' if each.isolates else 'not isolated'}, {'durable' if each.is_durable else 'no history'}"
        parts.append(f'<text x="12" y="{top + 17}" font-size="14" font-weight="bold">{each.name}</text>')
        parts.append(f'<text x="12" y="{top + 33}" fill="#666">{traits}</text>')
        for number, (name, ms) in enumerate(costs.items()):
            y = top + number * (_BAR + 1)
            parts.append(f'<path d="M{_LEFT} {y}H{x_of(ms)}v{_BAR}H{_LEFT}z" fill="{_COLOURS[name]}"/>')
            parts.append(f'<text x="{x_of(ms) + 5}" y="{y + 11}">{figure(ms)}</text>')
    head = f'viewBox="0 0 {width} {bottom + 26}" width="{width}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {head}>', *parts, "</svg>\n"])
