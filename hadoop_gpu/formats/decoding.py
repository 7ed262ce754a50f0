"""Names a file's encoding with charset-normalizer, and converts text to UTF-8 where that is needed."""

import codecs
import functools
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hadoop_gpu.errors import Error
from hadoop_gpu.settings import OWN_BYTES, Settings
from hadoop_gpu.storage.streams import TOP_BYTES, Read, read_fully, reader_of

# A table's header is looked for in so many of its first bytes.
HEADER_BYTES = 64 << 10
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_MARKS = {"\ufeff".encode(codec): codec for codec in (*_WIDE, "utf-8")}
_WESTERN = ("cp1252", "iso8859-1")
_CODE_PAGES = (*_WESTERN, "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "cp949", "cp950")
# What the library has said in this process, by the sample's digest.
_answers: dict[str, str] = {}


def to_convert_from(name: str, top: bytes, settings: Settings) -> str:
    """The encoding of a file that must be converted, or "" if its records are its own bytes."""
    top, given = top[:TOP_BYTES], settings.encoding
    if given == OWN_BYTES:
        return ""
    for mark, codec in _MARKS.items():
        if top.startswith(mark) and not _ends_lines_in_one_byte(top, codec):
            return codec if given or codec in _WIDE else ""
    if given not in ("", "utf-16", "utf-32"):
        return given
    # Wide text has a NUL in each digit and line end, so other files never cost the library's import.
    if b"\0" in top and b"\0" not in settings.record_delimiter:
        wide = [codec for codec in _WIDE if codec.startswith(given) and _keeps_lines(top, codec)]
        candidates = wide if given else [*wide, "utf-8", "iso8859-1"]
        if wide and (found := _detect(name, top, candidates, settings, lambda match: 0)) in wide:
            return found
    return given and f"{given}-le"


def code_page(name: str, head: bytes, settings: Settings) -> str:
    """The encoding of a table's header, in a file that is not converted. "" stands for UTF-8."""
    if (head := head[:HEADER_BYTES]).isascii():
        return ""
    line = next(line for line in head.splitlines(keepends=True) if not line.isascii())
    if _decoded(line, "utf-8") is not None:
        return ""
    wanted = _column_names(settings)

    def rank(match: Any) -> tuple[int, float]:
        """A few letters tell little, so the columns that are asked for come first, and then the commonest page."""
        text = head.decode(match.encoding, "ignore").casefold() if wanted else ""
        is_western = _codec_of(match, _CODE_PAGES) in _WESTERN
        return -sum(column in text for column in wanted), match.chaos - match.coherence - 1.001 * is_western

    return _detect(name, line + b"\n", _CODE_PAGES, settings, rank)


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

    return reader_of(chunks()) if encoding else read


def convert(name: str, encoding: str, data: Any, offset: int | None = 0) -> bytes:
    return read_fully(as_utf8(name, encoding, io.BytesIO(data).read, offset), 1 << 62)


def bytes_in_file(encoding: str, text: bytes | bytearray | memoryview) -> int:
    """How long the text was before it was converted."""
    return len(str(text, "utf-8").encode(encoding)) if encoding else len(text)


def _detect(
    name: str, sample: bytes, candidates: Sequence[str], settings: Settings, rank: Callable[[Any], Any]
) -> str:
    import hashlib

    question = repr((sample, candidates, settings.columns, settings.id_column)).encode()
    digest = hashlib.sha256(question).hexdigest()[:16]
    if found := _shipped(settings.encodings).get(digest) or _answers.get(digest):
        return found
    try:
        from charset_normalizer import from_bytes
    except ImportError:
        raise Error(
            f"{name} is not UTF-8. Pass --encoding, or `pip install charset-normalizer` on this machine"
        ) from None
    # Numbers and names are not prose, so no reading is too untidy once its line ends have shown.
    limit = math.inf if b"\n" in sample or b"\r" in sample else 0.2
    matches = from_bytes(
        sample, 1, len(sample), limit, cp_isolation=list(candidates), preemptive_behaviour=False
    )
    best = min(matches, key=rank, default=None)
    found = _answers[digest] = _codec_of(best, candidates) if best else _WESTERN[1]
    return found


def _codec_of(match: Any, candidates: Sequence[str]) -> str:
    """The first of those that read the sample alike."""
    alike = {codecs.lookup(codec).name for codec in match.could_be_from_charset}
    return next(codec for codec in candidates if codec in alike)


@functools.lru_cache(maxsize=1)
def _shipped(encodings: str) -> dict[str, str]:
    return dict(pair.split("=") for pair in encodings.split())


def _column_names(settings: Settings) -> list[str]:
    import json

    earlier = json.dumps(json.loads(settings.first_file_columns or "[]"), ensure_ascii=False)
    names = re.split('[,"]', f"{settings.columns},{settings.id_column},{earlier}")
    return [name.strip().casefold() for name in names if not name.isascii()]


def _decoded(top: bytes, codec: str) -> str | None:
    """The bytes may end inside a character."""
    try:
        return codecs.getincrementaldecoder(codec)().decode(top)
    except UnicodeDecodeError:
        return None


def _keeps_lines(top: bytes, codec: str) -> bool:
    """Whether the file would still have its lines if it were read so. Other text with a NUL in it would not."""
    text = _decoded(top, codec)
    if text is None or "\0" in text or not (top.isascii() or _decoded(top, "utf-8") is None):
        return False
    ends, kept = top.count(b"\n") + top.count(b"\r"), text.count("\n") + text.count("\r")
    # Other wide characters may hold these bytes too.
    return not ends or kept > min(ends // 2, 2)


def _ends_lines_in_one_byte(top: bytes, codec: str) -> bool:
    """Then what looks like a byte-order mark is only the start of a line that is not UTF-8."""
    has_no_nul = b"\0" not in top and (len(top) == TOP_BYTES or top[4:].isascii())
    has_lines = top.endswith(b"\n") or (has_no_nul and b"\n" in top)
    return has_lines and "\n" not in top.decode(codec, "ignore")
