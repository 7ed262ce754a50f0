"""One file on several threads gives the bytes and the errors that one thread gives."""

import bz2
import contextlib
import gzip
import io
import itertools
import lzma
import random
import sys
import zlib

import pytest
from packed_files import arrow, hadoop_lz4, hadoop_snappy, in_hadoops_blocks, snappy_frames

from hadoop_gpu import Error
from hadoop_gpu.storage import (
    bzip2,
    codec_of,
    decompress,
    deflate,
    deflate_blocks,
    deflate_segments,
    zstd_frames,
)
from hadoop_gpu.storage.compression import working_bytes
from hadoop_gpu.storage.decompressors import DECOMPRESSORS
from hadoop_gpu.storage.helpers import Helpers


def visits(count, seed=0, rare=""):
    draw = random.Random(seed)
    rows = (
        f"{draw.randrange(10**9)},http://site{draw.randrange(999)}.example/page{rare * (draw.random() < 0.001)}\n"
        for _ in range(count)
    )
    return "".join(rows).encode()


TEXT = visits(40_000)
NOISE = random.Random(1).randbytes(150_000)


class Counting(Helpers):
    """Its segments hold at most 600 KB of text, and usually a third of that."""

    def __init__(self, memory=8 << 20):
        super().__init__(6, memory)
        self.most_text, self._segments, self.spread = 600_000, 7, 0

    def _submit(self, work, item):
        self.spread += 1
        return super()._submit(work, item)


@pytest.fixture(autouse=True)
def _small_steps(monkeypatch):
    monkeypatch.setattr(deflate, "_FIRST_TRY_BYTES", 20_000)
    monkeypatch.setattr(deflate_segments, "_TRACING_BYTES", 8000)
    monkeypatch.setattr(bzip2, "_SEARCH_BYTES", 9001)


def inflated(name, data, lent=None, step=1 << 30):
    source = io.BytesIO(data)
    with contextlib.closing(lent := lent or Helpers()), lent.lent():
        read = decompress(name, lambda count: source.read(min(count, step)), codec_of(name)).read
        room = memoryview(bytearray(300_001))
        ways = itertools.cycle([lambda: bytes(read.offered(room)), lambda: read(70_000)])
        return b"".join(iter(lambda: next(ways)(), b""))


def in_members(pack, size=50_000):
    return lambda text: b"".join(pack(text[at : at + size]) for at in range(0, len(text), size))


def deflated(text, level=6, wbits=31, strategy=0):
    """In small blocks."""
    packer = zlib.compressobj(level, wbits=wbits, memLevel=5, strategy=strategy)
    return packer.compress(text) + packer.flush()


SPREAD = {
    "one.gz": deflated,
    "fast.gz": lambda text: deflated(text, 1),
    "one.deflate": lambda text: deflated(text, wbits=15),
    "members.gz": in_members(gzip.compress),
    "blocks.bz2": lambda text: bz2.compress(text, 1),
    "streams.bz2": in_members(bz2.compress),
    "frames.zst": in_members(lambda text: b"\x50\x2a\x4d\x18\1\0\0\0?" + checked_zstd(text)),
    "streams.xz": in_members(lambda text: lzma.compress(text, preset=0)),
    "frames.lz4": in_members(arrow("lz4")),
    "frames.snappy": snappy_frames,
    "hadoop.snappy": hadoop_snappy,
    "chunks.snappy": lambda text: in_hadoops_blocks("snappy", text, 3),
    "hadoop.lz4": hadoop_lz4,
}
WITHOUT_CHECKSUM = ("frames.lz4", "hadoop.snappy", "chunks.snappy", "hadoop.lz4")


def checked_zstd(text):
    zstd = DECOMPRESSORS["zstd"].load()
    return zstd.compress(text, options={zstd.CompressionParameter.checksum_flag: 1})


@pytest.mark.parametrize("name", SPREAD)
def test_a_file_is_spread_over_threads(name):
    assert inflated(name, SPREAD[name](TEXT), lent := Counting()) == TEXT
    assert lent.spread > 3


