"""MIT-BIH beat types and their AAMI classes."""

_TYPES_BY_CLASS = {"N": "NLRBej", "S": "SAaJnx", "V": "VEr!", "F": "F", "Q": "Q/f?"}
AAMI_CLASS = {letter: label for label, letters in _TYPES_BY_CLASS.items() for letter in letters}

NON_BEAT_TYPES = "x!"  # blocked P wave and flutter wave: valid in a pattern, but not beats
PATTERN_LETTERS = "".join(letters for label, letters in _TYPES_BY_CLASS.items() if label != "Q")


def remove_unclassified(types: str) -> str:
    """Return `types` without the beats of class Q, which patterns exclude."""
    return types.translate({ord(letter): None for letter in _TYPES_BY_CLASS["Q"]})


def to_aami_classes(types: str) -> str:
    """Replace each MIT-BIH letter in `types` with its AAMI class."""
    return types.translate(str.maketrans(AAMI_CLASS))
