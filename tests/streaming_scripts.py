"""Streaming jobs in the styles that people write them, with input for them."""

import json
import random
import re
from typing import NamedTuple

COMPARATOR = "mapreduce.job.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator"
PARTITIONER = "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"


class Case(NamedTuple):
    # The name of an input, and a script's text or a command.
    input: str
    mapper: str
    reducer: str = ""
    reducers: int = 1
    settings: tuple[str, ...] = ()
    # What the toolkit does in place of the reducer.
    combine: str = ""
    # A part of the reason, for a mapper that must run as it is.
    why: str = ""
    arguments: str = ""
    partitioner: str = ""


def inputs():
    draw = random.Random(20)
    words = ["the", "The", "a", "cat", "Cat,", "dog.", "naïve", "Ünïcode", "İstanbul", "世界"]
    words += ["x-ray", "it's", "42", "a\x01", "a\x00b", "straße"]
    prose = [" ".join(draw.choices(words, k=draw.randrange(9))) for _ in range(300)]
    prose += ["tab\tinside\tit", "  padded\u00a0out\u2003 ", " ".join(["long"] * 2000)]
    paths = "/", "/index.html", "/a/b?q=1", "/caf\u00e9", "/img/x.png"
    log = [
        f"10.0.{draw.randrange(3)}.{draw.randrange(9)} - - [{draw.randrange(1, 29):02}/Mar/2026:{draw.randrange(24):02}"
        f':05:09 +0000] "{draw.choice(["GET", "POST"])} {draw.choice(paths)} HTTP/1.1" '
        f'{draw.choice([200, 200, 404, 500])} {draw.choice([draw.randrange(9000), "-"])} "-" "agent/1.0"'
        for _ in range(300)
    ]
    sales = [
        f"2026-{draw.randrange(1, 13):02}-{draw.randrange(1, 29):02},{draw.choice(['Oslo', 'Köln', 'New York'])},"
        f"item{draw.randrange(12)},{draw.randrange(-5, 40)},{draw.randrange(4000) / 4}"
        for _ in range(300)
    ]
    events = [
        json.dumps({"user": {"id": draw.randrange(9)}, "kind": draw.choice(words), "ms": draw.randrange(900)})
        for _ in range(200)
    ]
    return {
        # Every terminator, a byte-order mark, bytes that are not UTF-8, an empty file and a last line with no end.
        "prose": {
            "a.txt": "\ufeff".encode() + "\r\n".join(prose[:100]).encode() + b"\rbad \xff\xfe bytes\n",
            "b.txt": "\n".join(prose[100:]).encode(),
            "c.txt": b"",
        },
        "log": {"access.log": "\n".join([*log, "garbage", ""]).encode()},
        "sales": {
            "sales.csv": "\n".join(
                ["day,city,item,n,price", *sales, "short,row", "2026-02-30,Oslo,x,n/a,", ""]
            ).encode()
        },
        "events": {"events.json": "\n".join([*events, '{"kind": "cut', '{"ms": 5}', ""]).encode()},
    }


FILES = {"stop.txt": "the\na\n", "cities.tsv": "Oslo\tNO\nKöln\tDE\n"}
SUM = r"""
import sys
current, total = None, 0
for line in sys.stdin:
    key, count = line.rstrip("\n").rsplit("\t", 1)
    if key != current:
        if current is not None:
            print("%s\t%d" % (current, total))
        current, total = key, 0
    total += int(count)
if current is not None:
    print("%s\t%d" % (current, total))
"""
FOLD = r"""
import itertools, sys
for key, pairs in itertools.groupby((line[:-1].split("\t") for line in sys.stdin), lambda pair: pair[0]):
    print(key, %s(%s(value) for _, value in pairs), sep="\t")
    sys.stderr.write("reporter:counter:Reducer,keys,1\n")
"""
NUMBERED = r"""
import sys
for number, line in enumerate(sys.stdin):
    print(number, line, end="")
"""
WORD_COUNT = r"""#!/usr/bin/env python
import sys

for line in sys.stdin:
    line = line.strip()
    words = line.split()
    for word in words:
        print('%s\t%s' % (word, 1))
"""
WEB_LOG = r"""
import re
import sys

REQUEST = re.compile(r'(\S+) \S+ \S+ \[([^\]]+)\] "(\w+) (\S+) [^"]*" (\d{3}) (\d+|-)')

for line in sys.stdin:
    match = REQUEST.match(line)
    if not match:
        sys.stderr.write("reporter:counter:Log,bad lines,1\n")
        continue
    print(f"{match.group(4)}\t1")
"""
SALES_LOOP = """
import sys
for line in sys.stdin:
    fields = line.rstrip("\\n").split(",")
    if len(fields) != 5 or fields[0] == "day" or not fields[4]:
        continue
    day, city, item, n, price = fields
"""

