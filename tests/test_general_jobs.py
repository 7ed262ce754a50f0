"""The general job API: any keys and values, helpers, combiners, reducers and batches."""

import math
import random

import numpy as np
import pytest
from support import GPU, cli, dataset

import hadoop_gpu as hg


@pytest.fixture(params=["python", "cpu", GPU])
def mode(request):
    return request.param


@hg.mapper(input=hg.Lines(), key=bytes, value=bytes, order="input", counters=["tried"])
def with_helpers(line, out):
    out.count("tried")
    name = hg.field(line, 0, b",")
    out.emit(hg.upper(name), (b"<", hg.to_int(hg.field(line, 1, 44)), b">", hg.lower(name)))
    backwards = hg.buffer(8)
    size = min(len(name), 8)
    for at in range(size):
        backwards[at] = name[len(name) - 1 - at]
    out.emit(backwards[:size], hg.field(line, 1))
    if hg.equal(hg.lower(name), b"ann") and hg.to_float(hg.field(line, 1)) > 2.4:
        out.emit(line[::4], hg.find(hg.lower(line), b"n,", 1))


def test_built_keys_and_helpers(mode):
    records = ["Ann,-9223372036854775808,  2.5", b"\xffz,0, x"]
    assert hg.try_job(with_helpers, records, device=mode) == [
        (b"ANN", b"<-9223372036854775808>ann"),
        (b"nnA", b"2.5"),
        (records[0].encode()[::4], b"2"),
        (b"\xffZ", b"<0>\xffz"),
        (b"z\xff", b"x"),
    ]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("a", "IndexError: the record has too few fields"),
        ("a,9223372036854775808, x", "not a 64-bit integer"),
        ("ann,1, x", "not a number"),
    ],
)
def test_a_helper_that_raises_makes_a_bad_record(mode, write, line, reason):
    path = write(f"b,1, y\n{line}\nc,2, z\n")
    with pytest.raises(hg.Error, match=f"at byte 7: .*test_general_jobs.py:.*{reason}"):
        dataset(path, mode).run(with_helpers)
    result = dataset(path, mode, on_bad_record="skip").run(with_helpers)
    assert (result.keys.tolist(), result.counters, result.skipped) == (
        [b"B", b"b", b"C", b"c"],
        {"tried": 2},
        1,
    )


@hg.mapper(input=hg.Rows(), key=int, value=list[float])
def repeated(row, out):
    for copy in range(int(row[1])):
        out.emit(int(row[0]), (copy, row[2]))


def test_the_counting_and_placing_kernels(any_device, write):
    result = dataset(write("7,2,0.5\n7,0,1\n7,1,1.5\n"), any_device).run(repeated)
    assert (result.keys.tolist(), result.values.tolist()) == ([7, 7, 7], [[0, 0.5], [1, 0.5], [0, 1.5]])


def test_buffers_grow_and_spill_and_order_is_kept(device, write):
    rng = random.Random(23)
    rows = [(rng.randrange(-5, 15), rng.choice([0, 1, 1, 3]), number / 4) for number in range(20_000)]
    rows[9000] = (3, 50_000, 0.125)
    text = "".join(f"{key},{copies},{value}\n" for key, copies, value in rows)
    result = dataset(write(text), device, memory_bytes="1m", gpu_bytes="4m", batch_bytes="20k").run(repeated)
    expected = sorted(
        ((key, [copy, value]) for key, copies, value in rows for copy in range(copies)), key=lambda p: p[0]
    )
    assert list(zip(result.keys.tolist(), result.values.tolist(), strict=True)) == expected


def common_divisor(a, b):
    while b:
        a, b = b, a % b
    return a


@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine=common_divisor)
def divisors(line, out):
    out.emit(hg.field(line, 0), hg.to_int(hg.field(line, 1)))


def test_a_users_combiner(mode, write):
    rng = random.Random(24)
    pairs = [(key, key * 6 * rng.randrange(1, 50)) for key in rng.choices(range(1, 300), k=3000)]
    result = dataset(write("".join(f"{key} {value}\n" for key, value in pairs)), mode, batch_bytes=2000).run(
        divisors
    )
    expected = {b"%d" % key: math.gcd(*(value for other, value in pairs if other == key)) for key, _ in pairs}
    assert dict(zip(result.keys.tolist(), result.values.tolist(), strict=True)) == expected


