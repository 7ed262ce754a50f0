"""A job's settings as Streaming exports them: in the environment, with other signs turned into underscores."""

import os
from collections.abc import Iterator, Mapping


class StreamingConfiguration(Mapping[str, str]):
    """Any setting can be looked up, but only the overrides can be listed."""

    def __init__(self, overrides: Mapping[str, str]) -> None:
        self._overrides = overrides

    def __getitem__(self, name: str) -> str:
        if name in self._overrides:
            return self._overrides[name]
        return os.environ["".join(sign if sign.isascii() and sign.isalnum() else "_" for sign in name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._overrides)

    def __len__(self) -> int:
        return len(self._overrides)