@pytest.mark.parametrize("name", SPREAD)
def test_damage_is_refused_as_on_one_thread(name):
    data, draw = SPREAD[name](TEXT[: 350_000 if "bz2" in name else None]), random.Random(name)
    places = [draw.randrange(100, len(data)) for _ in range(3)]
    damaged = {
        "cut off": [data[:at] for at in (*places, len(data) - 1)],
        "": [data + b"rubbish", data + bytes(9)],
    }
    if name not in WITHOUT_CHECKSUM:
        damaged[""] += [
            data[:at] + bytes([data[at] ^ 16]) + data[at + 1 :] for at in (*places, len(data) - 2)
        ]
    for cause, each in ((cause, each) for cause, files in damaged.items() for each in files):
        with pytest.raises(Error, match=f"{name}: .*{cause}") as alone:
            inflated(name, each)
        with pytest.raises(Error) as spread:
            inflated(name, each, Counting())
        assert str(spread.value) == str(alone.value)


MISLEADING = {
    "runs": TEXT[:400_000] + b"a\n" * 3_000_000 + TEXT,
    "noise": TEXT[:500_000] + NOISE + TEXT[500_000:],
    "blocks inside stored blocks": TEXT[:200_000] + deflated(TEXT) + TEXT[:300_000],
    "rare bytes": visits(40_000, rare="\x7f\x0e\x0f"),
    "accents": visits(40_000, rare="é上"),
    "a long memory": b"".join(NOISE[:9000] + TEXT[at : at + 15_000] for at in range(0, 900_000, 15_000)),
}


@pytest.mark.parametrize("kind", MISLEADING)
def test_text_that_misleads_the_guesses(kind):
    text = MISLEADING[kind]
    for data in (deflated(text), in_members(deflated, 700_001)(text), in_members(deflated, 30_000)(text)):
        assert inflated("a.gz", data, Counting()) == text


def test_files_that_cannot_be_spread_are_read_in_order():
    inner = b"head\n" + in_members(gzip.compress, 9000)(TEXT)
    assert inflated("a.gz", in_members(lambda text: gzip.compress(text, 0))(inner), Counting()) == inner
    assert inflated("a.gz", deflated(TEXT, strategy=zlib.Z_FIXED), Counting()) == TEXT
    assert inflated("a.lz4", in_hadoops_blocks("lz4_raw", TEXT, 3), Counting()) == TEXT
    assert inflated("a.zst", checked_zstd(b"first\n" * 99) + checked_zstd(TEXT), Counting()).endswith(TEXT)


def test_nearly_all_of_one_gzip_member_is_inflated_in_segments(monkeypatch):
    texts, text_of = [], deflate_segments.Segments._text
    monkeypatch.setattr(
        deflate_segments.Segments,
        "_text",
        lambda *given: texts.append(sum(map(len, (found := text_of(*given))[1]))) or found,
    )
    assert inflated("a.gz", deflated(TEXT * 3), Counting()) == TEXT * 3
    assert 0.75 < sum(texts) / len(TEXT * 3) < 1


@pytest.mark.parametrize("bit", range(8))
def test_an_inflater_starts_and_stops_at_any_bit(bit):
    ending = deflate_blocks.ending(0xFF, 0)
    assert zlib.decompress(ending, -15) == deflate_blocks.END_TEXT
    moved = (
        int.from_bytes(block := deflated(TEXT[:999], wbits=-15), "little") << bit | 0xFF >> 8 - bit
    ).to_bytes(len(block) + 1, "little")
    data = deflate_blocks.beginning(moved[0], bit) + moved[1:]
    assert deflate.Library().inflater(b"").decompress(data, 9999) == zlib.decompress(data, -15) == TEXT[:999]


@pytest.mark.parametrize("has_zstandard", [True, False])
def test_zstd_is_cut_off_nowhere_in_silence(has_zstandard, monkeypatch):
    if not has_zstandard:
        monkeypatch.setattr(zstd_frames, "_zstandard", lambda: None)
    # Blocks that are compressed, of one byte, and stored.
    frame = checked_zstd(text := b"1,2\n" * 40_000 + b"a" * 300_000) + checked_zstd(NOISE[:40])
    for step in (1, 2, 5, 1 << 20):
        assert inflated("a.zst", frame * 9, step=step) == (text + NOISE[:40]) * 9
    for size in {*range(4, len(frame))} - {len(checked_zstd(text))}:
        with pytest.raises(Error, match="cut off"):
            inflated("a.zst", frame[:size])
    with pytest.raises(Error, match="damaged"):
        inflated("a.zst", frame[:-1] + bytes([frame[-1] ^ 1]))


