"""A virtual Bluetooth LE link: bumble between the board's `bluetooth` stand-in and a real bleak."""

import asyncio
import contextlib
import json
import random
import socket
import threading
from collections import defaultdict
from functools import partial

from bleak.backends.characteristic import BleakGATTCharacteristic
from bleak.backends.client import BaseBleakClient
from bleak.backends.scanner import AdvertisementData, BaseBleakScanner
from bleak.backends.service import BleakGATTService, BleakGATTServiceCollection
from bleak.exc import BleakError
from bleak.uuids import normalize_uuid_str
from bumble import gatt
from bumble.controller import Controller
from bumble.core import UUID, AdvertisingData, BaseBumbleError
from bumble.device import Device, Peer
from bumble.hci import Address
from bumble.host import Host
from bumble.keys import KeyStore, MemoryKeyStore, PairingKeys
from bumble.link import LocalLink
from bumble.pairing import PairingConfig
from bumble.transport.common import AsyncPipeSink

BOARD_ADDRESS = "F0:F1:F2:F3:F4:F5"
IRQ_CENTRAL_CONNECT, IRQ_CENTRAL_DISCONNECT, IRQ_GATTS_WRITE = 1, 2, 3
IRQ_MTU_EXCHANGED, IRQ_ENCRYPTION_UPDATE, IRQ_GET_SECRET, IRQ_SET_SECRET = 21, 28, 29, 30
OUR_SEC, PEER_SEC, OUR_IRK = 1, 2, 10
ENOMEM, ENOTCONN = 12, -128  # ESP-IDF's 128 wraps in ble_hs_err_to_errno_table, an int8_t array
HCI_MEMORY_CAPACITY_EXCEEDED = -0x207  # a status that is not in that table is negated
MEMORY_ERROR = 0  # in place of an errno, makes the stand-in raise MemoryError
CONN_HANDLE = 1
TX_BUFFER_COUNT = 6  # notifications that the stack accepts in one iteration of the main loop
MAX_ITERATIONS = 20  # of a loop that NimBLE does not bound


def _create_device(link, address):
    controller = Controller(address, link=link)
    device = Device(address=Address(address), host=Host(controller, AsyncPipeSink(controller)))
    identity = PairingConfig.AddressType.RANDOM
    device.pairing_config_factory = lambda _: PairingConfig(
        mitm=False, identity_address_type=identity
    )
    return device


def _encode_address(address):
    """Return a ble_addr_t in hex: the type, then the address in little-endian order."""
    return "01" + bytes(Address(str(address))).hex()


