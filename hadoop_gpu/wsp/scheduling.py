"""The queue from which every device draws its pieces, in sizes that follow its measured rate."""

import threading
from collections import Counter, deque

from hadoop_gpu.formats.pieces import Piece
from hadoop_gpu.wsp.decoding import Decoder

# What is kept of the input so that a job can start again: open files, and streams' bytes.
_MOST_KEPT_PIECES, _MOST_KEPT_BYTES = 256, 128 << 20
# By the device's kind: its first piece and its smallest. A GPU is idle with few records.
_FIRST_BYTES, _LEAST_BYTES = {"cpu": 32 << 10, "gpu": 8 << 20}, {"cpu": 4 << 10, "gpu": 4 << 20}
# A piece's part of the time that is left. A GPU waits for the longest record in each, so it takes few, unless it
# reads ahead and has three under way at once.
_CPU_PART, _GPU_PART, _PART_AHEAD = 1 / 3, 7 / 8, 1 / 6
_LONGEST_CPU_SECONDS = 0.25
_NOTABLE_WAIT = 0.1
_STRETCH_SHIFT = 32
_Entry = tuple[int, Piece | Exception]


class Queue:
    """A piece's number rises with its place in the input, though those of different files may be drawn in any order."""

    def __init__(self, decoder: Decoder, can_restart: bool) -> None:
        self._decoder, self._front = decoder, deque[_Entry]()
        self._kept: list[_Entry] | None = [] if can_restart else None
        self._lock = threading.Lock()
        self._drawn = Counter[int]()

    def draw(self, size: int, before: int) -> tuple[int, Piece | Exception] | None:
        """A piece of about that size, or what kept it from being read, after its number.

        `before` is the number of a piece that has been drawn, or else larger than all. Later pieces are passed over.
        """
        with self._lock:
            while self._front and self._front[0][0] >= before >> _STRETCH_SHIFT:
                self._front.popleft()
            if not (entry := self._front.popleft() if self._front else self._read(before >> _STRETCH_SHIFT)):
                return None
            stretch, piece = entry
            if isinstance(piece, Piece) and piece.size > size + size // 8:
                from hadoop_gpu.wsp.cutting import cut_front

                piece, *rest = cut_front(piece, size)
                self._front.extendleft((stretch, each) for each in rest)
            self._drawn[stretch] += 1
            return (stretch << _STRETCH_SHIFT) + self._drawn[stretch] - 1, piece

    def restart(self) -> bool:
        """Goes back to the first piece, if all that were drawn can be read again."""
        if self._kept is not None:
            self._front, self._drawn = deque(self._kept), Counter()
        return self._kept is not None

    def _read(self, before: int) -> _Entry | None:
        entry = self._decoder.take(before)
        if entry and self._kept is not None:
            self._kept.append(entry)
            held = sum(each.size for _, each in self._kept if isinstance(each, Piece) and each.holds_bytes)
            if held > _MOST_KEPT_BYTES or len(self._kept) > _MOST_KEPT_PIECES:
                self._kept = None
        return entry


class Pace:
    """One worker's recent rate."""

    def __init__(self, device_kind: str, most: int) -> None:
        self._kind, self._most = device_kind, most
        self._bytes = self._seconds = 0.0
        self._in_hand, self._since = 0, 0.0
        self.busy_seconds = 0.0
        # Whether it has waited long enough for its input to repay reading ahead.
        self.reads_ahead = False

    @property
    def rate(self) -> float:
        return self._bytes / self._seconds if self._seconds else 0.0

    def take(self, size: int, now: float) -> None:
        self._in_hand, self._since = size, now

    def bytes_under_way(self, now: float) -> float:
        """How much of the piece in hand is probably done."""
        return min(self._in_hand, self.rate * (now - self._since))

    def note(self, size: int, seconds: float, busy_seconds: float) -> None:
        # The first piece also waits for buffers.
        self.reads_ahead |= bool(self.rate) and seconds - busy_seconds > _NOTABLE_WAIT * seconds
        self._bytes, self._seconds = self._bytes / 2 + size, self._seconds / 2 + seconds
        self._in_hand = 0
        self.busy_seconds += busy_seconds

    def next_size(self, seconds_left: float) -> int:
        """Pieces shrink towards the end, so that all the workers end together."""
        if not self.rate:
            return min(_FIRST_BYTES[self._kind], self._most)
        least, share = _LEAST_BYTES[self._kind], self.rate * seconds_left
        if self._kind == "cpu":
            size = min(share * _CPU_PART, self.rate * _LONGEST_CPU_SECONDS)
        elif self.reads_ahead:
            size = share * _PART_AHEAD
        else:
            size, least = share * _GPU_PART, int(min(max(share, least // 16), 4 * least))
        return int(min(max(size, least), self._most))
