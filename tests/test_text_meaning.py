"""Text, lists, generators and `try` in compiled code, held against CPython on seeded arguments."""

import itertools
import operator
import os
import random
import re
import sys
from datetime import date
from decimal import Decimal
from typing import NamedTuple

import pytest
from lines_in_python import check, function_of
from support import dataset, kernels_of
from text_meaning import as_bytes, compare, compile_for_gpu, job_of, numbers, parameters_for, texts

import hadoop_gpu as hg
from hadoop_gpu.devices import cuda
from hadoop_gpu.task.job_files import load_job

SPLITTING = [
    '"|".join(s.split())',
    '"|".join(s.split(t, n))',
    '"|".join(s.split(None, n)[1:])',
    '"|".join(s.split(",")[n:][:2]) + "|".join(s.split()[::-2])',
    '"|".join(s.rsplit(t or None, maxsplit=n))',
    '"|".join(s.splitlines(n > 0))',
    '"|".join(s.partition(t) + s.rpartition(t))',
    'a, b = s.split(",")\nb + a',
    'a, *rest, z = s.split()\n"%d" % len(rest) + z + a + "".join(rest)',
    'w = s.split()\n"|".join([w[i] + w[i + 2] + w[i + 1] for i in range(len(w) - 2)]) + w[n]',
    'f = s.split(",")\ng = f\nf[n] = t\ng.append("z")\ng += s.split()\nf.pop(0) + "|".join(f)',
    '"%d %d" % (t in s.split(), s.split(",").count(t)) if s.split() != [t] else "same"',
]
METHODS = [
    '"%d %d %d" % (s.rfind(t), s.rfind(t, n), s.count(t or "a", 1, n))',
    '"%d %d" % (s.index(t), s.rindex(t, 0, n))',
    's.replace(t or "a", "<>", n) + s.removeprefix(t) + s.removesuffix(t)',
    's.center(n + 4, "*") + s.ljust(n) + t.rjust(n, ".") + s.zfill(n) + t * n',
    "s.lower() + s.swapcase()",
    "s.title() + t.capitalize()",
    '"%d%d%d%d%d" % (t.isalpha(), t.isdigit(), t.isalnum(), t.isspace(), s.isascii())',
    '"%d%d%d" % (t.islower(), t.isupper(), t.istitle())',
    's[::-1] + s[n::2] + s[:n:-3] if s.isascii() else "|".join(s.split(t)[::2])',
    '"%r|%-6s|%4.2s|%a" % (s, t, s, t)',
]
OF_STRINGS = [
    "s[::-1] + s[n::2] + s.casefold()",
    '"".join(sorted(s)) + "".join(reversed(t))',
    '"".join(chr(ord(c) + 1) for c in s if c.isprintable() and not c.isnumeric())',
    's.translate(str.maketrans("abé", "xЖz", string.punctuation)) + s.translate(TABLE)',
    's.encode("ascii", "ignore").decode() + s.encode().decode("latin-1")',
    's.encode()[:n].decode() + t.encode("ascii").decode("ascii")',
    'f"{s!r:>12}|{t:*^7}|{s:.3}|{t!a}"',
    '"{1}{0:>{w}}|{k[0]}".format(s, t, k=(t, 1), w=5) + "%(a)s %(b)03d" % {"a": s, "b": n}',
    'f"{s.split()} {(t, n, None, n > 0)} {[n, t]} {(t,)}"',
    '" ".join(w for w in map(str.strip, s.split(",")) if w not in STOP and w not in {"a", "Z"})',
    'str({"a": 1, "b": t}.get(t, None)) + str(NAMES.get(t, n > 0 or n))',
]
LISTS = [
    "w = s.split()\nw.sort(key=len, reverse=n > 0)\nstr(w)",
    'str(sorted((len(w), w) for w in s.split(",")))',
    "a = [len(w) for w in s.split()]\na.insert(n, 0.5)\na.reverse()\na.remove(1)\nstr(a + a[:n] * 2)",
    "a = []\nadd(a, s)\na.extend(c for c in t)\na.extend(a)\nstr([*a, t, *s.split()][n])",
    'max(s.split(), key=len, default="-") + min(s.split(","), key=lambda w: w[::-1])',
    'str(sum(sum(ord(c) for c in w) for w in s.split())) + str(any(w[1] == "b" for w in s.split()))',
    '"".join(f"{i}{a}{b}" for i, (a, b) in enumerate(zip(s.split(), s.split()[1:]), n))',
    '"|".join(around(s)) + next(filter(None, s.split(",")), "none") + next(iter(t))',
    'rows = [w.split(",") for w in s.split()]\n"|".join([c for row in reversed(rows) for c in row])',
    'w = t\nlast = ""\nfor c in s:\n    w, last = f"{last}{c}", w\n    if c * 300 == t: break\nw + last',
    'g = (w for w in s.split())\nfirst = next(g, "")\nfirst + ("".join(g) if n == 8 else "")',
    "str(MONTHS.index(t) if t in MONTHS else MONTHS[n] + str(MONTHS[n:2] + [PAIRS[n % 2][1]]))",
    "a = [1, 2]\nk = 0\nwhile k < n and (w := s[k:]):\n    a += [k] * k\n    k += 1\n"
    'str(Pair(*s.partition(",")[::2]).joined(a))',
    'w = t\nv = [w for w in s.split() if w]\nstr((v if n else s.split(","))[-1]) + w',
]
FORMATS = [
    'f"{n} {n:5d}|{n:<+6}|{n:08d} {n:,} {n:#x} {n:_b} {n:*^9o} {n: X}"',
    "str(x) + repr(-x) + hex(n)",
    'f"{x:.2f} {x:10.0f} {x:+010.3f} {x:,.1f} {x:.1%}"',
    'f"{x:e} {x:.0E} {x:12.10e}"',
    'f"{x:g} {x:.3G} {x:.12g} {x:.3} {x:.1} {x:,} {x:>12}"',
    '"%d|%5d|%-5d|%05d|%+.4d|%#x|%%|%c" % (n, n, n, n, n, n, n % 1000)',
    '"%s %f %8.2f %-+9.1e %g %d" % (x, x, x, x, n, x)',
    'v = n if n % 3 else x if n % 2 else n > 5\nf"{v} {v:.1f} {v!r:>8}"',
]
CATCHING = [
    "try:\n    v = int(s)\nexcept ValueError:\n    v = s\nrepr(v)",
    'try:\n    v = float(s) / int(t)\nexcept (ValueError, ZeroDivisionError):\n    r = "no"\nelse:\n    r = str(v)\nr',
    'try:\n    a, b = map(int, s.split(","))\n    r = str(a + b)\nexcept:\n    r = "no"\nr',
    'r = "a"\ntry:\n    r = "b"\n    r = s.split(",")[1]\n    r = t[1]\nexcept LookupError as e:\n    r += "!"\nr',
    'r = ""\nfor w in s.split(","):\n    try:\n        r += str(parse(w))\n    except Odd:\n        continue\n'
    '    except ValueError:\n        break\n    finally:\n        r += ";"\nr',
    "try:\n    try:\n        r = str(NAMES[s] + int(t, 16))\n    except KeyError:\n        if t: raise\n"
    '        r = "inner"\nexcept Exception as e:\n    r = str(e) if n == 7 else "outer"\nr',
    'v = s or None\ntry:\n    r = v.strip()\nexcept AttributeError:\n    r = "none"\nr',
    'try:\n    r = str([int(w) for w in s.split(",")])\nexcept IndexError:\n    r = "never"\nr',
    'try:\n    r = str(n * n + int(x))\nexcept OverflowError:\n    r = "big"\nexcept ValueError:\n    r = "nan"\nr',
    'try:\n    v = int(s)\n    assert v > 0, "negative"\nexcept (AssertionError, ValueError):\n    pass\nstr(v)',
]
ABOVE = """
    import json, string, typing
    STOP, NAMES = {"ab", "b"}, {"a": 1, "7": 2, "abc": 3}
    TABLE = str.maketrans({"a": "<a>", ",": None, "é": "e"})
    MONTHS, PAIRS = ["a", "b", "ab", "", "é", "1", "23", ","], [(1, "x"), (2, "y")]
    class Odd(ValueError): pass
    class Pair(typing.NamedTuple):
        left: str
        right: str
        def joined(self, items): return len(self.left) + sum(items)
    class Hiding(Pair):
        left = property(lambda self: "hidden")
    LETTERS = tuple("abcdefgh")
    def add(items, item): items.append(item)
    def around(text):
        yield "("
        for word in text.split():
            if word == "b": return
            yield word
        yield ")"
    def parse(text):
        if int(text) % 2: raise Odd(text)
        return int(text)
"""
# Each has its bodies, their arguments, their kind of text, and the most that may go to the interpreter.
GROUPS = {
    "splitting": (SPLITTING, texts, str, 0),
    "methods": (METHODS, texts, str, 0.06),
    "bytes": ([as_bytes(each) for each in (*SPLITTING, *METHODS)], texts, bytes, 0.05),
    "strings": (OF_STRINGS, texts, str, 0.06),
    "lists": (LISTS, texts, str, 0.03),
    "formats": (FORMATS, numbers, str, 0.1),
    "catching": (CATCHING, numbers, str, 0.2),
}


