"""Names a file's encoding with charset-normalizer, and converts text to UTF-8 where that is needed."""

import codecs
import functools
import io
import math
from collections.abc import Iterator
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.settings import OWN_BYTES, Settings
from hadoop_gpu.storage.streams import TOP_BYTES, Chunks, Read, read_fully

# A table's header is looked for in so many of its first bytes.
HEADER_BYTES = 64 << 10
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_MARKS = {"\ufeff".encode(codec): codec for codec in (*_WIDE, "utf-8")}
# Among more code pages, the library misreads short Western headers. Latin-1 reads any bytes.
_NARROW = ("utf-8", "cp1252", "iso8859-1")
# What the library has said in this process, by the sample's digest.
_answers: dict[str, str] = {}


def to_convert_from(name: str, top: bytes, settings: Settings) -> str:
    """The encoding of a file that must be converted, or "" if its records are its own bytes."""
    top, given = top[:TOP_BYTES], settings.encoding
    marked = next((codec for mark, codec in _MARKS.items() if top.startswith(mark)), "")
    if given == OWN_BYTES or (marked == "utf-8" and not given):
        return ""
    if marked and (given or b"\n" not in top or _is_candidate(top, marked)):
        return marked
    if given not in ("", "utf-16", "utf-32"):
        return given
    # Wide text has a NUL in each digit and line end, so other files never cost the library's import.
    has_nul = b"\0" in top and b"\0" not in settings.record_delimiter
    wide = [codec for codec in _WIDE if codec == marked or (has_nul and _is_candidate(top, codec))]
    found = _detect(name, top, wide, settings) if wide else ""
    return found if found in wide and found.startswith(given) else given and f"{given}-le"


def code_page(name: str, head: bytes, settings: Settings) -> str:
    """The encoding of a table's header, in a file that is not converted. "" stands for UTF-8."""
    if (head := head[:HEADER_BYTES]).isascii():
        return ""
    line = next(line for line in head.splitlines(keepends=True) if not line.isascii())
    try:
        codecs.getincrementaldecoder("utf-8")().decode(line)
    except UnicodeDecodeError:
        return _detect(name, line, [], settings)
    return ""


def first_foreign_line(text: bytes) -> bytes:
    """Returns the first of whole lines that is not UTF-8, if there is one."""
    try:
        text.decode()
    except UnicodeDecodeError as error:
        return text[text.rfind(b"\n", 0, error.start) + 1 :].partition(b"\n")[0][:HEADER_BYTES] + b"\n"
    return b""


def answers_so_far() -> str:
    """The value of `Settings.encodings` that spares a task the library."""
    return " ".join(f"{digest}={codec}" for digest, codec in _answers.items())


def can_be_split(encoding: str, record_delimiter: bytes) -> bool:
    """Whether records can be found before the text is converted, and each be converted by itself."""
    if encoding in ("", "utf-8"):
        return True
    has_states = encoding.startswith(("iso2022", "utf-7", "hz"))
    return not record_delimiter and not has_states and "\r\n1".encode(encoding) == b"\r\n1"


def as_utf8(name: str, encoding: str, read: Read, offset: int | None = 0) -> Read:
    """`offset` is where in the file the stream starts, if that is known."""

    def chunks() -> Iterator[bytes]:
        decoder, end, size = codecs.getincrementaldecoder(encoding)(), offset or 0, TOP_BYTES
        while True:
            end += len(data := read(size))
            try:
                yield decoder.decode(data, final=not data).encode()
            except UnicodeDecodeError as error:
                before = error.object[: error.start].rpartition(b"\n")[2]
                place = f" at byte {end - len(error.object) + error.start}"
                if offset is None:
                    place = f", in the line that starts {before[:60]!r}"
                raise Error(
                    f"{name}{place}: {error.object[error.start : error.end]!r} is not {encoding} text "
                    f"({error.reason}). The file is damaged or cut off, or needs another --encoding"
                ) from None
            if not data:
                return
            size = min(4 * size, 1 << 20)

    return Chunks(chunks()) if encoding else read


def convert(name: str, encoding: str, data: Any, offset: int | None = 0) -> bytes:
    return read_fully(as_utf8(name, encoding, io.BytesIO(data).read, offset), 1 << 62)


def bytes_in_file(encoding: str, text: bytes | bytearray | memoryview) -> int:
    """How long the text was before it was converted."""
    return len(str(text, "utf-8").encode(encoding)) if encoding else len(text)


def _detect(name: str, sample: bytes, wide: list[str], settings: Settings) -> str:
    import hashlib

    digest = hashlib.sha256(repr((sample, wide)).encode()).hexdigest()[:16]
    if found := _shipped(settings.encodings).get(digest) or _answers.get(digest):
        return found
    try:
        from charset_normalizer import from_bytes
    except ImportError:
        raise Error(
            f"{name} is not UTF-8. Pass --encoding, or `pip install charset-normalizer` on this machine"
        ) from None
    if wide and len(sample) == TOP_BYTES:  # The library takes a character that is cut off for an error.
        sample = sample[: min(_whole_characters(sample, codec) for codec in wide)]
    # Numbers and names are not prose, so no reading is too untidy.
    matches = from_bytes(
        sample, 1, len(sample), math.inf, cp_isolation=[*wide, *_NARROW], preemptive_behaviour=False
    )
    found = _answers[digest] = codecs.lookup(matches[0].encoding).name
    return found


@functools.lru_cache(maxsize=1)
def _shipped(encodings: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in encodings.split())


def _whole_characters(top: bytes, codec: str) -> int:
    (decoder := codecs.getincrementaldecoder(codec)("ignore")).decode(top)
    return len(top) - len(decoder.getstate()[0])


def _is_candidate(top: bytes, codec: str) -> bool:
    """The library would take a log with a stray NUL for UTF-16, in which it loses its lines and its ASCII."""
    text, ends = top.decode(codec, "ignore"), top.count(b"\n") + top.count(b"\r")
    keeps_lines = text.count("\n") + text.count("\r") > min(ends // 2, 2)
    return "\0" not in text and (keeps_lines or 2 * len(text.encode("ascii", "ignore")) > len(text))
