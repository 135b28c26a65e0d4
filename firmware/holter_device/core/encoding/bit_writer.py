"""Pack records bit by bit, lowest bit first. docs/formats.md describes each kind.

A pending record is stored in `core.record_buffer` as two bytes of length, its kind and its payload.
"""

from ..state import State as object
from ..viper_compat import allocate_int32, const, micropython, native, ptr8, ptr32

# Bytes. The pipeline stops while a record is pending, so this holds one window's worst case.
_CAPACITY = const(2048)
RICE_ESCAPE = const(10)  # a Rice quotient this large is followed by the value in full
RICE_LITERAL_BITS = const(18)


def init_state(core: object) -> None:
    core.record_buffer = bytearray(_CAPACITY)
    core.record_buffer_used = allocate_int32(1)  # bytes
    core.rice_scratch = allocate_int32(2)


@micropython.viper
def write_bits(stream: ptr8, bit_offset: int, value: int, bit_count: int) -> int:
    """Write `value` in `bit_count` (up to 23) bits. Every writer returns the next bit offset."""
    byte_offset = bit_offset >> 3
    value = stream[byte_offset] & ((1 << (bit_offset & 7)) - 1) | value << (bit_offset & 7)
    stream[byte_offset] = value & 255
    stream[byte_offset + 1] = value >> 8 & 255
    stream[byte_offset + 2] = value >> 16 & 255
    stream[byte_offset + 3] = value >> 24
    return bit_offset + bit_count


@micropython.viper
def write_prefixed_uint(core: object, bit_offset: int, value: int) -> int:
    """Write `value`, below 2**30, as its bit length (5 bits) and then its bits."""
    length = 0
    while value >> length:
        length += 1
    bit_offset = int(write_bits(core.record_buffer, bit_offset, length, 5))
    write_bits(
        core.record_buffer,
        write_bits(core.record_buffer, bit_offset, value & 0x7FFF, 15),
        value >> 15,
        15,
    )
    return bit_offset + length


@native
@micropython.viper
def write_rice_codes(
    stream: ptr8, bit_offset: int, values: ptr32, count: int, byte_limit: int
) -> int:
    """Write `count` `values`, each below 2**18, in adaptive Rice coding.

    `values[count]` holds the running mean (Q4) that selects the Rice parameter. Writing stops at
    `byte_limit`.
    """
    mean = values[count]
    pending = stream[bit_offset >> 3] & (
        (1 << (bit_offset & 7)) - 1
    )  # the bits so far of the last byte
    for i in range(count):
        byte_offset = bit_offset >> 3
        if byte_offset >= byte_limit:
            break
        value = values[i]
        low_bits = int(mean >= 24) + int(mean >= 48) + int(mean >= 96) + int(mean >= 192)
        while mean >= 24 << low_bits and low_bits < 12:
            low_bits += 1
        mean += (((value if value < 255 else 255) << 4) - mean) >> 2
        quotient = value >> low_bits
        code = ((value - (quotient << low_bits)) * 2 + 1) << (quotient & 15)
        bit_count = quotient + 1 + low_bits
        if quotient >= RICE_ESCAPE:
            stream[byte_offset] = pending
            stream[byte_offset + 1] = pending = 0
            bit_offset += RICE_ESCAPE
            byte_offset = bit_offset >> 3
            code = value
            bit_count = RICE_LITERAL_BITS
        pending |= code << (bit_offset & 7)
        stream[byte_offset] = pending & 255
        stream[byte_offset + 1] = pending >> 8 & 255
        stream[byte_offset + 2] = pending >> 16 & 255
        stream[byte_offset + 3] = pending >> 24
        bit_offset += bit_count
        pending >>= 8 * ((bit_offset >> 3) - byte_offset)
    values[count] = mean
    return bit_offset


@micropython.viper
def write_rice_code(core: object, bit_offset: int, value: int, mean: int) -> int:
    """Write `value` with the Rice parameter for `mean` (Q4)."""
    ptr32(core.rice_scratch)[0] = value
    ptr32(core.rice_scratch)[1] = mean
    return int(write_rice_codes(core.record_buffer, bit_offset, core.rice_scratch, 1, _CAPACITY))


@micropython.viper
def encode_zigzag(value: int) -> int:
    """Zigzag-encode `value`: 0, -1, 1, -2 become 0, 1, 2, 3."""
    return (value << 1) ^ (value >> 30)


@micropython.viper
def open_record(core: object, kind: int, time: int) -> int:
    """Begin a record of `kind` with its `time` (samples). Returns the next bit offset."""
    used = ptr32(core.record_buffer_used)[0]
    ptr8(core.record_buffer)[used + 2] = kind
    return int(write_prefixed_uint(core, 8 * (used + 3), time))


@micropython.viper
def close_record(core: object, bit_offset: int):
    """Complete the open record, which ends at `bit_offset`."""
    used = ptr32(core.record_buffer_used)
    buffer = ptr8(core.record_buffer)
    length = ((bit_offset + 7) >> 3) - used[0] - 2
    buffer[used[0]] = length & 255
    buffer[used[0] + 1] = length >> 8
    used[0] += length + 2
