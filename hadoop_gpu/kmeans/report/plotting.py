"""Axes and marks in SVG.

Marks lie in a square that is stretched to the plot's box. Strokes and text are not stretched, so one drawing
suits a phone and a desktop.
"""

import math
import sys
from collections.abc import Sequence

import numpy as np

from hadoop_gpu.kmeans.report.markup import exponent, number

SIDE = 1000
_MARGIN = 0.04

Values = Sequence[float] | np.ndarray


class Axis:
    """A linear scale over finite values, with round ticks. `title` is HTML."""

    def __init__(
        self, title: str, values: Values, *, from_zero: bool = False, whole: bool = False, unit: str = ""
    ) -> None:
        low, high = 0.0 if from_zero else float(np.min(values)), float(np.max(values))
        # Halves throughout, since the span of two floats may not be one.
        self._middle, half = low / 2 + high / 2, high / 2 - low / 2
        if not half:
            self._middle, half = (0.5, 0.5) if from_zero else (low, 1.0)
        self._half = max(half, 8 * math.ulp(self._middle), 1e-305)
        self._start = 0.0 if from_zero else _MARGIN

        power = 10.0 ** exponent(self._half / 2.5)
        step = next(power * times for times in (1, 2, 5, 10) if power * times >= self._half / 2.8)
        step = max(step, 1) if whole else step
        reach = self._half / step * (1 + _MARGIN)
        first, last = math.ceil(self._middle / step - reach), math.floor(self._middle / step + reach)
        indices = [index for index in range(first, last + 1) if abs(index * step) <= sys.float_info.max]
        # Far from zero, labels would be long and alike, so the title takes what they share.
        base = round(indices[len(indices) // 2], -2) if indices and abs(indices[0]) >= 10_000 else 0
        self.ticks = [(index * step, _short((index - base) * step) + unit) for index in indices]
        self.title = title
        if base:
            shared = number(abs(base * step), len(str(abs(base))) + 1, 1e15)
            self.title += f" {'minus' if base > 0 else 'plus'} {shared}"

    def share(self, values: Values) -> np.ndarray:
        """How far along the axis each value lies, from 0 to 1."""
        along = (np.asarray(values, float) / 2 - self._middle / 2) / self._half + 0.5
        return self._start + along * (1 - _MARGIN - self._start)


def _short(value: float) -> str:
    thousands = exponent(value) // 3
    if 2 <= thousands <= 4:
        return number(value / 1000**thousands, 5) + "MBT"[thousands - 2]
    return number(value, 5)


class Plot:
    def __init__(self, x: Axis, y: Axis) -> None:
        self._x, self._y = x, y
        self._marks: list[str] = []
        self._labels: list[str] = []

    def places(self, xs: Values, ys: Values) -> list[tuple[int, int]]:
        across, down = (
            np.rint([self._x.share(xs) * SIDE, (1 - self._y.share(ys)) * SIDE]).astype(int).tolist()
        )
        return list(zip(across, down, strict=True))

    def dots(self, style: str, xs: Values, ys: Values) -> None:
        """A dot is a stroke of no length with round ends: a third the size of a circle, and never stretched."""
        self._path(f"dots {style}", "".join(f"M{x} {y}h0" for x, y in self.places(xs, ys)))

    def line(self, style: str, xs: Values, ys: Values) -> None:
        self._path(style, "M" + " ".join(f"{x} {y}" for x, y in self.places(xs, ys)))

    def bar(self, style: str, x: float, height: float, tip: str) -> None:
        (left, top), (right, bottom) = self.places([x - 0.4, x + 0.4], [height, 0])
        tall = max(bottom - top, 8) if height else 0  # A tiny cluster must not look empty.
        self._marks.append(
            f'<rect class="{style}" x="{left}" y="{bottom - tall}" width="{right - left}" height="{tall}">'
            f"<title>{tip}</title></rect>"
        )

    def label(self, place: tuple[int, int], text: str, below: bool = False) -> None:
        x, y = (f"{100 * part / SIDE:g}%" for part in place)
        self._labels.append(f'<text class="label" x="{x}" y="{y}" dy="{19 if below else -10}">{text}</text>')

    def _path(self, style: str, steps: str) -> None:
        if steps:
            self._marks.append(f'<path class="{style}" d="{steps}"/>')

    def html(self, description: str, style: str = "") -> str:
        parts = []
        for value, text in self._y.ticks:
            y = f"{1 - self._y.share([value])[0]:z.2%}"
            parts.append(
                f'<line x2="100%" y1="{y}" y2="{y}"/><text class="y" x="-8" y="{y}" dy="4">{text}</text>'
            )
        for value, text in self._x.ticks:
            parts.append(f'<text x="{self._x.share([value])[0]:z.2%}" y="100%" dy="18">{text}</text>')
        return (
            f'<figure class="{style}"><div class="y-title">{self._y.title}</div>'
            f'<div class="plot"><svg role="img" aria-label="{description}">{"".join(parts)}'
            '<line class="base" x2="100%" y1="100%" y2="100%"/>'
            f'<svg viewBox="0 0 {SIDE} {SIDE}" preserveAspectRatio="none">{"".join(self._marks)}</svg>'
            f'{"".join(self._labels)}</svg></div><div class="x-title">{self._x.title}</div></figure>'
        )
