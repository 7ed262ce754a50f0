"""The primitives by which a GPU's threads work together. Every thread of the warp or block must reach them.

They have no meaning on the CPU. A body that is given here says what is meant, and runs in the CUDA simulator.
"""

from typing import Any, NamedTuple

import numpy as np

from hadoop_gpu.kernels.language import atomic_add, first_thread

WARP = 32
# For `HalfScores`: the points or centres in a group, and the length of a list with its count.
TILE, LIST_WORDS = 64, 16


def thread_in_block() -> int:
    raise NotImplementedError


def sync_block() -> None:
    raise NotImplementedError


def sync_warp() -> None:
    raise NotImplementedError


def shared_words(count: int) -> Any:
    """Uninitialised 32-bit integers that the block shares. The count is a constant."""
    raise NotImplementedError


def shared_longs(count: int) -> Any:
    raise NotImplementedError


def warp_ballot(vote: bool) -> int:
    """A bit for each lane that votes yes."""
    raise NotImplementedError


def warp_peers(byte: int) -> int:
    """A bit for each lane that has the same byte."""
    raise NotImplementedError


def warp_shuffle(value: int, lane: int) -> int:
    """That lane's value."""
    raise NotImplementedError


def load_afresh(cells: Any, index: int) -> int:
    """Reads a 64-bit cell that another block may be changing. Any one thread may call it."""
    return int(cells[index])


def to_half(value: float) -> int:
    """The bits of the nearest 16-bit float. Any one thread may call it, and `from_half`."""
    with np.errstate(over="ignore"):
        return int(np.float16(value).view(np.uint16))


def from_half(bits: int) -> float:
    return float(np.uint16(bits).view(np.float16))


class HalfScores(NamedTuple):
    """On the tensor cores, a warp scores a group of points against the centres' tiles `first`, `first + stride`...

    A score is `bias[centre] + point . weight[centre]`, summed in float32. Points and weights are 16-bit floats, in
    the order: group of 64, step of 16 columns, 16 items, item of 8, 4 lanes, half of the step, upper or lower 8 items,
    and 2 columns. For each point from `out` on, it writes the lowest score, the second lowest, and the lowest's
    centre. If the two are nearly equal, or the lowest is nearly zero, it may write the lowest twice, and -1. With
    `lists`, it appends the centres whose score is at most the point's limit to a list that starts with their count.
    """

    has_one_step: bool
    lists: bool

    def __call__(
        self, points: Any, group: int, weights: Any, biases: Any, steps: int, first: int, tiles: int, stride: int,
        floats: Any, integers: Any, out: int,
    ) -> None:  # fmt: skip
        def items(words: Any, number: int) -> np.ndarray:
            cells = np.ctypeslib.as_array(words, (number + 1, steps * 512))[number].view(np.float16)
            return (
                cells.reshape(steps, 4, 8, 8, 2, 2)
                .transpose(1, 4, 2, 0, 3, 5)
                .reshape(TILE, -1)
                .astype(np.float32)
            )

        if first_thread() % WARP:
            return
        own = range(first, tiles, stride)
        centres = np.concatenate([np.arange(TILE) + tile * TILE for tile in own])
        with np.errstate(all="ignore"):
            scores = items(points, group) @ np.concatenate([items(weights, tile) for tile in own]).T
            scores += np.ctypeslib.as_array(biases, (tiles * TILE,))[centres]
        for at, row in enumerate(scores, out):
            if self.lists:
                for centre in centres[row <= floats[at]].tolist():
                    place = atomic_add(integers, at * LIST_WORDS, 1)
                    integers[at * LIST_WORDS + min(place + 1, LIST_WORDS - 1)] = centre
            else:
                order = np.argsort(row)
                lowest, second = row[order[:2]].tolist()
                is_alone = second > lowest + abs(lowest) * 2.0**-22 and abs(lowest) >= 2.0**-50
                floats[2 * at], floats[2 * at + 1] = lowest, second if is_alone else lowest
                integers[at] = centres[order[0]] if is_alone else -1
