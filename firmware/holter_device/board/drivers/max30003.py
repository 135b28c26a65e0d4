"""The MAX30003: an SPI device with its own sample clock and a FIFO of 128 ms."""

import struct
import time

import micropython
from machine import SPI, Pin, Timer
from micropython import const

from ...core import MISSING_SAMPLE, TYPE_CHECKING
from ...protocol.messages import NO_FRONT_END
from .front_end import RING_SIZE, FrontEnd

if TYPE_CHECKING:
    from ...core.viper_compat import ptr8, ptr16

_STATUS = const(0x01)
_SW_RST = const(0x08)
_SYNCH = const(0x09)
_FIFO_RST = const(0x0A)
_INFO = const(0x0F)
_CNFG_GEN = const(0x10)
_CNFG_EMUX = const(0x14)
_CNFG_ECG = const(0x15)
_FIFO_BURST = const(0x20)

# 32 kHz clock, ECG on, lead-off at 10 nA, 100 Mohm bias on both inputs
_CNFG_GEN_VALUE = const(0x181217)
_CNFG_ECG_VALUE = const(0x402000)  # 250 Hz, gain 20, no high-pass, low-pass at 100 Hz
_STATUS_LEAD_OFF = const(0x100000)

_BURST_WORDS = const(34)  # a full FIFO, one word that arrives meanwhile, and an empty one
_TAG_EMPTY = const(6)  # tags 0 and 2 are valid samples, 1 and 3 samples with an invalid voltage
_TAG_OVERFLOW = const(7)
_POLL_INTERVAL_MS = const(32)
_SAMPLE_TIMEOUT_MS = const(1000)


@micropython.viper
def _unpack_burst(burst: ptr8, ring: ptr16, first: int, lead_off: int) -> int:
    """Copy samples to `ring` from index `first`. Returns their count, or -1 if any were lost."""
    count = 0
    for word in range(_BURST_WORDS):
        offset = 3 * word
        tag = burst[offset + 2] >> 3 & 7
        if tag == _TAG_OVERFLOW:
            return -1
        if tag != _TAG_EMPTY:
            # 18 bits of 0.381 uV, made unsigned, then 5 uV counts around 32768
            value = (burst[offset] ^ 128) << 10 | burst[offset + 1] << 2 | burst[offset + 2] >> 6
            value = 22768 + (value * 625 + 4096 >> 13)
            ring[(first + count) % int(RING_SIZE)] = (
                int(MISSING_SAMPLE) if tag & 1 | lead_off else value
            )
            count += 1
    # With MISO stuck low, every word has tag 0.
    return count if count < _BURST_WORDS else -1


class Max30003(FrontEnd):
    def __init__(self, settings: dict) -> None:
        super().__init__()
        sck, mosi, miso = (Pin(settings[name + "_pin"]) for name in ("sck", "mosi", "miso"))
        self._spi = SPI(1, baudrate=2_000_000, polarity=0, phase=0, sck=sck, mosi=mosi, miso=miso)
        self._chip_select = Pin(settings["cs_pin"], Pin.OUT, value=1)
        self._command, self._word, self._burst = (
            bytearray(1),
            bytearray(3),
            bytearray(3 * _BURST_WORDS),
        )
        self._write_buffer = bytearray(4)
        self._configure_chip()
        self._last_sample_ms = time.ticks_ms()
        self._is_absent = False
        self.start_timer(_POLL_INTERVAL_MS, self._poll_fifo)

    def _read_register(self, register: int, buffer: bytearray) -> int:
        self._command[0] = register << 1 | 1
        self._chip_select(0)
        self._spi.write(self._command)
        self._spi.readinto(buffer)
        self._chip_select(1)
        return buffer[0] << 16 | buffer[1] << 8 | buffer[2]

    def _write_register(self, register: int, value: int) -> None:
        struct.pack_into(">I", self._write_buffer, 0, register << 25 | value)
        self._chip_select(0)
        self._spi.write(self._write_buffer)
        self._chip_select(1)

    def _configure_chip(self) -> None:
        self._write_register(_SW_RST, 0)
        self._write_register(_CNFG_GEN, _CNFG_GEN_VALUE)
        self._write_register(_CNFG_EMUX, 0)  # connects the inputs
        self._write_register(_CNFG_ECG, _CNFG_ECG_VALUE)
        self._write_register(_SYNCH, 0)

    def _poll_fifo(self, _: Timer) -> None:
        lead_off = self._read_register(_STATUS, self._word) & _STATUS_LEAD_OFF
        self._read_register(_FIFO_BURST, self._burst)
        count = _unpack_burst(self._burst, self.ring, self.sample_count, lead_off)  # type: ignore[arg-type]
        elapsed_ms = time.ticks_diff(time.ticks_ms(), self._last_sample_ms)
        if count > 0:
            self.sample_count += count
            self._last_sample_ms, self._is_absent = time.ticks_ms(), False
        elif count < 0 or elapsed_ms > _SAMPLE_TIMEOUT_MS:
            # An overflow needs only a FIFO reset. Otherwise the chip has lost its configuration.
            if count < 0 and self._read_register(_INFO, self._word) >> 20 == 0b0101:
                self._write_register(_FIFO_RST, 0)
            else:
                self._is_absent = True
                self._configure_chip()
            self.insert_gap(elapsed_ms // 4)
            self._last_sample_ms = time.ticks_add(self._last_sample_ms, elapsed_ms // 4 * 4)

    def get_flags(self) -> int:
        return self._is_absent * NO_FRONT_END

    def stop(self) -> None:
        super().stop()
        self._write_register(_SW_RST, 0)  # powers the channel and the lead-off current down
