"""The kind codes of journal records. docs/formats.md describes each.

The codes are stored, so they are append-only, and their order means nothing. A new kind takes the
next free code from 16 to 127; `protocol/messages.py` has 10, 11, 12, 14 and 15.
"""

from ..viper_compat import const

RECORD_HEADER = const(0)
RECORD_BEATS = const(1)
RECORD_PATTERN = const(2)
RECORD_TALLY = const(3)
RECORD_EPISODE = const(4)
RECORD_RISK = const(5)
RECORD_STRIP = const(6)
RECORD_END = const(7)
RECORD_ROUTINE_STRIP = const(8)  # dropped before the other strips when a board is full
RECORD_NOTE = const(9)  # from the application, not the core
RECORD_FULL_ECG = const(13)  # every 2 s block, encoded as a strip; dropped before any strip
