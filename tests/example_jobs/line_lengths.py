#!/usr/bin/env python3
"""Counts the lines of each length."""

import hadoop_gpu as hg


@hg.mapper(input=hg.Lines(), key=int, value=int, combine="sum", counters=["empty lines"])
def line_lengths(line, out, scale=1):
    if len(line) == 0:
        out.count("empty lines")
    out.emit(len(line), scale)


if __name__ == "__main__":
    hg.main(line_lengths)
