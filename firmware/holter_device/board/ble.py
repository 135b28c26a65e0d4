"""Bluetooth LE peripheral: the journal's frames and the Heart Rate service, for a bonded central.

NimBLE notifies any central, whatever a characteristic's flags say, so each notification and write
is checked against `_is_authorized`. The stubs give handles the wrong type.
"""

import json
import os
import time

import bluetooth
from micropython import const

from ..core import TYPE_CHECKING
from ..protocol.messages import BLE_RX_UUID, BLE_SERVICE_UUID, BLE_TX_UUID

if TYPE_CHECKING:
    from collections.abc import Callable

_IRQ_CENTRAL_CONNECT = const(1)
_IRQ_CENTRAL_DISCONNECT = const(2)
_IRQ_GATTS_WRITE = const(3)
_IRQ_MTU_EXCHANGED = const(21)
_IRQ_ENCRYPTION_UPDATE = const(28)
_IRQ_GET_SECRET = const(29)
_IRQ_SET_SECRET = const(30)

_FLAG_WRITE_NO_RESPONSE = const(0x0004)
_FLAG_WRITE = const(0x0008)
_FLAG_NOTIFY = const(0x0010)
_FLAG_WRITE_ENCRYPTED = const(0x1000)
_RX_FLAGS = const(_FLAG_WRITE_NO_RESPONSE | _FLAG_WRITE | _FLAG_WRITE_ENCRYPTED)
_IO_CAPABILITY_NO_INPUT_OUTPUT = const(3)
_ADDR_TYPE_CONNECT_FAILED = const(0xFF)
_ENOTCONN = const(-128)  # ESP-IDF's 128, stored in the bindings' int8_t table

# A bond is two secrets, keyed by the peer's address: OUR_SEC (type 1), then PEER_SEC.
_BLE_STORE_OBJ_TYPE_PEER_SEC = const(2)
_SECRET_TYPE_OUR_IRK = const(10)
_MAX_SECRET_COUNT = const(7)  # three bonds and the board's identity resolving key

_SENSOR_CONTACT_DETECTED = const(2)
_SENSOR_CONTACT_SUPPORTED = const(4)

_PAIRING_TIMEOUT_MS = const(60_000)
_SECURITY_REQUEST_DELAY_MS = const(3000)
_ENCRYPTION_TIMEOUT_MS = const(30_000)


def _call_stack(method: "Callable", *args: object, **kwargs: object) -> object:
    """Return the result of `method`, or its errno, which can be any negated NimBLE or HCI status.

    NimBLE's task holds the host mutex while it waits for the GIL to get or set a secret, and
    `method` waits for that mutex with the GIL held. Releasing the GIL first lets the task finish.
    """
    time.sleep_ms(0)
    try:
        return method(*args, **kwargs)
    except OSError as error:
        return error.errno


