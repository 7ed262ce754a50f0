"""Recognises a header that is made of numbers, such as `country,2000,2010,2020`.

No single sign proves one, so each is weighed in bits: about how unlikely it is in a row like the others.
"""

import math
import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from hadoop_gpu.formats.tables.cells import NotData, Row, has_word, is_gap, is_number, value_of

# From so many bits a row may be a header. A folder has thousands of first rows, so later files need more.
_SUSPECT, _STRONGLY_SUSPECT = 12, 18
REPEATED = "it repeats the header"
REORDERED = "it repeats the header with the columns in other places; give the joined files one by one"
_MOST_COLUMNS, _FEW_ROWS = 16, 5
_YEAR = re.compile(r"(1[89]|2[01])\d\d((0[1-9]|1[0-2])([0-3]\d)?|\.0)?")
_HEADING = re.compile(
    r"(\w+[ _])?(id|name|code|key|label|index|class|category|group|type|item|product|sku|store|customer|sample"
    r"|subject|series|variable|indicator|country|region|state|city|station|site|date|time|year|month|quarter"
    r"|week|day|hour|age|bin|wavelength|land|pays|país|nom|nombre|jahr|datum|company|firm|brand|team|player|person"
    r"|employee|client|department|account|sector|segment|school|county|district|province|location|metric|measure"
    r"|description|ticker|species|entity|firma|unternehmen|empresa|société)s?",
    re.IGNORECASE,
)


def may_be_header(rows: list[Row], numeric: list[int], follows_headless: bool) -> bool:
    """Of the first row, in a file with no header of words."""
    return _weigh(rows[0], rows[1:], numeric) >= (_STRONGLY_SUSPECT if follows_headless else _SUSPECT)


def may_be_second_header(names: Row, rows: list[Row], numeric: list[int]) -> bool:
    """Of the row below a header of words, which may be a title or the upper half of a header."""
    inner = names[1:] if names[-1] else names[1:-1]
    is_doubtful = len(set(filter(None, inner))) < len(inner)
    has_years = all(_YEAR.fullmatch(cell) for cell in rows[0] if is_number(cell))
    if is_doubtful or _starts_with_heading(rows[0]):
        return _weigh(rows[0], rows[1:], numeric) >= _SUSPECT
    return has_years and _weigh(rows[0], rows[1:], numeric) >= _STRONGLY_SUSPECT


def repeats(line: str, delimiter: str, rows: list[Row], numeric: list[int]) -> list[NotData]:
    """Files that were joined repeat their header, `rows[0]`, and one of numbers would pass for a row."""
    header = rows[0]
    if not any(map(is_number, header)):
        return []
    label = line.partition(delimiter)[0]
    is_labelled = has_word(header[0]) and header[0] in label
    others = [row for row in rows if not is_labelled or row[0] != header[0]]
    is_unlike = _weigh(header, others, numeric) >= _SUSPECT
    if is_unlike and is_labelled:
        return [NotData(label + delimiter, False, REPEATED)]  # Each file may have its own years.
    return [NotData(line, True, REPEATED)] if is_unlike or not all(map(is_number, header)) else []


def _weigh(first: Row, rows: list[Row], numeric: list[int]) -> float:
    """The evidence that `first` heads the other rows, in bits."""
    places = [c for c in numeric if c < len(first) and is_number(first[c])][:_MOST_COLUMNS]
    own = [first[column] for column in places]
    if 2 * len(set(own)) <= len(own) or not own:
        return 0
    others = [row for row in rows if len(row) >= len(first) and row != first]
    below = [cells for row in others if all(map(is_number, cells := [row[c] for c in places]))]
    below = list(map(list, dict.fromkeys(map(tuple, below))))
    bits = _weigh_labels(first, others, numeric, own)
    if not below:
        return bits
    is_alone = len(first) == 1 and not _YEAR.fullmatch(own[0])
    bits = 0 if is_alone else bits + _weigh_pattern(own, below) + _weigh_contrast(own, below)
    return bits + _weigh_numbering(first, below)


def is_numbered(row: Row) -> bool:
    """As pandas names columns that have no names."""
    return row == list(map(str, range(len(row))))


def _weigh_numbering(first: Row, below: list[Row]) -> float:
    """How unlikely the numbers 0, 1, 2... are as data, unless a column that counts up from them follows."""
    if not is_numbered(first) or len(below) < _FEW_ROWS or len(below[0]) < len(first[:_MOST_COLUMNS]):
        return 0
    bits = 0.0
    for number, cells in enumerate(zip(*below, strict=True)):
        values = list(map(value_of, cells))
        low, high = min(values), max(values)
        if values == sorted(values) and low - number <= 2 * max(b - a for a, b in pairwise(values)):
            return 0
        if not any(_are_whole([cell]) for cell in cells):
            bits += _SUSPECT
        elif number not in values:
            is_far = _distance(number, cells) > 2
            bits += _SUSPECT if is_far else min(math.log2(max(high, number) - min(low, number) + 1), 5)
    return bits


