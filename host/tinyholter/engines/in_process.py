"""Run the firmware in this process, on the fast engine."""

import time
from collections.abc import Mapping

from holter_device.app import App
from holter_device.protocol import messages
from holter_device.simulation.memory_store import MemoryStore
from holter_device.simulation.replay_source import ReplaySource
from tinyholter._util import parallel
from tinyholter.engines.fast import FastMonitor
from tinyholter.engines.session import SAMPLES_FILE, SampleStream, Session
from tinyholter.inputs.lead import Lead
from tinyholter.models import Models
lazy from holter_device.interfaces import Link

_BLOCK_SAMPLES = 1 << 16
_STORE_BYTES = 1 << 16


def run_app(session: Session, link: Link) -> None:
    """Run the firmware's application loop, serving a sync client on `link`."""
    store = MemoryStore(messages.encode_header(session.header), _STORE_BYTES)
    monitor = FastMonitor(session.models, session.settings)
    with (session.directory / SAMPLES_FILE).open("rb") as file:
        block_size = min(_BLOCK_SAMPLES, 25 * session.speed) or _BLOCK_SAMPLES
        source = ReplaySource(
            file, block_size, session.speed, lambda: time.monotonic_ns() // 1_000_000
        )
        App(monitor, source, store, [link]).run_to_completion()


def compute_journal(
    lead: Lead, models: Models, settings: Mapping[str, int], *, read_ahead: bool = False
) -> list[bytes]:
    """Return the journal of `lead`, bypassing the link, whose framing would double the time."""
    journal: list[bytes] = []
    stream, monitor = SampleStream(lead), FastMonitor(models, settings, journal.append)
    for chunk in parallel.prefetch(stream) if read_ahead else stream:
        monitor.feed_samples(chunk.data, len(chunk))
    monitor.finish_recording()
    return [messages.encode_header(stream.build_header(models, settings)), *journal]
