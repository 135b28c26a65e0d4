"""Run the firmware's App, FlashStore and AD8232 driver on CPython, with flash writes that stall.

Only the hardware and the files are fakes, so the firmware decides when to write and how to fill
the gaps.
"""

import builtins
import operator
from importlib.util import find_spec, module_from_spec
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

from holter_device.app import App
from tinyholter import models
from tinyholter.engines import fast
from tinyholter.findings import Findings

_PERIOD_US = 4000
_ACTIVE_WAIT_SAMPLES, _IDLE_WAIT_SAMPLES = 2, 8  # the main loop's waits, in timer periods
# At a gain of 1, one count is 5 uV at the ADC, and no sample is clipped.
_SETTINGS = {"ad8232_gain": 1, "ad8232_midpoint_mv": 1300}
_PINS = ("ecg_pin", "lead_off_plus_pin", "lead_off_minus_pin")


def _load_board_module(module_name: str, fakes: dict[str, object]) -> ModuleType:
    """Return a private copy of a board module, whose imports of the names in `fakes` get those."""

    def import_module(name: str, *arguments: Any) -> object:  # noqa: ANN401
        return fakes[name] if name in fakes else __import__(name, *arguments)

    spec = find_spec(f"holter_device.board.{module_name}")
    assert spec and spec.loader
    module = module_from_spec(spec)
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": import_module}
    spec.loader.exec_module(module)
    return module


class _FakeHardware:
    """A clock, an ADC that plays `samples`, and a flash whose writes take `stall_samples`."""

    def __init__(self, samples: fast.Samples, stall_samples: int) -> None:
        offset_uv = 1000 * _SETTINGS["ad8232_midpoint_mv"] - 5 * 32768
        self._microvolts = (5 * samples.astype("i4") + offset_uv).data
        self._stall_samples = stall_samples
        self.period_count = self.write_count = 0
        self.driver, self.store = self._create_driver(), self._create_store()

    def _create_driver(self) -> Any:  # noqa: ANN401
        machine = MagicMock()
        machine.Pin.return_value = bool  # calling a lead-off pin returns False
        machine.ADC.return_value = SimpleNamespace(
            read_uv=lambda: self._microvolts[self.period_count - 1]
        )
        time = SimpleNamespace(
            ticks_us=lambda: self.period_count * _PERIOD_US,
            ticks_add=operator.add,
            ticks_diff=operator.sub,
        )
        micropython = SimpleNamespace(viper=lambda function: function)
        fakes = {"machine": machine, "micropython": micropython, "time": time, "os": MagicMock()}
        fakes["front_end"] = _load_board_module("drivers.front_end", fakes)
        module = _load_board_module("drivers.ad8232", fakes)
        driver = module.Ad8232(_SETTINGS | dict.fromkeys(_PINS, 0))
        self._timer_callback = machine.Timer().init.call_args.kwargs["callback"]
        return driver

    def _create_store(self) -> Any:  # noqa: ANN401
        stream = SimpleNamespace(segment_starts=[0], append=self._write_flash)
        segments = SimpleNamespace(
            JOURNAL_DIRECTORY="journal",
            SegmentStream=lambda *_: stream,
            get_file_size=int,
            list_segments=list,
        )
        os = SimpleNamespace(listdir=lambda: ["journal"], statvfs=lambda _: (4096, 0, 0, 4096))
        fakes: dict[str, object] = {
            "os": os,
            "segments": segments,
            "": SimpleNamespace(segments=segments),  # from . import segments
        }
        return _load_board_module("flash_store", fakes).FlashStore(b"header")

    def _write_flash(self, *_: object) -> None:
        self.write_count += 1
        self.period_count += self._stall_samples

    def run_timer(self, period_count: int) -> bool:
        """Run `period_count` timer callbacks. Returns False at the end of the samples."""
        for _ in range(period_count):
            self.period_count += 1
            if self.period_count > len(self._microvolts):
                return False
            self._timer_callback(None)
        return True


def analyse_with_stalls(samples: fast.Samples, stall_samples: int) -> tuple[Findings, int]:
    """Return the findings and the write count, if each write stalls for `stall_samples`."""
    hardware = _FakeHardware(samples, stall_samples)
    store, journal = hardware.store, list[bytes]()

    def emit_record(record: bytes) -> None:
        journal.append(record)
        store.append(record)

    app = App(fast.FastMonitor(models.load(), {}), hardware.driver, store, [])
    app.monitor.emit_record = emit_record
    while hardware.run_timer(_ACTIVE_WAIT_SAMPLES if store.needs_flush else _IDLE_WAIT_SAMPLES):
        app.process_block()
        app.serve_links(0)
    while app.process_block():
        pass
    app.monitor.finish_recording()
    return Findings(journal), hardware.write_count