# Each body takes a second or two to compile. A GPU's run, and HADOOP_GPU_TEST_TEXT=all, take all of them. Otherwise
# each version of Python takes one of its own from each group.
TAKES_ALL = os.environ.get("HADOOP_GPU_TEST_TEXT") == "all"


def some_of(bodies):
    return bodies if TAKES_ALL else random.Random(sys.version_info.minor).sample(bodies, 1)


@pytest.mark.parametrize("group", GROUPS)
def test_compiled_code_gives_what_python_gives(group, device, write):
    bodies, make, kind, most_interpreted = GROUPS[group]
    chosen = bodies if device == "gpu" else some_of(bodies)
    wrong, interpreted = compare(chosen, device, write, make, kind, ABOVE)
    assert wrong[:5] == []
    assert interpreted <= (most_interpreted if chosen is bodies else 5 * most_interpreted)


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS if TAKES_ALL else ["catching"])
def test_it_compiles_for_a_gpu(group):
    bodies, _, kind, _ = GROUPS[group]
    assert compile_for_gpu(job_of(some_of(bodies), kind, ABOVE)[0])


NAMED = [("pair", re.compile(r"(\w+) (\w+)")), ("three", re.compile(r"(\d),(\d),(\d)"))]
WORDS = ["a", "b"]


