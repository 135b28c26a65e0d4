"""Export recordings as WFDB, EDF+, CSV or a library file."""

from typing import Literal

Format = Literal["wfdb", "edf", "csv", "library"]
