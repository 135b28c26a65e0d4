"""Buffer the recent raw ECG, losslessly compressed, so that a strip can start in the past."""

from ..constants import HOP_SAMPLES, WINDOW_SAMPLES
from ..fixed_point import copy_bytes
from ..state import State as object
from ..viper_compat import allocate_int32, const, micropython, native, ptr8, ptr16, ptr32
from .bit_writer import close_record, open_record, write_rice_codes
from .record_kinds import RECORD_FULL_ECG, RECORD_ROUTINE_STRIP, RECORD_STRIP

_RING_SIZE = const(5248)  # bytes: about 38 s of clean signal
_MAX_BLOCK_SIZE = const(800)  # bytes: a window that needs over 12 bits per sample is not ECG
_BLOCK_MASK = const(31)
_PRE_TRIGGER = const(500)  # samples of a strip before its event, at least
_STRIP_BLOCK_COUNT = const(5)  # in a strip: 10 s

INITIAL_RICE_MEAN = const(4 << 4)  # Q4, at the start of each block
INITIAL_SAMPLE = const(32768)  # input counts
# input counts: a delta this large is a gap's edge, and counts as 0
MAX_PREDICTOR_DELTA = const(4096)

# Block priorities. A block that was emitted as routine is emitted again if its priority rises.
PRIORITY_ROUTINE = const(1)
PRIORITY_HIGH = const(2)

# Fields of core.strip_state
_BIT_OFFSET = const(0)  # in core.block_buffer
_LAST_SAMPLE = const(1)
_DELTA_1 = const(2)  # the most recent difference between samples
_DELTA_2 = const(3)
_DELTA_3 = const(4)
_RICE_MEAN = const(5)  # Q4
_BLOCK_COUNT = const(6)  # blocks so far
_WRITE_OFFSET = const(7)  # the next byte of the ring
_HAS_REQUEST = const(8)  # whether any stored block may be requested
_REQUESTED_UNTIL = const(9)  # indexed by priority: new blocks before this one get that priority
_NEXT_FULL_ECG = const(12)  # the next block to send as full ECG; never reached if that is off


def init_state(core: object, full_ecg: bool) -> None:
    core.strip_state = allocate_int32(13)
    core.strip_state[_NEXT_FULL_ECG] = 0 if full_ecg else 1 << 29
    core.block_buffer = bytearray(_MAX_BLOCK_SIZE + 8)
    core.block_ring = bytearray(_RING_SIZE)
    core.block_offset = allocate_int32(_BLOCK_MASK + 1)  # byte in the ring
    core.block_size = allocate_int32(_BLOCK_MASK + 1)
    core.block_priority = bytearray(_BLOCK_MASK + 1)
    # the priority that each was emitted with; PRIORITY_HIGH if it is unavailable
    core.block_emitted_priority = bytearray([PRIORITY_HIGH] * (_BLOCK_MASK + 1))


@micropython.viper
def _store_block(core: object, size: int):
    state = ptr32(core.strip_state)
    offsets = ptr32(core.block_offset)
    emitted_priorities = ptr8(core.block_emitted_priority)
    write_offset = state[_WRITE_OFFSET]
    for old_slot in range(_BLOCK_MASK + 1):
        if (offsets[old_slot] - write_offset + _RING_SIZE) % _RING_SIZE < size:
            emitted_priorities[old_slot] = PRIORITY_HIGH
    contiguous_size = size if size < _RING_SIZE - write_offset else _RING_SIZE - write_offset
    copy_bytes(core.block_buffer, 0, core.block_ring, write_offset, contiguous_size)
    copy_bytes(core.block_buffer, contiguous_size, core.block_ring, 0, size - contiguous_size)
    slot = state[_BLOCK_COUNT] & _BLOCK_MASK
    offsets[slot] = write_offset
    ptr32(core.block_size)[slot] = size
    priority = int(state[_BLOCK_COUNT] < state[_REQUESTED_UNTIL + PRIORITY_ROUTINE])
    priority = (
        PRIORITY_HIGH if state[_BLOCK_COUNT] < state[_REQUESTED_UNTIL + PRIORITY_HIGH] else priority
    )
    ptr8(core.block_priority)[slot] = priority
    emitted_priorities[slot] = 0 if size < _MAX_BLOCK_SIZE else PRIORITY_HIGH
    state[_HAS_REQUEST] |= priority
    state[_WRITE_OFFSET] = (write_offset + size) % _RING_SIZE
    state[_BLOCK_COUNT] += 1


