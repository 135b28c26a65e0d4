"""Convert between millivolts and the firmware's input format: unsigned counts of 5 uV."""

import numpy as np
from numpy.typing import NDArray

from holter_device.core.constants import COUNTS_PER_MV, MISSING_SAMPLE

ZERO_COUNT = 32768


def to_counts(millivolts: NDArray[np.float64]) -> NDArray[np.uint16]:
    """Convert mV to counts, saturating at the range's ends. NaN becomes `MISSING_SAMPLE`."""
    counts = millivolts * COUNTS_PER_MV
    counts += ZERO_COUNT
    np.clip(np.rint(counts, out=counts), MISSING_SAMPLE + 1, 65535, out=counts)
    return np.fmax(counts, MISSING_SAMPLE, out=counts).astype(np.uint16)


def to_millivolts(counts: NDArray[np.uint16]) -> NDArray[np.float64]:
    """Convert counts to mV. `MISSING_SAMPLE` becomes NaN."""
    return np.where(counts == MISSING_SAMPLE, np.nan, (counts - float(ZERO_COUNT)) / COUNTS_PER_MV)


def to_int16(counts: NDArray[np.uint16]) -> NDArray[np.int16]:
    """Convert to little-endian int16. `MISSING_SAMPLE` becomes -32768, WFDB's invalid sample."""
    return (counts ^ np.uint16(ZERO_COUNT)).astype("<i2")
