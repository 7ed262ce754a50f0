"""A Streaming mapper that saves its frames: frame_mapper.py FOLDER."""

import os
import sys


def main(folder):
    source = sys.stdin.buffer
    with open(os.path.join(folder, os.environ["mapreduce_task_partition"]), "wb") as saved:  # noqa: SIM112
        while first := source.read(1):
            key = first
            while not key.endswith(b"\t"):
                key += source.read(1)
            value = source.read(int(key.split()[3]))
            saved.write(key + value + source.read(1))


if __name__ == "__main__":
    main(*sys.argv[1:])
