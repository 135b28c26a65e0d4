"""Risk levels from the rhythm labels of a record."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.signal import correlate, find_peaks

from holter_device.core.constants import HOP_SAMPLES, SAMPLE_RATE
from tinyholter.inputs.reference import Reference

_RHYTHMS = {
    1: "VF VFIB VFL",
    4: "B T HGEA VER IVR",
    5: "AFIB AFL SVTA SBR BI BII NOD AB",
    6: "N NSR",
}
RHYTHM_RISK_LEVELS = {name: level for level, names in _RHYTHMS.items() for name in names.split()}
FAST_VT_BPM = 150
_VT_RATE_WINDOW = 8 * SAMPLE_RATE  # samples of VT that share one rate


def _estimate_waveform_bpm(millivolts: NDArray[np.float64]) -> float:
    """Estimate beats per minute from the first strong peak of the slope's autocorrelation."""
    values = np.nan_to_num(millivolts)
    slope = values[8:] - values[:-8]
    autocorrelation = correlate(slope, slope)[len(slope) - 1 :][:SAMPLE_RATE]
    peaks = [
        lag
        for lag in find_peaks(autocorrelation)[0]
        if lag >= SAMPLE_RATE // 6 and autocorrelation[lag] > 0
    ]
    strong_peaks = [
        lag for lag in peaks if autocorrelation[lag] > 0.7 * autocorrelation[peaks].max()
    ]
    return 60 * SAMPLE_RATE / strong_peaks[0] if strong_peaks else 0.0


def _get_vt_level(reference: Reference, signal: NDArray[np.float64], start: int, end: int) -> int:
    beats = reference.times[(reference.times >= start) & (reference.times < end)]
    if len(beats) > 2:
        bpm = 60 * SAMPLE_RATE / float(np.mean(np.diff(beats)))
    else:
        bpm = _estimate_waveform_bpm(signal[start:end]) if end - start > SAMPLE_RATE else 0.0
    return 0 if not bpm else 3 if bpm >= FAST_VT_BPM else 4


def compute_hop_levels(reference: Reference, signal: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Return the risk level of each 0.5 s hop of `signal` (mV); 0 in noise, pacing etc."""
    levels = np.zeros(len(signal) // HOP_SAMPLES + 1, np.uint8)
    for name, start, end in reference.rhythms:
        part_count = max(1, (end - start) // _VT_RATE_WINDOW) if name == "VT" else 1
        edges = np.linspace(start, end, part_count + 1).astype(int)
        for first, last in pairwise(edges):
            level = _get_vt_level(reference, signal, first, last) if name == "VT" else None
            levels[round(first / HOP_SAMPLES) : round(last / HOP_SAMPLES)] = (
                level or RHYTHM_RISK_LEVELS.get(name, 0)
            )
    return levels


def reduce_to_windows(
    hop_values: NDArray[np.uint8], starts: NDArray[np.integer]
) -> NDArray[np.uint8]:
    """For each 2 s window at `starts` (samples), return the value common to its four hops, or 0."""
    window_hops = np.take(hop_values, starts[:, None] // HOP_SAMPLES + np.arange(4), mode="clip")
    return np.where((window_hops == window_hops[:, :1]).all(axis=1), window_hops[:, 0], 0).astype(
        np.uint8
    )
