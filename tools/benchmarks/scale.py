"""Libraries of up to a million recordings, made by varying the real ones."""

from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from rapidfuzz import distance, process
from tools.benchmarks.common import measure_holter, measure_seconds, print_results

from tinyholter import batch, datasets, search
from tinyholter.library import Library
from tinyholter.library.schema import paper_patterns, profiles, recordings
from tinyholter.patterns.notation import extract_letters
from tinyholter.patterns.profile import ENCODING_OFFSET, PROFILE_FEATURES, SIMILARITY_SMOOTHING
from tinyholter.patterns.profile_index import ProfileIndex

_SIZE, _TOP = 1_000_000, 10
ProfileMatrix = NDArray[np.int64]


def decode_profiles(texts: list[str]) -> ProfileMatrix:
    return np.array([list(text.encode()) for text in texts]) - ENCODING_OFFSET


def encode_profiles(degrees: ProfileMatrix) -> str:
    return (degrees + ENCODING_OFFSET).astype(np.uint8).tobytes().decode()


def search_exhaustively(rows: ProfileMatrix, query: ProfileMatrix, top: int) -> list[int]:
    """The default measure, straight from its definition."""
    shared = np.minimum(rows, query).sum(axis=1) + SIMILARITY_SMOOTHING
    either = np.maximum(rows, query).sum(axis=1) + SIMILARITY_SMOOTHING
    return np.argsort(-shared / either, kind="stable")[:top].tolist()


def _timings(library: Library, file: Path, size: int) -> tuple[object, ...]:
    def command(*words: str) -> float:
        return measure_holter(
            *words, "--library", file, repeats=1 if "list" in words else 3
        ).seconds

    page = file.with_suffix(".html")
    whole = [("search", "228.atr"), ("show", "228.atr"), ("report", "228.atr", "-o", str(page))]
    return (
        size,
        *(command(*words) for words in (*whole, ("list",))),
        measure_seconds(lambda: search.similar(library, "228.atr")),
    )


def _fill(library: Library, rows: ProfileMatrix, first: int, end: int) -> None:
    summary = library.summary("228.atr")
    with library.database.begin_transaction(for_write=True) as db:
        for at in range(first, end, 50_000):
            numbers = range(at + 1, min(at + 50_000, end) + 1)
            named = [{"number": n, "id": f"v{n}", "session": str(n)} for n in numbers]
            db.execute(recordings.insert().values(origin="", summary=summary), named)
            varied = [{"recording": n, "profile": encode_profiles(rows[n - 1])} for n in numbers]
            db.execute(profiles.insert(), varied)


def main() -> None:
    rng = np.random.default_rng(1)
    with TemporaryDirectory() as folder, Library(Path(folder, "real.sqlite")) as library:
        records = datasets.records(["mitdb44", "svdb"])
        list(batch.simulate(library, records, read_options=batch.ReadOptions(annotator="atr")))
        search.similar(library, "228.atr", "paper")
        with library.database.begin_transaction() as db:
            both = sa.select(profiles.c.profile, paper_patterns.c.pattern).join_from(
                profiles, paper_patterns, profiles.c.recording == paper_patterns.c.recording
            )
            real, patterns = map(list, zip(*db.execute(both), strict=True))
        parents = rng.integers(len(real), size=_SIZE)
        rows = decode_profiles(real)[parents] * rng.uniform(
            0.6, 1.4, (_SIZE, len(PROFILE_FEATURES))
        )
        varied = np.minimum(rows, [trait.weight for trait in PROFILE_FEATURES]).astype(np.int64)
        timings: list[tuple[object, ...]] = [
            ("recordings", "search", "show", "report", "list", "API search")
        ]
        with Library(file := Path(folder, "grown.sqlite")) as grown:
            grown.copy_from(library, "228.atr")
            for first, size in pairwise((1, 10, 1000, 100_000, _SIZE)):
                _fill(grown, varied, first, size)
                timings.append(_timings(grown, file, size))
    print_results("Whole commands, s", timings, ())

    index, letters = ProfileIndex(encode_profiles(varied)), [extract_letters(p) for p in patterns]
    # A stray letter in each, or rapidfuzz would stop at the tenth exact copy of the query
    million, queries = [letters[parent] + "Q" for parent in parents], range(0, len(real), 8)
    same = sum(
        [at for at, _ in index.find_nearest(real[q], _TOP)]
        == search_exhaustively(varied, decode_profiles([real[q]]), _TOP)
        for q in queries
    )
    edits = distance.Levenshtein.distance
    ours = measure_seconds(lambda: [index.find_nearest(real[q], _TOP) for q in queries])
    scan = measure_seconds(
        lambda: [process.extract(letters[q], million, scorer=edits, limit=_TOP) for q in queries]
    )
    table = [
        ("rapidfuzz scan of the paper's patterns, ms a query", 1000 * scan / len(queries)),
        ("tinyholter, ms a query", 1000 * ours / len(queries)),
        ("answers equal to an exhaustive search's", f"{same} of {len(queries)}"),
    ]
    print_results(f"The top {_TOP} of {_SIZE:,}", table)
