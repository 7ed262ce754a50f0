"""The modes that Hadoop's own client gives to new files and folders."""

import functools
import operator
import re
from typing import NamedTuple

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.configuration import Configuration

UMASK = "fs.permissions.umask-mode"
_CLAUSE = r"([ugoa]*)([-+=])([rwx]*)"
_CLASSES = {"u": 0o700, "g": 0o070, "o": 0o007, "a": 0o777}
_RIGHTS = {"r": 0o444, "w": 0o222, "x": 0o111}


class Modes(NamedTuple):
    file: int
    folder: int


def new_modes(conf: Configuration) -> Modes:
    text = (conf.get(UMASK) or "022").strip()
    if re.fullmatch(r"\+?0*[0-7]{3}", text):
        allowed = 0o777 & ~int(text, 8)
    elif re.fullmatch(rf"({_CLAUSE}[,\s]*)+", text):  # This form names what is allowed.
        allowed = 0
        for who, sign, rights in re.findall(_CLAUSE, text):
            places = _union(_CLASSES, who or "a")
            bits = places & _union(_RIGHTS, rights)
            allowed = {"+": allowed | bits, "-": allowed & ~bits, "=": allowed & ~places | bits}[sign]
    else:
        raise Error(f"{UMASK} must be like 027 or u=rwx,g=rx,o= and not {text!r}")
    return Modes(allowed & 0o666, allowed)


def _union(bits: dict[str, int], letters: str) -> int:
    return functools.reduce(operator.or_, map(bits.__getitem__, letters), 0)
