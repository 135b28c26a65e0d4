"""Play samples into a board at the REPL, and read back its records."""

import logging
from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from holter_device.core.constants import SAMPLE_RATE, WINDOW_SAMPLES
from holter_device.protocol import messages
from tinyholter.board import files, repl
from tinyholter.engines.session import SAMPLES_FILE, Session
from tinyholter.errors import HolterError
from tinyholter.inputs import analysis_settings

log = logging.getLogger(__name__)

EXTEND_WATCHDOG = "import machine\nmachine.WDT(timeout=1800000).feed()"


class CpuLoad(NamedTuple):
    busy_us: int
    max_block_us: int


def play_samples(
    board: repl.Repl, chunks: Iterable[NDArray[np.uint16]], settings: Mapping[str, int]
) -> tuple[list[bytes], CpuLoad]:
    """Analyse `chunks` of 250 Hz samples with `settings`. Returns the records and the CPU load."""
    board.soft_reset()
    board.execute(
        "from holter_device.board.playback import PlaybackRunner\n"
        f"b = PlaybackRunner({analysis_settings.resolve_settings(settings)!r})"
    )
    lines, played_count = [], 0
    for samples in chunks:
        for offset in range(0, len(samples), WINDOW_SAMPLES):
            if played_count % (300 * SAMPLE_RATE) == 0:
                board.execute(EXTEND_WATCHDOG)
                log.info("played %d minutes", played_count // (60 * SAMPLE_RATE))
            encoded = b64encode(samples[offset : offset + WINDOW_SAMPLES].astype("<u2").tobytes())
            lines += board.execute(f"b.feed_samples({encoded!r})").split()
            played_count += WINDOW_SAMPLES
    load = CpuLoad(*board.evaluate("(b.busy_us, b.max_block_us)"))
    lines += board.execute("b.finish_recording()").split()
    return [bytes.fromhex(line) for line in lines], load


def run_session(session: Session, port: str) -> list[bytes]:
    """Return the journal of `session`. Its header names the board's own firmware and models."""
    with repl.open_repl(port) as board:
        header = files.read_stored_settings(board).get("header", {})
        if "build" not in header:
            raise HolterError(f"the board on {port} has no current firmware; run holter flash")
        firmware = header["firmware"]
        models = board.evaluate(
            "m.compute_digest(m.read_tables('models'))", "import holter_device.models as m"
        )
        samples = np.memmap(session.directory / SAMPLES_FILE, "<u2", "r")
        journal, load = play_samples(board, [samples], session.settings)
    log.info(
        "the board took %.2f ms for each second of ECG, and at most %.1f ms for a block",
        load.busy_us / 1000 / (len(samples) / SAMPLE_RATE),
        load.max_block_us / 1000,
    )
    board_fields = {"firmware": firmware, "models": models}
    is_same_build = board_fields.items() <= session.header.items()
    session_id = session.header["session"] + ("" if is_same_build else firmware + models)
    return [
        messages.encode_header({**session.header, **board_fields, "session": session_id}),
        *journal,
    ]
