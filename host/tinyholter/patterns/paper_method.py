"""The HeartSearcher paper's abstraction: passes with a growing window."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from holter_device.core.encoding.pattern_folding import can_merge_loops
from tinyholter.patterns.notation import extract_letters, format_pattern

# The paper widens the window until it exceeds the sequence, which takes quadratic time.
# This limit changes no pattern of mitdb.
MAX_WINDOW_WIDTH = 200
BEAT_TYPE_COUNT = 13


class SubPattern(NamedTuple):
    letters: str
    loops: list[int]

    def __str__(self) -> str:
        return format_pattern(self.letters, self.loops)


def _concatenate_parts(parts: list[SubPattern]) -> SubPattern:
    return SubPattern("".join(p.letters for p in parts), [n for p in parts for n in p.loops])


def _merge_copies(copies: list[SubPattern]) -> SubPattern:
    """Return one loop around `copies`, with the inner loops of those compatible with the first."""
    letters, loops = copies[0]
    for copy in copies[1:]:
        if can_merge_loops(loops + copy.loops, 0, len(letters)):
            loops = [a | b for a, b in zip(loops, copy.loops, strict=True)]
    return SubPattern(letters, [*loops[:-1], loops[-1] | 1 << len(letters) - 1])


def _run_pass(parts: list[SubPattern], width: int) -> list[SubPattern]:
    text = "".join(part.letters for part in parts)
    offsets = [0, *accumulate(len(part.letters) for part in parts)]
    result, index = [], 0
    while index + 2 * width <= len(parts):
        word = text[offsets[index] : offsets[index + width]]
        end = index + width
        while end + width <= len(parts) and text[offsets[end] : offsets[end + width]] == word:
            end += width
        if end > index + width:
            result.append(
                _merge_copies(
                    [_concatenate_parts(parts[n : n + width]) for n in range(index, end, width)]
                )
            )
            index = end
        else:
            result.append(parts[index])
            index += 1
    return result + parts[index:]


def iter_passes(sequence: str) -> Iterator[list[SubPattern]]:
    """Yield the sub-patterns of `sequence` after each pass, as in the paper's Table 3."""
    parts = [SubPattern(letter, [int(len(list(run)) > 1)]) for letter, run in groupby(sequence)]
    yield parts
    for width in range(2, MAX_WINDOW_WIDTH + 1):
        if 2 * width > len(parts):
            return
        parts = _run_pass(parts, width)
        yield parts


def abstract_sequence(sequence: str) -> str:
    """Return the pattern of `sequence` after the last pass."""
    for parts in iter_passes(sequence):
        last = parts
    return str(_concatenate_parts(last))


def compute_complexities(
    patterns: Sequence[str], beat_counts: Sequence[int]
) -> NDArray[np.float64]:
    """Return the complexity of each of `patterns`, by the paper's equations 4 to 6.

    `beat_counts` has the length of each sequence. A pattern is complex from the threshold λ.
    """
    letters = [extract_letters(pattern) for pattern in patterns]
    measures = np.array(
        [
            np.divide([*map(len, letters)], beat_counts),
            [len(set(x)) / BEAT_TYPE_COUNT for x in letters],
        ]
    )
    z_scores = (measures - measures.mean(axis=1, keepdims=True)) / measures.std(
        axis=1, keepdims=True
    )
    return np.asarray(z_scores.mean(axis=0))
