"""Recognises rows that sum up other rows by their numbers, on the host, where their label is not enough."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, takewhile

from hadoop_gpu.formats.tables.cells import Line, NotData, Row, is_number, value_of
from hadoop_gpu.formats.tables.summaries import AVERAGE, FEW_COLUMNS, REASON, holds_label, numbers_in, shows

_HINT = re.compile(r"total|gesamt|\b(sum|sums|summe|summary|all|alle)\b", re.IGNORECASE)
# Words in a longer label, such as `North Average`, that make a row worth checking.
WORDS = "total|gesamt|ergebnis|sum|average|mean|mittelwert|count"
_WORD = re.compile(rf"total|gesamt|\b({WORDS}|summe)\b", re.IGNORECASE)
_FEW_ROWS, _TAIL_BYTES = 24, 512
# A long file's total is so many times any of the rows near it.
_FAR = 10


def may_have_sums(text: bytes, delimiter: str) -> bool:
    """A quick test for one of the words, or for an empty first cell."""
    text = text.lower()
    return any(part.encode() in text for part in (*WORDS.split("|"), f"\n{delimiter}", '\n""'))


def sums_among(rows: Sequence[Row], chosen: Sequence[int], labels: Sequence[int], is_all: bool) -> list[int]:
    """Finds rows whose label is empty or hints at a total, if half of those sum up their group or the table."""
    chosen, last = chosen[:FEW_COLUMNS], max(*chosen, *labels)
    whole = [at for at, row in enumerate(rows) if len(row) > last and is_number(row[chosen[0]])]
    hinted = [{at for at in whole if not rows[at][c] or _WORD.search(rows[at][c])} for c in labels]
    # A hint means little in a column that is full of them.
    is_marked = set[int]().union(*(own for own in hinted if 2 * len(own) <= len(whole)))
    marked, groups = sorted(is_marked), [list[Row]()]
    for at in whole if marked else ():
        if at in is_marked:
            groups.append([])
        else:
            groups[-1].append(rows[at])
    everything, terms = [row for group in groups for row in group] * is_all, dict[int, int]()
    for number, at in enumerate(marked):
        is_outer = not 0 < number < len(marked) - 3
        summed = groups[number], groups[number + 1], everything * is_outer
        terms[at] = max(_terms_that_agree(rows[at], group, chosen) for group in summed)
    telling = [count for count in terms.values() if count > len(chosen)]
    if 2 * len(telling) < len(marked) or sum(telling) < 6:
        return []
    # A subtotal of subtotals has no label either, but `Total SA` must agree for itself.
    return [at for at in marked if terms[at] or not any(_WORD.search(rows[at][c]) for c in labels)]


def _terms_that_agree(row: Row, group: list[Row], chosen: Sequence[int]) -> int:
    """How many numbers other than zero have this row as their sum, mean or count, if they do in most columns."""
    label, counts = " ".join(row).lower(), []
    for column in chosen:
        if is_number(row[column]) and any(own := numbers_in(group, column)):
            results = [sum(own), *[len(own)] * ("count" in label)]
            results += [sum(own) / len(own)] * bool(re.search("average|mean|mittelwert", label))
            counts += [sum(map(bool, own))] * any(shows(row[column], result) for result in results)
    return sum(counts) if 2 * len(counts) > len(chosen) else 0


def common_start(lines: Sequence[Line], delimiter: str) -> list[NotData]:
    """In a long file, later sums are known only by starting as these do."""
    signs = takewhile(lambda each: len(set(each)) == 1, zip(*(line.text for line in lines), strict=False))
    start = "".join(each[0] for each in signs)
    start = "".join(start.partition(delimiter)[:2])
    return [NotData(start, False, REASON)] * (start.lstrip('"') == delimiter or bool(_WORD.search(start)))


def far_last_row(
    lines: list[Line], split: Callable[[str], Row], chosen: Sequence[int], size: int
) -> list[NotData]:
    """From the last lines of a file of that size: the last row of numbers, if it has the size of a total."""
    chosen, rows = chosen[:FEW_COLUMNS], [split(line.text) for line in lines]
    while rows and not _is_last_of_numbers(rows[-1], chosen):
        rows.pop()
    if len(rows) <= _FEW_ROWS:
        return []
    *above, last = rows
    count, far, fitting = size * len(lines) / sum(line.end - line.start for line in lines), 0, 0
    for column in chosen:
        total, own = value_of(last[column]), numbers_in(above, column)
        if own and abs(total) > _FAR * max(map(abs, own)) and not _exceeds(own, total):
            far += 1
            fitting += 0.5 < sum(own) / len(own) * count / total < 2
    is_total = 2 * far >= len(chosen) if _is_hinted(last, above, chosen) else fitting == len(chosen)
    return [NotData(lines[len(above)].text, True, REASON)] * is_total


def closing_sum(
    lines_from: Callable[[int], Iterator[Line]],
    split: Callable[[str], Row],
    first: Line,
    end: int,
    chosen: tuple[int, ...],
    numeric: list[int],
) -> list[NotData]:
    """The last row of numbers in a whole file, if it is the sum of the others, whatever its label."""
    reach = max(end - 4 * (first.end - first.start) - _TAIL_BYTES, first.start)
    for last in reversed(list(lines_from(reach))[1:]):  # Notes, or an average, may follow it.
        if _is_last_of_numbers(row := split(last.text), chosen):
            break
    else:
        return []

    def above() -> Iterator[Row]:
        return (split(line.text) for line in takewhile(lambda line: line != last, lines_from(first.start)))

    return [NotData(last.text, True, REASON)] * _is_sum(row, above, chosen, numeric)


def _is_sum(
    last: Row, above: Callable[[], Iterable[Row]], chosen: tuple[int, ...], numeric: list[int]
) -> bool:
    """Whether the last row is the sum of those above it, and too many terms agree for that to be chance."""
    sample = list(islice(above(), _FEW_ROWS))  # Which usually spares reading the rest.
    is_hinted = _is_hinted(last, sample, chosen)
    columns = [c for c in dict.fromkeys((*chosen, *numeric)) if c < len(last) and is_number(last[c])]
    columns = [c for c in columns[:FEW_COLUMNS] if not _exceeds(numbers_in(sample, c), value_of(last[c]))]
    needed = set(chosen[:FEW_COLUMNS])
    if not columns or not (is_hinted or needed <= set(columns)):
        return False
    if len(sample) == _FEW_ROWS and not is_hinted:
        # Terms of both signs may cancel, but a sum of many is mostly larger than the first few.
        peaks = [abs(value_of(last[c])) > max(map(abs, numbers_in(sample, c)), default=0) for c in needed]
        if 2 * sum(peaks) < len(peaks):
            return False
    rows = list(above())
    terms = {c: list(filter(None, numbers_in(rows, c))) for c in columns}
    summed = {c: own for c, own in terms.items() if shows(last[c], sum(own))}
    telling = [
        len(own) for c, own in summed.items() if abs(value_of(last[c])) > max(map(abs, own), default=0)
    ]
    if is_hinted:
        return max(telling, default=0) > 1 and 2 * len(needed & summed.keys()) >= len(needed)
    is_small = all(
        sum(map(str.isdigit, last[c])) < 2 for c in summed
    )  # Single digits often add up by chance.
    return not is_small and needed <= summed.keys() and sum(count for count in telling if count > 2) >= 6


def _exceeds(terms: list[float], total: float) -> bool:
    return min(terms, default=0) >= 0 and sum(terms) > 1.01 * abs(total) + 0.5


def _is_last_of_numbers(row: Row, chosen: Sequence[int]) -> bool:
    return all(c < len(row) and is_number(row[c]) for c in chosen) and not holds_label(row[0], AVERAGE)


def _is_hinted(last: Row, above: list[Row], chosen: Sequence[int]) -> bool:
    labels = [c for c in range(len(last)) if c not in chosen and not is_number(last[c])]
    return any(
        _HINT.search(last[c]) or (not last[c] and all(row[c] for row in above if c < len(row)))
        for c in labels
    )