def first_value(key, values):
    yield f"key {key + 1}", next(values)


@hg.mapper(input=hg.Rows(), key=int, value=float, reduce=first_value)
def order_dependent(row, out):
    out.emit(int(row[0]), row[1])


def test_shuffling_exposes_a_reducer_that_depends_on_order(device, write):
    path = write("".join(f"{number % 2},{number}\n" for number in range(100)))
    plain, shuffled = (
        dataset(path, device, **more).run(order_dependent) for more in ({}, {"values_seed": 1})
    )
    assert (plain.keys.tolist(), plain.values.tolist()) == ([b"key 1", b"key 2"], [b"0.0", b"1.0"])
    assert shuffled.values.tolist() != plain.values.tolist()


@hg.batch_mapper(input=hg.Lines(), key=bytes, value=list[int], combine="max")
def by_first_byte(batch, out, reach=1):
    starts, ends = np.asarray(batch.starts), np.asarray(batch.ends)
    out.emit((batch.text, batch.starts, starts + reach), (ends - starts, 7))
    out.emit([b"from a list"], np.array([[len(starts), -1]]))


def test_a_batch_mapper_emits_bytes(device):
    found = hg.try_job(by_first_byte, ["ab", "b", "abcd"], device=device)
    assert found == [(b"a", [4, 7]), (b"b", [1, 7]), (b"from a list", [3, -1])]
    with pytest.raises(hg.Error, match="lie inside the text"):
        hg.try_job(by_first_byte, ["ab"], device=device, reach=9)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy", "numba"])
def test_a_batch_in_another_library(library):
    module = pytest.importorskip(library)

    @hg.batch_mapper(input=hg.Rows(), key=int, value=float, combine="sum")
    def doubled(rows, out):
        if library == "numba":
            import numba_cuda  # noqa: F401
            from numba import cuda

            @cuda.jit
            def double(rows, keys, values):
                row = cuda.grid(1)
                if row < len(rows):
                    keys[row], values[row] = rows[row, 0], 2 * rows[row, 1]

            keys, values = cuda.device_array(len(rows), np.int32), cuda.device_array(len(rows), np.float32)
            double[1, 32](rows, keys, values)
            out.emit(keys, values)
        else:
            table = module.from_dlpack(rows)
            out.emit(module.asarray(table[:, 0], dtype=module.int32), (table * 2)[:, 1])

    assert hg.try_job(doubled, [(1, 2), (3, 4), (1, 5)], device="gpu") == [(1, 14), (3, 8)]


@hg.mapper(input=hg.Lines(), key=bytes, value=int, combine="sum")
def whole_lines(line, out):
    out.emit(line, 1)


def test_a_key_that_a_line_would_cut_is_refused_in_a_file_alone(device, write, tmp_path):
    assert hg.try_job(whole_lines, ["ok", "a\tb"], device=device) == [(b"a\tb", 1), (b"ok", 1)]
    words = "run", f"{__file__}:whole_lines", write("ok\na\tb\n"), "-o", tmp_path / "out", "--device", device
    assert "the key b'a\\tb' holds a TAB or a line break" in cli(*words, check=False).stderr


def test_compare_looks_at_named_fields(write):
    job = "import hadoop_gpu as hg\nCALLS = []\n@hg.batch_mapper(input=hg.Table())\ndef job(batch, out, step=0):\n"
    job += "    CALLS.append(0)\n    out.emit(a=batch.a, b=batch.b + step * len(CALLS))\n"
    words = "compare", write(job, "job.py"), write("a,b\nx,1.5\n,2\n"), "--devices", "cpu", "cpu"
    assert b"The same 2 rows on both" in cli(*words).stdout
    assert b"b in row 2" in cli(*words, "--param", "step=1", check=False).stdout


def test_compare_finds_what_differs(device, write):
    other = "python" if device == "cpu" else "cpu"
    assert (
        b"The same 2 pairs"
        in cli("compare", "wordcount", write("a b a\n"), "--devices", device, other).stdout
    )
    source = "import hadoop_gpu as hg\n@hg.mapper(input=hg.Lines(), key=int, value=int, combine='sum')\n"
    job = write(source + "def job(line, out):\n    out.emit(0, (len(line) << 62) * 2 > 0)\n", "job.py")
    flags = ["--devices", device, "python", "-Dhadoop_gpu.checked=false"]
    done = cli("compare", job, write("a\n"), *flags, check=False)
    assert f"{device}: (0, 0)\npython: (0, 1)" in done.stdout.decode()


