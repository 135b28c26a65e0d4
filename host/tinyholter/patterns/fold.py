"""Run the firmware's pattern folding on the host, on any sequence of letters."""

from itertools import groupby

from holter_device.core.encoding import pattern_folding
from holter_device.core.state import State
from tinyholter.patterns.notation import format_pattern


def fold_sequence(sequence: str) -> list[str]:
    """Return the patterns that the device would emit for `sequence`, ignoring hour boundaries.

    Their concatenation is a regular expression that matches `sequence`.
    """
    core = State()
    pattern_folding.init_state(core)
    patterns = []

    def flush_pattern() -> None:
        length, core.pattern_length[0] = core.pattern_length[0], 0
        patterns.append(
            format_pattern(core.pattern_symbols[:length].decode(), core.pattern_loops[:length])
        )

    for _, run in groupby(sequence.encode()):
        for letter in run:
            if core.pattern_length[0] == pattern_folding.MAX_PATTERN_LENGTH:
                flush_pattern()
            pattern_folding.fold_symbol(core, letter)
            if core.pattern_loops[core.pattern_length[0] - 1] & 1:
                break  # the rest of the run matches this loop and changes nothing
    flush_pattern()
    return patterns