class BlePeripheral:
    def __init__(self, name: str) -> None:
        self._secrets: list = []  # (type, key, value), oldest first
        try:
            with open("bonds.json") as file:
                self._secrets = [
                    (sec_type, bytes.fromhex(key), bytes.fromhex(value))
                    for sec_type, key, value in json.load(file)
                ]
        except (OSError, TypeError, ValueError):
            pass  # the file is absent or corrupt: start without bonds
        self._is_dirty = self.is_pairing = False
        self._pairing_start_ms = self._connect_ms = time.ticks_ms()
        self._reset_connection()
        ble = self._ble = bluetooth.BLE()
        ble.irq(self._handle_irq)
        ble.config(bond=True, le_secure=True, mitm=False, io=_IO_CAPABILITY_NO_INPUT_OUTPUT)
        ble.active(True)
        ble.config(gap_name=name, mtu=185)
        uuid = bluetooth.UUID
        journal = ((uuid(BLE_TX_UUID), _FLAG_NOTIFY), (uuid(BLE_RX_UUID), _RX_FLAGS))
        services = (
            (uuid(BLE_SERVICE_UUID), journal),
            (uuid(0x180D), ((uuid(0x2A37), _FLAG_NOTIFY),)),
        )
        handles = ble.gatts_register_services(services)
        (self._tx_handle, self._rx_handle), (self._heart_rate_handle,) = handles
        ble.gatts_set_buffer(self._rx_handle, 128, True)
        # AD structures: flags, the 16-bit and the 128-bit service UUID; then the complete name.
        self._adv_data = b"\2\1\6\3\3\x0d\x18\x11\7" + bytes(uuid(BLE_SERVICE_UUID))  # type: ignore[call-overload]
        self._resp_data = bytes([len(name) + 1, 9]) + name.encode()

    def _reset_connection(self) -> None:
        self._conn_handle: int | None = None
        self._is_authorized = self._is_rejected = self._is_security_requested = False
        self._is_advertising = self._is_save_deferred = False
        self._mtu = 23
        self._rx_buffer = b""

    def _get_secret(self, sec_type: int, index: int, key: "memoryview | None") -> "bytes | None":
        # On a repeat pairing, NimBLE retries the delete for as long as it can read the bond.
        if self._is_rejected:
            return None
        for secret in self._secrets:
            if secret[0] == sec_type and (key is None or secret[1] == key):
                if not index:
                    return secret[2]
                index -= 1
        return None

    def _set_secret(self, sec_type: int, key: memoryview, value: "memoryview | None") -> bool:
        """Store `value`, or delete `key` if it is None. NimBLE repeats a delete until it fails."""
        if sec_type != _SECRET_TYPE_OUR_IRK and not self.is_pairing:
            self._is_rejected, self._is_authorized = True, False
            return False
        secrets = [secret for secret in self._secrets if secret[0] != sec_type or secret[1] != key]
        if value:
            secrets.append((sec_type, bytes(key), bytes(value)))
            if len(secrets) > _MAX_SECRET_COUNT:
                secrets.pop(1 if secrets[0][0] == _SECRET_TYPE_OUR_IRK else 0)
            if sec_type == _BLE_STORE_OBJ_TYPE_PEER_SEC:
                self.is_pairing = False
        elif len(secrets) == len(self._secrets):
            return False
        self._secrets, self._is_dirty = secrets, True
        return True

    def _handle_irq(self, event: int, data: tuple) -> object:
        """Update the state, without I/O: this runs on NimBLE's task, between any two branches."""
        try:
            if event == _IRQ_CENTRAL_CONNECT:
                # ESP-IDF delays this event, so MTU and encryption events can precede it.
                self._conn_handle, self._connect_ms = data[0], time.ticks_ms()
            elif event == _IRQ_CENTRAL_DISCONNECT:
                self._reset_connection()
                if data[1] == _ADDR_TYPE_CONNECT_FAILED:
                    # The link can still be up, and must close before a second one can open.
                    self._conn_handle, self._is_rejected = data[0], True
            elif event == _IRQ_MTU_EXCHANGED:
                self._mtu = data[1]
            elif event == _IRQ_ENCRYPTION_UPDATE:
                # data[3], "bonded", is also set when `_set_secret` has rejected the keys.
                self._is_authorized = data[1] and data[3] and not self._is_rejected
            elif event == _IRQ_GATTS_WRITE:
                value = self._ble.gatts_read(self._rx_handle)
                if self._is_authorized and len(self._rx_buffer) < 256:
                    self._rx_buffer += value
            elif event == _IRQ_GET_SECRET:
                return self._get_secret(*data)
            elif event == _IRQ_SET_SECRET:
                return self._set_secret(*data)
        except MemoryError:  # MicroPython unregisters a handler that raises
            self._is_rejected, self._is_authorized = True, False
        return None

    def allow_pairing(self) -> None:
        """Accept one new bond within `_PAIRING_TIMEOUT_MS`."""
        self.is_pairing, self._pairing_start_ms = True, time.ticks_ms()

    def read(self, wait_ms: int) -> bytes:
        """Do the I/O that the IRQ handler defers, and return the received bytes. Never waits."""
        ble, now = self._ble, time.ticks_ms()
        if self.is_pairing and time.ticks_diff(now, self._pairing_start_ms) > _PAIRING_TIMEOUT_MS:
            self.is_pairing = False
        if self._is_dirty and not self._is_save_deferred:
            self._is_dirty = False
            try:
                with open("bonds.new", "w") as file:
                    json.dump([(s[0], s[1].hex(), s[2].hex()) for s in self._secrets], file)
                os.rename("bonds.new", "bonds.json")
            except OSError:  # retry after the next connection, whose collection frees flash
                self._is_dirty = self._is_save_deferred = True
        conn_handle = self._conn_handle
        if conn_handle is None:
            if not self._is_advertising:
                self._is_advertising = True
                if _call_stack(
                    ble.gap_advertise, 500_000, self._adv_data, resp_data=self._resp_data
                ):
                    self._is_advertising = False
        elif not self._is_authorized:
            elapsed_ms = time.ticks_diff(now, self._connect_ms)
            if self._is_rejected or elapsed_ms > _ENCRYPTION_TIMEOUT_MS:
                if _call_stack(ble.gap_disconnect, conn_handle) in (False, _ENOTCONN):
                    self._reset_connection()
            elif elapsed_ms > _SECURITY_REQUEST_DELAY_MS and not self._is_security_requested:
                self._is_security_requested = True
                _call_stack(ble.gap_pair, conn_handle)
        data, self._rx_buffer = self._rx_buffer, b""
        return data

    def _notify(self, value_handle: object, data: bytes) -> bool:
        conn_handle = self._conn_handle
        if conn_handle is None or not self._is_authorized:
            return False
        return not _call_stack(self._ble.gatts_notify, conn_handle, value_handle, data)

    def send(self, data: bytes) -> int:
        """Return the number of bytes of `data` that the stack accepted."""
        size, offset = self._mtu - 3, 0
        while offset < len(data) and self._notify(self._tx_handle, data[offset : offset + size]):
            offset += size
        return min(offset, len(data))

    def notify_heart_rate(self, bpm: int, has_contact: bool) -> None:
        """Notify a Heart Rate Measurement. Asystole is `bpm` 0 with `has_contact` true."""
        flags = _SENSOR_CONTACT_SUPPORTED | (_SENSOR_CONTACT_DETECTED if has_contact else 0)
        self._notify(self._heart_rate_handle, bytes([flags, min(bpm, 255)]))
