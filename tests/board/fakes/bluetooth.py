"""Forwards each call to the NimBLE model in tests/support/virtual_ble.py, whose events arrive when
the board releases the GIL.
"""

import json

import scenario

_socket = scenario.config["ble_socket_fd"] and open(scenario.config["ble_socket_fd"], "r+b")  # noqa: SIM115


def UUID(value):  # noqa: N802
    text = f"{value:04x}" if isinstance(value, int) else value.replace("-", "")
    return bytes(reversed(bytes.fromhex(text)))


def _encode_value(value):
    if isinstance(value, (tuple, list)):
        return [_encode_value(item) for item in value]
    return value.hex() if isinstance(value, bytes) else value


class BLE:
    def irq(self, handler):
        self.handler = handler
        if _socket:
            scenario.gil_hooks.append(lambda: self._call_stack("release_gil", scenario.now_ms))

    def _invoke_handler(self, event, data):
        data = tuple(memoryview(bytes.fromhex(x)) if isinstance(x, str) else x for x in data)
        try:
            return self.handler and self.handler(event, data)
        except Exception:  # as invoke_irq_handler_run_protected does
            self.handler = None

    def _call_stack(self, *request):
        if not _socket:  # no central is in range
            return ((1, 2), (3,)) if request[0] == "gatts_register_services" else None
        while True:
            _socket.write(json.dumps(_encode_value(request)) + "\n")
            kind, value = json.loads(_socket.readline())
            if kind == "error":
                raise OSError(value) if value else MemoryError()
            if kind == "result":
                return bytes.fromhex(value) if isinstance(value, str) else value
            request = ("irq_result", self._invoke_handler(kind, value))

    def config(self, **options):
        self._call_stack("config", options)

    def __getattr__(self, name):
        return lambda *args, **kwargs: self._call_stack(name, *(args + tuple(kwargs.values())))
