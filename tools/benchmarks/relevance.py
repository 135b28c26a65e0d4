"""Measure search relevance: nDCG by findings, and the rank of each recording's other half."""

import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tools.benchmarks.common import print_results

from holter_device.core.constants import LABELS
from holter_device.protocol import messages
from tinyholter import batch, datasets, models, search
from tinyholter.engines import fast
from tinyholter.inputs.reference import read_reference
from tinyholter.library import Library

METHODS: tuple[search.SearchMethod, ...] = ("profile", "paper")
_TOP_K = 5
_ECTOPY_PATTERNS = (
    "(?<!X)XX(?!X)",
    "XXX",
    "(NX){3}",
    "(NNX){3}",
)  # couplet, run, bigeminy, trigeminy
_REFERENCE_OPTIONS = batch.ReadOptions(annotator="atr")


def extract_reference_findings(record: Path) -> set[str]:
    """Return the findings of `record`, from its reference labels and not the product's code."""
    labels = "".join(LABELS[label] for label in read_reference(record).labels)
    findings = set()
    for x in "VS":
        findings |= {f"{x} {s}" for s in (0.001, 0.01, 0.1) if labels.count(x) >= s * len(labels)}
        findings |= {f"{x} {f}" for f in _ECTOPY_PATTERNS if re.search(f.replace("X", x), labels)}
    return findings


def compute_ndcg(
    library: Library,
    query: str,
    reference_findings: Mapping[str, set[str]],
    method: search.SearchMethod,
) -> float:
    """Return nDCG@5 of `query` over other patients; gain is the Jaccard index of findings."""
    query_patient, _, _ = query.partition(".")
    gains = {
        name: len(findings & reference_findings[query_patient]) / len(union)
        if (union := findings | reference_findings[query_patient])
        else 1.0
        for name, findings in reference_findings.items()
        if name != query_patient
    }
    hits = search.similar(library, query, method, top=1000)
    ranked_ids = [hit["id"].removesuffix(".atr") for hit in hits if hit["id"].endswith(".atr")]
    actual_gains = [gains[name] for name in ranked_ids if name != query_patient][:_TOP_K]
    ideal_gains = sorted(gains.values(), reverse=True)[:_TOP_K]
    discounts = 1 / np.log2(np.arange(_TOP_K) + 2)
    return float(np.dot(actual_gains, discounts) / np.dot(ideal_gains, discounts))


def score_by_findings(library: Library) -> dict[tuple[str, str], float]:
    """Fill `library`, and return the mean nDCG@5 for each (label source, search method)."""
    annotated, signals = datasets.records(["mitdb44", "svdb"]), datasets.records(["DS2"])
    reference_findings = {record.name: extract_reference_findings(record) for record in annotated}
    list(batch.simulate(library, annotated, read_options=_REFERENCE_OPTIONS))
    list(batch.simulate(library, signals, jobs=2))
    queries = {
        "reference": [f"{name}.atr" for name in reference_findings],
        "device": [r.name for r in signals],
    }
    return {
        (source, method): float(
            np.mean([compute_ndcg(library, id_, reference_findings, method) for id_ in ids])
        )
        for source, ids in queries.items()
        for method in METHODS
    }


def _add_halves(library: Library, record: Path) -> None:
    reference = read_reference(record)
    middle = int(reference.times[len(reference.times) // 2])
    for half, start in enumerate((0, middle), 1):
        in_half = (reference.times >= middle) == (half == 2)
        times, name = reference.times[in_half] - start, f"{record.parent.name}-{record.name}/{half}"
        journal = [messages.encode_header({"name": name, "session": name})]
        monitor = fast.FastMonitor(models.load(), {}, journal.append)
        monitor.run_on_beats(
            fast.AnnotatedBeats(times, reference.labels[in_half], int(times[-1]) + 1)
        )
        library.add(journal)


def rank_second_halves(library: Library) -> dict[str, list[int]]:
    """Return, by method, the rank of each first half's second half among all second halves."""
    for record in datasets.records(["ltdb", "ltafdb", "nsrdb"]):
        _add_halves(library, record)
    first_half_ids = [
        summary["id"] for summary in library.summaries() if summary["id"].endswith("/1")
    ]

    def compute_rank(id_: str, method: search.SearchMethod) -> int:
        hits = search.similar(library, id_, method, top=1000)
        second_half_distances = {
            hit["id"]: hit["distance"] for hit in hits if hit["id"].endswith("/2")
        }
        return sum(
            distance <= second_half_distances[id_[:-1] + "2"]
            for distance in second_half_distances.values()
        )

    return {method: [compute_rank(id_, method) for id_ in first_half_ids] for method in METHODS}


def main() -> None:
    with TemporaryDirectory() as directory:
        with Library(Path(directory, "findings.sqlite")) as library:
            rows = [(*key, value) for key, value in score_by_findings(library).items()]
        print_results(
            "nDCG@5 over mitdb and svdb", [("query's labels", "method", ""), *rows], (0, 1)
        )
        with Library(Path(directory, "halves.sqlite")) as library:
            ranks = {method: np.array(r) for method, r in rank_second_halves(library).items()}
    rank_rows = [
        (method, *(int((r <= n).sum()) for n in (1, 5)), float(np.mean(1 / r)))
        for method, r in ranks.items()
    ]
    title = f"Finding the second half of each of {len(ranks['paper'])} days; ties count against"
    print_results(title, [("method", "first", "in the top 5", "mean reciprocal rank"), *rank_rows])
