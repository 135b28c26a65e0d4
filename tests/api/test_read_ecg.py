"""`read_ecg`, `open_lead` and the path types that they accept."""

from pathlib import Path
from threading import Barrier

import numpy as np
import pytest

from support.signals import synthesise_ecg, write_record
from tinyholter import HolterError, Simulator, batch, process_ecg, read_ecg
from tinyholter.inputs.files import open_lead

ECG = synthesise_ecg("NNNV", 30)


@pytest.fixture(autouse=True)
def two_lead_record(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.rint(200 * np.column_stack([ECG, -ECG])).astype("<i2").tofile("100.dat")
    signals = [f"100.dat 16 200/mV 16 0 0 0 0 {name}\n" for name in ("MLII", "V5")]
    Path("100.hea").write_text("".join([f"100 2 250 {len(ECG)}\n", *signals]))


@pytest.mark.parametrize("open_function", [read_ecg, open_lead])
@pytest.mark.parametrize("path", ["100", "100.hea", Path("100.hea"), Path("100.dat")])
def test_a_record_opens_by_any_of_its_paths(open_function, path):
    assert open_function(path).channel == "MLII"
    for channel in (1, "1", "v5"):
        assert open_function(path, channel).read(0, 99) == pytest.approx(-ECG[:99], abs=0.003)


@pytest.mark.parametrize("open_function", [read_ecg, open_lead])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["101.hea"], "101.hea"),
        (["100", 2], "no channel 2"),
        (["100", -1], "no channel -1"),
        (["100", 0, 0], "0 Hz"),
        (["."], "name one"),
    ],
)
def test_invalid_arguments_raise_holter_error(open_function, arguments, message):
    write_record(Path("102"), ECG)
    with pytest.raises(HolterError, match=message):
        open_function(*arguments)


def test_a_physionet_name_is_found_in_holter_data(data_directory):
    lead = read_ecg("mitdb/228", channel="MLII")
    findings = process_ecg(lead)
    assert lead.fs == 360 and findings.labels.count("V") > 300
    assert lead.length - 720 < findings.beat_indices[-1] < lead.length


def test_batch_accepts_str_paths_and_a_corrupt_header_stops_no_other(library):
    Path("099.hea").write_bytes(bytes(range(256)))
    error, summary = batch.simulate(library, ["099.hea", "100.hea"], annotations_directory="out")
    assert isinstance(error, HolterError) and summary["id"] == "100"
    assert Path("out/100.hol").is_file()


def test_batch_runs_jobs_concurrently(library):
    barrier = Barrier(2, timeout=30)

    class SynchronisedSimulator(Simulator):
        def run(self, lead, **options):
            barrier.wait()
            return super().run(lead, **options)

    records = ["100", write_record(Path("101"), ECG)]
    summaries = batch.simulate(library, records, SynchronisedSimulator(), jobs=2)
    assert [summary["id"] for summary in summaries] == ["100", "101"]
