import csv
from dataclasses import replace
from datetime import datetime

import edfio
import numpy as np
import pytest
import wfdb

from holter_device.core.constants import SAMPLE_RATE
from holter_device.protocol import frames
from support.signals import make_journal, make_lead, synthesise_ecg, write_record
from tinyholter import batch
from tinyholter._util.masks import find_runs
from tinyholter.board.raw_writer import RawWriter
from tinyholter.errors import HolterError
from tinyholter.exports.recording import export
from tinyholter.inputs import resample
from tinyholter.inputs.files import open_lead
from tinyholter.journal.sync_client import SyncClient
from tinyholter.library.ecg_reader import EcgReader
from tinyholter.simulator import Simulator

ECG = synthesise_ecg("N" * 40 + "VVVV", 90)


@pytest.fixture
def source(library, tmp_path):
    record = write_record(tmp_path / "in" / "ada", ECG)
    list(batch.simulate(library, [record]))
    return record


def test_wfdb_round_trip(library, source, tmp_path):
    export(library, "ada", tmp_path / "out")
    signal = wfdb.read_record(tmp_path / "out" / "ada", layout="uniform").signals.values[:, 0]
    assert np.ptp(signal - ECG) < 0.011 and not wfdb.check_record(tmp_path / "out" / "ada")
    annotations, findings = (
        wfdb.read_annotations(tmp_path / "out" / "ada.hol"),
        library.findings("ada"),
    )
    beats = [
        (t, s) for t, s in zip(annotations.sample, annotations.symbol, strict=True) if s != "+"
    ]
    assert (
        beats == list(zip(findings.times, findings.labels, strict=True))
        and "(VT" in annotations.aux_note
    )


def test_only_strips_are_exported_without_the_source_file(library, source, tmp_path):
    source.with_suffix(".dat").unlink()
    export(library, "ada", tmp_path / "out")
    signal = wfdb.read_record(tmp_path / "out" / "ada", layout="uniform").signals.values[:, 0]
    is_present = np.isfinite(signal)
    assert 0.1 < is_present.mean() < 0.6 and np.ptp((signal - ECG)[is_present]) < 0.011


def test_edf_round_trip(library, source, tmp_path):
    [file] = export(library, "ada", tmp_path / "shared.edf")
    edf, findings = edfio.read_edf(file), library.findings("ada")
    assert np.ptp(edf.get_signal("II").data - ECG) < 0.011 and edf.reserved == "EDF+C"
    assert "".join(a.text for a in edf.annotations if len(a.text) == 1) == findings.labels
    starts = [a.onset * SAMPLE_RATE for a in edf.annotations if a.text == "vt"]
    assert starts == pytest.approx([episode.start for episode in findings.episodes_of("vt")])


@pytest.mark.parametrize("year", [1970, 2026])
def test_edf_has_start_time_and_one_annotation_per_gap(library, tmp_path, monkeypatch, year):
    monkeypatch.setattr("tinyholter.library.ecg_reader._CHUNK_SAMPLES", 777)
    start_time = datetime(year, 3, 9, 21, 5, 7)
    library.add(Simulator().run(replace(make_lead(ECG[:-100]), start_time=start_time)).journal)
    edf = edfio.read_edf(*export(library, "test", tmp_path / "test.edf"))
    assert edf.starttime == start_time.time() and edf.duration == 90
    assert (
        edf.startdate == start_time.date() if year > 1984 else "Startdate X" in str(edf.recording)
    )
    gaps = [(a.onset, a.onset + a.duration) for a in edf.annotations if a.text == "no ECG"]
    missing_spans = find_runs(edf.signals[0].digital == -32768) / SAMPLE_RATE
    assert len(gaps) and np.allclose(gaps, missing_spans)


def test_copy_becomes_the_source_only_if_the_original_changed(library, source, tmp_path):
    copy = write_record(tmp_path / "copy" / "ada", ECG)
    list(batch.simulate(library, [copy]))
    assert library.get_source("ada").path == str(source)
    write_record(source, synthesise_ecg("NV", 90))
    list(batch.simulate(library, [copy]))
    assert EcgReader(library.findings("ada"), library.get_source("ada")).is_complete


def test_existing_files_are_not_replaced_without_force(library, source):
    before = source.with_suffix(".dat").read_bytes()
    with pytest.raises(HolterError, match="--force"):
        export(library, "ada", source.parent)
    assert source.with_suffix(".dat").read_bytes() == before
    assert len(list(source.parent.iterdir())) == 2


def test_labels_are_escaped_in_cells_and_file_names(library, tmp_path):
    name = "=../../x"
    library.add(make_journal("NNNVVVN", 100, name=name), patient='@SUM(1);+2,"x"')
    for kind in ("wfdb", "edf", "library", "csv"):
        files = export(library, name, tmp_path / "out", kind)
        assert {file.parent for file in files} == {tmp_path / "out"}
    beats, episodes = (list(csv.reader(file.read_text().splitlines())) for file in files)
    assert beats[4] == ["'=../../x", "'@SUM(1);'+2,\"x\"", "1.6", "V", "400"]
    assert episodes[1][2:5] == ["vt", "1.6", "2.4"]


def test_edf_with_gaps_round_trip(library, source, tmp_path):
    source.with_suffix(".dat").unlink()
    lead = open_lead(*export(library, "ada", tmp_path / "strips.edf"))
    signal = lead.read(0, lead.length)
    assert np.isnan(signal).mean() > 0.4 and np.nanmax(np.abs(signal - ECG)) < 0.1


def test_a_streamed_ecg_is_filled_in_from_the_strips(library, tmp_path):
    journal = Simulator().run(make_lead(ECG)).journal
    library.add(journal)
    collector, samples = SyncClient(library), resample.convert_lead(make_lead(ECG))
    collector.handle_data(frames.encode_frame(0, journal[0]))
    RawWriter(tmp_path, library).samples(collector, 15_000, samples[15_000:16_000].tobytes())
    ecg = EcgReader(library.findings("test"), library.get_source("test"))
    assert ecg.read_windows([0, 15_000], 1000).tolist() == [
        samples[:1000].tolist(),
        samples[15_000:16_000].tolist(),
    ]
