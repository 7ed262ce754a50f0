"""Map and reduce tasks over a Pipes connection."""

import itertools
import struct
from collections import Counter
from collections.abc import Iterator, Mapping

from hadoop_gpu.errors import Error
from hadoop_gpu.formats.pieces import InputReader, Piece, Read
from hadoop_gpu.pipes import codec
from hadoop_gpu.pipes.connection import Connection
from hadoop_gpu.pipes.fields import ProtocolError
from hadoop_gpu.task import phases, routes
from hadoop_gpu.task.lines import lines
from hadoop_gpu.task.task_job import TaskJob

_LONG = "org.apache.hadoop.io.LongWritable"
_BARE = ("org.apache.hadoop.io.Text", "org.apache.hadoop.io.BytesWritable")


def run(
    job: TaskJob,
    configuration: Mapping[str, str],
    connection: Connection,
    task: codec.RunMap | codec.RunReduce,
) -> None:
    if configuration.get("mapreduce.pipes.isjavarecordwriter") != "true":
        raise Error("the job would have no output: pass -D mapreduce.pipes.isjavarecordwriter=true")
    if isinstance(task, codec.RunReduce):
        batches = connection.batches()
        # Hadoop starts a reducer that has no keys only to close it, and then fails on any counter from it.
        if first := next(batches, None):
            phases.run_reduce(job, configuration, connection, itertools.chain([first], batches))
    else:
        input_format = configuration.get("mapred.input.format.class")
        if task.java_reader and input_format in (routes.BLOCK_FORMAT, routes.DIRECT_FORMAT):
            route = routes.of_frames(lambda: _frames(connection))
        else:
            route = routes.Route(lambda *given: _pieces(connection, task, *given))
        phases.run_map(job, configuration, connection, route)


def _pieces(
    connection: Connection, task: codec.RunMap, reader: InputReader, counters: Counter[str]
) -> Iterator[Piece]:
    if not task.java_reader:
        connection.watch_parent()
        return routes.direct(reader, codec.decode_file_split(task.split), counters)
    types = next(connection.events)
    assert isinstance(types, codec.InputTypes)
    input_format = reader.configuration.get("mapred.input.format.class", routes.TEXT_FORMAT)
    if types.value_class not in _BARE or types.key_class not in (_LONG, *_BARE):
        raise Error(
            f"the job needs text records, but {input_format} gives {types.key_class}, {types.value_class}"
        )
    keyed = types.key_class == _LONG
    return lines(reader, _as_lines(connection, keyed), counters, keyed, input_format)


def _frames(connection: Connection) -> Iterator[routes.Frame]:
    # Only direct frames, which are few and small, can be read ahead. That lets the parent be watched meanwhile.
    ranges: list[routes.Frame] = []
    next(connection.events)  # The types of the keys and values.
    for keys, values in connection.batches():
        for frame in zip(map(routes.parse_key, keys), values, strict=True):
            if frame[0].kind == "range":
                ranges.append(frame)
                continue
            if frame[0].kind in ("head", "bytes"):  # The ranges came first in the input.
                yield from ranges
                ranges.clear()
            yield frame
    yield from ranges


def _as_lines(connection: Connection, keyed: bool) -> Read:
    """The items as Streaming would write them."""
    items = connection.batches()

    def read(_: int) -> bytes:
        keys, values = next(items, ([], []))
        if keyed and set(map(len, keys)) - {8}:
            raise ProtocolError("Hadoop sent a LongWritable key that is not 8 bytes long")
        labels = struct.unpack(f">{len(keys)}q", b"".join(keys)) if keyed else keys
        data = b"".join(
            map((b"%d\t%b\n" if keyed else b"%b\t%b\n").__mod__, zip(labels, values, strict=True))
        )
        if data.count(b"\n") != len(keys) or b"\r" in data:
            raise Error("a record holds a line break, which the lines route cannot carry")
        return data

    return read
