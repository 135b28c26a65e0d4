"""The link over a pair of byte streams, such as the board's standard input and output."""

import select

from ..core import TYPE_CHECKING

if TYPE_CHECKING:
    from typing import BinaryIO


class SerialLink:
    def __init__(self, reader: "BinaryIO", writer: "BinaryIO") -> None:
        self._reader = reader
        self._poller = select.poll()
        self._poller.register(reader, select.POLLIN)
        # MicroPython's ipoll is poll without the allocation.
        self._poll = getattr(self._poller, "ipoll", self._poller.poll)
        self.write = writer.write
        self._previous_byte = b""

    def is_busy(self) -> bool:
        return False

    def _is_ready(self, wait_ms: int) -> bool:
        for _ in self._poll(wait_ms):
            return True
        return False

    def read(self, wait_ms: int) -> bytes:
        """Return up to 256 received bytes, waiting up to `wait_ms` for the first.

        It reads one byte at a time, because a longer read blocks until it is complete.
        """
        data = b""
        while len(data) < 256 and self._is_ready(0 if data else wait_ms):
            byte = self._reader.read(1)
            if not byte:
                raise EOFError("the host has closed the link")
            if byte == b"\3" and self._previous_byte in (b"\r", b"\3"):
                raise KeyboardInterrupt  # from mpremote or two Ctrl-C, but not one corrupt byte
            self._previous_byte = byte
            data += byte
        return data
