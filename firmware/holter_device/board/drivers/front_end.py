"""The front ends' base class: a ring buffer between the timer callback and the application.

Every 4 ms period has an entry, MISSING_SAMPLE if none was acquired, so that indices are times.
"""

from array import array

import micropython
from machine import Timer

from ...core import MISSING_SAMPLE, TYPE_CHECKING
from ...monitor import BLOCK_SAMPLES

if TYPE_CHECKING:
    from collections.abc import Callable

    from ...core.viper_compat import ptr16

RING_SIZE = 512  # samples, 2 s; if the application falls further behind, the oldest become a gap


@micropython.viper
def _copy_block(ring: ptr16, first: int, first_valid: int, block: ptr16):
    for index in range(first, first + int(BLOCK_SAMPLES)):
        block[index - first] = (
            ring[index % int(RING_SIZE)] if index >= first_valid else int(MISSING_SAMPLE)
        )


class FrontEnd:
    def __init__(self) -> None:
        self.samples = array("H", bytes(2 * BLOCK_SAMPLES))
        self.ring = array("H", bytes(2 * RING_SIZE))
        self.sample_count = self.missed_count = self.clipped_count = self.read_count = 0

    def start_timer(self, period_ms: int, callback: "Callable[[Timer], None]") -> None:
        """`callback` may run while the heap is locked, so it must not allocate."""
        Timer(0).init(period=period_ms, callback=callback)

    def stop(self) -> None:
        Timer(0).deinit()

    def get_flags(self) -> int:
        return 0

    def can_stall(self) -> bool:
        return True

    def insert_gap(self, count: int) -> None:
        for index in range(self.sample_count, self.sample_count + min(count, RING_SIZE)):
            self.ring[index % RING_SIZE] = MISSING_SAMPLE
        self.sample_count += count
        self.missed_count += count

    def read(self) -> int:
        if self.sample_count - self.read_count < BLOCK_SAMPLES:
            return 0
        # The margin allows for a full FIFO that the timer adds before the copy begins.
        first_valid = self.sample_count - RING_SIZE + 64
        _copy_block(self.ring, self.read_count, first_valid, self.samples)  # type: ignore[arg-type]
        self.read_count += BLOCK_SAMPLES
        return BLOCK_SAMPLES
