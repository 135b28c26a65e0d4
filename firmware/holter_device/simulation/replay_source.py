"""A source that plays a file of samples in place of a front end."""

from array import array

from ..core import SAMPLE_RATE, TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable
    from io import BufferedReader


class ReplaySource:
    """Reads 16-bit little-endian samples from `file`, `block_samples` at a time.

    `speed` is a multiple of real time as measured by `clock_ms`; 0 is unlimited.
    """

    def __init__(
        self, file: "BufferedReader", block_samples: int, speed: int, clock_ms: "Callable[[], int]"
    ) -> None:
        self.samples = array("H", bytes(2 * block_samples))
        self.sample_count = 0
        self._file = file
        self._speed = speed
        self._clock_ms = clock_ms
        self._start_ms = 0

    def read(self) -> int:
        if self._speed:
            self._start_ms = self._start_ms or self._clock_ms()
            due_count = (self._clock_ms() - self._start_ms) * self._speed * SAMPLE_RATE // 1000
            if self.sample_count + len(self.samples) > due_count:
                return 0
        count = self._file.readinto(self.samples) // 2
        self.sample_count += count
        return count or -1

    def can_stall(self) -> bool:
        return True

    def get_flags(self) -> int:
        return 0