class Word(NamedTuple):
    text: str

    def put(self, found):
        found.append(self.text + "!")
        return int(self.text)


def trimmed(value, signs=None):
    if signs is not None:
        signs = signs.lower()
    return value.strip(signs) if isinstance(value, str) else value + 1


COMPILED = [
    "out.emit(trimmed(text), trimmed(len(text)))",
    """
    for name, pattern in NAMED:
        if match := pattern.match(text):
            out.emit(name, "|".join(match.groups()))
    """,
    """
    value = None if text == "a" else len(text)
    out.emit(line, str(value in range(3)) + str(value is True))
    try:
        out.emit(line, min([value, 2]))
    except TypeError:
        out.emit(line, "no order")
    """,
    """
    parts, found, first, last = text.split() or None, [], "", ""
    found.append(first + last)
    try:
        parts.sort()
    except AttributeError:
        out.emit(line, "none")
    try:
        out.emit(line, (text or None).translate(str.maketrans("a", "b")))
    except AttributeError:
        out.emit(line, "none")
    try:
        out.emit(line, str(text.encode() or None, "utf-8"))
    except TypeError:
        out.emit(line, "no bytes")
    """,
    'out.emit(line, re.sub(b"a", line.encode()[::2], text.encode()))',
    """
    for pair in itertools.pairwise(text):
        out.emit(*pair)
    for pair in itertools.combinations(text.split(), 2):
        out.emit(*pair)
    for nothing in ():
        out.emit(line, nothing)
    out.emit(Word._make((WORDS[1],)).text, sum(map(operator.mul, (text.startswith(tuple(WORDS)), 1), (5, 7))))
    """,
    "out.emit(line, (lambda: len([text for text in text]))())",
    'out.emit(line, "full" if TABLES[0] else str(text in TABLES[1]))',
    """
    items = [1, 2, 3]
    ended, backwards = iter(items), reversed(items)
    items.pop()
    out.emit(sum(ended), next(backwards, 0))
    items += [4, 5]
    out.emit(next(ended, 0), next(backwards, 0))
    """,
]
INTERPRETED = [
    """
    earlier = iter("z")
    for word in text.split():
        letters = iter(word + "!")
        out.emit(next(earlier, ""), next(letters))
        earlier = letters
    """,
    """
    letters = iter(text[:1])
    try:
        out.emit(line, sum(len(next(letters)) for _ in "ab"))
    except StopIteration:
        out.emit(line, "stopped")
    """,
    """
    key = text.split() if text else text
    out.emit(line, str(key in {"a", "b"}))
    """,
    """
    found = [text]
    try:
        Word(text).put(found)
    except ValueError:
        out.emit(Word("0123456789").put([""]), found[1])
    """,
    'out.emit(line, (lambda first, second="none": first + second)(*text.split(",", 1)))',
    """
    sizes = [8, 5, len(text) or None]
    try:
        sizes.sort()
    except TypeError:
        out.emit(sizes[0], sizes[1])
    """,
    """
    try:
        out.emit(line, date(2**31 if text else 0, 1, 1).day)
    except ValueError:
        out.emit(line, "no date")
    """,
    """
    amount = Decimal(2) if text == "a" else text != "" and len(text)
    out.emit(int(amount), str(amount is False))
    """,
]


