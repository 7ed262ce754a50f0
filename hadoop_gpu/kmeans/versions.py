"""The check that every stored file of K-means gets."""

from typing import Any

from hadoop_gpu.errors import Error


def require_format(name: str, stored: Any, known: int) -> None:
    if stored["format"] != known:
        raise Error(f"{name} is in format {stored['format']!r}, and this version reads format {known}")
