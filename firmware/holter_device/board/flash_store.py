"""The journal in flash: a session for each start, kept until a host acknowledges it.

Each session has five streams: its header (h), full ECG (e), routine strips (r), other strips (v),
and all other records (j). When space runs out, e, then r, then v are dropped, oldest first. Streams
h and j never are: a board with only those stops analysing until it is collected, leaving a gap.
"""

import os

from ..core import RECORD_END, RECORD_FULL_ECG, RECORD_RISK, RECORD_ROUTINE_STRIP, RECORD_STRIP
from ..protocol import frames, messages
from . import segments
from .segments import SegmentStream

_LITTLEFS_RESERVE = 24_000  # bytes, besides a new file for each of the four growing streams
FLUSH_THRESHOLD_BYTES = 1700  # pending heap bytes: about one strip, so that it takes one write


class _Session:
    def __init__(self, number: int, header: bytes = b"") -> None:
        self.number = number
        self.streams = {stream_id: SegmentStream(number, stream_id) for stream_id in "hjvre"}
        self.end_sequence, self.ended = 1, False
        if header:
            self.header = header
            return
        self.header = (self.streams["h"].find_record(0, 1) or (0, b""))[1]
        for stream_id in "jvre":
            last_number, record = self.streams[stream_id].find_last()
            self.end_sequence = max(self.end_sequence, last_number + 1)
            self.ended = self.ended or record[:1] == bytes([RECORD_END])

    def delete(self) -> None:
        """Delete the header first, so that files left by a power cut are seen as orphans."""
        for stream_id in "hjvre":
            while self.streams[stream_id].segment_starts:
                self.streams[stream_id].delete_oldest_segment()


class FlashStore:
    """A RecordStore that appends to a new session with `header`, and serves the oldest one."""

    def __init__(self, header: bytes) -> None:
        if segments.JOURNAL_DIRECTORY not in os.listdir():
            os.mkdir(segments.JOURNAL_DIRECTORY)
        self._max_file_size = segments.get_file_size()
        newest = 0
        for session, _, _, _ in segments.list_segments():
            newest = max(newest, session)
        self._current = self._served = _Session(newest + 1, header)
        self._pending: list[tuple[int, str, bytes]] = []
        self._next_sequence = 1
        self._pending_bytes = 0
        self.needs_flush = self._is_full = self._has_dropped_strips = False
        self._select_oldest_session()
        self._reclaim_space()

    def _select_oldest_session(self) -> None:
        while True:
            oldest = self._current.number
            for session, _, _, _ in segments.list_segments():
                oldest = min(oldest, session)
            self._served = self._current if oldest == self._current.number else _Session(oldest)
            if self._served.header:
                break
            self._served.delete()
        self._is_truncated = self._served is not self._current and not self._served.ended

    @property
    def header(self) -> bytes:
        return self._served.header

    @property
    def end_sequence(self) -> int:
        """Includes, for a truncated session, an end record without a time that is not stored."""
        return self._served.end_sequence + self._is_truncated

    def _drop_oldest_file(self, stream_id: str) -> bool:
        oldest = current = self._current.number
        is_found = False
        for number, file_stream_id, _, size in segments.list_segments():
            if size and file_stream_id == stream_id:
                oldest, is_found = min(oldest, number), True
        if is_found:
            session = self._current if oldest == current else self._served
            session = session if session.number == oldest else _Session(oldest)
            session.streams[stream_id].drop_data(session.end_sequence)
        return is_found

    def _reclaim_space(self) -> None:
        while True:
            statistics = os.statvfs(segments.JOURNAL_DIRECTORY)
            self._is_full = (
                statistics[0] * statistics[3] < 4 * self._max_file_size + _LITTLEFS_RESERVE
            )
            if not self._is_full:
                return
            if not self._drop_oldest_file("e"):
                if not (self._drop_oldest_file("r") or self._drop_oldest_file("v")):
                    return
                self._has_dropped_strips = True

    def append(self, record: bytes) -> None:
        kind = record[0]
        stream_id = "r" if kind == RECORD_ROUTINE_STRIP else "v" if kind == RECORD_STRIP else "j"
        stream_id = "e" if kind == RECORD_FULL_ECG else stream_id
        self._pending.append(
            (self._next_sequence, stream_id, frames.encode_frame(self._next_sequence, record)[1:])
        )
        self._next_sequence += 1
        self._pending_bytes += len(record) + 48  # including the heap's object overhead
        # Other records are written with the next beat record, which comes within a minute.
        self.needs_flush = (
            self.needs_flush
            or stream_id == "j"
            and kind != RECORD_RISK
            or self._pending_bytes > FLUSH_THRESHOLD_BYTES
        )
        if self._pending_bytes > 2 * FLUSH_THRESHOLD_BYTES:
            self.flush()

    def flush(self) -> None:
        """Write the pending records of one stream. One write per call, since it stalls sampling."""
        current = self._current
        if not current.streams["h"].segment_starts:
            current.streams["h"].append(0, [frames.encode_frame(0, current.header)], 0)
        first_sequence, stream_id, _ = self._pending[0]
        encoded_frames = [record[2] for record in self._pending if record[1] == stream_id]
        is_new_file = current.streams[stream_id].append(
            first_sequence, encoded_frames, self._max_file_size
        )
        self._pending = [record for record in self._pending if record[1] != stream_id]
        self._pending_bytes = sum(len(record[2]) + 48 for record in self._pending)
        self.needs_flush = bool(self._pending)
        current.end_sequence = self._pending[0][0] if self._pending else self._next_sequence
        if is_new_file:
            self._reclaim_space()

    def close(self) -> None:
        while self._pending:
            self.flush()

    def read(self, number: int) -> "tuple[int, bytes]":
        served = self._served
        earliest = (served.end_sequence, bytes([RECORD_END]) if self._is_truncated else b"")
        # Most reads find that very record, and then the other streams need not open a file.
        for limit in (number + 1, earliest[0]):
            for stream_id in "ejvr":
                stream = served.streams[stream_id]
                earliest = stream.find_record(number, min(limit, earliest[0])) or earliest
                if earliest[0] == number:
                    return earliest
        return earliest

    def release(self, number: int) -> None:
        has_freed = self._served is not self._current and number >= self.end_sequence
        if has_freed:
            self._served.delete()
            self._select_oldest_session()
        else:
            for stream in self._served.streams.values():
                while len(stream.segment_starts) > 1 and stream.segment_starts[1] <= number:
                    stream.delete_oldest_segment()
                    has_freed = True
        if has_freed and self._is_full:
            self._reclaim_space()

    def get_status_flags(self) -> int:
        has_ended = self._served is not self._current
        storage_flags = (
            self._is_full * messages.STORAGE_FULL | self._has_dropped_strips * messages.STORAGE_LOW
        )
        return has_ended * messages.SESSION_ENDED | storage_flags

    def is_full(self) -> bool:
        return self._is_full

    def is_empty(self) -> bool:
        return False  # the current session is still recording