def test_features_that_meet(device, write):
    names = {"NAMED": NAMED, "WORDS": WORDS, "Word": Word, "itertools": itertools, "operator": operator}
    function = function_of(
        [*COMPILED, *INTERPRETED],
        re=re,
        trimmed=trimmed,
        TABLES=({}, {"a"}),
        date=date,
        Decimal=Decimal,
        **names,
    )
    lines = [
        f"{number} {text}"
        for number in range(len(COMPILED) + len(INTERPRETED))
        for text in ("", "a", "ab é ca", "1,2,3")
    ]
    assert check(function, lines, device, write, 1).interpreted <= 4 * len(INTERPRETED)


def test_a_separator_in_a_buffer_may_change_after_the_split(device):
    @hg.mapper(input=hg.Lines(), key=bytes, value=None)
    def job(line, out):
        comma = hg.buffer(1)
        comma[0] = ord(",")
        parts = line.split(comma)
        comma[0] = 0
        out.emit(parts[0])

    assert hg.try_job(job, [b"a,b"], device=device) == hg.try_job(job, [b"a"], device="python")


MANY_NAMES = [f"name {number}" for number in range(5000)]


@pytest.mark.slow
def test_constants_may_exceed_a_gpus_constant_bank():
    assert compile_for_gpu(job_of(["NAMES[n]"], above=f"NAMES = {MANY_NAMES}")[0])


@pytest.mark.slow
def test_a_gpus_constants_can_be_read_in_whole_words():
    job = hg.mapper(input=hg.Lines(), key=bytes, value=int)(
        lambda line, out: out.emit(b"odd", line == b"abcde")
    )
    ptx = cuda.entries(kernels_of(job, "gpu", {})[0], [])[0][1].image.decode()
    arrays = re.findall(r"^\.const \.align (\d+) \.b8 \S+\[(\d+)\]", ptx, re.MULTILINE)
    assert arrays and not any(int(number) % 8 for array in arrays for number in array)


def test_a_long_global_list_is_read(device):
    job = hg.mapper(input=hg.Lines(), key=bytes, value=int)(
        lambda line, out: out.emit(MANY_NAMES[int(line)], 1)
    )
    assert hg.try_job(job, ["0", "4999"], device=device) == [(b"name 0", 1), (b"name 4999", 1)]


def words(line, out):
    previous = ""
    for word in line.split():
        out.emit(f"{previous} {word.upper()}", len(word))
        previous = word


def test_lines_are_decoded_and_a_loop_reuses_its_room(device, write):
    long = "née " * 20_000
    path = write(f"é\xa0b\n{long}\n".encode() + b"caf\xe9\n", "lines.txt")

    def run(where, **decoding):
        job = hg.mapper(input=hg.Lines(**decoding), key=bytes, value=int, combine="max")(words)
        result = dataset(path, where, on_bad_record="skip", encoding="bytes").run(job)
        return [key.decode() for key in result.keys.tolist()], result.skipped, result.interpreted

    valid = [" NÉE", " É", "née NÉE", "é B"]
    assert run(device, encoding="utf-8") == run("python", encoding="UTF8") == (valid, 1, 0)
    assert run(device, encoding="utf-8", errors="replace") == ([" CAF\ufffd", *valid], 0, 1)
    with pytest.raises(hg.Error, match="UnicodeDecodeError"):
        hg.try_job(
            hg.mapper(input=hg.Lines(encoding="utf-8"), key=bytes, value=int)(words), [b"\xff"], device=device
        )
    with pytest.raises(hg.Error, match="takes utf-8"):
        hg.Lines(encoding="utf-16")


