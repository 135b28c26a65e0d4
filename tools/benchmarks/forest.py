"""Compare the streaming forest with river's adaptive random forest, and measure it under drift."""

import copy

import numpy as np
from river.forest import ARFClassifier
from tools.benchmarks.common import measure_seconds, print_results

from tinyholter import datasets, models
from tinyholter.training import rhythm
from tinyholter.training.boosting import Dataset
from tinyholter.training.forest import TREE_COUNT, Forest

_TRAINING_ROW_COUNT, _TEST_ROW_COUNT = 150_000, 30_000


def _split_by_patient(*names: str) -> tuple[Dataset, Dataset]:
    """Return a training stream and a test stream, from alternate patients."""
    records, shipped_models = datasets.records(list(names)), models.load()
    sinus_records = datasets.records(datasets.SINUS_TRAINING)
    training_rows, test_rows = (
        rhythm.build_dataset(records[first::2], shipped_models, sinus_records) for first in (0, 1)
    )
    return training_rows, test_rows.select_rows(
        np.arange(min(_TEST_ROW_COUNT, len(test_rows.targets)))
    )


def _compute_accuracy(forest: Forest, rows: Dataset) -> float:
    return 100 * float(np.mean(forest.predict(rows.features) == rows.targets))


def _compare_with_river(stream: Dataset, test_rows: Dataset) -> None:
    features, labels = stream.features[:_TRAINING_ROW_COUNT], stream.targets[:_TRAINING_ROW_COUNT]
    own_seconds = measure_seconds(lambda: Forest().learn_stream(features, labels, TREE_COUNT))
    forest = Forest()
    forest.learn_stream(features, labels, TREE_COUNT)

    peer = ARFClassifier(seed=1)
    examples = [dict(enumerate(row)) for row in features.tolist()]
    peer_seconds = measure_seconds(
        lambda: list(map(peer.learn_one, examples, labels.tolist(), strict=True)), 1
    )
    predictions = [peer.predict_one(dict(enumerate(row))) for row in test_rows.features.tolist()]
    rows = [
        ("", "accuracy, %", "records a second"),
        ("tinyholter", _compute_accuracy(forest, test_rows), round(len(labels) / own_seconds)),
        (
            "river",
            100 * float(np.mean(test_rows.targets == predictions)),
            round(len(labels) / peer_seconds),
        ),
    ]
    print_results(f"One pass over {len(labels)} records; tested on other patients", rows)


def main() -> None:
    long_term_rows, long_term_test_rows = _split_by_patient("afdb", "ltafdb", "nsrdb")
    _compare_with_river(long_term_rows, long_term_test_rows)

    is_initial = np.isin(long_term_rows.patients, np.unique(long_term_rows.patients)[::2])
    forest = rhythm.train_forest(long_term_rows.select_rows(is_initial))
    streams = {
        "the same: more day-long beat logs": (
            long_term_rows.select_rows(~is_initial),
            long_term_test_rows,
        ),
        "changed: 30 s hand-held recordings": _split_by_patient("cinc2017"),
    }
    rows: list[tuple[object, ...]] = [("stream", "before, %", "after, %", "trees replaced")]
    for name, (stream, test_rows) in streams.items():
        updated = copy.deepcopy(forest)
        replaced_count = sum(result.drifted for result in rhythm.update_forest(updated, stream))
        rows.append(
            (
                name,
                _compute_accuracy(forest, test_rows),
                _compute_accuracy(updated, test_rows),
                replaced_count,
            )
        )
    print_results(
        "A forest of day-long beat logs, updated; accuracy on the stream's other patients", rows
    )
