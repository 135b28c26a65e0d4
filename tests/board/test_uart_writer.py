"""Writes to the serial line, against the ports' behaviour in MicroPython 1.29.0."""

from types import SimpleNamespace

import pytest

from holter_device.board import buffered_link


@pytest.mark.parametrize("interval_ms", [1, 4, 10, 40])
def test_no_write_blocks_the_uart_or_stalls_the_usb_packet(monkeypatch, interval_ms):
    clock = SimpleNamespace(now=0, ticks_diff=lambda a, b: a - b)
    clock.ticks_ms = lambda: clock.now
    monkeypatch.setattr(buffered_link, "time", clock)
    writes, fifo_bytes = [], 0
    writer = buffered_link.UartWriter(writes.append)
    for size in range(1, 300):
        pending = bytes(size)
        while pending:
            clock.now += interval_ms
            pending = pending[writer.send(pending) :]
            fifo_bytes = max(fifo_bytes - 11.52 * interval_ms, 0) + len(writes[-1])
            assert fifo_bytes <= 128
            assert len(writes[-1]) % 64  # a full last packet is not flushed
    assert sum(map(len, writes)) == sum(range(300))