def test_a_reducer_has_the_same_python(device):
    @hg.reducer
    def listed(key, rows, out):
        try:
            total = f"{sum(float(row.amount) for row in rows):.2f}"
        except (ValueError, TypeError):
            total = None
        out.emit(name=key.name.title(), total=total, all=";".join(sorted(row.amount or "" for row in rows)))

    @hg.mapper(input=hg.Table(), key=["name"], reduce=listed)
    def job(row, out):
        out.emit(name=row.text.partition("=")[0].strip(), amount=row.text.split("=")[1] or None)

    rows = [{"text": text} for text in ("ann lee=2.5", "bo=x", " ann lee =1e1", "cy=", "bo=1")]
    assert hg.try_job(job, rows, device=device) == [
        {"name": "Ann Lee", "total": "12.50", "all": "1e1;2.5"},
        {"name": "Bo", "total": None, "all": "1;x"},
        {"name": "Cy", "total": None, "all": ""},
    ]


def test_a_sum_has_the_type_of_its_items(device):
    @hg.mapper(input=hg.Table())
    def job(row, out):
        out.emit(whole=sum((row.n, 1)), exact=sum((row.price, row.n)), rough=sum([row.n / 10] * 10))

    (found,) = hg.try_job(job, [{"n": 1, "price": Decimal("1.25")}], device=device)
    assert repr(found) == repr({"whole": 2, "exact": Decimal("2.25"), "rough": sum([0.1] * 10)})


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("with open(s): pass", "`open` is not available"),
        ("import re", "move the import to the top"),
        ("global total; total = n", "cannot change a global"),
        ("seen = set(s.split())", "use a list, hg.buffer, or a global dict or set"),
        ("seen = {w: 1 for w in s}", "use a list, hg.buffer, or a global dict or set"),
        ("s = s % n", "the format before % must be a constant"),
        ("s = f'{n:{n}}'", "pad to a varying width with ljust"),
        ("s = f'{s:d}'", "'d' is not a format for a string"),
        ("s = '%d %d' % (n,)", "takes 2 values, but is given 1"),
        ("s = s + n", "does not take a string and int"),
        ("s = ','.join([n, n])", "`join` of a string takes a string, not int"),
        ("s = s.encode('utf-16')", "but not utf-16"),
        ("s = s.split(b',')[0]", "takes a string, not bytes"),
        ("MONTHS.append(s)", "change a copy"),
        ("n = len(c for c in s)", "wrap it in list"),
        ("for key, value in NAMES.items(): n += value", "loop over a global list"),
        ("s = None if n else s.nope()", "a string has no method `nope`"),
        ("n = pow(n, 2, 5)", "`pow` does not take 3 arguments"),
        ("n = type(n) is int", "use `isinstance`"),
        ("print(n, end='')", "takes no keywords"),
        ("for c in s: s = (s, c)", "cannot hold tuples that differ"),
        ("s = sum(s.split(), t)", "use `join`"),
        ("n = json.loads(hg.buffer(2))", "does not take a buffer"),
        ("s = Hiding(s, t).left", "Hiding defines left"),
        ("part = slice(n); s = str(LETTERS[part])", "an integer is needed here, not a slice"),
        ("s = (Pair(s, t) if n else (s, n))[0]", "both a named tuple and a plain tuple"),
        ("n = [(hg.buffer(2), n)]", "a list cannot hold a buffer"),
        ("n = (s.encode(), 1) if n else range(n); print(n)", "one variable cannot hold both a"),
    ],
)
def test_what_does_not_compile_names_the_line_and_a_way_out(body, reason):
    job, _ = job_of([f"{body}\ns"], above=ABOVE)
    with pytest.raises(hg.Error) as caught:
        hg.try_job(job, ["0 0"], **parameters_for([("a", "b", 1, 0.5)]))
    first, *_, last = str(caught.value).splitlines()
    assert first.startswith(f"<string>:{ABOVE.count(chr(10)) + 4}: cannot compile") and reason in first
    assert "compile=False" in last and not re.search("int64|Tuple|array\\(|[Nn]umba", first)


def test_the_methods_of_text_need_the_checks(write):
    data = dataset(write("a b\nc\n", "lines.txt"), "cpu", checked=False)
    assert data.run(load_job("grep"), pattern=b"b").keys.tolist() == [b"a b"]
    job = hg.mapper(input=hg.Lines(), key=bytes, value=None)(lambda line, out: out.emit(line.strip()))
    with pytest.raises(hg.Error, match=r"(?s)bytes has no `strip`.*leave out -D hadoop_gpu.checked=false"):
        data.run(job)
