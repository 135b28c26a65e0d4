"""Episode burdens, time at each risk level, and the heart rate in AF and around symptoms."""

from collections import Counter
from typing import TypedDict

from holter_device.core.constants import SAMPLE_RATE
from holter_device.protocol import messages
from tinyholter.findings import Findings
from tinyholter.metrics.beat_series import BeatSeries
from tinyholter.metrics.heart_rate import compute_mean_bpm

_SYMPTOM_CONTEXT_SAMPLES = 15 * SAMPLE_RATE  # on each side of a button press


class EpisodeMetrics(TypedDict):
    count: int
    duration_s: float
    longest_s: float | None  # of the episodes in the journal
    longest_start_s: float | None


class TimeSpanMetrics(TypedDict):
    start_s: float
    duration_s: float
    mean_bpm: float | None


class SymptomMetrics(TimeSpanMetrics):
    """The span is the context of the button press at `time_s`."""

    time_s: float


def compute_episode_metrics(findings: Findings, kind: str) -> EpisodeMetrics:
    """Return the count and the durations of the episodes of `kind`."""
    count, duration_s = findings.compute_burden(kind)
    longest = max(findings.episodes_of(kind), key=lambda e: e.end - e.start, default=None)
    return EpisodeMetrics(
        count=count,
        duration_s=float(duration_s),
        longest_s=(longest.end - longest.start) / SAMPLE_RATE if longest else None,
        longest_start_s=longest.start / SAMPLE_RATE if longest else None,
    )


def compute_risk_durations(findings: Findings) -> dict[str, float]:
    """Return the seconds at each risk level that occurs, in ascending order of level."""
    samples: Counter[int] = Counter()
    for level, start, end in findings.risk:
        samples[level] += end - start
    return {str(level): samples[level] / SAMPLE_RATE for level in sorted(samples)}


def measure_time_span(beats: BeatSeries, start: int, end: int) -> TimeSpanMetrics:
    """Return the duration and the mean rate of samples `start` to `end`."""
    return TimeSpanMetrics(
        start_s=start / SAMPLE_RATE,
        duration_s=(end - start) / SAMPLE_RATE,
        mean_bpm=compute_mean_bpm(beats, start, end),
    )


def measure_symptoms(beats: BeatSeries) -> list[SymptomMetrics]:
    """Return the 15 s before and after each button press, clipped to its part of a study."""
    symptoms = []
    for note in beats.findings.get_notes(messages.NOTE_SYMPTOM):
        part_start, part_end = max(s for s in beats.findings.recorded_spans if s[0] <= note.time)
        start = max(note.time - _SYMPTOM_CONTEXT_SAMPLES, part_start)
        end = min(note.time + _SYMPTOM_CONTEXT_SAMPLES, part_end)
        span = measure_time_span(beats, start, end)
        symptoms.append(SymptomMetrics(time_s=note.time / SAMPLE_RATE, **span))
    return symptoms
