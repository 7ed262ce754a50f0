"""Combines pairs by key in a hash table, which gives up its totals when it can grow no more."""

from collections.abc import Callable

import numpy as np

from hadoop_gpu.columns import arrays
from hadoop_gpu.devices.base import Array, Device, Kernel
from hadoop_gpu.wsp import table, totals
from hadoop_gpu.wsp.pairs import hash_kernels, long_sums, strings
from hadoop_gpu.wsp.pairs.folding import with_totals
from hadoop_gpu.wsp.pairs.hash_kernels import BLOCK, ENTRY_WORDS, INLINE_BYTES
from hadoop_gpu.wsp.pairs.strings import NO_SEPARATOR, Pairs, Strings
from hadoop_gpu.wsp.totals import LIMB_BITS, SIGN_BIT, Combiner

_FEWEST_ENTRIES, _USUAL_ENTRIES, _GPU_ENTRIES = 1 << 6, 1 << 17, 1 << 24
# Each entry may stand for a row of many thousand numbers.
_FEWEST_AT_FIRST = 8
_ADDS_BEFORE_CARRY = 1 << 30
# A block must see many pairs to repay emptying its table, and no more are started than can run at once.
_PAIRS_PER_THREAD = 16
_CELLS_PER_NUMBER = 6


def kernels(combiner: Combiner, is_vector: bool, device_kind: str) -> list[Kernel]:
    common = [hash_kernels.list_used, hash_kernels.read_keys, hash_kernels.move_keys]
    if _fits_in_entry(combiner, is_vector):
        return [
            *common,
            hash_kernels.combining_kernel(combiner.operation, device_kind),
            hash_kernels.read_totals,
            hash_kernels.copy_entries,
        ]
    return [*common, hash_kernels.number_keys, *table.kernels(combiner)]


def _fits_in_entry(combiner: Combiner, is_vector: bool) -> bool:
    return combiner.number is int and not is_vector


class HashTable:
    """A single integer is totalled in its key's entry. Other values go to a `Table` with a row for each slot."""

    def __init__(
        self,
        device: Device,
        combiner: Combiner,
        is_vector: bool,
        budget: int,
        deliver: Callable[[Pairs], None],
    ) -> None:
        self._device, self._combiner, self._budget, self._deliver = device, combiner, budget, deliver
        self._inline = _fits_in_entry(combiner, is_vector)
        self._table: Array | None = None
        self._entries = 0

    def add(self, pairs: Pairs) -> None:
        if isinstance(pairs.values, Strings):  # Some are past 64 bits, so they wait for the merge.
            self._deliver(pairs)
            return
        start = 0
        while start < len(pairs):
            if self._table is None:
                self._start(pairs)
            # Were every key new, there would still be room.
            room = self._entries * 3 // 4 - self._used
            if room < self._entries // 8 and self._inline and 2 * self._entries <= self._most_entries:
                self._grow()
                continue
            if (
                room < self._entries // 8
                or self._long_bytes > self._budget // 2
                or self._adds > _ADDS_BEFORE_CARRY
            ):
                self.finish()
                continue
            stop = min(start + room, len(pairs))
            self._insert(pairs.part(start, stop))
            start = stop

    def finish(self, deliver: Callable[[Pairs], None] | None = None) -> None:
        if self._table is None:
            return
        device, used = self._device, self._used
        if self._inline:
            slots, values = device.empty(used, np.int64), device.empty((used, 1), np.int64)
            device.launch(
                hash_kernels.list_used,
                self._entries,
                self._table,
                self._entries,
                slots,
                device.zeros(1, np.int64),
            )
            flip = {"sum": 0, "min": ~SIGN_BIT, "max": SIGN_BIT}[self._combiner.operation]
            overflowed = device.zeros(1, np.int64)
            device.launch(hash_kernels.read_totals, used, self._table, slots, used, flip, values, overflowed)
            pairs = Pairs(self._keys(slots), values)
            if overflowed.item(0):
                low, high = (
                    arrays.take(self._table, slots).to_host()[:, 2:, None].astype(object).swapaxes(0, 1)
                )
                pairs = Pairs(pairs.keys, long_sums.as_values(device, low + (high << LIMB_BITS)))
        else:
            pairs = with_totals(device, totals.combine(self._rows.finish()), self._keys, final=False)
        self._table = None
        (deliver or self._deliver)(pairs)

    def _start(self, pairs: Pairs) -> None:
        assert isinstance(pairs.values, Array)
        entry_bytes = 8 * ENTRY_WORDS + (0 if self._inline else 8 * _CELLS_PER_NUMBER * pairs.values.shape[1])
        self._most_entries = 1 << max(self._budget // entry_bytes, _FEWEST_ENTRIES).bit_length() - 1
        usual = _GPU_ENTRIES if self._inline and self._device.kind == "gpu" else _USUAL_ENTRIES
        first = min(usual, max(2 << len(pairs).bit_length(), _FEWEST_AT_FIRST))
        self._entries = min(max(4 * self._entries, first), self._most_entries)
        self._table = self._device.zeros((self._entries, ENTRY_WORDS), np.int64)
        self._rows = table.Table(self._device, self._combiner, self._entries)
        self._long_keys: list[Array] = []
        self._used = self._long_bytes = self._adds = 0

    def _grow(self) -> None:
        assert self._table is not None
        old, self._entries = self._table, min(4 * self._entries, self._most_entries)
        self._table = self._device.zeros((self._entries, ENTRY_WORDS), np.int64)
        self._device.launch(hash_kernels.copy_entries, len(old), old, len(old), self._table, self._entries)

    def _insert(self, pairs: Pairs) -> None:
        assert isinstance(pairs.values, Array) and self._table is not None
        device, count = self._device, len(pairs)
        keys = pairs.keys.addresses, pairs.keys.lengths, count
        long_slots, notes = device.empty(count, np.int64), device.zeros(2, np.int64)
        target = self._table, self._entries, long_slots, notes
        if self._inline:
            kernel = hash_kernels.combining_kernel(self._combiner.operation, device.kind)
            threads = min(count // _PAIRS_PER_THREAD + 1, device.threads_at_once(kernel, BLOCK))
            device.launch(kernel, threads, *keys, pairs.values, *target, block=BLOCK)
        else:
            slots, width = device.empty(count, np.int64), pairs.values.shape[1]
            device.launch(hash_kernels.number_keys, count, *keys, slots, *target)
            try:
                self._rows.add(slots, [table.Columns(pairs.values, width, width)])
            except table.NotFiniteError as error:
                raise table.NotFiniteError(pairs.keys.item(error.pair), error.pair, error.operation) from None
        new_keys, new_long_keys = notes.to_host().tolist()
        self._used, self._adds = self._used + new_keys, self._adds + count
        if new_long_keys:
            data, offsets = strings.pack((self._keys(long_slots.part(0, new_long_keys)), NO_SEPARATOR))
            device.launch(
                hash_kernels.move_keys,
                new_long_keys,
                self._table,
                long_slots,
                new_long_keys,
                data.address,
                offsets,
            )
            self._long_keys.append(data)
            self._long_bytes += len(data)

    def _keys(self, slots: Array) -> Strings:
        assert self._table is not None
        device, count = self._device, len(slots)
        room = device.empty(count * INLINE_BYTES, np.uint8)
        keys = Strings(device.empty(count, np.int64), device.empty(count, np.int64), (room, self._long_keys))
        device.launch(hash_kernels.read_keys, count, self._table, slots, count, room, room.address, *keys[:2])
        return keys