def test_xz_streams_may_be_padded():
    data = in_members(lambda text: lzma.compress(text, preset=0) + bytes(12))(text := TEXT[:900_000])
    assert inflated("a.xz", data, lent := Counting()) == inflated("a.xz", data, step=999) == text
    assert lent.spread > 3
    for tail in (bytes(2), b"\0\0\0?" * 9):
        with pytest.raises(Error, match=r"a\.xz: .*xz data"):
            inflated("a.xz", data + tail)


@pytest.mark.parametrize("codec", ["zstd", "LZ4 frame"])
def test_a_file_may_start_with_a_frame_to_skip(codec):
    assert inflated("a", b"\x55\x2a\x4d\x18\3\0\0\0abc" + DECOMPRESSORS[codec].load().compress(TEXT)) == TEXT


def test_a_stored_block_is_not_taken_for_text():
    assert inflated("a", zlib.compress(text := TEXT[:32_754], 0)) == text


def test_gzip_without_isal(monkeypatch):
    monkeypatch.setitem(sys.modules, "isal", None)
    assert inflated("a.gz", deflated(TEXT) * 2, Counting()) == TEXT * 2
    with pytest.raises(Error, match="cut off"):
        inflated("a.gz", deflated(TEXT)[:-999], Counting())


@pytest.mark.parametrize("step", [1, 3, 1 << 20])
def test_gzip_headers_with_every_field(step):
    header = b"\x1f\x8b\x08\x1e" + bytes(6) + b"\3\0xyz" + b"n" * 600 + b"\0comment\0"
    member = header + zlib.crc32(header).to_bytes(4, "little")[:2] + gzip.compress(TEXT[:3000])[10:]
    assert inflated("a.gz", member * 9, step=step) == zlib.decompress(member, 31) * 9
    with pytest.raises(Error, match="header's checksum"):
        inflated("a.gz", member.replace(b"comment", b"Comment"), step=step)


def test_bzip2_blocks_that_hold_a_mark():
    """A block lists the bytes that it uses as a bitmap, which these make spell the mark of a block."""
    used = bytes(64 + place for place in range(48) if 0x314159265359 >> 47 - place & 1)
    text = bytes(random.Random(2).choices(used, k=250_000)).replace(used[:1] * 2, used[:2])
    text = bytes(byte for byte, after in zip(text, text[1:] + b"?", strict=True) if byte != after)
    assert len(bzip2._marks(data := bz2.compress(text, 1), 0)) == 3 + 3 + 1
    assert inflated("a.bz2", data, Counting()) == inflated("a.bz2", data) == text


def test_bzip2_with_long_runs_or_a_missing_block():
    assert inflated("a.bz2", bz2.compress(text := b"a" * 12_000_000 + TEXT[:999], 1), Counting()) == text
    marks = bzip2._marks(data := bz2.compress(TEXT[:350_000], 1), 0)
    bits = f"{int.from_bytes(data):0{8 * len(data)}b}"
    bits = bits[: marks[1]] + bits[marks[2] : marks[-1] + 80]
    with pytest.raises(Error, match="a block is missing"):
        inflated("a.bz2", (int(bits, 2) << -len(bits) % 8).to_bytes(-(-len(bits) // 8)), Counting())


def test_a_files_window_is_known_from_its_top():
    zstd, buffers = DECOMPRESSORS["zstd"].load(), working_bytes(b"")
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 27})
    windows = {
        packer.compress(TEXT) + packer.flush(): 1 << 27,
        zstd.compress(TEXT): len(TEXT),
        lzma.compress(b"a", preset=1): 1 << 20,
        lzma.compress(b"a", lzma.FORMAT_ALONE, preset=2): 2 << 20,
        gzip.compress(TEXT): 0,
    }
    assert [working_bytes(data[:4096]) - buffers for data in windows] == list(windows.values())