def _starts_with_heading(row: Row) -> bool:
    return bool(_HEADING.fullmatch(row[0].lstrip("# ")))


def _weigh_labels(first: Row, others: list[Row], numeric: list[int], own: Row) -> float:
    """The cells that are no numbers."""
    bits = 10.0 * sum(first[c][:1].isalpha() and not is_gap(first[c]) for c in numeric if c < len(first))
    labels, values = [row[0] for row in others], list(map(value_of, own))
    if is_number(first[0]) or first[0] in labels:
        return bits
    if not first[0]:
        return bits + 6 * bool(labels)
    if _starts_with_heading(first):
        return bits + (12 if _are_whole(own) or (len(own) > 2 and _direction(values)) else 6)
    if len(first[0]) < 3 or not has_word(first[0]) or not labels or 0 in numeric:
        return bits
    if len(labels) > 1 and _style(first[0]) not in map(_style, labels):
        bits += 5 if len(set(map(_style, labels))) > 1 else 6
    return bits + 5 * (len(own) > 2 and _counts(values))


def _style(label: str) -> tuple[bool, ...]:
    return any(map(str.isdigit, label)), label.islower(), label.isupper(), len(label) == 1


def _weigh_pattern(own: Row, below: list[Row]) -> float:
    """Order, even steps, years and round numbers, where the other rows lack them."""
    values, rows = list(map(value_of, own)), [list(map(value_of, row)) for row in below]

    def is_rare(test: Callable[[list[float]], object]) -> bool:
        found = test(values)
        return bool(found) and sum(test(row) == found for row in rows) <= len(rows) // 10

    def for_each_cell(test: Callable[[str], object], most: float) -> float:
        if not all(map(test, own)):
            return 0
        share = sum(bool(test(cell)) for row in below for cell in row) / (len(below) * len(own))
        return len(set(own)) * min(most, -math.log2(share) if share else most)

    bits = for_each_cell(_YEAR.fullmatch, 7) + for_each_cell(lambda cell: value_of(cell) % 5 == 0, 2.3)
    if len(own) > 2:
        bits += (math.log2(math.factorial(len(own))) - 1) * is_rare(_direction)
        bits += 4 * (len(own) - 2) * is_rare(_has_even_steps)
    counts_up = len(own) > 1 and values[0] == 0 and _counts(values) and not any(map(_counts, rows))
    if counts_up and _are_whole(own) and not all(map(_are_whole, below)):
        bits += _SUSPECT  # As pandas names columns that have no names.
    return bits


def _weigh_contrast(own: Row, below: list[Row]) -> float:
    """Whole numbers above fractions, and numbers far from those below them."""
    one_in_all, values = math.log2(len(below) + 1), list(map(value_of, own))
    bits = 0.0
    if _are_whole(own) and not any(map(_are_whole, below)):
        bits += one_in_all + min(max(len(own) - 2, 0), 4)
    distance = min(map(_distance, values, zip(*below, strict=True)))
    if distance > 2:
        is_scale = len(own) > 2 and len(below) > 1 and _direction(values)
        bits += one_in_all + (min(2 * math.log2(distance), 10) if is_scale else 0)
    return bits


def _distance(value: float, cells: Sequence[str]) -> float:
    """How far it lies outside a column: in widths of the column, or as a ratio below positive numbers."""
    low, high = min(numbers := list(map(value_of, cells))), max(numbers)
    if 0 < 2 * value < low:
        return low / value
    return max(low - value, value - high) / (high - low or abs(high) or 1)


def _are_whole(cells: Row) -> bool:
    return all(cell.lstrip("+-").isdigit() for cell in cells)


def _direction(values: list[float]) -> int:
    return all(a < b for a, b in pairwise(values)) - all(a > b for a, b in pairwise(values))


def _counts(values: list[float]) -> bool:
    return values[0] in (0, 1) and all(b == a + 1 for a, b in pairwise(values))


def _has_even_steps(values: list[float]) -> bool:
    """By one difference or by one ratio."""
    differences = [b - a for a, b in pairwise(values)]
    ratios = [b / a for a, b in pairwise(values)] if all(values) else differences
    return bool(differences[0]) and any(
        all(math.isclose(step, steps[0], rel_tol=1e-6) for step in steps) for steps in (differences, ratios)
    )
