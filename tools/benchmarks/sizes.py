"""Measure pattern lengths, and bytes on the link including framing."""

from collections.abc import Container
from pathlib import Path

import numpy as np
from tools.benchmarks.common import print_results

from holter_device.core.constants import SAMPLE_RATE, WINDOW_SAMPLES
from holter_device.core.encoding import record_kinds
from holter_device.protocol import frames
from tinyholter import datasets
from tinyholter._util.parallel import map_parallel
from tinyholter.findings import Findings
from tinyholter.inputs.reference import read_reference
from tinyholter.inputs.wfdb_files import open_lead
from tinyholter.patterns.alphabet import to_aami_classes
from tinyholter.patterns.describe import describe
from tinyholter.patterns.notation import extract_letters
from tinyholter.simulator import Simulator

_DAY_SAMPLES = 24 * 3600 * SAMPLE_RATE


def count_framed_bytes(journal: list[bytes], kinds: Container[int] = range(16)) -> int:
    """Return the framed size of the records of `journal` whose kind is in `kinds`."""
    return sum(len(frames.encode_frame(n, r)) for n, r in enumerate(journal) if r[0] in kinds)


def compute_mean_pattern_length(*, by_class: bool = False) -> float:
    types = [read_reference(record).beat_types for record in datasets.records(["mitdb44"])]
    return float(
        np.mean([describe(to_aami_classes(t) if by_class else t)["symbols"] for t in types])
    )


def compute_bytes_per_beat(journals: list[list[bytes]]) -> float:
    beat_count = sum(len(Findings(journal).labels) for journal in journals)
    return (
        sum(count_framed_bytes(journal, [record_kinds.RECORD_BEATS]) for journal in journals)
        / beat_count
    )


def compute_strip_bits_per_sample(journals: list[list[bytes]]) -> tuple[float, float]:
    """Return the bits per strip sample: without framing, and with it."""
    kinds = (record_kinds.RECORD_STRIP, record_kinds.RECORD_ROUTINE_STRIP)
    blocks = [record for journal in journals for record in journal if record[0] in kinds]
    sizes = sum(map(len, blocks)), sum(count_framed_bytes(journal, kinds) for journal in journals)
    return 8 * sizes[0] / (len(blocks) * WINDOW_SAMPLES), 8 * sizes[1] / (
        len(blocks) * WINDOW_SAMPLES
    )


def compute_patterns_only_daily_bytes(record: Path) -> float:
    """Return the framed bytes per 24 h that `record` produces with `patterns_only`."""
    journal = Simulator(chosen={"patterns_only": 1}).run_reference(record).journal
    return count_framed_bytes(journal) * _DAY_SAMPLES / Findings(journal).end


def main() -> None:
    journals = map_parallel(
        lambda r: Simulator().run(open_lead(r)).journal, datasets.records(["mitdb"])
    )
    daily_bytes = map_parallel(
        compute_patterns_only_daily_bytes, datasets.records(["ltdb", "ltafdb"])
    )
    letter_counts = [
        sum(len(extract_letters(p.text)) for p in Findings(j).patterns) for j in journals
    ]
    rows = [
        ("letters in a pattern, 13 reference types, 44 records", compute_mean_pattern_length()),
        ("the same in the device's 4 classes", compute_mean_pattern_length(by_class=True)),
        ("the same from the device's own labels, 48 records", float(np.mean(letter_counts))),
        ("beat log of mitdb, bytes a beat", compute_bytes_per_beat(journals)),
        *zip(
            ("strips of mitdb, bits a sample", "with framing"),
            compute_strip_bits_per_sample(journals),
            strict=True,
        ),
        ("patterns only, ltdb and ltafdb, bytes a day: mean", round(np.mean(daily_bytes))),
        ("maximum", round(max(daily_bytes))),
    ]
    print_results("Sizes", rows)
