"""Generate a beat sequence that matches a query pattern, so that it can be profiled."""

from itertools import cycle

from tinyholter.patterns.alphabet import to_aami_classes
from tinyholter.patterns.notation import PatternNode

_MAX_LENGTH = 20_000  # beats; beyond this, every loop runs once


def generate_example(pattern: list[PatternNode]) -> str:
    """Expand `pattern` with typical repeat counts: long normal sequences and short runs."""
    letters: list[str] = []
    normal_counts, ectopic_counts, group_counts = (
        cycle((14, 31, 6, 22, 9, 45)),
        cycle((3, 1, 2, 4)),
        cycle((4, 1, 6)),
    )

    def expand_nodes(nodes: list[PatternNode], is_top_level: bool) -> None:
        for node in nodes:
            if isinstance(node, str):
                letters.append(node)
                continue
            if len(node) > 1 or not isinstance(node[0], str):
                repeat_count = 24 if is_top_level else next(group_counts)
            elif to_aami_classes(node[0]) == "N":
                repeat_count = 200 if is_top_level else next(normal_counts)
            else:
                repeat_count = next(ectopic_counts)
            for repetition in range(repeat_count):
                if not repetition or len(letters) < _MAX_LENGTH:
                    expand_nodes(node, False)

    expand_nodes(pattern, True)
    return "".join(letters)
