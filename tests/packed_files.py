"""Text as files hold it: compressed, in wide encodings, and inside other formats."""

import bz2
import gzip
import io
import lzma
import pickle
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pyarrow as pa


def arrow(codec):
    """Arrow's codecs are independent of the libraries that the toolkit reads with."""
    return lambda data: pa.compress(data, codec, asbytes=True)


def in_hadoops_blocks(codec, data, chunks=1):
    blocks = b""
    for start in range(0, len(data), 20_000):
        block = data[start : start + 20_000]
        blocks += struct.pack(">I", len(block))
        step = -(-len(block) // chunks)
        for chunk in (arrow(codec)(block[at : at + step]) for at in range(0, len(block), step)):
            blocks += struct.pack(">I", len(chunk)) + chunk
    return blocks


def hadoop_snappy(data):
    return in_hadoops_blocks("snappy", data)


def hadoop_lz4(data):
    return in_hadoops_blocks("lz4_raw", data)


def snappy_frames(data):
    import cramjam

    return bytes(cramjam.snappy.compress(data))


def wide(encoding, mark=""):
    return lambda data: (mark + data.decode()).encode(encoding)


# By the file's name. Each takes UTF-8 text.
READABLE = {
    "plain": bytes,
    "a.gz": gzip.compress,
    "a.log.gz.1": gzip.compress,
    "gzip": gzip.compress,
    "gzip.bz2": gzip.compress,
    "plain.gz": bytes,
    "plain.bz2": bytes,
    "plain.snappy": bytes,
    "a.xz": lzma.compress,
    "a.lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "a.bz2": bz2.compress,
    "bzip2": bz2.compress,
    "zlib": zlib.compress,
    "a.deflate": lambda data: zlib.compress(data, 1),
    "fast.zz": lambda data: zlib.compress(data, 1),
    "a.lzma.1": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "a.zst": arrow("zstd"),
    "zstd": arrow("zstd"),
    "frame.lz4": arrow("lz4"),
    "frame.snappy": snappy_frames,
    "a.sz": snappy_frames,
    "hadoop.snappy": hadoop_snappy,
    "chunks.snappy": lambda data: in_hadoops_blocks("snappy", data, 3) + bytes(4),
    "hadoop.lz4": hadoop_lz4,
    "snappy": hadoop_snappy,
    "lz4": hadoop_lz4,
    "twice.gz": lambda data: gzip.compress(gzip.compress(data)),
    "a.xz.bz2": lambda data: bz2.compress(lzma.compress(data)),
    "utf-16.gz": lambda data: gzip.compress(wide("utf-16-be")(data)),
    **{
        f"{encoding}{'-marked' * len(mark)}": wide(encoding, mark)
        for encoding in ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
        for mark in ("", "\ufeff")
    },
}


def _written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def _tar(file, form):
    with tarfile.open(fileobj=file, mode="w", format=form) as archive:
        entry = tarfile.TarInfo("a.log")
        entry.size = 5
        archive.addfile(entry, io.BytesIO(b"line\n"))


def _zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a.log", "line\n")


def _arrow(new, file, table):
    with new(file, table.schema) as writer:
        writer.write(table)


def other_formats():
    """Each file's name and bytes, and what its refusal calls it."""
    from pyarrow import orc, parquet

    table, tar = pa.table({"line": ["a line"]}), _written(lambda file: _tar(file, tarfile.GNU_FORMAT))
    in_parquet = _written(lambda file: parquet.write_table(table, file))
    avro = b'Obj\x01\x04\x14avro.codec\x08null\x16avro.schema\x10"string"\0' + bytes(range(16))
    return [
        ("000000_0", in_parquet, "Parquet"),
        ("a.parquet.gz", gzip.compress(in_parquet), "Parquet"),
        ("a.npy", _written(lambda file: np.save(file, np.ones((2, 2)))), "NumPy"),
        ("plain.orc", _written(lambda file: orc.write_table(table, file)), "ORC"),
        ("zlib.orc", _written(lambda file: orc.write_table(table, file, compression="zlib")), "ORC"),
        ("a.arrow", _written(lambda file: _arrow(pa.ipc.new_file, file, table)), "Arrow"),
        ("a.arrows", _written(lambda file: _arrow(pa.ipc.new_stream, file, table)), "Arrow"),
        ("a.avro", avro, "Avro"),
        ("part-0", b"SEQ\x06" + b"\x0forg.example.Row" * 2 + bytes(22), "SequenceFile"),
        ("a.dta", _written(table.to_pandas().to_stata), "Stata"),
        ("a.pkl", pickle.dumps([1.5], 2), "Python pickle"),
        ("a.xlsx", _written(_zip), "zip archive"),
        ("a.tar", tar, "tar archive"),
        ("pax.tar", _written(lambda file: _tar(file, tarfile.PAX_FORMAT)), "tar archive"),
        ("a.tar.gz", gzip.compress(tar), "tar archive"),
        ("a.txz", lzma.compress(tar), "tar archive"),
    ]