class FakeNimbleStack(KeyStore):
    """Models MicroPython 1.29.0's bindings over the NimBLE of ESP-IDF 5.5.2.

    NimBLE's task runs its jobs, each to completion, when the board releases the GIL. Where the
    real stack would hang, this one raises AssertionError, which `VirtualBleLink.close` re-raises.
    """

    def __init__(self, link, rng):
        self.device, self.rng = _create_device(link, BOARD_ADDRESS), rng
        self.device.keystore = self
        self.device.on("connection", self._handle_connection)
        self.jobs, self.characteristics, self.values, self.buffer_sizes = [], [], {}, {}
        self.connection, self.free_buffer_count = None, TX_BUFFER_COUNT
        self.board_ms = self.fault_probability = self.fault_count = 0
        self.calls = defaultdict(int)  # call count by method name
        self.injected_errors = defaultdict(list)  # errnos for the next calls, by method name
        self.is_pairing = self.holds_host_mutex = False
        self.fails_feature_exchange = False
        self.reads_store_while_board_runs = False

    def _queue_job(self, function, *args):
        self.jobs.append((partial(function, *args), future := asyncio.Future()))
        return future

    def _queue_irq(self, event, *data):
        self._queue_job(self._invoke_irq, event, *data)

    async def _run_jobs(self, board_ms):
        has_slept, self.board_ms = board_ms > self.board_ms, board_ms
        if has_slept:
            self.free_buffer_count = TX_BUFFER_COUNT
        while self.jobs:
            job, future = self.jobs.pop(0)
            result = await job()
            if not future.done():
                future.set_result(result)
        # ble_store_read takes the host mutex, and keeps it until it has had the GIL.
        self.holds_host_mutex = has_slept and self.reads_store_while_board_runs

    async def _read_secret(self, sec_type, key, index=0):
        return await self._invoke_irq(IRQ_GET_SECRET, sec_type, index, key)

    async def _load_irk(self):
        """load_irk, with ble_hs_misc_restore_irks."""
        if not await self._read_secret(OUR_IRK, b"irk".hex()):
            await self._invoke_irq(IRQ_SET_SECRET, OUR_IRK, b"irk".hex(), "ab" * 16)
        self.restored_bond_count = 0
        while await self._read_secret(PEER_SEC, None, self.restored_bond_count):
            self.restored_bond_count += 1

    async def _delete_peer(self, key):
        """ble_store_util_delete_peer."""
        for sec_type in (OUR_SEC, PEER_SEC):
            for _ in range(MAX_ITERATIONS):
                if not await self._invoke_irq(IRQ_SET_SECRET, sec_type, key, None):
                    break
            else:
                raise AssertionError("ble_store_util_delete_all does not terminate")

    async def _check_repeat_pairing(self, key):
        """ble_sm_chk_repeat_pairing, to which the bindings always answer RETRY."""
        for _ in range(MAX_ITERATIONS):
            if not await self._read_secret(PEER_SEC, key):
                return
            await self._delete_peer(key)
        raise AssertionError("ble_sm_chk_repeat_pairing does not terminate")

    async def _persist_keys(self, key, value):
        """ble_sm_persist_keys. The link is reported as bonded even if the writes fail."""
        for sec_type in (OUR_SEC, PEER_SEC):
            if not await self._invoke_irq(IRQ_SET_SECRET, sec_type, key, value):
                # ble_gap_unpair_oldest_peer lists OUR_SEC, for which the bindings pass
                # BLE_ADDR_ANY as the key. It would delete a bond that it found.
                assert not await self._read_secret(OUR_SEC, "00" * 7)
        await self._invoke_irq(IRQ_ENCRYPTION_UPDATE, CONN_HANDLE, 1, 0, 1, 16)

    async def get(self, name):
        value = await self._queue_job(self._read_secret, OUR_SEC, _encode_address(name))
        return value and PairingKeys(ltk=PairingKeys.Key(bytes.fromhex(value)[7:]))

    async def update(self, name, keys):
        key = _encode_address(name)
        await self._queue_job(self._persist_keys, key, key + keys.ltk.value.hex())

    def _handle_connection(self, connection):
        assert not self.connection, "a second central has connected"
        self.connection, self.is_pairing = connection, False
        key = _encode_address(connection.peer_address)

        @connection.on("pairing_start")
        def handle_pairing_start():
            self.is_pairing = True
            self._queue_job(self._check_repeat_pairing, key)

        @connection.on("connection_encryption_change")
        def handle_encryption_change():
            if not self.is_pairing:
                self._queue_irq(IRQ_ENCRYPTION_UPDATE, CONN_HANDLE, 1, 0, 1, 16)

        @connection.on("connection_att_mtu_update")
        def handle_mtu_update():
            self._queue_irq(IRQ_MTU_EXCHANGED, CONN_HANDLE, connection.att_mtu)

        @connection.on("disconnection")
        def handle_disconnection(_):
            self.connection = None
            self._queue_irq(IRQ_CENTRAL_DISCONNECT, CONN_HANDLE, 1, key[2:])

        if self.fails_feature_exchange:  # ble_gap_rx_rd_rem_sup_feat_complete leaves the link up
            self.report_failed_connection()
        else:
            self._queue_irq(IRQ_CENTRAL_CONNECT, CONN_HANDLE, 1, key[2:])

    def report_failed_connection(self):
        self._queue_irq(IRQ_CENTRAL_DISCONNECT, CONN_HANDLE, 0xFF, "00" * 6)

    def _handle_write(self, handle, _, value):
        size = self.buffer_sizes.get(handle, 20)
        self.values[handle] = (self.values.get(handle, b"") + value)[:size]
        self._queue_irq(IRQ_GATTS_WRITE, CONN_HANDLE, handle)

    def _add_characteristic(self, uuid, flags):
        handle = len(self.characteristics)
        value = gatt.CharacteristicValue(write=partial(self._handle_write, handle))
        # The encryption flags are ignored, so that the tests exercise the firmware's own checks.
        properties = gatt.Characteristic.Properties(flags & 0xFF)
        uuid = UUID.from_bytes(bytes.fromhex(uuid))
        self.characteristics.append(gatt.Characteristic(uuid, properties, "WRITEABLE", value))
        return handle

    def _add_service(self, uuid, characteristics):
        handles = [self._add_characteristic(*each) for each in characteristics]
        members = [self.characteristics[handle] for handle in handles]
        self.device.add_service(gatt.Service(UUID.from_bytes(bytes.fromhex(uuid)), members))
        return handles

    async def _dispatch_call(self, name, *args):
        self.calls[name] += 1
        if name.startswith(("gap_", "gatts_notify")):
            assert not self.holds_host_mutex, f"{name} deadlocks on the host mutex and the GIL"
        if self.injected_errors[name]:
            raise OSError(self.injected_errors[name].pop(0), "")
        match name, args:
            case "release_gil", [board_ms]:
                await self._run_jobs(board_ms)
            case "active", [True]:
                await self._load_irk()
            case "gatts_register_services", [services]:
                return [self._add_service(*service) for service in services]
            case "gatts_set_buffer", [handle, size, True]:
                self.buffer_sizes[handle] = size
            case "gatts_read", [handle]:
                return self.values.pop(handle, b"").hex()
            case "gap_advertise", [_, adv_data, resp_data]:
                assert max(len(adv_data), len(resp_data)) <= 2 * 31
                await self.device.start_advertising(
                    advertising_data=bytes.fromhex(adv_data),
                    scan_response_data=bytes.fromhex(resp_data),
                    advertising_interval_min=20,
                )
            case "gap_pair" | "gap_disconnect", _ if not self.connection:
                raise OSError(ENOTCONN, "")  # gap_disconnect returns False only for +128
            case "gap_disconnect", _:
                await self.connection.disconnect()
                return True
            case "gatts_notify", [_, handle, data]:
                await self._notify(self.characteristics[handle], bytes.fromhex(data))
        return None

    async def _notify(self, characteristic, data):
        draw = self.rng.random()
        self.fault_count += draw < self.fault_probability
        if self.connection and draw < self.fault_probability / 15:
            await self.connection.disconnect()
        if not self.connection:
            raise OSError(ENOTCONN, "")
        if not self.free_buffer_count or draw < self.fault_probability:
            raise OSError(ENOMEM, "")
        self.free_buffer_count -= 1
        # NimBLE ignores the subscription state, and silently truncates to the MTU.
        await self.device.notify_subscriber(self.connection, characteristic, data, force=True)

    async def _invoke_irq(self, event, *data):
        return await self._serve_calls(event, data)

    async def _serve_calls(self, *message):
        """Send `message`, if any, and serve the board's calls until its IRQ handler returns."""
        while True:
            if message:
                self.writer.write(json.dumps(message).encode() + b"\n")
            name, *args = json.loads(await self.reader.readuntil())
            if name == "irq_result":
                return args[0]
            try:
                message = "result", await self._dispatch_call(name, *args)
            except ConnectionError:
                raise
            except OSError as error:
                message = "error", error.errno

    async def serve_board(self, stack_socket):
        await self.device.power_on()
        self.reader, self.writer = await asyncio.open_connection(sock=stack_socket)
        with contextlib.closing(self.writer), contextlib.suppress(ConnectionError, EOFError):
            await self._serve_calls()


