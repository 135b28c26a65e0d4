"""The metrics as JSON and as a cohort CSV. tests/report compares them with annotations."""

import csv
import json

import numpy as np
import pytest

from support.signals import make_journal
from tinyholter.errors import HolterError
from tinyholter.findings import Findings
from tinyholter.metrics import cohort, compute_metrics, write_cohort_csv

LABELS = ("N" * 16 + "VVNN") * 5


def read_rows(file):
    return list(csv.DictReader(file.read_text(encoding="utf-8").splitlines()))


@pytest.fixture
def cohort_library(library):
    library.add(make_journal(LABELS, name="=ada"), patient="@SUM(1)")
    library.add(make_journal(LABELS, name="bob", patterns_only=1))
    library.open_session(make_journal("N", name="empty")[0])
    return library


def test_metrics_are_strict_json(cohort_library):
    for id_ in ("=ada", "bob", "empty"):
        metrics = compute_metrics(cohort_library.findings(id_))
        assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics


def test_sdann_is_the_deviation_of_five_minute_means():
    rr = np.repeat([200, 250], [374, 300])
    hrv = compute_metrics(Findings(make_journal("N" * len(rr), rr)))["hrv"]
    assert hrv["sdann_ms"] == pytest.approx(200 / np.sqrt(2))
    assert hrv["sdnn_index_ms"] == pytest.approx(0, abs=1e-3)


def test_cohort_has_one_row_per_recording(cohort_library, tmp_path):
    complete, patterns_only, empty = read_rows(write_cohort_csv(cohort_library, tmp_path / "a.csv"))
    assert (complete["recording"], complete["patient"]) == ("'=ada", "'@SUM(1)")
    assert complete["heart_rate_mean_bpm"] == "75.0" and complete["hrv_mean_nn_ms"] == "800.0"
    assert (
        complete["ventricular_couplet_count"] == patterns_only["ventricular_couplet_count"] == "5"
    )
    assert (complete["ventricular_run_count"], patterns_only["ventricular_run_count"]) == ("0", "")
    assert (empty["finished"], empty["heart_rate_mean_bpm"]) == ("False", "")


def test_failed_export_leaves_the_existing_file(cohort_library, tmp_path, monkeypatch):
    file = tmp_path / "output" / "a.csv"
    original = write_cohort_csv(cohort_library, str(file), ["bob"]).read_bytes()
    for options, message in (
        ({}, "--force"),
        ({"ids": ["bob", "unknown"], "force": True}, "no recording unknown"),
        ({"ids": [], "force": True}, "no recordings"),
        ({"ids": "bob", "force": True}, "list of recording ids"),
    ):
        with pytest.raises(HolterError, match=message):
            write_cohort_csv(cohort_library, file, **options)

    def fail_on_second_row(findings):
        if findings.is_patterns_only:
            raise HolterError("injected failure")
        return compute_metrics(findings)

    monkeypatch.setattr(cohort, "compute_metrics", fail_on_second_row)
    with pytest.raises(HolterError, match="injected"):
        write_cohort_csv(cohort_library, file, force=True)
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == original


def test_output_must_be_a_csv_file(cohort_library, tmp_path):
    with pytest.raises(HolterError, match=r"ends in \.csv"):
        write_cohort_csv(cohort_library, tmp_path / "library.sqlite", force=True)


def test_commands_output_the_metrics(cohort_library, holter, tmp_path):
    [output] = holter.run_json("show", "=ada")
    assert output["metrics"] == compute_metrics(cohort_library.findings("=ada"))
    (tmp_path / "metrics.csv").touch()
    assert holter.run_json("metrics", "empty", "bob", "--force") == [{"files": ["metrics.csv"]}]
    assert [row["recording"] for row in read_rows(tmp_path / "metrics.csv")] == ["empty", "bob"]
