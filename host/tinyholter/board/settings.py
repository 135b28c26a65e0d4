"""A board's settings: one TOML file, checked against its chip."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tinyholter.errors import HolterError
from tinyholter.inputs import analysis_settings

_FRONT_END_PINS = {
    "ad8232": ("ecg_pin", "lead_off_plus_pin", "lead_off_minus_pin"),
    "max30003": ("sck_pin", "mosi_pin", "miso_pin", "cs_pin"),
    "test": (),
}
_USER_INTERFACE_PINS = ("button_pin", "led_pin", "battery_pin")
_ANALOG_PINS = ("ecg_pin", "battery_pin")
_INPUT_PINS = (*_ANALOG_PINS, "lead_off_plus_pin", "lead_off_minus_pin", "miso_pin")
_NO_PIN = -1


class ChipPins(NamedTuple):
    default_pins: tuple[int, ...]  # in the order of the names above
    adc_pins: range  # ADC1; the radio uses ADC2
    available_pins: tuple[int, ...]  # not taken by flash, USB or the serial line
    clocks_mhz: tuple[int, ...]  # below 80 MHz the radio and the peripheral bus lose their clock
    input_only_pins: range = range(0)


CHIPS = {
    "ESP32": ChipPins(
        (34, 32, 33, 18, 23, 19, 5, 0, 2, _NO_PIN),
        range(32, 40),
        (0, 2, 4, 5, *range(12, 20), 21, 22, 23, 25, 26, 27, *range(32, 40)),
        (80, 160, 240),
        range(34, 40),
    ),
    "ESP32-S3": ChipPins(
        (4, 5, 6, 12, 11, 13, 10, 0, 2, _NO_PIN),
        range(1, 11),
        (*range(19), 21, *range(38, 43), *range(45, 49)),
        (80, 160, 240),
    ),
    # An LED to ground on the strapping pin GPIO8 would lock the bootloader out.
    "ESP32-C3": ChipPins(
        (3, 4, 5, 6, 7, 5, 10, 9, 0, _NO_PIN), range(5), tuple(range(11)), (80, 160)
    ),
}


def read_settings(path: Path | None) -> dict[str, object]:
    """Return the settings in the TOML file at `path`, with their names in lower case."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path else ""
        return {name.lower(): value for name, value in tomllib.loads(text).items()}
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise HolterError(f"{path} is not a TOML file in UTF-8: {error}") from error


def _check_pins(pins: Mapping[str, int], chip_name: str) -> None:
    chip = CHIPS[chip_name]
    for name, pin in pins.items():
        valid_pins = [
            p for p in chip.available_pins if name in _INPUT_PINS or p not in chip.input_only_pins
        ]
        valid_pins = [p for p in valid_pins if name not in _ANALOG_PINS or p in chip.adc_pins]
        if pin not in valid_pins and (name, pin) != ("battery_pin", _NO_PIN):
            raise HolterError(f"on an {chip_name}, {name} must be one of {valid_pins}, not {pin}")
    [(pin, use_count)] = Counter(pins.values()).most_common(1)
    if use_count > 1:
        raise HolterError(" and ".join(n for n in pins if pins[n] == pin) + f" share pin {pin}")


def resolve_board_settings(user_settings: Mapping[str, object], chip: str) -> dict[str, object]:
    """Validate `user_settings` for `chip`, a key of CHIPS, and add the defaults."""
    if chip not in CHIPS:
        raise HolterError(f"this board is {chip}; use one of {', '.join(CHIPS)}")
    integer_settings = dict(user_settings)
    front_end = str(integer_settings.pop("front_end", "ad8232")).lower()
    if front_end not in _FRONT_END_PINS:
        raise HolterError(f'front_end must be "ad8232", "max30003" or "test", not "{front_end}"')
    pin_names = (*_FRONT_END_PINS["ad8232"], *_FRONT_END_PINS["max30003"], *_USER_INTERFACE_PINS)
    ranges = {
        **analysis_settings.SETTING_RANGES,
        **{
            name: (pin, _NO_PIN, 48)
            for name, pin in zip(pin_names, CHIPS[chip].default_pins, strict=True)
        },
        "ad8232_gain": (1100, 50, 2000),
        "ad8232_midpoint_mv": (1650, 500, 2000),
        "bluetooth": (1, 0, 1),
        "cpu_mhz": (80, 80, 240),
        # Each write to flash costs an AD8232 samples, so it writes as little as possible.
        "full_ecg": (int(front_end != "ad8232" and not user_settings.get("patterns_only")), 0, 1),
        "mains_hz": (50, 50, 60),
    }
    resolved = analysis_settings.resolve_settings(integer_settings, ranges)
    if resolved["mains_hz"] not in (50, 60):
        raise HolterError("mains_hz must be 50 or 60")
    if resolved["cpu_mhz"] not in (clocks_mhz := CHIPS[chip].clocks_mhz):
        raise HolterError(f"on an {chip}, cpu_mhz must be one of {list(clocks_mhz)}")
    pins = {name: resolved[name] for name in (*_FRONT_END_PINS[front_end], *_USER_INTERFACE_PINS)}
    _check_pins(pins, chip)
    used_settings = {
        name: value for name, value in resolved.items() if name in pins or name not in pin_names
    }
    return {**used_settings, "front_end": front_end}
