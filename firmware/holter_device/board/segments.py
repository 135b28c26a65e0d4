"""A stream of frames in flash, split into files so that its oldest part can be deleted.

A file's name is its session number (hex), its stream id (one letter) and the sequence number of its
first record (hex). An empty file records that the session reached that sequence number.
littlefs commits a file when it is closed, so a power cut leaves each append complete or absent.
"""

import os

from ..protocol import frames

JOURNAL_DIRECTORY = "journal"
_MIN_FILE_SIZE = 16000  # bytes at which the next append starts a new file: four blocks
_NO_NUMBER = 0x2000_0000  # above every sequence number
_MAX_FILE_COUNT = 128  # a larger flash gets larger files, since each one costs heap and time


def list_segments():
    """Yield (session, stream id, first sequence number, size in bytes) for each file."""
    for name, _, _, size in os.ilistdir(JOURNAL_DIRECTORY):  # type: ignore[misc]
        yield int(name[:6], 16), name[6], int(name[7:], 16), size


def get_file_size() -> int:
    """Return the file size in bytes at which the next append starts a new file."""
    block_size, _, block_count = os.statvfs(JOURNAL_DIRECTORY)[:3]
    return max(_MIN_FILE_SIZE, (block_count // _MAX_FILE_COUNT - 1) * block_size)


def get_segment_path(session: int, stream_id: str, first: int) -> str:
    return f"{JOURNAL_DIRECTORY}/{session:06x}{stream_id}{first:07x}"


class SegmentStream:
    def __init__(self, session: int, stream_id: str) -> None:
        self._session, self._stream_id = session, stream_id
        self.segment_starts = sorted(
            first
            for file_session, file_stream_id, first, _ in list_segments()
            if file_session == session and file_stream_id == stream_id
        )
        self._last_file_size = 1 << 29  # so that the first append starts a new file
        self._last_requested = _NO_NUMBER

    def append(self, first: int, encoded_frames: "list[bytes]", max_size: int) -> bool:
        """Append frames numbered from `first`. Returns whether a new file was started.

        That happens when the last file has at least `max_size` bytes.
        """
        is_new_file = self._last_file_size >= max_size
        with open(
            get_segment_path(
                self._session, self._stream_id, first if is_new_file else self.segment_starts[-1]
            ),
            "ab",
        ) as file:
            size = sum(file.write(frame) for frame in encoded_frames)
        if is_new_file:
            self.segment_starts.append(first)
        self._last_file_size = size if is_new_file else self._last_file_size + size
        self._min_next_number = 0
        return is_new_file

    def delete_oldest_segment(self) -> None:
        os.remove(get_segment_path(self._session, self._stream_id, self.segment_starts.pop(0)))

    def drop_data(self, end: int) -> None:
        """Delete the oldest file. If it is the only one, leave an empty file numbered `end`."""
        if len(self.segment_starts) == 1:
            self.append(end, [], 0)
        self.delete_oldest_segment()

    def _open_at(self, first: int, offset: int) -> None:
        """Move the cursor. It holds no record, since the heap has no space for one a stream."""
        self._open_segment, self._offset = first, offset
        self._min_next_number = 0  # a lower bound on the number of the record at the cursor

    def _read_frame(self) -> "tuple[int, bytes, int] | None":
        """Return the open file's next (number, record, end offset). The cursor does not move."""
        if self._open_segment in self.segment_starts:
            parser, offset = frames.FrameParser(), self._offset
            path = get_segment_path(self._session, self._stream_id, self._open_segment)
            with open(path, "rb") as file:
                file.seek(offset)
                while chunk := file.read(128):
                    size = chunk.find(b"~") + 1 or len(chunk)
                    offset += size
                    for number, record in parser.feed(chunk[:size]):
                        return number, record, offset
                    file.seek(offset)
        return None

    def _seek(self, first: int, number: int) -> None:
        """Open a file shortly before record `number`, by binary search on the byte offset."""
        low = high = 0
        if first < number and first in self.segment_starts:
            high = os.stat(get_segment_path(self._session, self._stream_id, first))[6]
        while high - low > 256:
            middle = (low + high) // 2
            self._open_at(first, middle)
            frame = self._read_frame()
            if frame and frame[0] <= number:
                low = middle
            else:
                high = middle
        self._open_at(first, low)

    def find_last(self) -> "tuple[int, bytes]":
        """Return the last (number, record), or (start - 1, b"") if the last file is empty."""
        first = max([1] + self.segment_starts)
        number, record = first - 1, b""
        self._last_requested = _NO_NUMBER
        self._seek(first, _NO_NUMBER)
        while frame := self._read_frame():
            number, record, self._offset = frame
        return number, record

    def find_record(self, number: int, limit: int) -> "tuple[int, bytes] | None":
        """Return the first (number, record) from `number` on, if its number is below `limit`."""
        segment_start = max([0] + [first for first in self.segment_starts if first <= number])
        if number < self._last_requested or segment_start > self._open_segment:
            self._seek(segment_start, number)
        self._last_requested = number
        while max(number, self._min_next_number) < limit:
            frame = self._read_frame()
            if not frame:
                later = [first for first in self.segment_starts if first > self._open_segment]
                if later:
                    self._open_at(later[0], 0)
                else:
                    self._min_next_number = _NO_NUMBER
            elif frame[0] > number:
                self._min_next_number = frame[0]
                if frame[0] < limit:
                    return frame[:2]
            else:
                self._offset = frame[2]
                if frame[0] == number:
                    self._last_requested += 1  # the cursor is past it, so a repeat must seek
                    return frame[:2]
        return None
