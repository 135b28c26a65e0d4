"""Instructions for a second of ECG: by callgrind on 64-bit MicroPython, and under unicorn."""

import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.benchmarks import riscv
from tools.benchmarks.common import print_results

from holter_device.core import pipeline
from holter_device.core.beats import classifier, detector
from holter_device.core.constants import SAMPLE_RATE, WINDOW_SAMPLES
from holter_device.core.dsp import filters, qrs_candidates, window_measures
from holter_device.core.encoding import strips
from tinyholter import datasets, models
from tinyholter.engines import fast, session
from tinyholter.engines.micropython import Interpreter
from tinyholter.inputs import analysis_settings, resample
from tinyholter.inputs.files import open_lead
from tinyholter.toolchain import build, link

_DURATION_S, _BLOCK_SAMPLES = 300, 25
_STAGES = {
    strips.compress_hop: "compressing for strips",
    filters.filter_hop: "filter",
    qrs_candidates.find_candidates: "candidates",
    detector.detect_next_beat: "detector",
    classifier.classify_beats: "classifier",
    window_measures.measure_window: "waveform measures",
    pipeline._score_window: "quality and risk",
    pipeline._finalize_window: "rhythm, alarms, patterns, log",
}
# Prints each function's code address. `sinh` marks the end of each block for callgrind.
_ANALYSE_SCRIPT = """
import array, math, struct, uctypes
from holter_device import core, models
from holter_device.monitor import Monitor
monitor = Monitor(models.read_tables("models"), {settings})
for name, value in core.__dict__.items():
    if callable(value):
        print(name, *struct.unpack("Q", uctypes.bytes_at(id(value) + 24, 8)))
block, file = array.array("H", range({block})), open("samples.u16", "rb")
while file.readinto(block):
    monitor.feed_samples(block, {block})
    math.sinh(1)
"""


def _get_callgrind_command(directory: Path, *options: str) -> list[str]:
    output_options = [
        "--compress-strings=no",
        "--compress-pos=no",
        f"--callgrind-out-file={directory}/counts",
    ]
    return ["valgrind", "-q", "--tool=callgrind", "--smc-check=all", *output_options, *options]


def _read_totals(directory: Path) -> list[int]:
    return [int(n) for n in re.findall(r"^totals: (\d+)", (directory / "counts").read_text(), re.M)]


@dataclass(frozen=True)
class _ProfiledInterpreter(Interpreter):
    directory: Path = Path()

    def build_command(self, *arguments: str) -> list[str]:
        return _get_callgrind_command(self.directory) + super().build_command(*arguments)


def _profile_stages(interpreter: Interpreter, directory: Path) -> tuple[dict[str, int], int]:
    """Return the inclusive instruction count of each stage, and that of the worst-case block."""
    script = _ANALYSE_SCRIPT.format(
        settings=analysis_settings.resolve_settings({}), block=_BLOCK_SAMPLES
    )
    callgrind_command = _get_callgrind_command(
        directory, "--dump-before=sinh*", "--combine-dumps=yes"
    )
    command, environment = (
        callgrind_command + interpreter.build_command("-c", script),
        interpreter.build_environment(),
    )
    output = subprocess.check_output(command, cwd=directory, env=environment, text=True)
    addresses = dict(map(str.split, output.splitlines()))
    costs: Counter[int] = Counter()
    callers = r"^cfn=0x(\w+).*\ncalls=.*\n\d+ (\d+)"
    for address, cost in re.findall(callers, (directory / "counts").read_text(), re.M):
        costs[int(address, 16)] += int(cost)
    symbols = build.build_firmware(interpreter.arch, interpreter.native).load_symbols()
    stages = {
        stage: costs[int(addresses[symbols.get_short_name(link.get_dotted_name(kernel))])]
        for kernel, stage in _STAGES.items()
    }
    return stages, max(_read_totals(directory)[1:-1])


def _profile_virtual_board(
    interpreter: Interpreter, prepared_session: session.Session, samples: fast.Samples
) -> int:
    """Return the instruction count for `samples`, less that of start-up, from a second run."""
    profiled_interpreter = _ProfiledInterpreter(
        interpreter.executable,
        interpreter.arch,
        block_size=_BLOCK_SAMPLES,
        directory=prepared_session.directory,
    )
    counts = []
    for length in (WINDOW_SAMPLES, len(samples)):
        samples[:length].tofile(prepared_session.directory / session.SAMPLES_FILE)
        profiled_interpreter.run_session(prepared_session)
        counts += _read_totals(prepared_session.directory)
    return counts[1] - counts[0]


def _profile_board_firmware(
    interpreter: Interpreter, directory: Path, samples: fast.Samples, front_end: str
) -> int:
    sys.path.append("tests")
    profiled_interpreter = _ProfiledInterpreter(
        interpreter.executable, interpreter.arch, heap_size="1M", directory=directory
    )
    board = import_module("support.simulated_board").SimulatedBoard(
        directory / front_end, profiled_interpreter, samples, front_end=front_end, heap="1M"
    )
    counts = []
    for seconds in (1, _DURATION_S + 1):
        board.run(power_cut_ms=1000 * seconds)
        counts += _read_totals(directory)
    board.close()
    return counts[1] - counts[0]


def main() -> None:
    interpreter, shipped_models = Interpreter.find(), models.load()
    columns = []
    for record in datasets.records(["mitdb/100", "mitdb/228"]):
        lead = replace(open_lead(record), length=_DURATION_S * 360)
        samples = resample.convert_lead(lead)[: _DURATION_S * SAMPLE_RATE]
        with TemporaryDirectory() as name:
            directory = Path(name)
            prepared_session = session.prepare_session(lead, directory, shipped_models, {})
            total_count = _profile_virtual_board(interpreter, prepared_session, samples)
            stages, worst_block_count = _profile_stages(interpreter, directory)
            stages["loop, link and journal in the heap"] = total_count - sum(stages.values())
            stages["the virtual board in all"] = total_count
            for front_end in ("max30003", "ad8232"):
                instruction_count = _profile_board_firmware(
                    interpreter, directory, samples, front_end
                )
                stages[f"main.py with an {front_end.upper()}, its stand-ins counted too"] = (
                    instruction_count
                )
        column = {stage: round(count / _DURATION_S / 1000) for stage, count in stages.items()}
        columns.append(column | {"the worst-case block of 100 ms": round(worst_block_count / 1000)})
    rows = [(stage, *(column[stage] for column in columns)) for stage in columns[0]]
    print_results(
        "Thousands of x86-64 instructions for a second of ECG", [("", "100", "228"), *rows]
    )
    print_results(
        "rv32imc code under unicorn",
        [("kernel", "instructions", "same output"), *riscv.measure_hot_kernels()],
    )