def top_two(a, b):
    return (b[:1], a[:1]) if b[0] > a[0] else (a[:1], a[1:] if a[1] > b[0] else b[:1])


def test_a_combiner_may_return_slices_of_its_arguments(device):
    @hg.mapper(input=hg.Rows(), key=int, value=list[float], combine=top_two)
    def largest(row, out):
        out.emit(0, (row, 0))

    assert hg.try_job(largest, [[1], [2], [3]], device=device) == [(0, [3, 2])]


@pytest.mark.parametrize("key", [int, bytes])
def test_a_value_that_is_not_finite_makes_a_bad_record(mode, write, key):
    @hg.mapper(input=hg.Rows(), key=key, value=float, combine="sum")
    def squares(row, out):
        out.emit(0, row[0] * row[0])

    path = write("2\n1e200\n3\n")
    with np.errstate(over="ignore"):
        with pytest.raises(hg.Error, match=r"at byte 2: .* is infinite or NaN"):
            dataset(path, mode).run(squares)
        assert dataset(path, mode, on_bad_record="skip").run(squares).values.tolist() == [13]


def test_a_batch_mapper_may_emit_from_a_generator():
    @hg.batch_mapper(input=hg.Lines(), key=bytes, value=int, combine="sum")
    def generated(batch, out):
        out.emit((bytes(batch.text[a:b]) for a, b in zip(batch.starts, batch.ends, strict=True)), 1)

    assert hg.try_job(generated, ["a", "b", "a"]) == [(b"a", 2), (b"b", 1)]


@pytest.mark.parametrize("device", ["python", "cpu"])
def test_a_delimiter_given_as_a_string_is_refused(device):
    @hg.mapper(input=hg.Lines(), key=bytes, value=None)
    def first_field(line, out):
        out.emit(hg.field(line, 0, ","))

    with pytest.raises(
        hg.Error, match=r"helpers take bytes and integers, not a string|a delimiter is one byte"
    ):
        hg.try_job(first_field, ["a,1"], device=device)


def in_order(key, values):
    yield key, list(values)


@pytest.mark.parametrize("how", [{"combine": "sum"}, {"reduce": in_order}])
def test_very_many_runs_are_merged_in_rounds(device, how, write, monkeypatch):
    from hadoop_gpu.operators import merging

    @hg.mapper(input=hg.Lines(), key=int, value=int, **how)
    def spread(line, out):
        out.emit(hg.to_int(line) * 7919 % 30_011, hg.to_int(line))

    widths, key_ranges = [], merging.key_ranges
    monkeypatch.setattr(
        merging,
        "key_ranges",
        lambda runs, *rest: (widths.append(merging.overlap(runs)), key_ranges(runs, *rest))[1],
    )
    budgets = {"memory_bytes": "1m", "gpu_bytes": "1m", "batch_bytes": "8k"}
    result = dataset(write("\n".join(map(str, range(90_000)))), device, **budgets).run(spread)
    groups = {}
    for number in range(90_000):
        groups.setdefault(number * 7919 % 30_011, []).append(number)
    fold = sum if "combine" in how else lambda values: ",".join(map(str, values)).encode()
    assert sorted(zip(map(int, result.keys), result.values, strict=True)) == [
        (key, fold(values)) for key, values in sorted(groups.items())
    ]
    assert len(widths) > 2 and max(widths) <= 16


def test_one_long_record_does_not_keep_the_launches_small(write, monkeypatch):
    from hadoop_gpu.operators.runs import Sink

    @hg.mapper(input=hg.Lines(), key=int, value=None, order="input")
    def each_byte(line, out):
        for byte in line:
            out.emit(byte)

    sizes, add = [], Sink.add
    monkeypatch.setattr(Sink, "add", lambda sink, batch: (sizes.append(len(batch)), add(sink, batch)))
    result = dataset(write("a" * 1_400_000 + "\nb" * 100_000), "cpu", threads=1).run(each_byte)
    assert len(result.keys) == 1_500_000 and len(sizes) < 50
