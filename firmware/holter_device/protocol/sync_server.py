"""The device's side of the synchronisation protocol, for one link.

A session's records have sequence numbers from 0, its header. A poll carries the next number that
the host needs. It is a cumulative acknowledgement: only then may the store delete earlier records.
"""

import struct

from ..core import TYPE_CHECKING
from . import frames, messages

if TYPE_CHECKING:
    from ..app import App
    from ..interfaces import Link

_WINDOW_SIZE = 64  # the maximum number of unacknowledged records
_MAX_COMMAND_SIZE = 100  # bytes


class SyncServer:
    def __init__(self, app: "App", link: "Link") -> None:
        self._app = app
        self._link = link
        self._parser = frames.FrameParser(_MAX_COMMAND_SIZE)
        self._acknowledged = 0
        self.is_streaming = False
        self.session_id = b""  # of the session that the host is collecting
        self._header = b""
        self._next_sequence = 0

    def _handle_poll(self, number: int, flags: int, session: bytes) -> None:
        store = self._app.store
        self.is_streaming = bool(flags & messages.POLL_STREAM)
        if b"session=" + session not in store.header[1:].split(b"\n") or not number:
            self.session_id = b""
            self._link.write(frames.encode_frame(0, store.header))
            return
        if (
            flags & messages.POLL_RESUME
            or session != self.session_id
            or self._next_sequence < number
        ):
            self._next_sequence = number
        self.session_id, self._header, self._acknowledged = session, store.header, number
        self._link.write(frames.encode_frame(number, self._app.encode_status(self._next_sequence)))
        store.release(number)

    def _send_next_record(self) -> None:
        number, record = self._app.store.read(self._next_sequence)
        if number > self._next_sequence:
            record = struct.pack("<BI", messages.MESSAGE_SKIPPED, number - self._next_sequence)
        self._link.write(frames.encode_frame(self._next_sequence, record))
        self._next_sequence = max(number, self._next_sequence + 1)

    def serve_link(self, wait_ms: int) -> None:
        """Wait up to `wait_ms` for messages, handle them, and send the records in the window."""
        data = self._link.read(wait_ms)
        for number, message in self._parser.feed(data) if data else ():
            if message[0] == messages.MESSAGE_POLL and len(message) > 1:
                self._handle_poll(number, message[1], message[2:])
            elif message[0] == messages.MESSAGE_SET_CLOCK:
                self._app.set_clock(message[1:])
        store = self._app.store
        if self.session_id and self._header is store.header:
            window_end = min(store.end_sequence, self._acknowledged + _WINDOW_SIZE)
            while self._next_sequence < window_end and not self._link.is_busy():
                self._send_next_record()

    def stream_samples(self, start_time: int, samples: "memoryview") -> None:
        """Send `samples`, which start at sample `start_time`. Lost ones are not retransmitted."""
        for offset in range(0, len(samples), 250):
            message = bytes([messages.MESSAGE_SAMPLES]) + bytes(samples[offset : offset + 250])
            self._link.write(frames.encode_frame(start_time + offset, message))
