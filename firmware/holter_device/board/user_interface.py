"""The button, the LED, the battery gauge and the real-time clock."""

import struct
import time

from machine import ADC, RTC, Pin

from ..core import TYPE_CHECKING
from ..monitor import compute_heart_rate
from ..protocol import messages
from .heap import get_free_system_heap

if TYPE_CHECKING:
    from ..app import App
    from .ble import BlePeripheral

_DEBOUNCE_MS = 40
_LONG_PRESS_MS = 3000
_EMPTY_MV, _FULL_MV = 3300, 4200  # of a lithium cell
_ABSENT_MV = 2000  # a lower voltage means that no battery is connected
_EMPTY_DELAY_S = 30
_MIN_VALID_YEAR = 2026  # an earlier year means that the clock is not set

# LED patterns: 16 bits of 128 ms each, least significant first
_LED_RECORDING, _LED_NO_SIGNAL, _LED_STORAGE_LOW = 0x0001, 0x0015, 0x00FF
_LED_PAIRING, _LED_STORAGE_FULL = 0x5555, 0xFFFF


class UserInterface:
    def __init__(self, app: "App", radio: "BlePeripheral | None", settings: dict) -> None:
        self._app, self._radio = app, radio
        self._button = Pin(settings["button_pin"], Pin.IN, Pin.PULL_UP)
        self._led = Pin(settings["led_pin"], Pin.OUT)
        pin = settings["battery_pin"]
        self._battery_adc = None if pin < 0 else ADC(Pin(pin), atten=ADC.ATTN_11DB)
        self._released_ms = self._second_ms = time.ticks_ms()
        self._pressed_duration_ms = self._low_voltage_seconds = self._uptime_s = (
            self._led_pattern
        ) = 0
        self.is_battery_empty = False
        year, month, day, _, hour, minute, second, us = RTC().datetime()
        if year >= _MIN_VALID_YEAR:
            timestamp = (year, month, day, hour, minute, second, us // 1000)
            app.append_note(
                messages.NOTE_DEVICE_CLOCK, struct.pack(messages.CLOCK_FORMAT, *timestamp)
            )

    def _poll_button(self) -> None:
        """A long press allows pairing.

        Every press marks a symptom, since a wearer in distress may keep the button pressed.
        """
        now = time.ticks_ms()
        previous_duration_ms, self._pressed_duration_ms = (
            self._pressed_duration_ms,
            time.ticks_diff(now, self._released_ms),
        )
        if self._button():
            self._released_ms, self._pressed_duration_ms = now, 0
        elif previous_duration_ms < _DEBOUNCE_MS <= self._pressed_duration_ms:
            self._app.append_note(messages.NOTE_SYMPTOM)
            self._app.monitor.request_symptom_strip()
        elif previous_duration_ms < _LONG_PRESS_MS <= self._pressed_duration_ms and self._radio:
            self._radio.allow_pairing()

    def _poll_battery(self, adc: ADC) -> None:
        millivolts = 2 * adc.read_uv() // 1000  # behind a divider of two equal resistors
        percent = min(100, max(0, 100 * (millivolts - _EMPTY_MV) // (_FULL_MV - _EMPTY_MV)))
        self._app.battery_percent = percent if millivolts > _ABSENT_MV else 255
        self._low_voltage_seconds = (
            self._low_voltage_seconds + 1 if _ABSENT_MV < millivolts < _EMPTY_MV else 0
        )
        self.is_battery_empty = self._low_voltage_seconds >= _EMPTY_DELAY_S
        if self._uptime_s % 3600 == 0 or self.is_battery_empty:
            self._app.append_note(messages.NOTE_BATTERY, bytes([self._app.battery_percent]))

    def _run_periodic_tasks(self) -> None:
        app, flags = self._app, self._app.store.get_status_flags()
        if self._battery_adc:
            self._poll_battery(self._battery_adc)
        self._uptime_s += 1
        bpm = compute_heart_rate(app.monitor.get_recent_beats(), app.source.sample_count)
        # Without beats nothing else is written, and a power cut would hide how long that lasted.
        if self._uptime_s % (3600 if bpm or app.monitor.is_unreadable() else 50) == 0:
            app.append_note(
                messages.NOTE_MISSED_SAMPLES,
                struct.pack("<I", app.source.missed_count),  # type: ignore[attr-defined]
            )
        if self._uptime_s % 600 == 60 and (clipped := app.source.clipped_count):  # type: ignore[attr-defined]
            app.append_note(messages.NOTE_CLIPPED_SAMPLES, struct.pack("<I", clipped))
        if self._uptime_s % 3600 == 0:
            app.append_note(messages.NOTE_FREE_MEMORY, struct.pack("<I", get_free_system_heap()))
        self._led_pattern = _LED_STORAGE_LOW if flags & messages.STORAGE_LOW else _LED_RECORDING
        self._led_pattern = _LED_NO_SIGNAL if app.monitor.is_unreadable() else self._led_pattern
        self._led_pattern = (
            _LED_STORAGE_FULL if flags & messages.STORAGE_FULL else self._led_pattern
        )
        if self._radio:
            self._led_pattern = _LED_PAIRING if self._radio.is_pairing else self._led_pattern
            self._radio.notify_heart_rate(bpm, not app.monitor.is_unreadable())

    def poll(self) -> None:
        now = time.ticks_ms()
        self._poll_button()
        if time.ticks_diff(now, self._second_ms) >= 1000:
            self._second_ms = time.ticks_add(self._second_ms, 1000)
            self._run_periodic_tasks()
        self._led(self._led_pattern >> (now >> 7 & 15) & 1)  # type: ignore[operator]
        if self._app.pending_clock:
            year, month, day, *time_of_day, ms = struct.unpack(
                messages.CLOCK_FORMAT, self._app.pending_clock
            )
            self._app.pending_clock = b""
            RTC().datetime(
                (year, month, day, 0, time_of_day[0], time_of_day[1], time_of_day[2], 1000 * ms)
            )
