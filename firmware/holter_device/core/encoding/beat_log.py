"""The lossless beat log: the time and label of every beat, a minute to a record."""

from ..constants import NORMAL
from ..fixed_point import update_ema
from ..state import State as object
from ..viper_compat import allocate_int32, const, micropython, ptr8, ptr32
from .bit_writer import close_record, encode_zigzag, open_record, write_bits, write_rice_code
from .record_kinds import RECORD_BEATS

_CAPACITY = const(128)  # beats
# samples, 53 s: with 6 s of latency, a beat is emitted within a minute
_FLUSH_INTERVAL = const(13250)

# Initial coder state of each record, so that it decodes independently. Means are in Q4.
INITIAL_RUN_MEAN = const(16 << 4)
INITIAL_RR = const(200)  # samples
INITIAL_ERROR_MEAN = const(28 << 4)
_ERROR_MEANS = const(4)  # in core.scratch, after the four expected intervals


def init_state(core: object) -> None:
    core.log_count = allocate_int32(1)
    core.log_times = allocate_int32(_CAPACITY)
    core.log_labels = bytearray(_CAPACITY)


@micropython.viper
def _write_labels(core: object, bit_offset: int, count: int) -> int:
    """Run-length encode the labels: each run of N, then the label that ends it."""
    labels = ptr8(core.log_labels)
    mean = INITIAL_RUN_MEAN
    run_length = 0
    for beat in range(count):
        if labels[beat] == int(NORMAL):
            run_length += 1
        else:
            bit_offset = int(
                write_bits(
                    core.record_buffer,
                    write_rice_code(core, bit_offset, run_length, mean),
                    labels[beat] - 1,
                    2,
                )
            )
            mean = int(update_ema(mean, run_length << 4, 1))
            run_length = 0
    return int(write_rice_code(core, bit_offset, run_length, mean)) if run_length else bit_offset


@micropython.viper
def _write_intervals(core: object, bit_offset: int, count: int) -> int:
    """Encode each interval against its context's mean; the context is which of its beats are N."""
    times = ptr32(core.log_times)
    labels = ptr8(core.log_labels)
    state = ptr32(core.scratch)
    for context in range(4):
        state[context] = 0
        state[_ERROR_MEANS + context] = INITIAL_ERROR_MEAN
    previous_rr = INITIAL_RR
    for beat in range(1, count):
        context = 2 * int(labels[beat - 1] != int(NORMAL)) + int(labels[beat] != int(NORMAL))
        rr = times[beat] - times[beat - 1]
        expected = state[context]
        error = int(encode_zigzag(rr - (expected if expected else previous_rr)))
        bit_offset = int(write_rice_code(core, bit_offset, error, state[_ERROR_MEANS + context]))
        if expected:
            state[_ERROR_MEANS + context] = int(
                update_ema(state[_ERROR_MEANS + context], error << 4, 3)
            )
        state[context] = (expected + rr) >> 1 if expected else rr
        previous_rr = rr
    return bit_offset


@micropython.viper
def flush_beat_log(core: object):
    """Emit the buffered beats, if any, as one record."""
    count = ptr32(core.log_count)[0]
    if count:
        bit_offset = int(
            write_bits(
                core.record_buffer,
                open_record(core, RECORD_BEATS, ptr32(core.log_times)[0]),
                count - 1,
                7,
            )
        )
        close_record(core, _write_intervals(core, _write_labels(core, bit_offset, count), count))
        ptr32(core.log_count)[0] = 0


@micropython.viper
def flush_beat_log_if_due(core: object, now: int):
    """Flush if the oldest buffered beat is _FLUSH_INTERVAL before sample `now`."""
    if now - ptr32(core.log_times)[0] >= _FLUSH_INTERVAL:
        flush_beat_log(core)


@micropython.viper
def log_beat(core: object, time: int, label: int):
    """Buffer the beat at `time` (samples)."""
    log_count = ptr32(core.log_count)
    ptr32(core.log_times)[log_count[0]] = time
    ptr8(core.log_labels)[log_count[0]] = label
    log_count[0] += 1
    if log_count[0] == _CAPACITY:
        flush_beat_log(core)
