"""Crashes of the real firmware on MicroPython, read through the symbol map."""

import re
import shutil
import subprocess
from dataclasses import replace
from itertools import pairwise

import pytest

from tinyholter import models
from tinyholter._util import paths
from tinyholter.inputs import analysis_settings
from tinyholter.toolchain import build
from tinyholter.toolchain.symbols import symbolize_traceback

SCRIPT = """
import array, sys
from holter_device import models
from holter_device.monitor import Monitor
monitor = Monitor(models.read_tables("models"), {settings})
try:
    {fault}
    monitor.feed_samples(array.array("H", range(1000)), 1000)
except Exception as error:
    sys.print_exception(error)
"""


@pytest.fixture
def interpreter(micropython32):
    return replace(micropython32, native="marked")


@pytest.fixture
def firmware(interpreter):
    return build.build_firmware(interpreter.arch)


@pytest.fixture
def run_crash(interpreter, shipped_models, tmp_path):
    models.save_models(shipped_models, tmp_path / "models")

    def run(fault):
        script = SCRIPT.format(settings=analysis_settings.resolve_settings({}), fault=fault)
        command, environment = (
            interpreter.build_command("-c", script),
            interpreter.build_environment(),
        )
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return run


def get_short_name(table, name):
    return {value: key for key, value in table.items()}[name]


def read_frames(text):
    """The function and the source line of each frame in the firmware."""
    frames = re.findall(r'File "(holter_device/.+)", line (\d+), in (\w+)', text)
    return [
        (function, (paths.DEVICE_PACKAGE.parent / path).read_text().splitlines()[int(number) - 1])
        for path, number, function in frames
    ]


@pytest.fixture
def field_crash(run_crash, firmware):
    short_name = get_short_name(firmware.load_symbols().core_fields, "biquad_state")
    return run_crash(f"del monitor.core.{short_name}")


def test_each_frame_names_the_line_that_calls_the_next(field_crash, firmware):
    assert "biquad_state" not in field_crash
    text = symbolize_traceback(field_crash, firmware.id)
    frames = read_frames(text)
    # The heap is locked during the analysis, and the emergency buffer holds two frames.
    assert [function for function, _ in frames] == ["_process_hop", "filter_hop"]
    assert all(callee in line for (_, line), (callee, _) in pairwise(frames))
    assert text.endswith("AttributeError: 'State' object has no attribute 'biquad_state'\n")


def test_a_native_kernel_is_named_although_it_has_no_frame(run_crash, firmware):
    short_name = get_short_name(firmware.load_symbols().core_fields, "highpass_state")
    text = symbolize_traceback(run_crash(f"del monitor.core.{short_name}"), firmware.id)
    assert re.search("native kernel .*(_remove_baseline|filter_hop)", text.splitlines()[-2])
    assert text.endswith("no attribute 'highpass_state'\n")


def test_a_private_name_outside_the_core(run_crash, firmware):
    short_name = get_short_name(firmware.load_symbols().private_names, "_process_samples")
    text = symbolize_traceback(run_crash(f"del Monitor.{short_name}"), firmware.id)
    assert text.endswith("'Monitor' object has no attribute '_process_samples'\n")


def test_a_traceback_without_its_start(field_crash, firmware):
    expected = symbolize_traceback(field_crash, firmware.id)
    text = symbolize_traceback(field_crash[field_crash.rindex("  File") - 9 :], firmware.id)
    assert read_frames(text) == read_frames(expected)[-1:]
    assert text.splitlines()[-1] == expected.splitlines()[-1]


def test_a_name_without_context_lists_its_candidates(firmware):
    symbols = firmware.load_symbols()
    candidates = symbolize_traceback("KeyError: _3", firmware.id).removeprefix("KeyError: ")
    assert candidates.split("|")[1:] == [symbols.core_fields["_3"], symbols.private_names["_3"]]


@pytest.mark.parametrize("build_id", ["", "0123456789ab-x86-marked", "../mpy", "a-b-" + "c" * 999])
def test_an_unknown_build_leaves_the_text(field_crash, build_id):
    assert symbolize_traceback(field_crash, build_id) == field_crash


def test_maps_of_earlier_builds_are_kept_and_the_current_is_rebuilt(
    field_crash, firmware, tmp_path, monkeypatch
):
    expected, directory = symbolize_traceback(field_crash, firmware.id), firmware.directory
    monkeypatch.setattr(paths, "get_cache_directory", lambda: tmp_path / "cache")
    earlier = build.Build("0123456789ab-x86-marked")
    shutil.copytree(directory, earlier.directory)
    assert symbolize_traceback(field_crash, earlier.id) == expected
    assert symbolize_traceback(field_crash, firmware.id) == expected
