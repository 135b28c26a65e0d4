"""A system heap that the Python heap cannot grow into: the PC's has a fixed size."""

import sys

import scenario


def idf_heap_info(capabilities):
    has_radio = any(name.endswith(".ble") for name in sys.modules)
    bluetooth_bytes = 60_000 * has_radio
    return [(0, scenario.config["system_heap"] - bluetooth_bytes, 0, 0)]
