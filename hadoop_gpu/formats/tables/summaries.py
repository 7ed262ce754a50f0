"""Recognises rows that sum up other rows by their label, which the device looks for in every row."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hadoop_gpu.formats.tables.cells import Row, encoded, is_number, value_of

# What a cell is searched for: a word for a total, Excel's `North Total`, or a word that may also be a category.
TOTAL, GROUP_TOTAL, AVERAGE = 1, 2, 4
REASON = "it is a row of totals; to read such rows as data, pass -D hadoop_gpu.keep.totals=true"
_WORDS = {
    TOTAL: "total, totals, grand total, subtotal, subtotals, overall total, sum, sums, sum total, gesamt, "
    "insgesamt, summe, gesamtsumme, zwischensumme, gesamtergebnis, total général, total general, total geral, "
    "sous-total, totaux, totales, totale, totale complessivo, totaal, eindtotaal, totalt, summa, suma, i alt, "
    "yhteensä, razem, celkem, összesen, toplam, итого, всего, 合计, 总计, 合計, 総計, 總計, 小计, 小計, 합계",
    AVERAGE: "average, averages, grand average, avg, mean, median, all, overall, mittelwert, durchschnitt, "
    "moyenne, promedio, 平均",
}
# The Russian, Japanese, Chinese and Korean totals in Windows' code pages, which detection cannot tell apart.
_IN_CODE_PAGES = (
    "e8f2eee3ee c8f2eee3ee c8d2cec3ce e2f1e5e3ee c2f1e5e3ee c2d1c5c3ce 8d878c76 918d8c76 "
    "8fac8c76 bacfbcc6 d7dcbcc6 d0a1bcc6 a658ad70 c160ad70 a470ad70 c7d5b0e8"
)
_DECORATION = " \t\xa0\"'.:*_=-<>[]#"
# A state of the automaton has the next state for each byte, and then the kind of word that ends there.
_KIND, _STATE = 256, 257
_SPACE, _QUOTE, _COLON, _BRACKET, _T, _O, _A, _L = b' ":(toal'
FEW_COLUMNS = 8


@functools.cache
def total_pattern() -> str:
    """Finds the cells that hold a word for a total, and few others, for a library to sift many with."""
    gap = "[" + "".join(f"\\x{ord(sign):02x}" for sign in _DECORATION) + "]*"
    words = "|".join(gap.join(word) for word in re.sub("[ -]", "", _WORDS[TOTAL]).split(","))
    return rf"(?i)^{gap}({words}){gap}(\(|$)| total[\x00-\x22:]*$"


@functools.cache
def automaton(encoding: str) -> np.ndarray:
    """State 0 is the end of the search, and state 1 its start. A remark in brackets may follow a word."""
    edges: list[dict[int, int]] = [{}, {}]
    kinds, spellings = {}, dict.fromkeys(map(bytes.fromhex, _IN_CODE_PAGES.split()), TOTAL)
    for kind, words in _WORDS.items():
        for word in re.sub("[ -]", "", words).split(","):
            for form in (word, word.title(), word.upper()):
                spellings[form.encode(encoding or "utf-8", "replace")] = kind
    for spelled, kind in spellings.items():
        if b"?" not in spelled:
            state = 1
            for byte in spelled.lower():
                state = edges[state].setdefault(byte, len(edges))
                edges += [{} for _ in range(state + 1 - len(edges))]
            kinds[state] = kind
    table = np.zeros((len(edges), _STATE), np.int32)
    table[1:, list(_DECORATION.encode(encoding or "utf-8", "ignore"))] = np.arange(1, len(edges))[:, None]
    table[list(kinds), _KIND] = list(kinds.values())
    for state, own in enumerate(edges):
        for byte, following in own.items():
            table[state, byte] = table[state, bytes([byte]).upper()[0]] = following
    return table.reshape(-1)


def may_be_label(text: Any, start: int, stop: int, words: Any) -> bool:
    """A test with no branch, which nearly every other cell fails. A label has three bytes or more."""
    state = words[_STATE + text[start]] + 0
    state = words[state * _STATE + text[start + 1]] + 0
    state = words[state * _STATE + text[start + 2]] + 0
    last = text[stop - 1]
    ends_alike = (last | 32 == _L) & (text[stop - 3] | 32 == _T)
    return (state != 0) | ends_alike | (last <= _QUOTE) | (last == _COLON)


def is_label(text: Any, start: int, stop: int, words: Any, wanted: int) -> bool:
    """Whether a cell holds one of the wanted kinds of word and nothing else."""
    at, state = start, 1
    while state != 0 and at < stop and text[at] != _BRACKET:
        state = words[state * _STATE + text[at]] + 0
        at += 1
    if state != 0 and words[state * _STATE + _KIND] & wanted != 0:
        return True
    if wanted & GROUP_TOTAL == 0 or stop - start < 7:
        return False
    while stop - start > 7 and (text[stop - 1] <= _QUOTE or text[stop - 1] == _COLON):
        stop -= 1
    return (
        text[stop - 5] | 32 == _T
        and text[stop - 1] | 32 == _L
        and text[stop - 6] == _SPACE
        and text[stop - 4] | 32 == _O
        and text[stop - 3] | 32 == _T
        and text[stop - 2] | 32 == _A
    )


def holds_label(cell: str, wanted: int, encoding: str = "") -> bool:
    text = encoded(cell, encoding)
    return is_label(text, 0, len(text), automaton(encoding).data, wanted)


def may_hold_total(row: Row) -> bool:
    """Whether its first filled cell is a word for a total."""
    label = next(filter(None, row), "")
    return label[:1] > "9" and len(label) < 60 and holds_label(label, TOTAL | GROUP_TOTAL)


def is_labelled(row: Row, searched: Mapping[int, int], encoding: str) -> bool:
    return any(holds_label(row[c], wanted, encoding) for c, wanted in searched.items() if c < len(row))


def searches(
    rows: list[Row], is_all: bool, cells: int, chosen: tuple[int, ...], numeric: list[int], encoding: str
) -> dict[int, int]:
    """What each column that is not chosen is searched for. Only a row's own label can name an average."""
    found = dict.fromkeys(set(range(cells)).difference(chosen), TOTAL)
    for column in range(min(chosen)):
        found[column] |= GROUP_TOTAL
    first_text = min(set(found).difference(numeric), default=cells)
    for column in range(min(*chosen, first_text + 1)):
        is_data = is_all and _are_below_the_rest(rows, column, chosen, encoding)
        found[column] |= AVERAGE * (not (is_data or _is_category(rows, column, chosen[0], encoding)))
    return found


