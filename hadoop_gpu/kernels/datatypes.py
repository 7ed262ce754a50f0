"""The types of a table's values, under Hive's names, and how a job finds a column by its name."""

from collections.abc import Sequence
from typing import NamedTuple

BOOLEAN, BIGINT, DOUBLE, STRING, BINARY = "boolean", "bigint", "double", "string", "binary"
DATE, TIMESTAMP, INSTANT = "date", "timestamp", "timestamp with local time zone"
# A struct has only its validity, and its members are fields of their own. A void field holds only nulls.
STRUCT, VOID = "struct", "void"
# Joins the name of a struct to that of its member. A column's own name may hold a full stop.
MEMBER = "\x1f"
MOST_DIGITS, DIGITS_IN_WORD = 38, 18


class Field(NamedTuple):
    name: str
    type: str

    @property
    def label(self) -> str:
        return label_of(self.name)


Fields = tuple[Field, ...]


def label_of(name: str) -> str:
    """Returns the name as users write it."""
    return name.replace(MEMBER, ".")


def decimal(precision: int, scale: int) -> str:
    return f"decimal({precision},{scale})"


def is_decimal(type: str) -> bool:
    return type.startswith("decimal(")


def digits_of(type: str) -> tuple[int, int]:
    """Returns the precision and the scale of a decimal, or of an integer taken as one."""
    precision, scale = type[8:-1].split(",") if is_decimal(type) else (19, 0)
    return int(precision), int(scale)


def array_of(item: str) -> str:
    return f"array<{item}>"


def item_of(type: str) -> str:
    """Returns "" for a type that is not an array."""
    return type[6:-1] if type.startswith("array<") else ""


def is_viewed(type: str) -> bool:
    """Whether a value is held as the address and the size of its bytes."""
    return type in (STRING, BINARY) or bool(item_of(type))


def words_of(type: str) -> int:
    return 2 if is_viewed(type) or (is_decimal(type) and digits_of(type)[0] > DIGITS_IN_WORD) else 1


def common_type(one: str, other: str) -> str | None:
    """Returns the type that holds the values of both, if there is one."""
    both = {one, other} - {VOID}
    if len(both) < 2:
        return both.pop() if both else VOID
    if item_of(one) and item_of(other):
        item = common_type(item_of(one), item_of(other))
        return item and array_of(item)
    if both <= {BOOLEAN, BIGINT, DOUBLE}:
        return DOUBLE if DOUBLE in both else BIGINT
    if all(is_decimal(each) or each == BIGINT for each in both):
        digits = list(map(digits_of, both))
        scale = max(scale for _, scale in digits)
        return decimal(min(max(precision - own for precision, own in digits) + scale, MOST_DIGITS), scale)
    return None


def folded(name: str) -> str:
    """Gives the same for names that differ only in letter case, or in how an accent is stored."""
    if name.isascii():
        return name.lower()
    import unicodedata

    return unicodedata.normalize("NFC", name.casefold())


def places_of(wanted: str, names: Sequence[str]) -> list[int]:
    """A name matches exactly, or else whatever its letter case."""
    exact = [place for place, name in enumerate(names) if name == wanted]
    return exact or [place for place, name in enumerate(names) if folded(name) == folded(wanted)]


def place_of(wanted: str, names: Sequence[str], holder: str = "the table") -> int:
    """Raises LookupError with the nearest names, unless exactly one matches."""
    if len(places := places_of(wanted, names)) == 1:
        return places[0]
    import difflib

    if places:
        problem, shown = f"has several columns named {wanted!r}:", [names[place] for place in places]
    else:
        by_folded = {folded(name): name for name in names}
        nearest = [by_folded[each] for each in difflib.get_close_matches(folded(wanted), by_folded, 3, 0.5)]
        problem = f"has no column {wanted!r}; {('it has', 'the nearest is', 'the nearest are')[min(len(nearest), 2)]}"
        shown = nearest or [*names[:20]]
    raise LookupError(f"{holder} {problem} {', '.join(map(repr, shown)) or 'none'}".replace("\\x1f", "."))
