"""Units, ring buffer sizes and beat labels that the stages of the core share.

All times are in samples. Qn is a fixed-point value scaled by 2**n, and EMA an exponential moving
average. A ratio or distance "as a byte" is a result of `compute_ratio_u8`.
"""

from .viper_compat import const

SAMPLE_RATE = const(250)  # Hz
HOP_SAMPLES = const(125)  # samples, 0.5 s: each stage runs once per hop, for any block size
WINDOW_SAMPLES = const(500)  # samples, 2 s: the unit of signal quality and of risk
COUNTS_PER_MV = const(200)  # input samples are unsigned 16-bit, 5 uV a count
MISSING_SAMPLE = const(0)  # the input value for a sample that was not taken, or a lead that is off
MAX_SAMPLES = const(972_000_000)  # samples, 45 days: times stay small integers on a 32-bit board

# Ring buffers are indexed by a running count and one of these masks.
ECG_MASK = const(1023)  # samples
HOP_MASK = const(31)  # hops
BEAT_MASK = const(63)  # beats

LABELS = "NSVFQ"
NORMAL = const(0)
SUPRAVENTRICULAR = const(1)
VENTRICULAR = const(2)
FUSION = const(3)
UNCLASSIFIED = const(4)
