"""The files that go on a board."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from holter_device.core.constants import SAMPLE_RATE
from holter_device.monitor import BLOCK_SAMPLES
from tinyholter import synthetic
from tinyholter._util import paths
from tinyholter.board.repl import Repl
from tinyholter.inputs import resample
from tinyholter.inputs.analysis_settings import SETTING_RANGES
from tinyholter.models import Models
from tinyholter.toolchain.build import Build

SETTINGS_FILE, MAIN_FILE = "settings.json", "main.py"
_TEST_SIGNAL_FILE = "test-signal.u16"
_TEST_CYCLE = "N" * 14 + "V" + "N" * 14 + "S" + "N" * 10 + "VV" + "N" * 8


def generate_test_signal() -> bytes:
    """About 45 s of ECG with ectopic beats, cut at two R peaks so that it loops without a step."""
    samples = resample.convert_lead(synthetic.synthesise("test", _TEST_CYCLE, seconds=48))
    first = int(np.argmax(samples[:SAMPLE_RATE]))
    last = 45 * SAMPLE_RATE + int(np.argmax(samples[45 * SAMPLE_RATE : 46 * SAMPLE_RATE]))
    length = (last - first) // BLOCK_SAMPLES * BLOCK_SAMPLES
    # To get whole blocks, delete the remainder from the baseline after the first T wave.
    baseline = first + SAMPLE_RATE // 2
    excess = slice(baseline - first, baseline + last - 2 * first - length)
    return np.delete(samples[first:last], excess).astype("<u2").tobytes()


def get_model_files(models: Models) -> dict[str, bytes]:
    return {f"models/{name}.bin": bytes(table) for name, table in models.items()}


def get_firmware_files(build: Build, front_end: object) -> dict[str, bytes]:
    """Return contents by path for all files except the models, the settings and main.py."""
    files = build.read_board_files()
    return files | {_TEST_SIGNAL_FILE: generate_test_signal()} if front_end == "test" else files


def add_header(settings: Mapping[str, object], build: Build) -> dict[str, object]:
    """Return `settings` plus "header": the fields that each recording's header gets."""
    header = {name: settings[name] for name in (*SETTING_RANGES, "front_end", "mains_hz")}
    header["channel"] = "test signal" if settings["front_end"] == "test" else "ECG"
    header |= {"calibrated": 1, "firmware": paths.compute_firmware_digest(), "build": build.id}
    return {**settings, "header": header}


def get_startup_files(
    settings: Mapping[str, object], user_settings: Mapping[str, object]
) -> dict[str, bytes]:
    """Return the settings file and main.py.

    `user_settings` are stored separately, so that the next flash can tell them from defaults.
    """
    text = json.dumps({**settings, "chosen": user_settings}, sort_keys=True)
    return {SETTINGS_FILE: text.encode(), MAIN_FILE: paths.FIRMWARE_MAIN.read_bytes()}


def read_stored_settings(board: Repl) -> dict[str, Any]:
    """Return the content of the board's settings file, or an empty dict."""
    name = repr(SETTINGS_FILE)
    return json.loads(board.evaluate(f"open({name}).read() if {name} in os.listdir() else '{{}}'"))
