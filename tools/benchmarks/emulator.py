"""Instructions on an emulated ESP32-C3: the recording loop, and what each native kernel saves.

It needs the three HOLTER_QEMU variables of docs/board.md. Set KERNELS to a regular expression to
measure only the kernels whose dotted names match; each takes about 15 s.
"""

import os
import re
import sys
from collections.abc import Callable, Collection
from contextlib import closing
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tools.benchmarks.common import print_results

from holter_device.core.constants import SAMPLE_RATE
from tinyholter import datasets, models
from tinyholter.board import flashing, playback, repl
from tinyholter.engines.fast import Samples
from tinyholter.inputs import resample
from tinyholter.inputs.files import open_lead
from tinyholter.toolchain import build, link

_INSTRUCTIONS_PER_US = 125
_CORE_FILE = "holter_device/core.mpy"
_LOOP_SECONDS = 60
# Replaces the loop's wait by a timed one, and ends the recording as Ctrl-C does.
_TIME_THE_LOOP = """import time
from holter_device.board import boot
wait_ms, times = boot.wait_ms, [0, 0]
def timed_wait(timeout_ms):
    start = time.ticks_us()
    times[0] = times[0] or start
    wait_ms(timeout_ms)
    times[1] += time.ticks_diff(time.ticks_us(), start)
    if (total := time.ticks_diff(time.ticks_us(), times[0])) > {duration_us}:
        times[0] = total
        raise KeyboardInterrupt
boot.wait_ms = timed_wait
boot.main()"""


def measure_loop_instructions(board: repl.Repl) -> float:
    """Instructions a second outside the idle wait, with the test signal and the full ECG."""
    script = _TIME_THE_LOOP.format(duration_us=_LOOP_SECONDS * 1_000_000)
    total_us, idle_us = board.evaluate("times", script, timeout_s=10 * _LOOP_SECONDS)
    return float((total_us - idle_us) / total_us * 1e6 * _INSTRUCTIONS_PER_US)


def measure_core(
    board: repl.Repl, kernels: Collection[Callable[..., object]], samples: Samples
) -> tuple[float, int]:
    """Instructions for a second of ECG, and the core's bytes, with `kernels` as machine code."""
    core = build.build_firmware("rv32imc", kernels).read_board_files()[_CORE_FILE]
    board.soft_reset()
    board.write_file(_CORE_FILE, core)
    _, load = playback.play_samples(board, [samples], {"full_ecg": 1})
    return load.busy_us * _INSTRUCTIONS_PER_US * SAMPLE_RATE / len(samples), len(core)


def rank_kernels(board: repl.Repl, pattern: str) -> list[tuple[str, bool, int, int, float]]:
    """Toggle each kernel's mark in turn, on 30 s from two noisy training records."""
    leads = map(open_lead, datasets.records(["mitdb/108", "mitdb/203"]))
    samples = np.concatenate([resample.convert_lead(lead)[5000:8750] for lead in leads])
    marked = link.select_kernels("marked")
    base_instructions, base_bytes = measure_core(board, marked, samples)
    rows = []
    for kernel in link.select_kernels("all"):
        if re.search(pattern, name := link.get_dotted_name(kernel)):
            instructions, size = measure_core(board, marked ^ {kernel}, samples)
            if added_bytes := abs(size - base_bytes):
                saved = round((base_instructions - instructions) * (-1 if kernel in marked else 1))
                rows.append((name, kernel in marked, saved, added_bytes, saved / added_bytes))
    return sorted(rows, key=lambda row: -row[-1])


def main() -> None:
    sys.path.append("tests")
    emulator_class = import_module("support.emulator").Emulator
    with (
        TemporaryDirectory() as directory,
        closing(emulator_class(Path(directory), preinstalled=True)) as emulator,
    ):
        emulator.power_on()
        chosen = {"front_end": "test", "bluetooth": 0, "cpu_mhz": 160}
        result = flashing.flash(emulator.port, models.load(), lambda _: False, chosen)
        with repl.open_repl(emulator.port) as board:
            rows: list[tuple[str, object]] = [
                ("instructions a second", round(measure_loop_instructions(board))),
                ("free heap", result["free_heap"]),
                ("free system heap", result["free_system_heap"]),
            ]
            print_results("main.py with the test signal", rows)
            heading = ("kernel", "marked", "instructions saved", "bytes", "saved for each byte")
            ranking = rank_kernels(board, os.environ.get("KERNELS", ""))
            print_results("Machine code against bytecode", [heading, *ranking])
