"""What scripts write to standard error: Streaming's `reporter:` lines, and messages."""

import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable

# What the programs of this process have counted. A counter's name is `GROUP,NAME`.
of_programs = Counter[str]()
# Each is called when a program takes input or writes a message, and so shows that it does not hang.
watchers: list[Callable[[], None]] = []
_COUNTER = re.compile(rb"reporter:counter:\s*([^,]*,[^,]*),([-+]?\d{1,19})\s*")
_lock = threading.Lock()


def note_progress() -> None:
    for watcher in watchers:
        watcher()


def report(lines: Iterable[tuple[bytes, int]], counters: Counter[str]) -> list[bytes]:
    """Takes each line with how often it came. Returns the messages among them, which it has passed on."""
    messages = []
    with _lock:
        for line, times in lines:
            if not line.startswith(b"reporter:"):
                messages.append(line)
                sys.stderr.write((line.decode(errors="backslashreplace") + "\n") * times)
            elif found := _COUNTER.fullmatch(line):
                counters[found[1].decode(errors="replace")] += int(found[2]) * times
        sys.stderr.flush()
    return messages


def report_text(text: bytes) -> list[bytes]:
    """Takes whole lines from a program. Its messages keep their order."""
    lines = text.splitlines()
    distinct = Counter(lines)
    told = [each for each in distinct.items() if each[0].startswith(b"reporter:")]
    rest = (
        [(line, 1) for line in lines if not line.startswith(b"reporter:")]
        if len(told) < len(distinct)
        else []
    )
    return report([*told, *rest], of_programs)
