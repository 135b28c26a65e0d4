"""A front end without hardware: it loops a file of samples at the rate of a timer."""

from machine import Timer

from ...monitor import BLOCK_SAMPLES
from .front_end import FrontEnd

SIGNAL_FILE = "test-signal.u16"  # a whole number of blocks


class SignalPlayer(FrontEnd):
    def __init__(self, settings: dict) -> None:
        super().__init__()
        self._file = open(SIGNAL_FILE, "rb")  # noqa: SIM115
        self.start_timer(4 * BLOCK_SAMPLES, self._count_block)

    def _count_block(self, _: Timer) -> None:
        self.sample_count += BLOCK_SAMPLES

    def read(self) -> int:
        if self.sample_count == self.read_count:
            return 0
        while not self._file.readinto(self.samples):
            self._file.seek(0)
        self.read_count += BLOCK_SAMPLES
        return BLOCK_SAMPLES
