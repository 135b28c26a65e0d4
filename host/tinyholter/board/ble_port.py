"""Find and open a board over Bluetooth LE."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from bleak import BleakClient, BleakScanner
from bleak.exc import BleakError

from holter_device.protocol.messages import BLE_RX_UUID, BLE_SERVICE_UUID, BLE_TX_UUID
from tinyholter.errors import HolterError

_SCAN_DURATION_S, _READ_INTERVAL_S, _TIMEOUT_S = 5, 0.02, 30
_MAX_WRITE_SIZE = 20  # bytes, at the minimum ATT MTU of 23
_PAIRING_ADVICE = "to pair with this computer, hold the board's button for 3 s and try again"


def find_board_address() -> str:
    """Scan for 5 s, and return the address of the only board that is advertising."""
    try:
        boards = asyncio.run(
            BleakScanner.discover(_SCAN_DURATION_S, service_uuids=[BLE_SERVICE_UUID])
        )
    except (BleakError, OSError) as error:
        raise HolterError(f"Bluetooth is not available here: {error}") from error
    if not boards:
        raise HolterError(
            "no board is advertising; check that it is on, in range and not connected"
        )
    if len(boards) > 1:
        addresses = ", ".join(f"{board.address} ({board.name})" for board in boards)
        raise HolterError(f"several boards are in range; specify one or more of {addresses}")
    return boards[0].address


class BlePort:
    """Raises OSError when the link is lost. `options` are passed to BleakClient."""

    def __init__(self, address: str, **options: Any) -> None:  # noqa: ANN401
        self._runner = asyncio.Runner()
        self._rx_buffer = bytearray()
        self._has_received = False
        self._client: BleakClient | None = None
        try:
            self._run_with_timeout(self._connect(address, options))
        except OSError as error:
            self.close()
            raise HolterError(f"cannot connect to {address}: {error}") from error

    def _create_link_error(self, reason: str) -> ConnectionError:
        """A board refuses a pairing by disconnecting, possibly after `connect` has returned."""
        return ConnectionError(reason if self._has_received else f"{reason}; {_PAIRING_ADVICE}")

    def _run_with_timeout[Result](self, coroutine: Coroutine[None, None, Result]) -> Result:
        try:
            return self._runner.run(asyncio.wait_for(coroutine, _TIMEOUT_S))
        except (BleakError, EOFError, OSError) as error:
            raise self._create_link_error(str(error) or "timeout") from error

    async def _connect(self, address: str, options: dict[str, Any]) -> None:
        self._client = BleakClient(address, pair=True, **options)
        await self._client.connect()
        await self._client.start_notify(BLE_TX_UUID, lambda _, data: self._rx_buffer.extend(data))

    def read(self) -> bytes:
        self._run_with_timeout(asyncio.sleep(_READ_INTERVAL_S))
        data = bytes(self._rx_buffer)
        self._rx_buffer.clear()
        if not data and not (self._client and self._client.is_connected):
            raise self._create_link_error("disconnected")
        self._has_received |= bool(data)
        return data

    def write(self, data: bytes) -> None:
        assert self._client
        for offset in range(0, len(data), _MAX_WRITE_SIZE):
            chunk = data[offset : offset + _MAX_WRITE_SIZE]
            self._run_with_timeout(self._client.write_gatt_char(BLE_RX_UUID, chunk, False))

    def close(self) -> None:
        with suppress(OSError), self._runner:
            if self._client:
                self._run_with_timeout(self._client.disconnect())
