"""Columns of ids, which K-means leaves out of its features unless it is told to use them."""

import re
from collections.abc import Sequence

from hadoop_gpu.formats.tables.columns import Choice

# Many words end in these two letters, so with nothing between them and the rest, only known nouns count.
_NOUNS = (
    "account|article|case|client|cust|customer|device|doc|emp|employee|event|item|member|movie|node|obj|object"
    "|order|passenger|patient|person|player|product|record|row|sample|sensor|session|station|store|student"
    "|subject|transaction|trip|user|vendor"
)
_ID = re.compile(
    rf"(.* )?(id|uid|uuid|guid|identifier|({_NOUNS})id)( ?(\d+|no|nr|num|number))?|id .*|row ?(no|nr|num|number)"
)
_BETWEEN_WORDS = re.compile(r"[\s_.:#/-]+|(?<=[^\W_A-Z])(?=I[Dd]|UU?ID)|(?<=[A-Z])(?=Id)|(?<=^id)(?=[A-Z])")


def names_ids(name: str) -> bool:
    """A name with a unit or an index, such as `ID (mm)` or `id[0]`, is that of a measurement."""
    words = _BETWEEN_WORDS.sub(" ", name).strip().lower()
    return not name.endswith((")", "]")) and bool(_ID.fullmatch(words))


def without_ids(names: Sequence[str]) -> list[str]:
    return [name for name in names if not names_ids(name)] or list(names)


def id_columns(choice: Choice) -> list[int]:
    features = set(without_ids(choice.labels()))
    return [column for column in choice.columns if choice.label(column) not in features]
