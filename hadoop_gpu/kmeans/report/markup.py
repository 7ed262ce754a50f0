"""Names and numbers as HTML."""

import html
import math

# Python calls these spaces and joiners unprintable, but ordinary names hold them.
_HARMLESS = "\u00a0\u3000\u200c\u200d"


def escape(text: str, longest: int = 80) -> str:
    """Spells out control characters and lone surrogates, and cuts the middle from a long text."""
    signs = (
        sign if sign.isprintable() or sign in _HARMLESS else ascii(sign)[1:-1] for sign in _cut(text, longest)
    )
    return html.escape(_cut("".join(signs), longest))


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-(longest // 2) :]}"


def name(text: str, longest: int = 80) -> str:
    """A user's text, isolated so that a right-to-left name cannot reorder its neighbours."""
    return f"<bdi>{escape(text, longest)}</bdi>"


def exponent(value: float) -> int:
    return math.floor(math.log10(abs(value))) if value else 0


def number(value: float, digits: int = 4, plain_below: float = 1e9) -> str:
    """So many significant digits, without trailing zeros."""
    if not math.isfinite(value):
        return "out of range"
    if value and not 1e-4 <= abs(value) < plain_below:
        mantissa, power = f"{value:.{digits - 1}e}".split("e")
        return f"{_trim(mantissa)}e{int(power)}"
    return _trim(f"{value:z,.{max(digits - 1 - exponent(value), 0)}f}")


def _trim(digits: str) -> str:
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def aligned(values: list[float], spread: float) -> list[str]:
    """A table's column, with enough digits to tell apart values that vary by `spread`."""
    largest = max(map(abs, values))
    last = max(exponent(spread or largest) - 2, exponent(largest) - 15)
    if largest < 1e15 and last >= -8:
        return [f"{value:z,.{max(-last, 0)}f}" for value in values]
    return [f"{value:z.{max(exponent(largest) - last, 2)}e}" for value in values]


def percent(share: float) -> str:
    """Rounds neither a little to nothing, nor nearly all to all."""
    if 0 < share < 0.0005:
        return "&lt;0.1%"
    return "&gt;99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return "&lt;1 ms" if seconds < 0.0005 else f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{number(seconds, 3)} s"
    return f"{number(seconds / 60, 3)} min" if seconds < 7200 else f"{number(seconds / 3600, 3)} h"


def count(amount: int, noun: str, plural: str = "") -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def facts(pairs: dict[str, str]) -> str:
    cells = "".join(f"<div><dt>{term}</dt><dd>{value}</dd></div>" for term, value in pairs.items())
    return f'<dl class="facts">{cells}</dl>'


def card(kind: str, title: str, note: str, body: str = "") -> str:
    return f'<section class="card {kind}"><h2>{title}</h2><p>{note}</p>{body}</section>\n'


def table(label: str, heads: list[str], rows: list[str]) -> str:
    """A table that scrolls sideways, by keyboard too, where the page is narrow."""
    head = "".join(f'<th scope="col">{text}</th>' for text in heads)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'<div class="scroll" role="region" aria-label="{label}" tabindex="0">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
    )
