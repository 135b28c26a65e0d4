"""Parse and format patterns, which consist of letters, parentheses and `+`."""

from collections.abc import Sequence

from tinyholter.errors import HolterError
from tinyholter.patterns.alphabet import PATTERN_LETTERS

MAX_PATTERN_CHARACTERS = 2000
MAX_NESTING_DEPTH = 50

# A letter, or a loop over a list of nodes
PatternNode = str | list["PatternNode"]


def format_pattern(letters: str, loops: Sequence[int]) -> str:
    """Return `letters` with their loops as text.

    `loops` has one mask per letter, with bit w - 1 set if a loop of w letters ends there.
    """
    open_counts = [0] * len(letters)
    for position, loop_mask in enumerate(loops):
        for bit in range(loop_mask.bit_length()):
            open_counts[position - bit] += loop_mask >> bit & 1
    parts = zip(open_counts, letters, loops, strict=True)
    return "".join(
        "(" * open_count + letter + ")+" * loop_mask.bit_count()
        for open_count, letter, loop_mask in parts
    )


def extract_letters(pattern: str) -> str:
    """Return `pattern` without its parentheses and `+` signs."""
    return pattern.translate({ord(character): None for character in "()+"})


def validate_letters(letters: str, allowed: str = PATTERN_LETTERS) -> None:
    """Raise `HolterError` if `letters` has a character that is not in `allowed`."""
    unknown = sorted(set(letters) - set(allowed))
    if unknown:
        raise HolterError(f"{unknown[0]!r} is not a beat letter here; use {' '.join(allowed)}")


def parse_pattern(pattern: str) -> list[PatternNode]:
    """Return the syntax tree of `pattern`. Whitespace is ignored, and `N+` is `(N)+`."""
    text = "".join(pattern.split())
    if not text:
        raise HolterError("the pattern is empty; write one such as '((N)+V)+'")
    if len(text) > MAX_PATTERN_CHARACTERS:
        raise HolterError(f"a pattern may have at most {MAX_PATTERN_CHARACTERS} characters")
    validate_letters(extract_letters(text))
    open_groups: list[list[PatternNode]] = [[]]
    operand_length = 0  # number of trailing nodes that a `+` would apply to
    for position, character in enumerate(text, 1):
        parts = open_groups[-1]
        if character == "(" and len(open_groups) <= MAX_NESTING_DEPTH:
            open_groups.append([])
            operand_length = 0
        elif character == ")" and parts and len(open_groups) > 1:
            operand_length = len(parts)
            open_groups.pop()
            open_groups[-1] += parts
        elif character == "+" and operand_length:
            parts[-operand_length:] = [parts[-operand_length:]]
            operand_length = 0
        elif character in PATTERN_LETTERS:
            parts.append(character)
            operand_length = 1
        else:
            raise HolterError(f"the pattern cannot have {character!r} at position {position}")
    if len(open_groups) > 1:
        raise HolterError("the pattern has a parenthesis that is never closed")
    return open_groups[0]
