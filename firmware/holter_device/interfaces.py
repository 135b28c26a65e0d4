"""The protocols of the application's source, store and links. Used only for type checking."""

from array import array
from typing import Protocol


class SampleSource(Protocol):
    samples: "array[int]"
    sample_count: int  # samples acquired, including those not yet read

    def read(self) -> int:
        """Fill `samples` with new samples. Returns their count, or -1 at the end."""

    def can_stall(self) -> bool:
        """Return whether a flash write, which blocks sampling, may start now."""

    def get_flags(self) -> int:
        """Return the front end's status flags."""


class RecordStore(Protocol):
    """Appends go to the newest session, and reads come from the oldest."""

    needs_flush: bool  # whether `flush` should be called

    @property
    def header(self) -> bytes: ...

    @property
    def end_sequence(self) -> int:
        """The sequence number after the last persisted record."""

    def append(self, record: bytes) -> None: ...

    def flush(self) -> None:
        """Persist some or all of the appended records, in one write."""

    def read(self, sequence: int) -> tuple[int, bytes]:
        """Return the first stored (number, record) from `sequence` on, or (end_sequence, b"")."""

    def release(self, sequence: int) -> None:
        """Allow deletion of the records before `sequence`, which a host has acknowledged."""

    def get_status_flags(self) -> int:
        """Return the store's status flags."""

    def is_full(self) -> bool: ...
    def is_empty(self) -> bool: ...


class Link(Protocol):
    def read(self, wait_ms: int) -> bytes: ...
    def write(self, data: bytes, /) -> object: ...
    def is_busy(self) -> bool: ...
