"""Find QRS candidates: peaks of the band-pass envelope above a low adaptive threshold."""

from ..beats.morphology import PROBE_SLOT, align_to_template, load_probe, measure_qrs_width
from ..constants import ECG_MASK, HOP_MASK, HOP_SAMPLES
from ..fixed_point import compute_ratio_u8
from ..state import State as object
from ..viper_compat import allocate_int32, const, micropython, native, ptr8, ptr16, ptr32

CANDIDATE_MASK = const(31)  # candidates: 3.5 s at their minimum spacing
CANDIDATE_LATENCY = const(70)  # samples from a candidate's centre to its discovery, at most

_LAG = const(6)  # samples: the second difference at this lag passes 8 to 30 Hz
_ENVELOPE_LENGTH = const(20)  # samples, 80 ms: the envelope sums that band over a QRS complex
_PEAK_TIMEOUT = const(26)  # samples, 104 ms, without a higher value that confirm a peak
_MIN_HEIGHT = const(160)  # envelope height of a 20 uV complex
_THRESHOLD_SHIFT = const(3)  # the threshold is 1/8 of `core.qrs_level`

# Fields of core.envelope_state. Heights are below 2**22.
_SUM = const(0)
_PEAK = const(1)  # the highest point since the last peak, or 0
_PEAK_TIME = const(2)  # samples
_MAX_HEIGHT = const(3)  # of recent peaks; it decays, to track a drop in gain


def init_state(core: object) -> None:
    core.envelope_state = allocate_int32(4)
    core.qrs_band = allocate_int32(64)  # the rectified band, a ring
    core.qrs_level = allocate_int32(1)  # EMA of the beats' envelope height; the detector updates it
    core.candidate_count = allocate_int32(1)  # since the start of the recording
    core.candidate_time = allocate_int32(CANDIDATE_MASK + 1)
    core.candidate_height = allocate_int32(CANDIDATE_MASK + 1)
    core.candidate_distance = bytearray(CANDIDATE_MASK + 1)  # to the dominant template
    core.candidate_low_freq = bytearray(CANDIDATE_MASK + 1)
    core.candidate_spread = bytearray(CANDIDATE_MASK + 1)
    core.candidate_high_freq = bytearray(CANDIDATE_MASK + 1)
    # its height against the envelope 104 ms later
    core.candidate_prominence = bytearray(CANDIDATE_MASK + 1)
    core.hop_mean = allocate_int32(HOP_MASK + 1)  # of the envelope
    core.hop_max = allocate_int32(HOP_MASK + 1)  # its maximum
    core.hop_min = allocate_int32(HOP_MASK + 1)  # its minimum: the noise floor


@native
@micropython.viper
def _compute_centroid(band: ptr32, peak_time: int, height: int) -> int:
    """Return the time of a peak's energy centroid, which has less jitter than its maximum."""
    gain = (1 << 24) // height
    moment = 0
    mass = 1
    for lag in range(-4, _ENVELOPE_LENGTH + 4):
        magnitude = band[(peak_time - lag) & 63]
        magnitude = (magnitude if magnitude < height else height) * gain >> 16
        mass += magnitude * magnitude
        moment += magnitude * magnitude * lag
    return peak_time - _LAG - (moment + mass // 2) // mass


@micropython.viper
def _add_candidate(core: object, peak_time: int, height: int, trailing_height: int):
    state = ptr32(core.envelope_state)
    if height > state[_MAX_HEIGHT]:
        state[_MAX_HEIGHT] = height
    level = ptr32(core.qrs_level)[0]
    if level == 0 or level > state[_MAX_HEIGHT]:
        level = state[_MAX_HEIGHT]
    if height < _MIN_HEIGHT or height < level >> _THRESHOLD_SHIFT:
        return
    count = ptr32(core.candidate_count)
    index = count[0] & CANDIDATE_MASK
    count[0] += 1
    centre = int(_compute_centroid(core.qrs_band, peak_time, height))
    load_probe(core, centre)
    measure_qrs_width(core, PROBE_SLOT)
    ptr32(core.candidate_time)[index] = centre
    ptr32(core.candidate_height)[index] = height
    ptr8(core.candidate_distance)[index] = int(
        align_to_template(core, ptr32(core.dominant_template)[0])
    )
    ptr8(core.candidate_low_freq)[index] = ptr32(core.shape_low_freq)[int(PROBE_SLOT)]
    ptr8(core.candidate_spread)[index] = ptr32(core.shape_spread)[int(PROBE_SLOT)]
    ptr8(core.candidate_high_freq)[index] = ptr32(core.shape_high_freq)[int(PROBE_SLOT)]
    ptr8(core.candidate_prominence)[index] = int(compute_ratio_u8(height, 4 * trailing_height))


@native
@micropython.viper
def find_candidates(core: object, start: int):
    """Update the envelope over the hop from sample `start`, and append its candidates."""
    ecg = ptr16(core.filtered_ecg)
    band = ptr32(core.qrs_band)
    state = ptr32(core.envelope_state)
    mask = int(ECG_MASK)
    height = state[_SUM]
    peak = state[_PEAK]
    peak_time = state[_PEAK_TIME]
    total = maximum = 0
    minimum = 1 << 29
    for time in range(start, start + int(HOP_SAMPLES)):
        band_value = (
            2 * ecg[(time - _LAG) & mask] - ecg[time & mask] - ecg[(time - 2 * _LAG) & mask]
        )
        band_value = band_value if band_value > 0 else 0 - band_value
        band[time & 63] = band_value
        increment = band_value - band[(time - _ENVELOPE_LENGTH) & 63]
        height += increment
        total += height
        minimum = height if height < minimum else minimum
        maximum = height if height > maximum else maximum
        if (height if increment > 0 else 0) > peak:
            peak = height
            peak_time = time
        elif time - peak_time == _PEAK_TIMEOUT and peak:
            _add_candidate(core, peak_time, peak, height)
            peak = 0
    state[_SUM] = height
    state[_PEAK] = peak
    state[_PEAK_TIME] = peak_time
    state[_MAX_HEIGHT] -= state[_MAX_HEIGHT] >> 2
    hop = start // int(HOP_SAMPLES) & int(HOP_MASK)
    ptr32(core.hop_mean)[hop] = total // int(HOP_SAMPLES)
    ptr32(core.hop_max)[hop] = maximum
    ptr32(core.hop_min)[hop] = minimum


@native
@micropython.viper
def average_hops(values: ptr32, time: int, count: int) -> int:
    """Return the mean of the per-hop `values` over `count` hops, from that of sample `time`."""
    first = time // int(HOP_SAMPLES)
    total = 0
    for hop in range(first, first + count):
        total += values[hop & int(HOP_MASK)]
    return total // count
