"""The records and messages that do not come from the core. docs/formats.md describes them."""

import struct

from ..core import RECORD_HEADER, RECORD_NOTE

# The header's `format` field. It increases only when an existing encoding changes: a new record
# kind, episode kind, note subject, flag or header field needs no new version.
FORMAT_VERSION = 1

# Kinds of message, which are transmitted but not stored. New ones take codes from 128 to 255.
MESSAGE_SKIPPED = 10  # a count of records, from the frame's number on, that the board has deleted
MESSAGE_STATUS = 11  # the response to a poll
MESSAGE_SAMPLES = 12  # streamed ECG; the frame's number is the first sample's time
MESSAGE_POLL = 14  # from the host: a cumulative acknowledgement of the records before its number
MESSAGE_SET_CLOCK = 15  # from the host

# Flags of a poll
POLL_RESUME = 1  # retransmit from the poll's number
POLL_STREAM = 2  # also send MESSAGE_SAMPLES

STATUS_FORMAT = "<IIIBB"  # records stored, next to send, samples taken, flags, battery; then beats
BEAT_FORMAT = "<IB"  # time in samples, label
# Flags of a status
SESSION_ENDED = 1
NO_SIGNAL = 2
STORAGE_FULL = 4
STORAGE_LOW = 8
NO_FRONT_END = 16
CLIPPING = 32

CLOCK_FORMAT = "<HBBBBBH"  # UTC, from the year to the millisecond
NOTE_FORMAT = "<BI"  # subject, time in samples; the value follows
# Subjects of a note; the codes are append-only
NOTE_SYMPTOM = 0
NOTE_HOST_CLOCK = 1
NOTE_DEVICE_CLOCK = 2
NOTE_BATTERY = 3  # percent
NOTE_MISSED_SAMPLES = 4  # cumulative count of samples that the front end missed
NOTE_CRASH = 5  # of the previous session: the build's id, a newline and the traceback
NOTE_CLIPPED_SAMPLES = 6  # cumulative count of samples outside the front end's range
NOTE_FREE_MEMORY = 7  # bytes of system heap

BLE_SERVICE_UUID = "7a1e0001-6f68-4c74-b5d2-9e3c8a41f0d7"
BLE_TX_UUID = "7a1e0002-6f68-4c74-b5d2-9e3c8a41f0d7"
BLE_RX_UUID = "7a1e0003-6f68-4c74-b5d2-9e3c8a41f0d7"


def encode_header(fields: dict) -> bytes:
    """Return record 0 of a session: a `key=value` line for each of `fields`, and for `format`."""
    fields = {"format": FORMAT_VERSION} | fields
    return (
        bytes([RECORD_HEADER])
        + "\n".join(f"{key}={fields[key]}" for key in sorted(fields)).encode()
    )


def encode_note(subject: int, time: int, value: bytes = b"") -> bytes:
    """Return a note record. `subject` is a NOTE_* code, and `time` is in samples."""
    return bytes([RECORD_NOTE]) + struct.pack(NOTE_FORMAT, subject, time) + value
