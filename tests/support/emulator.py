"""An ESP32-C3 on Espressif's QEMU, behind one pty that persists across resets and power cuts.

A fixture is `yield from run_emulator(tmp_path)`. Three environment variables locate the files:
HOLTER_QEMU (qemu-system-riscv32), HOLTER_QEMU_ROM_DIRECTORY and HOLTER_QEMU_IMAGE (MicroPython).
"""

import os
import select
import subprocess
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

_VARIABLES = ("HOLTER_QEMU", "HOLTER_QEMU_ROM_DIRECTORY", "HOLTER_QEMU_IMAGE")
_SLIP_END = 0xC0
_ESPTOOL_SYNC = b"\xc0\x00\x08\x24\x00\x00\x00\x00\x00\x07\x07\x12\x20"
_DOWNLOAD_STRAP = ("-global", "driver=esp32c3.gpio,property=strap_mode,value=0x02")
_POLL_INTERVAL_S = 0.02
_MAX_PENDING_BYTES = 1 << 16  # of output that the host has not read; older bytes are dropped


def run_emulator(directory, **options):
    """Yield a powered Emulator, or skip the test if a file is missing."""
    for variable in _VARIABLES:
        if not os.path.exists(os.environ.get(variable, "")):
            pytest.skip(f"{variable} is unset or names no file")
    with closing(Emulator(directory, **options)) as emulator:
        emulator.power_on()
        yield emulator


class Emulator:
    """Relays bytes between the pty at `port` and UART0, and acts as the reset circuit.

    A pty has no DTR or RTS. So esptool's SYNC command restarts QEMU in download mode, and the
    first byte outside a SLIP frame restarts it in normal mode. `uart_log` has all UART output.
    With `preinstalled`, the flash starts with the MicroPython image instead of blank.
    """

    def __init__(self, directory, flash_mib=4, preinstalled=False):
        import tty  # not on Windows, where these tests skip

        self._qemu, self._rom_directory, self.image = (
            Path(os.environ[variable]).absolute() for variable in _VARIABLES
        )
        self.flash_file = directory / "flash.bin"
        contents = self.image.read_bytes() if preinstalled else b""
        self.flash_file.write_bytes(contents.ljust(flash_mib << 20, b"\xff"))
        self._stderr_file = directory / "qemu.log"
        self.uart_log = bytearray()
        self._master_fd, self._slave_fd = os.openpty()
        tty.setraw(self._slave_fd)
        os.set_blocking(self._master_fd, False)
        self.port = os.ttyname(self._slave_fd)
        self._process = self._thread = None
        self._stop_event = threading.Event()

    def power_on(self, fast_forward=False):
        """Boot from flash. `fast_forward` skips idle time, so the board's timeouts expire early."""
        assert not self._thread, "the emulator is already powered"
        self._fast_forward = fast_forward
        self._start_qemu(download_mode=False)
        self._stop_event.clear()
        self._thread = threading.Thread(target=self._relay_bytes, daemon=True)
        self._thread.start()

    def cut_power(self):
        """Kill QEMU. `flash_file` keeps the writes that had completed."""
        if self._thread:
            self._stop_event.set()
            self._thread.join()
            self._thread = None
            self._kill_qemu()

    def close(self):
        self.cut_power()
        os.close(self._master_fd)
        os.close(self._slave_fd)

    def _start_qemu(self, download_mode):
        self._kill_qemu()
        self._download_mode, self._in_slip_frame = download_mode, False
        self._to_board, self._to_host = bytearray(), bytearray()
        # 2**3 ns an instruction: a microsecond of ticks_us is 125 instructions.
        icount = "3,sleep=off" if self._fast_forward else "3"
        if download_mode:
            # esptool's stub polls the UART. Slower instructions make it wait with fewer of them,
            # which keeps a 16 KiB block within esptool's 3 s timeout on a loaded host.
            icount = "10"
        command = [
            *(self._qemu, "-machine", "esp32c3", "-L", self._rom_directory, "-icount", icount),
            *("-nic", "none", "-display", "none", "-monitor", "none", "-serial", "stdio"),
            *("-drive", f"file={self.flash_file},if=mtd,format=raw"),
            *(_DOWNLOAD_STRAP if download_mode else ()),
        ]
        with self._stderr_file.open("ab") as stderr:
            self._process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr
            )
        os.set_blocking(self._process.stdin.fileno(), False)

    def _kill_qemu(self):
        if self._process:
            with self._process:
                self._process.kill()
            self._process = None

    def _is_outside_slip_frame(self, data):
        for byte in data:
            if byte == _SLIP_END:
                self._in_slip_frame = not self._in_slip_frame
            elif not self._in_slip_frame:
                return True
        return False

    def _handle_host_input(self, data):
        if self._download_mode and self._is_outside_slip_frame(data):
            self._start_qemu(download_mode=False)  # input during a reset is lost
        elif not self._download_mode and _ESPTOOL_SYNC in data:
            self._start_qemu(download_mode=True)  # esptool repeats SYNC
        else:
            self._to_board += data

    def _relay_bytes(self):
        with suppress(BlockingIOError):
            while os.read(self._master_fd, 1 << 16):
                pass  # discard what the host sent while the power was off
        while not self._stop_event.is_set():
            uart_rx, uart_tx = self._process.stdin.fileno(), self._process.stdout.fileno()
            buffers = {uart_rx: self._to_board, self._master_fd: self._to_host}
            pending = [fd for fd, buffer in buffers.items() if buffer]
            readable, writable, _ = select.select(
                [self._master_fd, uart_tx], pending, [], _POLL_INTERVAL_S
            )
            if uart_tx in readable:
                data = os.read(uart_tx, 1 << 16)
                assert data, f"QEMU exited: {self._stderr_file.read_text()}"
                self.uart_log += data
                self._to_host += data
                del self._to_host[:-_MAX_PENDING_BYTES]
            for fd in writable:
                with suppress(BlockingIOError):
                    del buffers[fd][: os.write(fd, buffers[fd])]
            if self._master_fd in readable:
                self._handle_host_input(os.read(self._master_fd, 1 << 16))
