"""A non-blocking link with a transmit buffer, over a transport that accepts partial writes."""

import time

from ..core import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

_PEER_TIMEOUT_MS = 2000  # a write to a USB port that nobody reads would block
_BUSY_THRESHOLD = 100  # buffered bytes at which no further records are sent
_MAX_BUFFER_SIZE = 1000  # buffered bytes at which other messages are dropped
_UART_FIFO_SIZE = 120  # bytes, of 128, that a write may fill without blocking
_UART_BYTES_PER_MS = 11  # at 115200 baud
_USB_PACKET_SIZE = 64  # bytes


class UartWriter:
    """Writes no more than the UART has sent since the last write."""

    def __init__(self, write: "Callable[[bytes], object]") -> None:
        self._write = write
        self._last_write_ms = time.ticks_ms()

    def send(self, data: bytes) -> int:
        """Write a prefix of `data`, and return its length."""
        now = time.ticks_ms()
        elapsed_ms = abs(
            time.ticks_diff(now, self._last_write_ms)
        )  # negative after days without a write
        size = min(
            len(data), _UART_BYTES_PER_MS * min(elapsed_ms, _UART_FIFO_SIZE), _UART_FIFO_SIZE
        )
        self._last_write_ms = now
        # MicroPython 1.29.0 may not flush a write that exactly fills the C3's USB packet.
        size -= size == _USB_PACKET_SIZE
        self._write(data[:size])
        return size


class BufferedLink:
    def __init__(self, read: "Callable[[int], bytes]", send: "Callable[[bytes], int]") -> None:
        """`read` takes a timeout in ms. `send` returns the number of bytes that it accepted."""
        self._read = read
        self._send = send
        self._tx_buffer = b""
        self._last_rx_ms = time.ticks_ms()
        self.is_peer_active = False

    def read(self, wait_ms: int) -> bytes:
        data = self._read(wait_ms)
        if data:
            self.is_peer_active, self._last_rx_ms = True, time.ticks_ms()
        elif (
            self.is_peer_active
            and time.ticks_diff(time.ticks_ms(), self._last_rx_ms) > _PEER_TIMEOUT_MS
        ):
            self.is_peer_active, self._tx_buffer = False, b""
        if self._tx_buffer:
            self._tx_buffer = self._tx_buffer[self._send(self._tx_buffer) or 0 :]
        return data

    def write(self, data: bytes) -> None:
        if self.is_peer_active and len(self._tx_buffer) < _MAX_BUFFER_SIZE:
            self._tx_buffer += data

    def is_busy(self) -> bool:
        return not self.is_peer_active or len(self._tx_buffer) >= _BUSY_THRESHOLD
