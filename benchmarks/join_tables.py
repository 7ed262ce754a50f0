"""Tables in the shape of db-benchmark's for joins.

`id1`, `id2` and `id3` have a millionth, a thousandth and all of the left table's rows as their numbers of keys, and
`id4` to `id6` are the same keys as text. A right table's last key is unique. Nine keys in ten are on both sides.
"""

from pathlib import Path

from benchmarks.beside_duckdb import csv_source
from benchmarks.generated import generate, shuffled
from benchmarks.measuring import Bench

_ROWS, _ZIPF_EXPONENT = 100_000_000, 1.1
SMALL, MEDIUM, BIG = 1, 2, 3


def left(bench: Bench, is_zipf: bool) -> tuple[Path, str]:
    """Returns the file, and the SQL that reads it."""
    counts = _key_counts(bench)
    if is_zipf:
        places = [_by_zipf(count, seed) for seed, count in enumerate(counts)]
    else:
        places = [_evenly(counts[0], 0), _evenly(counts[1], 1), shuffled("i", counts[2])]
    return _table(bench, "left-zipf" if is_zipf else "left", places, counts[-1], False)


def right(bench: Bench, size: int) -> tuple[Path, str]:
    """`size` is SMALL, MEDIUM or BIG."""
    *others, rows = _key_counts(bench)[:size]
    # Its key is shuffled twice, so that the big table's order is not the left one's.
    places = [_evenly(count, 3 + seed) for seed, count in enumerate(others)]
    return _table(bench, f"right-{size}", [*places, shuffled(shuffled("i", rows), rows)], rows, True)


def _key_counts(bench: Bench) -> list[int]:
    return [max(round(_ROWS * bench.scale) // share, 10) for share in (1_000_000, 1_000, 1)]


def _evenly(count: int, seed: int) -> str:
    return f"(hash(i * 16 + {seed}) % {count})::BIGINT"


def _by_zipf(count: int, seed: int) -> str:
    """The shared keys and the others each follow the law, so that nine rows in ten still find a match."""
    alone, power = count // 10, 1 - _ZIPF_EXPONENT
    share = f"({_evenly(1 << 50, 5 + seed)} / {1 << 50})"

    def rank(keys: int) -> str:
        first, last = 0.5**power, (keys + 0.5) ** power
        return f"least(floor(pow({first} + {last - first} * {share}, {1 / power}) - 0.5)::BIGINT, {keys - 1})"

    return f"if({_evenly(10, 8 + seed)} > 0, {rank(count - alone)}, {count - alone} + {rank(alone)})"


def _table(bench: Bench, name: str, places: list[str], rows: int, is_right: bool) -> tuple[Path, str]:
    """`places` draw each key's place among the keys of this side, of which the last tenth are its alone."""
    numbers, value = range(1, len(places) + 1), "v2" if is_right else "v1"
    drawn, apart, keys = [], [], []
    for number, place, count in zip(numbers, places, _key_counts(bench), strict=False):
        alone, key = count // 10, f"id{number}"
        drawn.append(f"{place} {key}")
        apart.append(f"{key} + ({key} >= {count - alone})::INT * {alone * is_right} {key}")
        keys.append(f"1 + {shuffled(key, count + alone)} {key}")
    texts = ", ".join(f"'id' || id{number} id{number + 3}" for number in numbers)
    query = "range({first}, {stop}) t(i)"
    for layer in (drawn, apart, keys):
        query = f"(SELECT i, {', '.join(layer)} FROM {query})"
    query = f"SELECT * EXCLUDE i, {texts}, {_evenly(10**8, 11 + is_right)} / 1e6 {value} FROM {query}"
    path = generate(bench, f"joins-{name}", query, rows / bench.scale, "HEADER {is_first}")
    columns = [
        *(f"id{number}: INT" for number in numbers),
        *(f"id{number + 3}: VARCHAR" for number in numbers),
    ]
    return path, csv_source([path], f"{', '.join(columns)}, {value}: DOUBLE", "header=true")
