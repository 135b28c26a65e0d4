"""mpremote's serial transport, extended with command timeouts and reset detection."""

import io
import re
import time
from collections.abc import Callable
from contextlib import redirect_stdout

from mpremote.transport import TransportError
from mpremote.transport_serial import SerialTransport

from tinyholter.board import serial_port
from tinyholter.errors import HolterError

COMMAND_TIMEOUT_S = 30
_READ_TIMEOUT_S = 2
_SOFT_RESET_TIMEOUT_S = 10
# The start of a line from ESP-IDF's panic handler, the ROM or MicroPython's start-up
_RESET_LINE = re.compile(
    rb"Guru Meditation|abort\(\) was called|assert failed:|\*\*\*ERROR\*\*\*|rst:0x|Type \"help"
)

type DataConsumer = Callable[[bytes], object]


class CommandAbortedError(HolterError):
    """A command did not complete, and the board has left the raw REPL. See `Repl.recover`."""


class BoardResetError(CommandAbortedError):
    """The board panicked or rebooted, or its port disappeared."""


class CommandTimeoutError(CommandAbortedError):
    """The command was still running at its timeout."""


class ReplTransport(SerialTransport):
    """Every command, including those of mpremote's `fs_*` methods, passes through `exec_raw`."""

    def __init__(self, port: str) -> None:
        # The base constructor would open the port itself, and discard the cause of a failure.
        self.serial = serial_port.open_serial(port, _READ_TIMEOUT_S)
        self.device_name = port
        self.use_raw_paste = True
        self.in_raw_repl = self.mounted = self.is_pty = False
        self._deadline: float | None = None  # set while a command runs

    def close(self) -> None:
        self.in_raw_repl = False
        serial_port.close_serial(self.serial)

    def soft_reset(self) -> None:
        with redirect_stdout(io.StringIO()):  # mpremote prints unexpected input
            self.enter_raw_repl(timeout_overall=_SOFT_RESET_TIMEOUT_S)

    def exec_raw(
        self,
        command: str,
        timeout: float = COMMAND_TIMEOUT_S,
        data_consumer: DataConsumer | None = None,
    ) -> tuple[bytes, bytes]:
        """Return the command's output and traceback. `timeout` limits the whole command."""
        self._deadline = time.monotonic() + timeout
        try:
            return super().exec_raw(command, timeout, data_consumer)
        except TimeoutError as error:
            self.in_raw_repl = False
            raise CommandTimeoutError(
                f"the board on {self.device_name} stopped answering: timeout after {timeout} s"
            ) from error
        except (TransportError, *serial_port.PORT_ERRORS) as error:
            self.in_raw_repl = False
            raise BoardResetError(
                f"the board on {self.device_name} was reset or disconnected: {error}"
            ) from error
        finally:
            self._deadline = None

    def read_until(
        self,
        min_num_bytes: int,
        ending: bytes,
        timeout: float = 10,
        data_consumer: DataConsumer | None = None,
        timeout_overall: float | None = None,
    ) -> bytes:
        """During a command, raise at its deadline or at the first line that shows a reset."""
        if self._deadline is None:
            return super().read_until(
                min_num_bytes, ending, timeout, data_consumer, timeout_overall
            )
        data, line_start = bytearray(), 0
        while not data.endswith(ending):
            if time.monotonic() > self._deadline:
                raise TimeoutError
            data += (byte := self.serial.read(1))
            if byte == b"\n":
                if _RESET_LINE.match(data, line_start):
                    raise TransportError(data[line_start:].decode(errors="replace").strip())
                line_start = len(data)
        if data_consumer:
            data_consumer(bytes(data))
        return bytes(data)
