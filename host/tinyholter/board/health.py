"""Board diagnostics, read from a recording's notes."""

from typing import TypedDict

from holter_device.protocol import messages
from tinyholter.findings import Findings
lazy from tinyholter.toolchain.symbols import symbolize_traceback


class BoardHealth(TypedDict):
    """The last value of each note, or None if the board wrote none."""

    battery_percent: int | None
    samples_missed: int | None
    samples_clipped: int | None
    free_system_heap: int | None  # bytes
    crash: str | None  # the traceback that ended the previous recording, with source names


def _read_last_number(findings: Findings, subject: int) -> int | None:
    notes = findings.get_notes(subject)
    return int.from_bytes(notes[-1].value, "little") if notes else None


def _read_crash(findings: Findings) -> str | None:
    for note in findings.get_notes(messages.NOTE_CRASH):
        build_id, _, traceback = note.value.decode(errors="replace").partition("\n")
        return symbolize_traceback(traceback, build_id)
    return None


def read_board_health(findings: Findings) -> BoardHealth:
    battery_percent = _read_last_number(findings, messages.NOTE_BATTERY)
    return BoardHealth(
        battery_percent=None if (battery_percent or 0) > 100 else battery_percent,
        samples_missed=_read_last_number(findings, messages.NOTE_MISSED_SAMPLES),
        samples_clipped=_read_last_number(findings, messages.NOTE_CLIPPED_SAMPLES),
        free_system_heap=_read_last_number(findings, messages.NOTE_FREE_MEMORY),
        crash=_read_crash(findings),
    )