class VirtualBleLink:
    def __init__(self):
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        stack_socket, self.board_socket = socket.socketpair()

        async def start_stack():
            self.local_link = LocalLink()
            self.stack = FakeNimbleStack(self.local_link, random.Random(1))
            self.server_task = asyncio.create_task(self.stack.serve_board(stack_socket))

        self.submit(start_stack()).result()

    def close(self):
        self.board_socket.close()
        self.submit(asyncio.wait([self.server_task], timeout=0.1)).result()
        if self.server_task.done():
            self.server_task.result()

    def submit(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def create_central(self, number, keystore=None):
        """Return a central whose address ends in `number`, with the bonds in `keystore`."""

        async def power_on():
            device = _create_device(self.local_link, f"C0:00:00:00:00:{number:02X}")
            device.keystore = keystore or MemoryKeyStore()
            await device.power_on()
            return device

        return self.submit(power_on()).result()


class ScannerBackend(BaseBleakScanner):
    def __init__(self, callback, service_uuids, *_, link, central, **__):
        super().__init__(callback, service_uuids)
        self.link, self.central = link, central

    def _handle_advertisement(self, advertisement):
        field = AdvertisingData.Type.COMPLETE_LIST_OF_128_BIT_SERVICE_CLASS_UUIDS
        uuids = [_format_uuid(uuid) for uuid in advertisement.data.get(field) or ()]
        if self.is_allowed_uuid(uuids):
            address = str(advertisement.address)
            data = AdvertisementData(None, {}, {}, uuids, None, advertisement.rssi, ())
            self.create_or_update_device(address, address, None, None, data)

    async def start(self):
        self.central.on("advertisement", self._handle_advertisement)
        await asyncio.wrap_future(self.link.submit(self.central.start_scanning(active=False)))

    async def stop(self):
        await asyncio.wrap_future(self.link.submit(self.central.stop_scanning()))


class ClientBackend(BaseBleakClient):
    def __init__(self, address, *, link, central, mtu=23, use_encryption=True, **options):
        super().__init__(address, **options)
        self.link, self.central, self.mtu, self.use_encryption = link, central, mtu, use_encryption
        self.peer = None

    async def _run_on_link(self, coroutine):
        async def run_with_timeout():
            try:
                return await asyncio.wait_for(coroutine, 3)
            except (BaseBumbleError, TimeoutError, asyncio.CancelledError) as error:
                raise BleakError(repr(error)) from error

        return await asyncio.wrap_future(self.link.submit(run_with_timeout()))

    @property
    def mtu_size(self):
        return self.mtu

    @property
    def is_connected(self):
        return bool(self.peer)

    async def _connect(self, pair):
        connection = await self.central.connect(Address(self.address))
        peer = self.peer = Peer(connection)
        connection.on("disconnection", lambda _: setattr(self, "peer", None))
        if self.mtu > 23:
            await peer.request_mtu(self.mtu)
        self.services = BleakGATTServiceCollection()
        for proxy in await peer.discover_services():
            service = BleakGATTService(proxy, proxy.handle, _format_uuid(proxy.uuid))
            self.services.add_service(service)
            for source in await proxy.discover_characteristics():
                characteristic = BleakGATTCharacteristic(
                    source, source.handle, _format_uuid(source.uuid), [], lambda: 20, service
                )
                self.services.add_characteristic(characteristic)
        if pair and self.use_encryption:
            is_bonded = await self.central.keystore.get(self.address)
            await (connection.encrypt() if is_bonded else connection.pair())

    async def connect(self, pair, **_):
        await self._run_on_link(self._connect(pair))

    async def disconnect(self):
        if self.peer:
            await self._run_on_link(self.peer.connection.disconnect())

    async def write_gatt_char(self, characteristic, data, response):
        if not self.peer:
            raise BleakError("not connected")
        await self._run_on_link(characteristic.obj.write_value(bytes(data), response))

    async def start_notify(self, characteristic, callback, **_):
        loop = asyncio.get_running_loop()

        def forward_notification(data):
            with contextlib.suppress(RuntimeError):  # the client has closed
                loop.call_soon_threadsafe(callback, bytearray(data))

        await self._run_on_link(characteristic.obj.subscribe(forward_notification))

    pair = unpair = read_gatt_char = read_gatt_descriptor = None
    write_gatt_descriptor = stop_notify = None


def _format_uuid(uuid):
    return normalize_uuid_str(uuid.to_hex_str("-"))