CASES = {
    "word count": Case("prose", WORD_COUNT, SUM, reducers=3),
    "word count, combined": Case("prose", WORD_COUNT, SUM, reducers=2, combine="sum"),
    "web log": Case("log", WEB_LOG, FOLD % ("sum", "int"), reducers=2),
    "generator": Case("prose", r'''
"""A mapper with generators."""
import sys

def read_input(file):
    for line in file:
        yield line.split()

def main(separator='\t'):
    data = read_input(sys.stdin)
    for words in data:
        for word in words:
            print('%s%s%d' % (word.lower(), separator, 1))

if __name__ == "__main__":
    main()
''', SUM),
    "stop words from a file": Case("prose", r"""
import re, sys
with open("stop.txt") as file:
    STOP = set(word.strip() for word in file)
for line in sys.stdin:
    for word in re.findall(r"[a-z']+", line.lower()):
        if word not in STOP:
            sys.stdout.write(word + "\t1\n")
""", SUM),
    "bigrams": Case("prose", r"""
from sys import stdin
for line in stdin:
    words = line.split()
    for i in range(len(words) - 1):
        print("{} {}\t{}".format(words[i], words[i + 1], 1))
""", SUM, reducers=4),
    "grep with an argument": Case("prose", r"""
import sys
wanted = sys.argv[1]
for line in sys.stdin:
    if wanted in line:
        sys.stdout.write(line)
""", reducers=0, arguments="cat"),
    "line lengths": Case("prose", r"""
import fileinput
for line in fileinput.input():
    print(len(line), 1, sep="\t")
""", SUM),
    "bytes": Case("prose", r"""
import sys
out = sys.stdout.buffer
for line in sys.stdin.buffer:
    for word in line.split():
        out.write(word[:2] + b"\t1\n")
""", SUM, reducers=2),
    "a line in several prints": Case("prose", r"""
import sys
for line in sys.stdin:
    for word in line.split()[:3]:
        print(word.upper(), end="|")
    print()
""", reducers=0),
    "a helper that prints": Case("sales", r"""
import sys

def emit(key, value):
    print(key, value, sep="\t")

def mapper(stream):
    for line in stream:
        try:
            day, city, item, n, price = line.strip().split(",")
            emit(city, int(n) * float(price))
        except ValueError:
            print("skipped:", line.strip(), file=sys.stderr)
            print("reporter:counter:Sales,skipped,1", file=sys.stderr)

if __name__ == "__main__":
    sys.exit(mapper(sys.stdin))
""", FOLD % ("sum", "float"), combine="sum"),
    "maximum": Case("sales", SALES_LOOP + r"""    print(f"{day[:7]}\t{n}")""", FOLD % ("max", "int"), combine="max"),
    "minimum of floats": Case(
        "sales", SALES_LOOP + r"""    print(f"{item}\t{float(price) / 3:.2f}")""", FOLD % ("min", "float"),
        combine="min",
    ),
    "a join with a dict": Case("sales", r"""
import sys

def load(path):
    table = {}
    for row in open(path, encoding="utf-8"):
        city, country = row.rstrip("\n").split("\t")
        table[city] = country
    return table

COUNTRIES = load("cities.tsv")
for line in sys.stdin:
    parts = line.split(",")
    print(COUNTRIES.get(parts[1], "unknown") + "\t1")
""", SUM),
    "secondary sort": Case(
        "sales", SALES_LOOP + r"""    print("\t".join([city, price, day, item]))""", NUMBERED, 3,
        (
            COMPARATOR,
            "stream.num.map.output.key.fields=4",
            "mapreduce.partition.keycomparator.options=-k1,1 -k2,2nr -k3",
            "mapreduce.partition.keypartitioner.options=-k1,1",
        ),
        partitioner=PARTITIONER,
    ),
    "other separators": Case(
        "log", r"""
import sys
for line in sys.stdin.readlines():
    if line[0].isdigit():
        print(line.split()[0])
""", "cat", 3,
        (
            COMPARATOR,
            "stream.map.output.field.separator=.",
            "stream.num.map.output.key.fields=4",
            "map.output.key.field.separator=.",
            "num.key.fields.for.partition=3",
            "mapred.text.key.comparator.options=-k4,4nr -k1.2,3",
            "stream.reduce.input.field.separator=::",
            "stream.reduce.output.field.separator=.",
            "stream.num.reduce.output.key.fields=2",
            "mapreduce.output.textoutputformat.separator= = ",
        ),
        partitioner=PARTITIONER,
    ),
    "no reducer": Case("sales", SALES_LOOP + "    print(*fields[1:4], sep='\\t')", reducers=2),
    "json": Case("events", r"""
import json
import sys
for line in sys.stdin:
    try:
        event = json.loads(line)
        print(str(event["user"]["id"]) + "\t" + str(event["ms"]))
    except (ValueError, KeyError):
        continue
""", SUM),
    "hours": Case("log", r"""
import re
import sys
from datetime import datetime
for line in sys.stdin:
    if found := re.search(r"\[(\S+) ", line):
        moment = datetime.strptime(found[1], "%d/%b/%Y:%H:%M:%S")
        print(moment.strftime("%Y-%m-%d"), moment.hour, sep="\t")
""", FOLD % ("max", "int")),
    "counters by name": Case("log", r"""
import sys
for fields in (line.split() for line in sys.stdin):
    if len(fields) > 9:
        sys.stderr.write("reporter:counter:Status,%s,1\n" % fields[8])
        size = 0 if fields[9] == "-" else int(fields[9])
        print("%-12s\t%05d" % (fields[0], size))
sys.stdout.flush()
""", SUM),
    "combining in the mapper": Case("prose", r"""
import collections, sys
counts = collections.Counter()
for line in sys.stdin:
    counts.update(line.split())
for word, count in counts.items():
    print(word, count, sep="\t")
""", SUM, why="it does more after its loop"),
    "skipping a header": Case("sales", r"""
import sys
next(sys.stdin)
for line in sys.stdin:
    print(line.strip().split(",")[1] + "\t1")
""", SUM, why="it reads standard input outside its loop"),
    "numbering lines": Case("prose", NUMBERED, reducers=0, why="`enumerate(sys.stdin)` may carry"),
    "the previous line": Case("prose", r"""
import sys
previous = ""
for line in sys.stdin:
    print(previous[:2] + line.strip()[:2], 1, sep="\t")
    previous = line.strip()
""", SUM, why="`previous` may carry"),
    "the file's name": Case("prose", r"""
import os, sys
name = os.path.basename(os.environ["mapreduce_map_input_file"])
for line in sys.stdin:
    print(name, os.environ["my_setting"], len(line.split()), sep="\t")
""", SUM, settings=("my.setting=on",), why="it uses `os.path.basename`"),
    "a sample": Case("log", r"""
import random, sys
random.seed(1)
for line in sys.stdin:
    if random.random() < 0.1:
        print(line, end="")
""", reducers=0, why="it draws random numbers"),
    "the csv module": Case("sales", r"""
import csv, sys
for row in csv.reader(sys.stdin):
    print(row[1], 1, sep="\t")
""", SUM, combine="sum", why="`csv.reader(sys.stdin)` may carry"),
    "a line that stays open": Case("sales", r"""
import sys
for line in sys.stdin:
    print(line[:4], end=" ")
""", reducers=0, why="it leaves a line of its output open"),
    "a library function": Case("prose", r"""
import itertools, sys
for line in sys.stdin:
    for one, other in itertools.combinations(sorted(set(line.split())), 2):
        print(one, other, 1, sep="\t")
""", SUM, settings=("stream.num.map.output.key.fields=2",), why="mapper.py:4: "),
    "cut and uniq": Case("sales", "cut -d, -f2", "uniq -c", reducers=2, why="only a .py file"),
    "wc": Case("prose", "wc -l", "cat", why="only a .py file"),
    "a shell script": Case("log", "#!/bin/sh\nawk '{ print $9 \"\\t\" 1 }'\n", SUM, why="only a .py file"),
}  # fmt: skip


