"""A stand-in for an ESP32-S3 on its native USB port, and for the esptool calls that act on it.

Each enumeration is a new pty. From the sources: the port disappears at a reset; the ROM is
303a:1001 and MicroPython 303a:4001, with differently formatted serial numbers; esptool's DTR/RTS
sequence makes MicroPython reboot into the ROM; after a manual BOOT only a watchdog reset leaves
download mode. The raw REPL executes commands in CPython.
"""

import errno
import os
import select
import threading
from contextlib import AbstractContextManager
from functools import partial
from io import StringIO
from types import SimpleNamespace

from serial import SerialException

ROM_PID, MICROPYTHON_PID = 0x1001, 0x4001
_SERIAL_NUMBERS = {ROM_PID: "34:85:18:0A:0B:0C", MICROPYTHON_PID: "3485180a0b0c0000"}
_RAW_PROMPT = b"raw REPL; CTRL-B to exit\r\n>"


class CommandExitError(Exception):
    """Ends a command without a response."""


class UsbBoard(AbstractContextManager):
    CHIP_NAME, BOOTLOADER_FLASH_OFFSET = "ESP32-S3", 0
    RTC_CNTL_OPTION1_REG, RTC_CNTL_FORCE_DOWNLOAD_BOOT_MASK = 0x6000812C, 1

    def __init__(self, installed, manual_boot=False, enumeration_s=0.3):
        self.installed, self.manual_boot, self.enumeration_s = installed, manual_boot, enumeration_s
        self.version, self.directories = (1, 29, 0), {}
        self.written_images, self.reset_count, self.interrupt_count = [], 0, 0
        self.is_recording = self._force_download = False
        self.port_info = self._master_fd = self._timer = self._connection = None
        self._slave_fds = []  # kept open, so that no name is reused
        self._lock, self._stop_event = threading.RLock(), threading.Event()
        self._enumerate(MICROPYTHON_PID if installed and not manual_boot else ROM_PID)
        self._thread = threading.Thread(target=self._serve_repl, daemon=True)
        self._thread.start()

    def close(self):
        self._stop_event.set()
        self._thread.join()
        self.unplug()
        for fd in self._slave_fds:
            os.close(fd)

    def list_ports(self):
        return [self.port_info] if self.port_info else []

    def unplug(self):
        with self._lock:
            if self._timer:
                self._timer.cancel()
            if self.port_info:
                self.port_info = None
                os.close(self._master_fd)

    def reset(self, download_mode=False):
        self.unplug()
        self.reset_count += 1
        pid = ROM_PID if download_mode or not self.installed else MICROPYTHON_PID
        self._timer = threading.Timer(self.enumeration_s, self._enumerate, [pid])
        self._timer.start()

    def _enumerate(self, pid):
        import tty  # not on Windows, where these tests skip

        with self._lock:
            self._master_fd, slave_fd = os.openpty()
            tty.setraw(slave_fd)
            self._slave_fds.append(slave_fd)
            self._command = b""
            self.port_info = SimpleNamespace(
                device=os.ttyname(slave_fd),
                vid=0x303A,
                pid=pid,
                serial_number=_SERIAL_NUMBERS[pid],
                location="1-2:1.0",
            )

    def _serve_repl(self):
        while not self._stop_event.wait(0.002):
            with self._lock:
                while self.port_info and select.select([self._master_fd], [], [], 0)[0]:
                    byte = os.read(self._master_fd, 1)
                    if self.port_info.pid == MICROPYTHON_PID:
                        self._handle_byte(byte)

    def _handle_byte(self, byte):
        self.interrupt_count += byte == b"\3"
        if self.is_recording:
            return
        command, self._command = self._command, b""
        if byte == b"\1":
            self.write(b"R\0" if command == b"\5A" else _RAW_PROMPT)  # no raw-paste mode
        elif byte == b"\4":
            self.write(b"OK")
            if command:
                self._execute(command)
            else:
                self.write(b"\r\nMPY: soft reboot\r\n" + _RAW_PROMPT)
        elif byte != b"\3":
            self._command = command + byte

    def write(self, data):
        os.write(self._master_fd, data)

    def _execute(self, command):
        def reset():
            self.reset()
            raise CommandExitError

        def hang(log=b""):
            self.write(log)
            raise CommandExitError

        def stat(path):
            if path not in self.directories:
                raise FileNotFoundError
            return (0x4000, *[0] * 9)

        modules = {
            "machine": SimpleNamespace(reset=reset),
            "os": SimpleNamespace(
                uname=lambda: SimpleNamespace(machine="Generic ESP32S3 module with ESP32-S3"),
                stat=stat,
                ilistdir=lambda path: [(name, 0x8000, 0, 1) for name in self.directories[path]],
            ),
            "sys": SimpleNamespace(
                implementation=SimpleNamespace(version=self.version, _mpy=11014)
            ),
        }
        output, traceback = StringIO(), b""
        builtins = {"repr": repr, "getattr": getattr, "tuple": tuple, "hang": hang, **modules}
        builtins["print"] = partial(print, file=output)
        builtins["__import__"] = lambda name, *_: modules[name]
        try:
            exec(command, {"__builtins__": builtins})
        except CommandExitError:
            return
        except FileNotFoundError:
            traceback = b"OSError: [Errno %d] ENOENT\r\n" % errno.ENOENT
        self.write(output.getvalue().encode() + b"\4" + traceback + b"\4>")

    # The functions of esptool.cmds, and the ESPLoader that they return

    def detect_chip(self, connection):
        assert connection.port == self.port_info.device
        if self.port_info.pid == MICROPYTHON_PID:
            self._force_download = True
            self.reset(download_mode=True)
            raise SerialException("device disconnected")
        self._connection = connection
        return self

    def __exit__(self, *_):
        self._connection.close()

    def uses_usb_jtag_serial(self):
        return True

    def write_reg(self, address, value, mask):
        assert (address, mask) == (0x6000812C, 1)
        self._force_download = bool(value)

    def run_stub(self, loader):
        return loader

    def attach_flash(self, loader):
        pass

    def write_flash(self, loader, address_data, erase_all):
        assert erase_all
        self.written_images += address_data
        self.installed, self.version, self.directories = True, (1, 29, 0), {}

    def reset_chip(self, loader, reset_mode):
        self.manual_boot &= reset_mode != "watchdog-reset"
        self.reset(download_mode=self.manual_boot or self._force_download)
