"""The summary, the metrics, the report and the firmware count the same couplets and runs."""

import re
from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from holter_device.core.beat_dispatch import HOUR_SAMPLES
from holter_device.protocol import messages
from support.signals import make_journal
from tinyholter.engines import fast
from tinyholter.inputs.analysis_settings import resolve_settings
from tinyholter.library import Library
from tinyholter.metrics import compute_metrics
from tinyholter.patterns.describe import describe
from tinyholter.patterns.typical import compute_typical_pattern
from tinyholter.report import page

RR_SAMPLES = 200
# "|" is a signal gap.
TOKENS = ["N", "V", "S", "F", "Q", "|", "VV", "VV|", "SS", "VVV", "NVNV", "NNVNNV", "NSNS"]
sequences = st.lists(st.sampled_from(TOKENS), min_size=1, max_size=25).map("".join)


def simulate_sequence(sequence, first_time, models):
    labels = sequence.replace("|", "")
    after_gap = np.array([token[0] == "|" for token in re.findall(r"\|*[A-Z]", sequence)])
    times = first_time + RR_SAMPLES * np.arange(len(labels))
    codes = np.array(["NSVFQ".index(label) for label in labels], np.uint8)
    journal = [messages.encode_header({"name": "x", "session": "x", **resolve_settings({})})]
    beats = fast.AnnotatedBeats(times, codes, int(times[-1]) + 100, after_gap)
    fast.FastMonitor(models, {}, journal.append).run_on_beats(beats)
    return journal


def count_expected_beats(sequence):
    counts = Counter(sequence)
    for label in "SV":
        lengths = [len(list(group)) for key, group in groupby(sequence) if key == label]
        counts[f"{label} couplet"] = 2 * lengths.count(2)
        counts[f"{label} run"] = sum(length for length in lengths if length > 2)
        for kind, cycle in (("bigeminy", f"N{label}"), ("trigeminy", f"NN{label}")):
            matches = re.findall(f"(?:{cycle}){{3,}}", sequence)
            counts[f"{label} {kind}"] = "".join(matches).count(label)
    return counts


@pytest.fixture(scope="module")
def shared_library(tmp_path_factory):
    with Library(tmp_path_factory.mktemp("ectopy") / "library.sqlite") as library:
        yield library


@given(sequence=sequences, beats_before_hour=st.integers(0, 30))
@example(sequence="NNVV", beats_before_hour=30)
@example(sequence="VV|VVN", beats_before_hour=30)
@example(sequence="VVN", beats_before_hour=2)
@example(sequence="VVVVN", beats_before_hour=3)
def test_summary_metrics_report_and_firmware_agree(
    shared_library, shipped_models, sequence, beats_before_hour
):
    sequence = "N" + sequence
    first_time = HOUR_SAMPLES - RR_SAMPLES * beats_before_hour
    summary = shared_library.add(simulate_sequence(sequence, first_time, shipped_models))
    findings, html = shared_library.findings("x"), page.render(shared_library, "x")
    shared_library.delete("x")
    metrics, expected = compute_metrics(findings), count_expected_beats(sequence)

    assert summary["words"] == compute_typical_pattern(expected).description
    couplet_counts, run_counts = {}, {}
    for label, origin in (("V", "ventricular"), ("S", "supraventricular")):
        couplet_counts[label] = expected[f"{label} couplet"] // 2
        run_counts[label] = len(re.findall(f"{label}{{3,}}", sequence))
        assert metrics[origin]["couplet_count"] == couplet_counts[label]
        assert metrics[origin]["run_count"] == run_counts[label]
        for kind in ("run", "bigeminy", "trigeminy"):
            key = f"{label} {kind}"
            assert metrics[origin][f"{kind}_beat_count"] == expected[key]
            assert findings.total_tally.counts[key] == expected[key]
        # The firmware counts a couplet at the next beat, so not before a gap or at the end.
        terminated = re.findall(f"(?<!{label}){label}{label}(?=[^{label}|])", sequence)
        assert findings.total_tally.counts[f"{label} couplet"] == 2 * len(terminated)
    assert sum(hour["v_couplet_count"] for hour in metrics["hourly"]) == couplet_counts["V"]
    assert sum(hour["v_run_count"] for hour in metrics["hourly"]) == run_counts["V"]
    assert sum(hour["s_run_count"] for hour in metrics["hourly"]) == run_counts["S"]
    assert f"Couplets<td>{couplet_counts['V']}<td>{couplet_counts['S']}<" in html
    assert f"Runs of 3 or more<td>{run_counts['V']}<td>{run_counts['S']}<" in html


def test_final_couplet_is_described_as_a_couplet(library):
    labels = "N" * 18 + "VV"
    expected = "ventricular couplets, 10% of beats"
    assert library.add(make_journal(labels))["words"] == describe(labels)["words"] == expected
