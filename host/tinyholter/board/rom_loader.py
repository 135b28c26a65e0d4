"""The chip's ROM loader, through esptool."""

import io
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress

lazy from esptool import FatalError, cmds  # type: ignore[import-untyped]
lazy from esptool.loader import ESPLoader  # type: ignore[import-untyped]

from tinyholter.board import serial_port
from tinyholter.board.serial_port import PORT_ERRORS, PortLocator
from tinyholter.errors import HolterError

_ENUMERATION_TIMEOUT_S = 15
_POLL_INTERVAL_S = 0.1
_READ_TIMEOUT_S = 3  # for what esptool reads outside a command, such as the start of its stub


@contextmanager
def _capture_esptool(port: str) -> Iterator[None]:
    """Discard esptool's console output, and convert its errors to HolterError."""
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    except (FatalError, StopIteration, *PORT_ERRORS) as error:  # StopIteration: no response
        reason = str(error).partition("\n")[0].partition(". ")[0] or "the chip stopped responding"
        raise HolterError(
            f"esptool failed on {port}: {reason.rstrip('.')}. "
            "Hold the board's BOOT button while you plug it in, and try again"
        ) from error


def _detect_chip(locator: PortLocator) -> ESPLoader:
    """An ESP32-S3 that runs MicroPython re-enumerates when esptool requests download mode."""
    deadline = time.monotonic() + _ENUMERATION_TIMEOUT_S
    while True:
        try:
            with ExitStack() as on_failure:
                connection = serial_port.open_serial(locator.resolve_name(), _READ_TIMEOUT_S)
                on_failure.callback(connection.close)
                loader = cmds.detect_chip(connection)
                on_failure.pop_all()
                return loader
        except (HolterError, *PORT_ERRORS):
            if time.monotonic() > deadline:
                raise
            time.sleep(_POLL_INTERVAL_S)


class RomLoader:
    """A context manager that holds the chip in download mode, and boots it from flash on exit."""

    def __init__(self, locator: PortLocator) -> None:
        self._locator = locator
        with _capture_esptool(locator.name):
            self._loader = _detect_chip(locator)
            self._is_native_usb = self._loader.uses_usb_jtag_serial() or self._loader.uses_usb_otg()
        self.chip: str = self._loader.CHIP_NAME

    def __enter__(self) -> RomLoader:
        return self

    def __exit__(self, *_: object) -> None:
        # On native USB, RTS resets only the core, which does not sample the BOOT pin again: a
        # chip that was started with BOOT held would stay in download mode.
        reset_mode = "watchdog-reset" if self._is_native_usb else "hard-reset"
        # The port can disappear before the reset is acknowledged.
        with self._loader as loader, suppress(HolterError), _capture_esptool(self._locator.name):
            if self.chip == "ESP32-S3":
                # MicroPython sets this flag to enter the ROM; esptool clears it only for RTS.
                flag = loader.RTC_CNTL_FORCE_DOWNLOAD_BOOT_MASK
                loader.write_reg(loader.RTC_CNTL_OPTION1_REG, 0, flag)
            cmds.reset_chip(loader, reset_mode)

    def write_image(self, image: bytes) -> None:
        """Erase the whole flash, then write and verify `image`."""
        with _capture_esptool(self._locator.name):
            loader = self._loader = cmds.run_stub(self._loader)
            cmds.attach_flash(loader)
            cmds.write_flash(loader, [(loader.BOOTLOADER_FLASH_OFFSET, image)], erase_all=True)
