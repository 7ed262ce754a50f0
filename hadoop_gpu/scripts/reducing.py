"""Turns sorted rows into a reducer's input, runs it, and gives the lines of a part file."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from hadoop_gpu.columns import strings
from hadoop_gpu.columns.batch import KEY, VALUE, Batch, Column
from hadoop_gpu.columns.block import Block, Stored, download_column
from hadoop_gpu.columns.types import BYTES, FLOAT, INT128
from hadoop_gpu.devices.base import Device, Kernel
from hadoop_gpu.formats import printing, records
from hadoop_gpu.kernels.language import Int64s, first_thread, thread_count
from hadoop_gpu.scripts import keys
from hadoop_gpu.scripts.description import HAS_FRACTION, REAL, Cut, Script
from hadoop_gpu.scripts.printed import lines_in

_TEXT_BYTES = 1 << 20


def kernels(script: Script) -> list[Kernel]:
    found = [*keys.CUTTING_KERNELS, *keys.UNPACKING_KERNELS, *strings.kernels(), *records.kernels(b"")]
    found += printing.kernels(INT128) * (script.combine == "sum")
    return found + [*printing.kernels(FLOAT), _choose] * script.has_fractions


def of_map_task(script: Script, batch: Batch) -> np.ndarray:
    """Takes a mapper's output in a job that has no shuffle."""
    if not script.is_verbatim:
        return _for_file(script, batch[KEY], script.keys.of_mapper)
    return strings.pack((batch[KEY], strings.NO_SEPARATOR))[0].to_host()


def counted_lines(script: Script, batch: Batch) -> Block:
    """Takes sorted rows, and returns their lines. Those that are not totals come with how often each was printed."""
    own, values = keys.unpacked(batch[KEY]) if keys.is_packed(script) else (batch[KEY], None)
    separator = script.keys.to_reducer if script.reducer else script.keys.to_file
    text, offsets = keys.joined(own, _totals(batch) if script.combine or not values else values, separator)
    lines = {KEY: Stored(BYTES, text.to_host(), offsets.to_host())}
    return Block(lines if script.combine else lines | {VALUE: download_column(batch[VALUE])})


def part(
    script: Script, blocks: Iterable[Block], device: Device, configuration: Mapping[str, str], number: int
) -> Iterator[Any]:
    """Takes one partition's `counted_lines`. As in Hadoop, a reducer that gets no line leaves an empty part."""
    texts = itertools.chain.from_iterable(map(_repeated, blocks))
    if not script.reducer:
        yield from texts
    elif first := list(itertools.islice(texts, 1)):
        from hadoop_gpu.scripts import programs

        settings, texts = programs.task_settings(configuration, "r", number), itertools.chain(first, texts)
        for piece in programs.output_of(script, script.reducer, texts, settings, f"part {number}"):
            text = device.loaded(piece.read, piece.size)
            yield _for_file(script, lines_in(text), script.keys.of_reducer)


def _for_file(script: Script, lines: Column, cut: Cut) -> np.ndarray:
    return keys.joined(*keys.cut(lines, cut), script.keys.to_file)[0].to_host()


def _totals(batch: Batch) -> Column:
    """A key whose values were all integers has an integer."""
    texts = printing.printed(batch[VALUE])
    if REAL in batch.columns:
        reals = printing.printed(batch[REAL])
        batch.device.launch(
            _choose, len(batch), batch[HAS_FRACTION].cells, len(batch), reals.cells, texts.cells
        )
        texts.owners += reals.owners
    return texts


def _choose(marks: Int64s, count: int, reals: Int64s, texts: Int64s) -> None:
    for row in range(first_thread(), count, thread_count()):
        if marks[row]:
            texts[2 * row], texts[2 * row + 1] = reals[2 * row], reals[2 * row + 1]


def _repeated(block: Block) -> Iterator[Any]:
    """Gives each line as often as it was printed, in texts of a bounded size."""
    block = block.part(0, len(block))
    _, data, ends, _ = block[KEY]
    if VALUE not in block.columns or ((counts := block[VALUE].data[:][:, 0]) == 1).all():
        yield data[:].data
        return
    assert ends is not None
    text, offsets = data[:].tobytes(), ends[:]
    # Neighbouring lines that came once are one stretch.
    firsts = np.flatnonzero(np.append(True, (counts[1:] > 1) | (counts[:-1] > 1)))
    bounds, times = np.append(offsets[firsts], len(text)), counts[firsts]
    sizes, start = np.append(0, np.cumsum(np.diff(bounds) * times)), 0
    while start < len(times):
        stop = int(np.searchsorted(sizes, sizes[start] + _TEXT_BYTES, "right")) - 1
        if stop > start:
            own = bounds[start : stop + 1].tolist()
            stretches = map(text.__getitem__, map(slice, own, own[1:]))
            yield b"".join(map(operator.mul, stretches, times[start:stop].tolist()))
        else:
            line = text[bounds[start] : bounds[start + 1]]
            whole, rest = divmod(int(times[start]), most := max(_TEXT_BYTES // len(line), 1))
            yield from itertools.chain(itertools.repeat(line * most, whole), [line * rest] * bool(rest))
        start = max(stop, start + 1)
