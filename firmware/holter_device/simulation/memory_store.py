"""A store for one session in the heap. When it is full, the application stops reading."""

from ..core import RECORD_END
from ..protocol.messages import SESSION_ENDED

_OBJECT_OVERHEAD = 32  # heap bytes per record, in addition to its length


class MemoryStore:
    """A RecordStore for the session `header`, which is full at `capacity` bytes."""

    def __init__(self, header: bytes, capacity: int) -> None:
        self.header = header
        self.end_sequence = self._first_sequence = 1
        self._free_bytes = capacity
        self._records: list[bytes] = []
        self._has_ended = self.needs_flush = False

    def append(self, record: bytes) -> None:
        self._records.append(record)
        self._free_bytes -= len(record) + _OBJECT_OVERHEAD
        self._has_ended = record[0] == RECORD_END
        self.end_sequence += 1

    def flush(self) -> None:
        self.needs_flush = False  # there is no persistent storage

    def read(self, sequence: int) -> "tuple[int, bytes]":
        if sequence < self._first_sequence:
            return self._first_sequence, b""
        return sequence, self._records[sequence - self._first_sequence]

    def release(self, sequence: int) -> None:
        while self._first_sequence < min(sequence, self.end_sequence):
            self._free_bytes += len(self._records.pop(0)) + _OBJECT_OVERHEAD
            self._first_sequence += 1

    def get_status_flags(self) -> int:
        return self._has_ended * SESSION_ENDED

    def is_full(self) -> bool:
        return self._free_bytes <= 0

    def is_empty(self) -> bool:
        return not self._records
