import numpy as np
import pytest
from scipy import signal

from holter_device.core.constants import ECG_MASK, HOP_SAMPLES, SAMPLE_RATE
from holter_device.core.dsp import filters
from holter_device.core.state import State

Q13_SCALE = 1 << 13
SECTIONS = [
    *(
        (filters.NOTCH_B0, a1, filters.NOTCH_B0, a1, filters.NOTCH_A2)
        for a1 in (filters.NOTCH_50_A1, filters.NOTCH_60_A1)
    ),
    (
        filters.LOWPASS_B0,
        filters.LOWPASS_B1,
        filters.LOWPASS_B0,
        filters.LOWPASS_A1,
        filters.LOWPASS_A2,
    ),
]


def apply_filter(samples):
    core, output = State(), []
    filters.init_state(core)
    for start in range(0, len(samples), HOP_SAMPLES):
        np.asarray(core.hop_samples)[:] = samples[start : start + HOP_SAMPLES]
        filters.filter_hop(core, start)
        output += [core.filtered_ecg[time & ECG_MASK] for time in range(start, start + HOP_SAMPLES)]
    return (np.array(output) - filters.ECG_ZERO) / 4  # in input counts


def test_coefficients_match_scipy_design():
    notches = [
        signal.iirnotch(frequency_hz, frequency_hz / 26, SAMPLE_RATE) for frequency_hz in (50, 60)
    ]
    designed = [[*b, *a[1:]] for b, a in (*notches, signal.butter(2, 45, fs=SAMPLE_RATE))]
    assert np.abs(np.array(designed) * Q13_SCALE - SECTIONS).max() <= 0.5


@pytest.mark.parametrize(
    ("frequency_hz", "min_gain", "max_gain"),
    [(0.1, 0, 0.2), (2, 0.9, 1), (15, 0.9, 1), (50, 0, 0.002), (60, 0, 0.002), (100, 0, 0.06)],
)
def test_frequency_response(frequency_hz, min_gain, max_gain):
    wave = 2000 * np.sin(2 * np.pi * frequency_hz / SAMPLE_RATE * np.arange(20 * SAMPLE_RATE))
    gain = np.std(apply_filter(np.rint(32768 + wave))[10 * SAMPLE_RATE :]) / np.std(
        wave[10 * SAMPLE_RATE :]
    )
    assert min_gain <= gain <= max_gain


@pytest.mark.parametrize("seed", range(20))
def test_no_limit_cycle(seed):
    rng = np.random.default_rng(seed)
    burst = rng.integers(1, 65536, SAMPLE_RATE) >> rng.integers(12) | 1
    tail = apply_filter(np.append(burst, np.full(7 * SAMPLE_RATE, burst[-1])))[-SAMPLE_RATE:]
    assert np.ptp(tail) == 0 and abs(tail[0]) <= 0.5


def test_no_input_can_overflow_a_section():
    impulse, input_bound = np.eye(1, 500)[0], filters.INPUT_LIMIT
    for b0, b1, b2, a1, a2 in SECTIONS:
        impulse = signal.lfilter([b0, b1, b2], [Q13_SCALE, a1, a2], impulse)
        output = filters.INPUT_LIMIT * np.abs(impulse).sum() + 10  # and its rounding
        assert (
            input_bound * (abs(b0) + abs(b1) + abs(b2)) + output * (abs(a1) + abs(a2)) + Q13_SCALE
            < 2**31
        )
        input_bound = output
    assert input_bound < filters.ECG_ZERO
