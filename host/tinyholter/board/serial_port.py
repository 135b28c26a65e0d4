"""Find and open a board's serial port, and find it again after USB re-enumeration."""

import errno
import os
import sys
from collections.abc import Callable
from contextlib import suppress

import serial
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from tinyholter.errors import HolterError

# What pyserial raises on a port that has disappeared
if sys.platform == "win32":
    PORT_ERRORS = (OSError,)
else:
    import termios

    PORT_ERRORS = (OSError, termios.error)

BAUD_RATE = 115_200
_READ_TIMEOUT_S = 0.02  # the bytes of one read share one database commit
_WRITE_TIMEOUT_S = 5
_VID_ESPRESSIF, _VID_SILICON_LABS, _VID_WCH, _VID_FTDI = 0x303A, 0x10C4, 0x1A86, 0x0403
_BOARD_VIDS = (_VID_ESPRESSIF, _VID_SILICON_LABS, _VID_WCH, _VID_FTDI)
_MAC_HEX_DIGITS = 12
_MIN_UNIQUE_SERIAL_LENGTH = 8  # every CP2102 reports "0001", and a CH340 has no serial number
_BUSY_MESSAGE = "is busy; close the program that has it open"
_MESSAGE_BY_ERRNO = {
    errno.ENOENT: "does not exist; is the board plugged in?",
    errno.EAGAIN: _BUSY_MESSAGE,
    errno.EBUSY: _BUSY_MESSAGE,
    errno.EACCES: "may not be opened by this user, or is busy",
}


def find_board_port() -> str:
    """Return the only port with a board's USB vendor id. No port is opened."""
    names = sorted(port.device for port in list_ports.comports() if port.vid in _BOARD_VIDS)
    if not names:
        raise HolterError("no board is plugged in; check the cable, or name the port")
    if len(names) > 1:
        raise HolterError(f"several ports could be a board; name one of {', '.join(names)}")
    return names[0]


def _get_port_info(name: str) -> ListPortInfo | None:
    names = (name.casefold(), os.path.realpath(name).casefold())
    return next((port for port in list_ports.comports() if port.device.casefold() in names), None)


def _get_unique_id(port: ListPortInfo) -> str | None:
    serial_number = (port.serial_number or "").lower()
    if port.vid == _VID_ESPRESSIF:
        # The ROM reports the MAC address with colons; MicroPython without, plus two bytes.
        serial_number = serial_number.replace(":", "")[:_MAC_HEX_DIGITS]
    return serial_number if len(serial_number) >= _MIN_UNIQUE_SERIAL_LENGTH else None


def _is_same_device(original: ListPortInfo, candidate: ListPortInfo) -> bool:
    """The product id is not compared: an ESP32-S3 has 0x1001 in the ROM, 0x4001 in MicroPython."""
    if original.vid != candidate.vid:
        return False
    original_id, candidate_id = _get_unique_id(original), _get_unique_id(candidate)
    if original_id and candidate_id:
        return original_id == candidate_id
    if original.location and candidate.location:  # "<hub path>:<configuration>.<interface>"
        return original.location.partition(":")[0] == candidate.location.partition(":")[0]
    return original.device == candidate.device


class PortLocator:
    """Tracks the USB device that is on port `name` now. A port that is not USB keeps its name."""

    def __init__(self, name: str) -> None:
        self.name = name
        port = _get_port_info(name)
        self._original = port if port and port.vid is not None else None

    def resolve_name(self) -> str:
        """Update and return `name`. Raises HolterError while the device is disconnected."""
        if original := self._original:
            matches = [port for port in list_ports.comports() if _is_same_device(original, port)]
            if len(matches) > 1:  # a multi-port bridge, or duplicate serial numbers
                matches = [port for port in matches if port.location == original.location]
            if len(matches) != 1:
                raise HolterError(f"the USB device that was on {self.name} is disconnected")
            self.name = matches[0].device
        return self.name


def open_serial(name: str, read_timeout_s: float = _READ_TIMEOUT_S) -> serial.Serial:
    """Open port `name` exclusively, without resetting the board."""
    connection = serial.Serial(
        None, BAUD_RATE, timeout=read_timeout_s, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
    )
    connection.port = name
    # A board resets while RTS is asserted and DTR is not. Windows's CP210x driver sets them
    # sequentially, so there they start deasserted and DTR is asserted first.
    port = _get_port_info(name) if os.name == "nt" else None
    is_sequential = port is not None and port.vid == _VID_SILICON_LABS
    try:
        connection.dtr = connection.rts = not is_sequential
        connection.open()
        if is_sequential:
            connection.dtr = connection.rts = True
    except (*PORT_ERRORS, ValueError) as error:
        default = f"cannot be opened as a serial port: {error}"  # Windows sets no errno
        message = _MESSAGE_BY_ERRNO.get(getattr(error, "errno", None) or 0, default)
        raise HolterError(f"the port {name} {message}") from error
    return connection


def close_serial(connection: serial.Serial) -> None:
    """Close `connection` without resetting the board: RTS is deasserted before DTR."""
    with suppress(OSError):  # a virtual or disconnected port has no RTS line
        connection.rts = False
    connection.close()


class SerialPort:
    """A collection's link. Raises OSError when the connection is lost."""

    def __init__(self, name: str) -> None:
        self._connection = open_serial(name)

    def read(self) -> bytes:
        return self._connection.read(1 << 16)

    def write(self, data: bytes) -> None:
        self._connection.write(data)

    def close(self) -> None:
        close_serial(self._connection)


def create_connector() -> Callable[[str], SerialPort]:
    """Return a function that, for each name, always opens the device that it opened first."""
    locators: dict[str, PortLocator] = {}

    def open_port(name: str) -> SerialPort:
        locator = locators.get(name) or PortLocator(name)
        port = SerialPort(locator.resolve_name())
        locators[name] = locator
        return port

    return open_port
