"""Synthetic ECGs for the demo and the tests. They are no evidence of accuracy."""

import numpy as np

from holter_device.core.constants import SAMPLE_RATE
from tinyholter.inputs.lead import Lead

# Gaussian waves: (delay after the R peak in s, standard deviation in s, amplitude in mV)
_P_WAVE = [(-0.17, 0.022, 0.15)]
_QRS_T_WAVES = [(-0.028, 0.008, -0.1), (0, 0.01, 1.2), (0.028, 0.009, -0.3), (0.25, 0.045, 0.3)]
_WAVES_BY_LABEL = {
    "N": _P_WAVE + _QRS_T_WAVES,
    "S": [(-0.13, 0.018, -0.12), *_QRS_T_WAVES],
    "V": [(0, 0.028, -1.6), (-0.045, 0.015, 0.3), (0.25, 0.06, 0.55)],
    "f": _QRS_T_WAVES,  # a beat in atrial fibrillation
}

DEMO_BEAT_CYCLES = {
    "sinus": "N",
    "rare-pvcs": "N" * 37 + "V" + "N" * 22 + "V",
    "frequent-pvcs": "N" * 9 + "V" + "N" * 5 + "V" + "N" * 13 + "V",
    "bigeminy": "N" * 20 + "VN" * 12,
    "bigeminy-and-couplets": "N" * 25 + "VN" * 8 + "N" * 10 + "VV",
    "vt-runs": "N" * 40 + "V" + "N" * 30 + "V" * 6,
    "atrial-ectopy": "N" * 11 + "S" + "N" * 17 + "S",
    "af": "f",
}


def synthesise(name: str, cycle: str, seconds: int = 300, bpm: float = 70, seed: int = 0) -> Lead:
    """Generate a 250 Hz lead in mV.

    Args:
        name: The recording's name.
        cycle: The beat labels to repeat: N, S, V, or f for a beat in atrial fibrillation.
        seconds: The duration.
        bpm: The sinus rate in beats per minute.
        seed: The seed of the noise and of the RR intervals in atrial fibrillation.
    """
    rng = np.random.default_rng(seed)
    seconds_axis = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    signal = 0.08 * np.sin(2 * np.pi * 0.23 * seconds_axis) + rng.normal(
        0, 0.012, len(seconds_axis)
    )
    time, beat_index = 0.6, 0
    while time < seconds - 0.6:
        label, next_label = cycle[beat_index % len(cycle)], cycle[(beat_index + 1) % len(cycle)]
        window = slice(max(0, int((time - 0.4) * SAMPLE_RATE)), int((time + 0.6) * SAMPLE_RATE))
        for delay, width, amplitude in _WAVES_BY_LABEL[label]:
            signal[window] += amplitude * np.exp(
                -0.5 * ((seconds_axis[window] - time - delay) / width) ** 2
            )
        if next_label == "f":
            rr_factor = rng.uniform(0.5, 1.25)
            signal[window] += 0.04 * np.sin(
                2 * np.pi * (rng.uniform(5, 8) * seconds_axis[window] + rng.random())
            )
        elif next_label != "N":
            rr_factor = 0.5 if label == next_label else 0.62
        else:
            rr_factor = {"V": 1.38, "S": 1.08}.get(label, 1 + 0.03 * np.sin(time * 1.5))
        time += rr_factor * 60 / bpm
        beat_index += 1
    return Lead(
        name, "synthetic", SAMPLE_RATE, len(signal), "mV", lambda start, stop: signal[start:stop]
    )


def synthesise_demo_leads() -> list[Lead]:
    return [
        synthesise(f"synthetic-{name}", cycle, bpm=62 + 3 * index, seed=index)
        for index, (name, cycle) in enumerate(DEMO_BEAT_CYCLES.items())
    ]
