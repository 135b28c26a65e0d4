"""Frame records and messages for a byte stream: HDLC byte stuffing, a LEB128 number, a CRC-32.

docs/formats.md gives the layout.
"""

from binascii import crc32

MAX_FRAME_SIZE = 2100  # bytes between flags: the longest record with every byte escaped

# A frame's first byte is its kind plus this, modulo 256. Clients of the first release read the high
# four bits as a version, which is 1 for kinds 0 to 15, and so refuse only the later kinds.
_KIND_OFFSET = 16
_FLAG = b"~"
# The escape byte must be replaced first. Unescaped, 0x0D then 0x03 would interrupt the firmware.
_ESCAPES = ((b"}", b"}]"), (_FLAG, b"}^"), (b"\r", b"}-"), (b"\3", b"}#"))


def encode_frame(number: int, record: bytes) -> bytes:
    """Return the frame of `record` (its kind byte, then its payload), with both flags.

    `number` is a record's sequence number; docs/formats.md gives its meaning for each message.
    """
    body = bytearray([record[0] + _KIND_OFFSET & 255])
    while number > 127:
        body.append(number & 127 | 128)
        number >>= 7
    body.append(number)
    body.extend(record[1:])
    frame = bytes(body) + crc32(body).to_bytes(4, "little")
    for plain, escaped in _ESCAPES:
        frame = frame.replace(plain, escaped)
    return _FLAG + frame + _FLAG


def _decode_frame(frame: bytes) -> "tuple[int, bytes] | None":
    """Return (number, record) from the bytes between two flags, or None if they are invalid."""
    for plain, escaped in reversed(_ESCAPES):
        frame = frame.replace(escaped, plain)
    body = frame[:-4]
    if len(body) < 2 or crc32(body).to_bytes(4, "little") != frame[-4:]:
        return None
    number = 0
    for index in range(1, min(len(body), 6)):
        number |= (body[index] & 127) << 7 * (index - 1)
        if body[index] < 128:
            return number, bytes([body[0] - _KIND_OFFSET & 255]) + body[index + 1 :]
    return None


class FrameParser:
    """Extracts frames from a stream. A corrupt byte invalidates only the frame that contains it.

    An incomplete frame is discarded once it exceeds `max_frame_size` bytes.
    """

    def __init__(self, max_frame_size: int = MAX_FRAME_SIZE) -> None:
        self._max_frame_size = max_frame_size
        self._buffer = b""

    def feed(self, data: bytes) -> "list[tuple[int, bytes]]":
        """Return (number, record) for each valid frame that `data` completes."""
        chunks = (self._buffer + data).split(_FLAG)
        remainder = chunks.pop()
        self._buffer = remainder if len(remainder) <= self._max_frame_size else b""
        return [frame for frame in map(_decode_frame, chunks) if frame]
