"""Random regular expressions, and texts that they often match."""

import re
import warnings

from hadoop_gpu.kernels.compiler.checked.emitter import Refusal
from hadoop_gpu.kernels.compiler.checked.pattern_tree import tree_of

_SINGLES = [
    *"aaabbc1 .",
    "é",
    "K",
    r"\n",
    r"\w",
    r"\W",
    r"\d",
    r"\s",
    r"\S",
    "[ab]",
    "[^a]",
    "[^b ]",
    "[a-é]",
    "😀",
]
_ANCHORS = ["^", "$", r"\b", r"\B", r"\A", r"\Z", "(?<=a)", "(?<![bé].)", ""]
_COUNTS = ["*", "*", "+", "+", "?", "?", "{2}", "{1,2}", "{,2}", "{2,}", "{0}"]
_OPENINGS = [*["("] * 5, *["(?:"] * 4, "(?=", "(?!", "(?>", "(?i:", "(?s:"]
_FLAGS = [0, 0, 0, 0, re.I, re.M, re.S, re.A, re.I | re.M | re.A]
_LETTERS = [*"aaaaaabbbbc1  ", *"AkéÉ\u212a٣\u2003日😀\n"]


def _series(draw, depth):
    return "".join(_item(draw, depth) for _ in range(draw.choice([1, 1, 2, 2, 3])))


def _item(draw, depth):
    kind = draw.random()
    if kind < 0.1:
        return draw.choice(_ANCHORS)
    if kind < 0.15:
        item = draw.choice([r"(?:\1)", r"(?:\2)", f"(?(1){draw.choice(_SINGLES)}|{draw.choice(_SINGLES)}?)"])
    elif kind < 0.55 and depth:
        choices = [_series(draw, depth - 1) for _ in range(draw.choice([1, 1, 2, 3]))]
        item = f"{draw.choice(_OPENINGS)}{'|'.join(choices)})"
    else:
        item = draw.choice(_SINGLES)
    return item + (draw.choice(_COUNTS) + draw.choice(["", "", "", "", "?", "?", "+"])) * (
        draw.random() < 0.55
    )


def random_pattern(draw, kind, depth=2):
    while True:
        source = _series(draw, depth) + _series(draw, depth - 1)
        try:
            with warnings.catch_warnings(action="ignore"):
                tree_of(
                    pattern := re.compile(source if kind is str else source.encode(), draw.choice(_FLAGS))
                )
            return pattern
        except (re.error, Refusal):
            pass


def random_text(draw, kind):
    letters = _LETTERS[: draw.choice([10, 14, 99])]
    text = "".join(draw.choices(letters, k=draw.choice([0, 1, 2, 3, 4, 5, 6, 8, 10, 20])))
    return text if kind is str else text.encode()
