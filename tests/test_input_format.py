import base64
import bz2
import gzip
import json
import os
import random
import subprocess
import zlib

import pytest
from frames import JAR, PROGRAMS, content, of_kind, parse_frames, records, run_streaming
from packed_files import hadoop_snappy
from submitting import VERSIONS

from hadoop_gpu.pseudo_cluster.distribution import java_home_for, pinned_home
from hadoop_gpu.storage import list_inputs

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]

BOM = b"\xef\xbb\xbf"
HEAD_BYTES = 256 << 10
TABLE = b"".join(b"%d,%r\n" % (row, random.Random(row).random()) for row in range(30_000))
ODD_NAMES = [
    *("a,b", "a b ", "a%20b", "café 日本", "a*", "a?b", "[ab]", "{a,b}", "}a,", "{a"),
    *("${user.name}", "a\\b", "a#b", "a'b\"", "a\tb\nc", "a+b&<c>", "a^$(b|c)"),
]


@pytest.fixture(scope="module", params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def read_splits(version):
    """Takes (path, start, length, block bytes, delimiter) cases, and returns the frames of each."""

    def read(cases):
        hadoop = subprocess.check_output(
            [f"{pinned_home(version)}/bin/hadoop", "classpath", "--glob"], text=True
        )
        java = [f"{java_home_for(version)}/bin/java", "-Xmx400m", "-cp", f"{hadoop.strip()}:{JAR}"]
        lines = [
            "\t".join([*map(str, case[:4]), base64.b64encode(case[4] or b"").decode()]) for case in cases
        ]
        output = subprocess.check_output(
            [*java, PROGRAMS / "ReadSplits.java"], input="\n".join(lines).encode()
        )
        results = [[]]
        for frame in parse_frames(output):
            if frame.kind == "end":
                results.append([])
            else:
                results[-1].append(frame)
        assert len(results) == len(cases) + 1
        return results[:-1]

    return read


@pytest.fixture
def stream(version, tmp_path):
    def run(input_format, files, **settings):
        urls = [f"file:{write(tmp_path / name, data)}" for name, data in files.items()]
        settings = {name.replace("__", "."): value for name, value in settings.items()}
        env = {**os.environ, "LC_ALL": "C.UTF-8"}
        result, tasks = run_streaming(pinned_home(version), tmp_path, input_format, urls, settings, env=env)
        assert result.returncode == 0, result.stderr
        return tasks

    return run


def write(path, data):
    path.write_bytes(data)
    return path


def located_records(frames, data, delimiter):
    """Each block is cut into records by itself, so a block that ends inside a record shows."""
    found = []
    assert frames[0].kind == "head" and frames[0].value == data[:HEAD_BYTES]
    for block in of_kind("block", frames):
        assert block.value and data.startswith(block.value, block.offset)
        offset = block.offset
        for record in records(block.value, delimiter):
            found.append((offset, record if offset else record.removeprefix(BOM)))
            offset += len(record)
            offset += (
                len(delimiter) if delimiter else 1 + block.value.startswith(b"\r\n", offset - block.offset)
            )
    return [] if data == BOM else found


def test_blocks_hold_the_records_of_the_vectors(read_splits, shared, tmp_path):
    cases, expected = [], []
    for vector in json.loads((shared / "hadoop-vectors.json").read_text())["line_splits"]:
        path = write(tmp_path / vector["name"], bytes.fromhex(vector["file_hex"]))
        for start, length, owned in (split for case in vector["cases"] for split in case["splits"]):
            for block_bytes in (1, 5, 4 << 20):
                cases.append((path, start, length, block_bytes, bytes.fromhex(vector["delimiter_hex"] or "")))
                expected.append([(offset, bytes.fromhex(line)) for offset, line in owned])
    for case, frames, owned in zip(cases, read_splits(cases), expected, strict=True):
        data = case[0].read_bytes()
        if b"\0" in data:  # It may not be plain text, so its first split hands all of it to the task.
            assert b"".join(frame.value for frame in of_kind("bytes", frames)) == (b"" if case[1] else data)
        else:
            assert located_records(frames, data, case[4]) == owned, case


def test_blocks_agree_with_line_record_reader_on_random_files(read_splits, tmp_path):
    rng, cases = random.Random(0), []
    for number in range(300):
        data = bytes(rng.choices(b"aab\r\n\n", k=rng.randint(1, 60)))
        path = write(tmp_path / str(number), data)
        delimiter = rng.choice([None, None, None, b"b", b"\r\n", b"\n\n", b"aab", b"aba"])
        for start in rng.choices(range(len(data)), k=8):
            cases.append((path, start, rng.randint(1, len(data) - start), rng.randint(1, 20), delimiter))
    for case, frames in zip(cases, read_splits(cases), strict=True):
        lines = [(line.offset, line.value) for line in of_kind("line", frames)]
        assert located_records(frames, case[0].read_bytes(), case[4]) == lines, (case, case[0].read_bytes())


def test_compressed_files_and_progress(read_splits, tmp_path):
    compressors = {
        "": bytes,
        ".gz": gzip.compress,
        ".bz2": lambda data: bz2.compress(data, 1),
        ".deflate": zlib.compress,
        ".snappy": lambda data: hadoop_snappy(data) + bytes(4),
    }
    members = TABLE[:300_001], TABLE[300_001:]
    paths = [
        write(tmp_path / f"t{suffix}", b"".join(map(how, members))) for suffix, how in compressors.items()
    ]
    for frames in read_splits([(path, 0, path.stat().st_size, 50_000, None) for path in paths]):
        assert content(frames) == TABLE
        assert located_records(frames, TABLE, None)[-1][0] == TABLE.rindex(b"29999,")
        assert all(49_900 < len(block.value) <= 50_000 for block in of_kind("block", frames)[:-1])
        progress = [frame.offset for frame in of_kind("progress", frames)]
        assert progress == sorted(progress) and progress[0] < 60 and progress[-1] > 95


def test_unreadable_files_fail_by_name(read_splits, tmp_path):
    endless = b"x" * ((64 << 20) + 100)
    zipped, bzipped = gzip.compress(TABLE), bz2.compress(TABLE, 1)
    blocks = hadoop_snappy(TABLE)
    files = {
        "long": (b"short\n" + endless, "record at byte 6 is longer than 64 MiB"),
        "long.gz": (gzip.compress(endless, 1), "longer than 64 MiB"),
        "cut.gz": (zipped[:-1000], "end of input"),
        "trailer.gz": (zipped[:-4], "end of input"),
        "cut.bz2": (bzipped[:-1000], "cut off"),
        "cut.snappy": (blocks[: len(blocks) // 2], "cut off"),
        "header.snappy": (blocks + blocks[:2], "cut off"),
        "length.snappy": (blocks + blocks[:4], "cut off"),
        "mark.bz2": (bzipped + bzipped[:5] + b"?" + bzipped[6:], "a block is missing"),
        "damaged.bz2": (bzipped[:90_000] + b"oops" + bzipped[90_004:], ""),
    }
    cases = [(write(tmp_path / name, data), 0, len(data), 4 << 20, None) for name, (data, _) in files.items()]
    cases.append((write(tmp_path / "long-part.bz2", bz2.compress(endless)), 0, 10, 4 << 20, None))
    cases.append((write(tmp_path / "shrunk", b"a\n"), 0, 100, 4 << 20, None))
    cases.append((tmp_path / "shrunk", 0, 2, 0, None))
    causes = [cause for _, cause in files.values()] + ["longer than 64 MiB", "ends before", "block.bytes"]
    for case, frames, cause in zip(cases, read_splits(cases), causes, strict=True):
        message = frames[-1].value.decode()
        assert frames[-1].kind == "error" and f"read file:{case[0]}: " in message and cause in message, case


def test_streaming_passes_blocks_unchanged(stream):
    data = BOM + b"text" * 1024 + bytes(random.Random(2).choices(range(256), k=1_000_000))
    tasks = stream(
        "BlockInputFormat", {"noise": data}, fs__local__block__size=300_000, hadoop_gpu__block__bytes="64k"
    )
    assert [frames[0].value for frames in tasks] == [data[:HEAD_BYTES]] * 4
    assert content(sorted(frame for frames in tasks for frame in frames)) == data


def test_bzip2_is_split(stream):
    tasks = stream(
        "DirectInputFormat",
        {"table.bz2": bz2.compress(TABLE, 1)},
        fs__local__block__size=70_000,
        hadoop_gpu__block__bytes=40_000,
    )
    tasks.sort(key=lambda frames: TABLE.find(content(frames)))
    assert len(tasks) > 2 and all(frames[0].value == TABLE[:HEAD_BYTES] for frames in tasks)
    assert b"".join(map(content, tasks)) == TABLE
    first, *later = (block.offset for frames in tasks for block in of_kind("block", frames))
    assert first == 0 and set(later) == {-1}


def test_small_splits_are_packed_and_become_ranges(stream, tmp_path):
    files = {"a": b"1\n" * 150, "empty": b"", "b.GZ": gzip.compress(b"2\n"), "c": b"3\n" * 250}
    tasks = stream("DirectInputFormat", files, fs__local__block__size=100, hadoop_gpu___task__bytes=450)
    described = [
        [(f.kind, f.url.removeprefix(f"file:{tmp_path}/"), f.offset, f.size) for f in task] for task in tasks
    ]
    assert sorted(described) == [
        [
            ("range", "a", 0, 300),
            ("range", "empty", 0, 0),
            ("range", "b.GZ", 0, len(files["b.GZ"])),
            ("range", "c", 0, 100),
        ],
        [("range", "c", 100, 400)],
    ]


def test_odd_names_arrive_and_match_only_themselves(stream, tmp_path):
    for bystander in ("a", "b", "ab", "axb", "a b"):
        write(tmp_path / bystander, b"wrong\n")
    (tmp_path / "in, {x}").mkdir()
    files = {name: name.encode() for name in [*ODD_NAMES, "in, {x}/a"]}
    (frames,) = stream("BlockInputFormat", files, hadoop_gpu___task__bytes=1 << 20)
    urls = [file.url for file in list_inputs([str(tmp_path / name) for name in files], {})]
    assert [(b.url, b.value) for b in of_kind("block", frames)] == list(
        zip(urls, files.values(), strict=True)
    )
