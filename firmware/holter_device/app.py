"""The application. Its sample source, record store and links are injected."""

import struct

from .core import TYPE_CHECKING
from .protocol import messages
from .protocol.sync_server import SyncServer

if TYPE_CHECKING:
    from .interfaces import Link, RecordStore, SampleSource
    from .monitor import Monitor

_IDLE_WAIT_MS = 20


class App:
    def __init__(
        self, monitor: "Monitor", source: "SampleSource", store: "RecordStore", links: "list[Link]"
    ) -> None:
        monitor.emit_record = store.append
        self.monitor = monitor
        self.source = source
        self.store = store
        self.battery_percent = 255  # 0 to 100, or 255 if unknown
        self.pending_clock = b""  # a host's time in CLOCK_FORMAT, until the RTC is set to it
        self._sync_servers = [SyncServer(self, link) for link in links]
        self._analysed_count = 0

    def encode_status(self, sent: int) -> bytes:
        """Return a status message. `sent` is the next sequence number that the link sends."""
        flags = self.store.get_status_flags() | self.source.get_flags()
        flags |= self.monitor.is_unreadable() * messages.NO_SIGNAL
        fields = (
            self.store.end_sequence,
            sent,
            self.source.sample_count,
            flags,
            self.battery_percent,
        )
        beats = [
            struct.pack(messages.BEAT_FORMAT, *beat) for beat in self.monitor.get_recent_beats()
        ]
        prefix = bytes([messages.MESSAGE_STATUS]) + struct.pack(messages.STATUS_FORMAT, *fields)
        return prefix + b"".join(beats)

    def append_note(self, subject: int, value: bytes = b"") -> None:
        """Store a note of kind `subject` (NOTE_*) at the current sample, if there is space."""
        if not self.store.is_full():
            self.store.append(messages.encode_note(subject, self.source.sample_count, value))

    def set_clock(self, timestamp: bytes) -> None:
        """Record the host's time. A `timestamp` that is not in CLOCK_FORMAT is ignored."""
        if len(timestamp) == struct.calcsize(messages.CLOCK_FORMAT):
            self.pending_clock = timestamp
            self.append_note(messages.NOTE_HOST_CLOCK, timestamp)

    def serve_links(self, wait_ms: int) -> None:
        """Do one pending flash write, then serve each link, waiting up to `wait_ms` for input."""
        if self.store.needs_flush and self.source.can_stall():
            self.store.flush()
        for server in self._sync_servers:
            server.serve_link(wait_ms)

    def process_block(self) -> int:
        """Analyse one block. Returns its sample count, or -1 at the end of the recording."""
        remaining_count = self.monitor.get_remaining_samples()
        count = 0 if self.store.is_full() else min(self.source.read(), remaining_count)
        if count > 0:
            self.monitor.feed_samples(self.source.samples, count)
            for server in self._sync_servers:
                if server.is_streaming:
                    server.stream_samples(
                        self._analysed_count, memoryview(self.source.samples)[:count]
                    )
            self._analysed_count += count
        return count if remaining_count else -1

    def run_to_completion(self) -> None:
        """Wait for a host, analyse the whole source, and wait until all is acknowledged."""
        while not self._sync_servers[0].session_id:
            self.serve_links(_IDLE_WAIT_MS)
        while (count := self.process_block()) >= 0:
            self.serve_links(0 if count else _IDLE_WAIT_MS)
        self.monitor.finish_recording()
        while not self.store.is_empty():
            self.serve_links(_IDLE_WAIT_MS)
