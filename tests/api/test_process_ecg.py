"""`process_ecg` and its result."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import resample_poly

import tinyholter
from support.signals import synthesise_ecg
from tinyholter import Findings, HolterError, Lead, process_ecg
from tinyholter.findings import ALARM_KINDS

ECG = synthesise_ecg("N" * 12 + "VVVV", 60)


@pytest.fixture(scope="module")
def expected():
    findings = process_ecg(ECG, 250)
    assert findings.labels.count("V") >= 12 and findings.labels.count("N") >= 45
    return findings


@pytest.mark.parametrize("fs", [128, 250, 360, 500, 1000])
def test_beat_indices_are_at_the_r_peaks_of_the_input(expected, fs):
    signal = resample_poly(ECG, fs, 250)
    findings = process_ecg(signal, fs=fs)
    indices = findings.beat_indices
    assert len(indices) == len(expected.times)
    assert indices.min() >= 0 and indices.max() < len(signal)
    assert findings.beat_times_s == pytest.approx(expected.beat_times_s, abs=0.013)
    assert indices / fs == pytest.approx(findings.beat_times_s, abs=0.51 / fs)
    is_normal = np.array(list(findings.labels)) == "N"
    assert np.median(signal[indices[is_normal]]) > 1  # the R wave is 1.2 mV


def test_an_index_that_rounds_past_the_end_is_clipped(expected):
    sample_count = round(expected.times[-1] * 128 / 250)
    findings = tinyholter.SignalFindings(expected.journal, 128, sample_count)
    assert findings.beat_indices[-1] == sample_count - 1


CONVERTERS = {
    "list": np.ndarray.tolist,
    "series": lambda x: pd.Series(x, index=np.arange(len(x)) + 1000),
    "nullable series": lambda x: pd.Series(x, dtype="Float64"),
    "dataframe": pd.DataFrame,
    "column": lambda x: x[:, None],
    "row": lambda x: x[None],
    "strided": lambda x: np.column_stack([x, -x])[:, 0],
}


@pytest.mark.parametrize("container", CONVERTERS)
def test_array_likes_give_the_same_journal(expected, container):
    assert process_ecg(CONVERTERS[container](ECG), np.int64(250)).journal == expected.journal


@pytest.mark.parametrize(
    ("signal", "unit", "is_calibrated"),
    [
        ((1000 * ECG).astype(np.int16), "uV", True),
        ((2048 + 300 * ECG).astype(np.uint16), "counts", False),
        ((2048 + 300 * ECG).astype(np.uint16), None, False),
        ((ECG / 1000).astype(np.float32), "V", True),
    ],
)
def test_dtypes_and_units(expected, signal, unit, is_calibrated):
    findings = process_ecg(signal, 250, unit=unit)
    assert (findings.labels, findings.is_calibrated) == (expected.labels, is_calibrated)


def test_a_lead_may_read_a_column_vector(expected):
    lead = Lead("a", "II", 250, len(ECG), "mV", lambda start, stop: ECG[start:stop, None])
    assert process_ecg(lead).labels == expected.labels
    assert process_ecg(lead, fs=200).fs == 200
    with pytest.raises(HolterError, match="returned 10 samples"):
        process_ecg(Lead("a", "II", 250, len(ECG), "mV", lambda start, stop: ECG[:10]))


def test_missing_samples_are_unreadable_and_have_no_rr_interval():
    signal = resample_poly(ECG, 2, 1)
    is_missing = (np.arange(len(signal)) // 5000) == 2  # 20 s to 30 s
    with_nan = np.where(is_missing, np.nan, signal)
    findings = process_ecg(with_nan, 500)
    assert np.isnan(with_nan).sum() == 5000  # the input is not modified
    assert process_ecg(np.ma.array(signal, mask=is_missing), 500).journal == findings.journal
    episodes = findings.episodes_to_dataframe()
    [gap] = episodes[episodes.kind == "unreadable"].itertuples()
    assert (gap.start_s, gap.end_s, gap.duration_s) == pytest.approx((20, 30, 10), abs=2.5)
    assert (gap.start_index, gap.stop_index) == (round(500 * gap.start_s), round(500 * gap.end_s))
    assert not findings.episodes_of("pause", "asystole")
    assert findings.to_dataframe().rr_s.max() < 1.5


def test_the_beat_table(expected):
    table = expected.to_dataframe()
    assert list(table) == ["time_s", "label", "rr_s", "sample_index"]
    assert "".join(table.label) == expected.labels
    assert table.sample_index.tolist() == expected.times.tolist()
    assert np.isnan(table.rr_s[0]) and table.rr_s.median() == pytest.approx(60 / 70, abs=0.03)
    assert Findings(expected.journal).to_dataframe().equals(table.drop(columns="sample_index"))


@pytest.mark.parametrize("signal", [[0.1], np.zeros(5000), np.full(5000, np.nan)])
def test_a_signal_without_beats_gives_empty_tables(signal):
    findings = process_ecg(signal, 360)
    assert findings.to_dataframe().empty and not len(findings.beat_indices)
    assert set(findings.episodes_to_dataframe().kind) <= {"unreadable"}


def test_settings_change_the_episodes(expected):
    assert expected.episodes_of("vt")
    assert not process_ecg(ECG, 250, settings={"run_beats": np.int64(9)}).episodes_of("vt")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fs": None}, "fs, the sampling rate"),
        ({"fs": "360"}, "fs must be a number"),
        ({"fs": 0}, "0 Hz"),
        ({"fs": float("nan")}, "nan Hz"),
        ({"signal": []}, "no samples"),
        ({"signal": None}, "not NoneType"),
        ({"signal": "100.hea"}, "read_ecg"),
        ({"signal": np.zeros((500, 2))}, r"shape \(500, 2\)"),
        ({"signal": [[1, 2], [3]]}, "real numbers"),
        ({"signal": ["a", "b"]}, "real numbers"),
        ({"signal": ECG * 1j}, "complex"),
        ({"unit": "mmHg"}, "unit must be"),
        ({"settings": {"pause": 1}}, "no setting pause"),
        ({"settings": ["pause_ms"]}, "settings must map"),
    ],
)
def test_invalid_arguments_raise_holter_error(arguments, message):
    with pytest.raises(HolterError, match=message):
        process_ecg(**{"signal": ECG, "fs": 250, **arguments})


def test_unknown_record_kinds_are_ignored(expected):
    header, *body = expected.journal
    findings = Findings([header, b"\x63new", *body[:2], b"\xc8", *body[2:]])
    for name in ("labels", "episodes", "risk", "patterns", "end", "finished"):
        assert getattr(findings, name) == getattr(expected, name)


def test_alarm_kinds():
    assert {"vf", "af", "trigeminy"} <= set(ALARM_KINDS)
    assert not {"pvc", "unreadable"} & set(ALARM_KINDS)