def _are_below_the_rest(rows: list[Row], column: int, chosen: tuple[int, ...], encoding: str) -> bool:
    """Whether each row with a word such as `All` has a number too small for a sum or an average of the others."""
    named = [row for row in rows if column < len(row) and holds_label(row[column], AVERAGE, encoding)]
    if not named:
        return False
    rest = [row for row in rows if row not in named]
    least = {c: min(numbers_in(rest, c), default=0) for c in chosen[:FEW_COLUMNS]}
    # A zero may stand for a cell that has no total, and an average may be rounded down.
    return all(
        any(0 < v <= low - 1 for c, low in least.items() for v in numbers_in([row], c)) for row in named
    )


def _is_category(rows: list[Row], column: int, feature: int, encoding: str) -> bool:
    """Whether a word such as `Average` labels several rows, none of which is the mean of the rows above it."""
    labels, above = list[str](), list[float]()
    for row in rows:
        if len(row) > max(column, feature) and is_number(row[feature]):
            if not holds_label(row[column], AVERAGE, encoding):
                above.append(value_of(row[feature]))
                continue
            if len(above) > 1 and any(shows(row[feature], sum(above) / n) for n in (1, len(above))):
                return False
            labels, above = [*labels, row[column]], []
    return len(set(labels)) < len(labels)


def numbers_in(rows: list[Row], column: int) -> list[float]:
    return [value_of(row[column]) for row in rows if column < len(row) and is_number(row[column])]


def shows(cell: str, value: float) -> bool:
    """Whether the cell is that value, to as many decimals as it has."""
    decimals = re.search(r"[.,](\d+)$", cell)
    slack = 0.51 * 10.0 ** -len(decimals[1]) if decimals else 0
    return math.isclose(value_of(cell), value, rel_tol=1e-12, abs_tol=slack)