def write_inputs(folder):
    for name, files in inputs().items():
        (folder / name).mkdir()
        for file, data in files.items():
            (folder / name / file).write_bytes(data)
    for name, text in FILES.items():
        (folder / name).write_text(text)


def commands_of(folder, name):
    """Writes the case's scripts, and returns the command of each."""
    case, found = CASES[name], []
    (own := folder / re.sub(r"\W", "_", name)).mkdir(exist_ok=True)
    for role, text in (("mapper", case.mapper), ("reducer", case.reducer)):
        if "\n" in text:
            (path := own / (role if text.startswith("#!/bin/sh") else f"{role}.py")).write_text(text)
            path.chmod(0o644 if path.suffix else 0o755)
        found.append(str(path) if "\n" in text else text)
    return f"{found[0]} {case.arguments}".strip(), found[1]


def shared_options(case):
    return [
        word for each in (*case.settings, f"mapreduce.job.reduces={case.reducers}") for word in ("-D", each)
    ]


def stream_words(folder, name, output):
    case, (mapper, reducer) = CASES[name], commands_of(folder, name)
    words = ["stream", folder / case.input, "-o", output, "--mapper", mapper, *shared_options(case)]
    words += ["--combine", case.combine] if case.combine else ["--reducer", reducer] * bool(reducer)
    words += ["--partitioner", case.partitioner] * bool(case.partitioner)
    return [*map(str, words), "--files", ",".join(str(folder / each) for each in FILES)]
