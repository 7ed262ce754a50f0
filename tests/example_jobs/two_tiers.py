"""Jobs with records that only the interpreter can finish. Each import leaves a mark in the folder `IMPORTS`."""

import os
import signal
import tempfile

import hadoop_gpu as hg

if os.environ.get("IMPORTS"):
    os.close(tempfile.mkstemp(dir=os.environ["IMPORTS"])[0])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Only the main thread may.


@hg.mapper(input=hg.Lines(), key=bytes, value=list[int], order="input", counters=["records"])
def cubes(line, out):
    number = hg.to_int(line)
    out.count("records")
    for turn in range(number % 3):
        out.emit(line, (turn, number))
    out.emit((b"root of ", number**3), (number**3 // number**2, 0))


@hg.mapper(input=hg.Lines(), key=int, value=float, combine="sum")
def thirds(line, out):
    number = hg.to_int(line)
    out.emit(number % 2, number * number / 3)


@hg.mapper(input=hg.Lines(), key=int, value=int, order="input")
def squares(line, out):
    out.emit(0, hg.to_int(line) ** 2)
