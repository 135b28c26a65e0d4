"""Emit the pattern when it is full or the hour ends.

In patterns-only mode, only the pattern that covers the most beats is emitted each hour.
"""

from ..fixed_point import copy_bytes
from ..state import State as object
from ..viper_compat import allocate_int32, const, micropython, ptr8, ptr32
from .bit_writer import close_record, open_record, write_bits, write_prefixed_uint
from .pattern_folding import MAX_LOOP_WIDTH, MAX_PATTERN_LENGTH, fold_symbol
from .record_kinds import RECORD_PATTERN

_MAX_RECORD_SIZE = const(512)  # bytes: per symbol, 3 bits and under 2 loops of 6 bits

# Fields of core.pattern_state
_START_TIME = const(0)  # samples
_BEAT_COUNT = const(1)
_BEST_BEAT_COUNT = const(2)  # of the record in core.best_pattern_record
_BEST_SIZE = const(3)  # bytes


def init_state(core: object, patterns_only: bool) -> None:
    core.pattern_state = allocate_int32(4)
    core.best_pattern_record = bytearray(_MAX_RECORD_SIZE if patterns_only else 1)


@micropython.viper
def _close_pattern(core: object):
    state = ptr32(core.pattern_state)
    used = ptr32(core.record_buffer_used)
    record_offset = used[0]
    length = ptr32(core.pattern_length)[0]
    bit_offset = int(
        write_prefixed_uint(
            core, open_record(core, RECORD_PATTERN, state[_START_TIME]), state[_BEAT_COUNT]
        )
    )
    bit_offset = int(write_bits(core.record_buffer, bit_offset, length, 8))
    for index in range(length):
        bit_offset = int(
            write_bits(core.record_buffer, bit_offset, ptr8(core.pattern_symbols)[index], 2)
        )
        for bit in range(int(MAX_LOOP_WIDTH)):
            if ptr32(core.pattern_loops)[index] >> bit & 1:
                bit_offset = int(write_bits(core.record_buffer, bit_offset, 2 * bit + 1, 6))
        bit_offset = int(write_bits(core.record_buffer, bit_offset, 0, 1))
    close_record(core, bit_offset)
    if ptr8(core.patterns_only)[0]:
        if state[_BEAT_COUNT] > state[_BEST_BEAT_COUNT]:
            state[_BEST_BEAT_COUNT] = state[_BEAT_COUNT]
            state[_BEST_SIZE] = used[0] - record_offset
            copy_bytes(
                core.record_buffer, record_offset, core.best_pattern_record, 0, state[_BEST_SIZE]
            )
        used[0] = record_offset
    ptr32(core.pattern_length)[0] = state[_BEAT_COUNT] = 0


@micropython.viper
def flush_hourly_pattern(core: object):
    state = ptr32(core.pattern_state)
    if state[_BEAT_COUNT]:
        _close_pattern(core)
    used = ptr32(core.record_buffer_used)
    copy_bytes(core.best_pattern_record, 0, core.record_buffer, used[0], state[_BEST_SIZE])
    used[0] += state[_BEST_SIZE]
    state[_BEST_BEAT_COUNT] = state[_BEST_SIZE] = 0


@micropython.viper
def add_to_pattern(core: object, time: int, label: int):
    """Append the `label` of the beat at `time` (samples) to the current pattern."""
    state = ptr32(core.pattern_state)
    if ptr32(core.pattern_length)[0] == int(MAX_PATTERN_LENGTH):
        _close_pattern(core)
    if state[_BEAT_COUNT] == 0:
        state[_START_TIME] = time
    state[_BEAT_COUNT] += 1
    fold_symbol(core, label)
