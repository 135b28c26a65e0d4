"""For a front end that loses samples in a stall: schedule the stall, and interpolate its gap."""

from ..constants import MISSING_SAMPLE
from ..viper_compat import const, micropython, native, ptr16

WRITE_DEFER_TIMEOUT = const(300)  # samples, 1.2 s, that a flash write waits for `is_after_qrs`
_LAG = const(5)  # samples, 20 ms: a difference at this lag suppresses mains hum
_HISTORY_LENGTH = const(400)  # samples, 1.6 s, searched for the maximum QRS slope
_MIN_QRS_DELAY = const(24)  # samples since the last steep step
_MAX_QRS_DELAY = const(32)  # samples


@native
@micropython.viper
def is_after_qrs(ring: ptr16, mask: int, end: int) -> bool:
    """Whether sample `end` is 96 to 128 ms after a steep slope in `ring`, indexed with `mask`."""
    max_step = qrs_time = 0
    for time in range(end - _HISTORY_LENGTH, end):
        new = ring[time & mask]
        old = ring[(time - _LAG) & mask]
        if new != int(MISSING_SAMPLE) and old != int(MISSING_SAMPLE):
            step = new - old if new > old else old - new
            max_step = step if step > max_step else max_step
            qrs_time = time if 2 * step > max_step else qrs_time
    return end - qrs_time >= _MIN_QRS_DELAY and end - qrs_time <= _MAX_QRS_DELAY


@micropython.viper
def interpolate_gap(ring: ptr16, mask: int, first: int, count: int):
    """Interpolate `count` samples of `ring` from `first` linearly, if both neighbours exist."""
    before = ring[(first - 1) & mask]
    after = ring[(first + count) & mask]
    if before != int(MISSING_SAMPLE) and after != int(MISSING_SAMPLE):
        for i in range(count):
            ring[(first + i) & mask] = before + (after - before) * (i + 1) // (count + 1)
