"""Reproduce the tables of the HeartSearcher paper, and compare them with the published values."""

import csv
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist
from tools.benchmarks.common import print_results, save_figure

from tinyholter import datasets
from tinyholter.inputs.reference import read_reference
from tinyholter.inputs.resample import FloatArray
from tinyholter.patterns import paper_method
from tinyholter.patterns.alphabet import remove_unclassified
from tinyholter.patterns.notation import extract_letters

# Published values
TABLE_3_BEATS = "NNVNNNVNNANNVNNNVNNANNNV"
TABLE_4 = {"116": 1, "100": 3, "101": 3, "105": 3, "121": 3, "215": 3, "106": 4, "113": 4, "212": 4}
TABLE_5 = dict(
    zip(
        [n / 100 for n in (*range(-18, 1), 5, 100)],
        (44, 44, 30, 18, 16, 15, 13, 13, 11, 10, 6, 6, 6, 5, 4, 4, 4, 4, 4, 1, 0),
        strict=True,
    )
)
_TABLE_6_FILE = Path(__file__).with_name("heartsearcher-table-6.csv")
TABLE_6 = {row["record"]: row for row in csv.DictReader(_TABLE_6_FILE.read_text().splitlines())}
_MAX_PLOTTED_DISTANCE = 5  # edits, in its Figure 4


def read_sequences() -> dict[str, str]:
    """Return the reference beat types of the 44 non-paced mitdb records, by record name."""
    return {
        r.name: remove_unclassified(read_reference(r).beat_types)
        for r in datasets.records(["mitdb44"])
    }


def compute_edit_distance(a: str, b: str) -> int:
    """Return the Levenshtein distance between the letters of patterns `a` and `b`."""
    return Levenshtein.distance(extract_letters(a), extract_letters(b))


def _get_column(name: str) -> FloatArray:
    return np.array([float(row[name]) for row in TABLE_6.values()])


def estimate_published_complexity(lengths: FloatArray) -> FloatArray:
    """Map relative pattern `lengths` to Table 6's complexity, which is linear and not Eq. 6."""
    published = (_get_column("c1") + _get_column("c2")) / 2
    slope, offset = np.polyfit(_get_column("letters") / _get_column("beats"), published, 1)
    return offset + slope * lengths


def _explain_difference(record: str, sequence: str, ours: str) -> str:
    published, letters = TABLE_6[record], extract_letters(ours)
    published_letters = extract_letters(published["pattern"])
    if len(sequence) != int(published["beats"]):
        return f"the paper counts {published['beats']} beats"
    if published_letters and (missing_types := set(sequence) - set(published_letters)):
        return f"the paper leaves out every {' and '.join(sorted(missing_types))}"
    if published_letters and published_letters == letters[:-1]:
        return "the paper leaves out the last letter"
    if published_letters and published_letters[:-1] == letters:
        return "the paper repeats the last letter"
    if int(published["types"]) < len(set(sequence)):
        return "the paper leaves out a type"
    same = (
        published_letters == letters
        if published_letters
        else int(published["letters"]) == len(letters)
    )
    return "" if same else "the paper does not print its pattern"


def _print_table_6(beats: dict[str, str], ours: dict[str, str], complexity: FloatArray) -> None:
    rows: list[tuple[object, ...]] = [
        ("record", "beats", "letters", "paper", "types", "paper", "rate, %", "C", "pattern", "")
    ]
    rates = []
    for (record, pattern), value in zip(ours.items(), complexity.tolist(), strict=True):
        letters, published = extract_letters(pattern), TABLE_6[record]
        rates.append(100 - 100 * len(letters) / len(beats[record]))
        sizes = (len(letters), published["letters"], len(set(letters)), published["types"])
        pattern_text = pattern if published["pattern"] else "complex"
        note = _explain_difference(record, beats[record], pattern)
        rows.append(
            (record, len(beats[record]), *sizes, rates[-1], round(value, 2), pattern_text, note)
        )
    mean = float(np.mean([len(extract_letters(pattern)) for pattern in ours.values()]))
    rows.append(("mean", "", mean, 49, "", "", float(np.mean(rates)), "", "", ""))
    print_results(
        "Table 6: every record. C is the mean complexity by equations 4 to 6", rows, (0, 8, 9)
    )


def _plot_similarity_matrix(ours: dict[str, str]) -> None:
    letters = [extract_letters(pattern) for pattern in ours.values()]
    figure = Figure(figsize=(10, 9), layout="constrained")
    axes = figure.add_subplot(title="Edits between the patterns of mitdb")
    distances = cdist(letters, letters, scorer=Levenshtein.distance)
    figure.colorbar(axes.imshow(distances, cmap="gray", vmax=_MAX_PLOTTED_DISTANCE), extend="max")
    axes.set_xticks(range(len(ours)), list(ours), rotation=90)
    axes.set_yticks(range(len(ours)), list(ours))
    save_figure(figure, "heartsearcher.png")


def main() -> None:
    passes = enumerate(paper_method.iter_passes(TABLE_3_BEATS), 1)
    steps = [(width, len(parts), ", ".join(map(str, parts))) for width, parts in passes]
    print_results(
        f"Table 3: {TABLE_3_BEATS}", [("window", "parts", "after the pass"), *steps], (2,)
    )

    beats = read_sequences()
    ours = {record: paper_method.abstract_sequence(sequence) for record, sequence in beats.items()}
    published = {record: row["pattern"] for record, row in TABLE_6.items()}
    distance_rows = [
        (
            name,
            distance,
            compute_edit_distance(published["228"], published[name]),
            compute_edit_distance(ours["228"], ours[name]),
        )
        for name, distance in TABLE_4.items()
    ]
    print_results(
        "Table 4: edits from 228",
        [("record", "paper", "its patterns", "our patterns"), *distance_rows],
    )

    lengths = np.array([len(extract_letters(ours[r])) / len(beats[r]) for r in ours])
    by_equations = paper_method.compute_complexities(
        list(ours.values()), [len(b) for b in beats.values()]
    )
    scales = (
        estimate_published_complexity(_get_column("letters") / _get_column("beats")),
        estimate_published_complexity(lengths),
        by_equations,
    )
    counts = [
        (threshold, n, *(int((c >= threshold).sum()) for c in scales))
        for threshold, n in TABLE_5.items()
    ]
    heading = ("λ", "paper", "its scale and patterns", "its scale, our patterns", "by equations")
    print_results("Table 5: complex patterns", [heading, *counts])
    _print_table_6(beats, ours, by_equations)
    _plot_similarity_matrix(ours)
