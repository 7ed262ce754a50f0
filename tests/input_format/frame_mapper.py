"""A Streaming mapper that saves its frames: frame_mapper.py FOLDER ANSWER. ANSWER may be `die`."""

import os
import sys
import time


def reply(value, answer):
    if answer == "die":
        os._exit(3)
    path = value.partition(b"\n")[0].decode()
    time.sleep(0.8)
    with open(path + ".new", "w") as file:
        file.write(answer)
    os.rename(path + ".new", path)


def main(folder, answer):
    source = sys.stdin.buffer
    with open(os.path.join(folder, os.environ["mapreduce_task_partition"]), "wb") as saved:  # noqa: SIM112
        while first := source.read(1):
            key = first
            while not key.endswith(b"\t"):
                key += source.read(1)
            value = source.read(int(key.split()[3]))
            if key.startswith(b"ask "):
                reply(value, answer)
            saved.write(key + value + source.read(1))


if __name__ == "__main__":
    main(*sys.argv[1:])
