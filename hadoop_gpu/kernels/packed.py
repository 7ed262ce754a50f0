"""Device code for the bytes of a list.

An item of a fixed size is a byte that says whether it is there, and then its words. An item of text is its size in four
bytes, which is -1 for a null, and then its bytes. Nothing is aligned, so a list can be copied like any other bytes.
"""

from hadoop_gpu.kernels.language import bytes_at, shift_left

SIZE_BYTES = 4


def read_integer(address: int, size: int) -> int:
    value = 0
    for at in range(size):
        value |= shift_left(bytes_at(address)[at] + 0, 8 * at)
    return shift_left(value, 64 - 8 * size) >> 64 - 8 * size


def write_integer(address: int, size: int, value: int) -> None:
    for at in range(size):
        bytes_at(address)[at] = value >> 8 * at & 255


def read_item(address: int, words: int) -> tuple[int, int, int, int]:
    """`words` is 0 for text. Returns whether the item is there, its two words, and how many bytes it takes."""
    if words:
        second = read_integer(address + 9, 8) if words == 2 else 0
        return bytes_at(address)[0] + 0, read_integer(address + 1, 8), second, 1 + 8 * words
    size = read_integer(address, SIZE_BYTES)
    return (size >= 0) + 0, address + SIZE_BYTES, max(size, 0), SIZE_BYTES + max(size, 0)


def walk_items(address: int, size: int, words: int, index: int) -> tuple[int, int]:
    """Returns the index and that item's offset. If there are too few, it returns their number first."""
    if words:
        count = size // (1 + 8 * words)
        count = index if 0 <= index < count else count
        return count, count * (1 + 8 * words)
    count = at = 0
    while at < size and count != index:
        count, at = count + 1, at + read_item(address + at, 0)[3]
    return count, at
