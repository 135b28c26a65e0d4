"""A board without hardware: analyses `samples.u16` with the settings in `session.json`.

Standard input and output are its serial link.
"""

import gc
import json
import sys
import time


def main() -> None:
    gc.threshold(512)  # collect often while loading, to limit heap fragmentation
    from .. import models
    from ..monitor import Monitor

    with open("session.json") as file:
        session = json.load(file)
    monitor = Monitor(models.read_tables("models"), session.pop("settings"))
    # Imported after the large arrays are allocated, to fill the free blocks between them.
    from ..app import App
    from ..protocol import messages
    from ..protocol.serial_link import SerialLink
    from .memory_store import MemoryStore
    from .replay_source import ReplaySource

    store = MemoryStore(messages.encode_header(session.pop("header")), 1024)
    gc.threshold(-1)
    with open("samples.u16", "rb") as file:
        source = ReplaySource(
            file, session["block"], session["speed"], lambda: time.time_ns() // 1000000
        )
        App(
            monitor, source, store, [SerialLink(sys.stdin.buffer, sys.stdout.buffer)]
        ).run_to_completion()