@native
@micropython.viper
def compress_hop(core: object, start: int):
    """Append `core.hop_samples`, from sample `start`, to its window's block, as Rice residuals."""
    samples = ptr16(core.hop_samples)
    residuals = ptr32(core.scratch)
    state = ptr32(core.strip_state)
    if start % int(WINDOW_SAMPLES) == 0:
        state[_BIT_OFFSET] = state[_DELTA_1] = state[_DELTA_2] = state[_DELTA_3] = 0
        state[_LAST_SAMPLE] = INITIAL_SAMPLE
        state[_RICE_MEAN] = INITIAL_RICE_MEAN
    last = state[_LAST_SAMPLE]
    delta_1 = state[_DELTA_1]
    delta_2 = state[_DELTA_2]
    delta_3 = state[_DELTA_3]
    # the first delta predicts nothing
    delta_limit = MAX_PREDICTOR_DELTA if state[_BIT_OFFSET] else 0
    for i in range(int(HOP_SAMPLES)):
        delta = samples[i] - last
        residual = delta - ((5 * delta_1 - 3 * delta_2 + delta_3 + 2) >> 2)
        residuals[i] = (residual << 1) ^ (residual >> 30)
        last += delta
        delta_3 = delta_2
        delta_2 = delta_1
        delta_1 = delta if delta < delta_limit and delta > 0 - delta_limit else 0
        delta_limit = MAX_PREDICTOR_DELTA
    state[_LAST_SAMPLE] = last
    state[_DELTA_1] = delta_1
    state[_DELTA_2] = delta_2
    state[_DELTA_3] = delta_3
    residuals[int(HOP_SAMPLES)] = state[_RICE_MEAN]
    state[_BIT_OFFSET] = int(
        write_rice_codes(
            core.block_buffer, state[_BIT_OFFSET], core.scratch, HOP_SAMPLES, _MAX_BLOCK_SIZE
        )
    )
    state[_RICE_MEAN] = residuals[int(HOP_SAMPLES)]
    if (start + int(HOP_SAMPLES)) % int(WINDOW_SAMPLES) == 0:
        _store_block(core, (state[_BIT_OFFSET] + 7) >> 3)


@micropython.viper
def request_strip(core: object, onset: int, priority: int):
    """Request the blocks around sample `onset`, or the oldest that remain, with `priority`."""
    state = ptr32(core.strip_state)
    priorities = ptr8(core.block_priority)
    first_block = (onset - _PRE_TRIGGER) // int(WINDOW_SAMPLES)
    if first_block < state[_BLOCK_COUNT] - _BLOCK_MASK:
        first_block = state[_BLOCK_COUNT] - _BLOCK_MASK
    for block in range(first_block, first_block + _STRIP_BLOCK_COUNT):
        if block < state[_BLOCK_COUNT] and priorities[block & _BLOCK_MASK] < priority:
            priorities[block & _BLOCK_MASK] = priority
    if first_block + _STRIP_BLOCK_COUNT > state[_REQUESTED_UNTIL + priority]:
        state[_REQUESTED_UNTIL + priority] = first_block + _STRIP_BLOCK_COUNT
    state[_HAS_REQUEST] = 1


@native
@micropython.viper
def _write_block_record(core: object, kind: int, block: int):
    ring = ptr8(core.block_ring)
    output = ptr8(core.record_buffer)
    ring_offset = ptr32(core.block_offset)[block & _BLOCK_MASK]
    size = ptr32(core.block_size)[block & _BLOCK_MASK]
    bit_offset = int(open_record(core, kind, block * int(WINDOW_SAMPLES)))
    byte_offset = bit_offset >> 3
    shift = bit_offset & 7
    carry = output[byte_offset] & (1 << shift) - 1
    for index in range(size):
        carry |= ring[(ring_offset + index) % _RING_SIZE] << shift
        output[byte_offset + index] = carry & 255
        carry >>= 8
    output[byte_offset + size] = carry
    close_record(core, bit_offset + 8 * size)


@native
@micropython.viper
def emit_strip_block(core: object) -> bool:
    """Emit the next full-ECG block, else the oldest requested block. Returns whether it did."""
    state = ptr32(core.strip_state)
    next_block = state[_NEXT_FULL_ECG]
    if next_block < state[_BLOCK_COUNT]:
        state[_NEXT_FULL_ECG] += 1
        if ptr32(core.block_size)[next_block & _BLOCK_MASK] < _MAX_BLOCK_SIZE:
            _write_block_record(core, RECORD_FULL_ECG, next_block)
            return True
    if not state[_HAS_REQUEST]:
        return False
    emitted_priorities = ptr8(core.block_emitted_priority)
    for block in range(state[_BLOCK_COUNT] - _BLOCK_MASK - 1, state[_BLOCK_COUNT]):
        slot = block & _BLOCK_MASK
        priority = ptr8(core.block_priority)[slot]
        if priority > emitted_priorities[slot]:
            emitted_priorities[slot] = priority
            _write_block_record(
                core, RECORD_STRIP if priority == PRIORITY_HIGH else RECORD_ROUTINE_STRIP, block
            )
            return True
    state[_HAS_REQUEST] = 0
    return False
