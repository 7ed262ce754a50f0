"""The numbers and strings that Pipes messages are made of, as Hadoop's WritableUtils writes them."""

from hadoop_gpu.errors import Error

MAX_MESSAGE_BYTES = 80 << 20


class ProtocolError(Error):
    """Hadoop sent what the Pipes protocol does not allow."""


class Incomplete(ProtocolError):
    """The data must reach `end` before reading can go further."""

    def __init__(self, end: int) -> None:
        super().__init__("a Pipes message is cut off")
        self.end = end


def encode_vlong(value: int) -> bytes:
    if -112 <= value <= 127:
        return (value & 0xFF).to_bytes()
    marker, magnitude = (0x88, ~value) if value < 0 else (0x90, value)
    if magnitude >> 63:
        raise Error(f"{value} does not fit Hadoop's 64-bit integers")
    size = (magnitude.bit_length() + 7) // 8
    return (marker - size).to_bytes() + magnitude.to_bytes(size)


def decode_vlong(data: bytes, position: int = 0) -> tuple[int, int]:
    """Returns the number and the position after it."""
    if position >= len(data):
        raise Incomplete(position + 1)
    first = data[position]
    if not 0x80 <= first < 0x90:
        return first - 256 * (first > 127), position + 1
    end = position + 9 - (first & 7)
    if end > len(data):
        raise Incomplete(end)
    magnitude = int.from_bytes(data[position + 1 : end])
    return ~magnitude if first < 0x88 else magnitude, end


class Fields:
    """Reads one message's fields in turn."""

    __slots__ = ("_data", "_limit", "position")

    def __init__(self, data: bytes, position: int) -> None:
        self._data = data
        self._limit = position + MAX_MESSAGE_BYTES
        self.position = position

    def number(self) -> int:
        value, self.position = decode_vlong(self._data, self.position)
        return value

    def length(self) -> int:
        """Reads a count of things that follow, each a byte or more long."""
        length = self.number()
        if length < 0:
            raise ProtocolError(f"Hadoop sent the negative length {length} in a Pipes message")
        if self.position + length > self._limit:
            raise ProtocolError(
                f"a Pipes message is larger than {MAX_MESSAGE_BYTES >> 20} MiB: one part has {length} bytes"
            )
        if self.position + length > len(self._data):
            raise Incomplete(self.position + length)
        return length

    def string(self) -> bytes:
        length = self.length()
        self.position += length
        return self._data[self.position - length : self.position]

    def text(self) -> str:
        return self.string().decode(errors="surrogateescape")
