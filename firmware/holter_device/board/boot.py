"""Run the recording loop, and restart the board if it fails."""

import json
import select
import sys

import machine
import micropython

from . import heap

_WATCHDOG_MS = 15_000
_REPL_MS = 1_800_000  # a board that is left at the REPL goes back to recording
_RESTART_DELAY_MS = 3000  # so that a fault at every start does not wear the flash out at once
_ACTIVE_POLL_MS = 5  # a poll ends at a tick of 10 ms, or at a timer interrupt
_IDLE_POLL_MS = 32  # a press of the button still spans two iterations

# sleep_ms spins through its last tick of 10 ms. A poll of nothing lets the CPU idle throughout.
wait_ms = select.poll().ipoll


def start_board(settings: dict) -> tuple:
    """Assemble the board, then free the modules and constructors that only the start needs."""
    from .assembly import assemble_board

    app, ui, links, radio = assemble_board(settings)
    for part in (app, app.monitor, app.source, app.store, ui, links[0], radio):
        if part:
            del type(part).__init__  # type: ignore[misc]
    heap.unload_module("assembly")
    del heap.reserve_heap
    return app, ui, links, radio


def _record(settings: dict) -> None:
    watchdog = machine.WDT(timeout=_WATCHDOG_MS)
    app, ui, links, _ = start_board(settings)
    micropython.kbd_intr(-1)  # the serial link decides what asks for the REPL
    try:
        while (count := app.process_block()) >= 0 and not ui.is_battery_empty:
            app.serve_links(0)
            ui.poll()
            watchdog.feed()
            if count < len(app.source.samples):
                is_active = (
                    app.store.needs_flush or links[0].is_peer_active or links[-1].is_peer_active
                )
                wait_ms(_ACTIVE_POLL_MS if is_active else _IDLE_POLL_MS)
    finally:
        app.source.stop()  # type: ignore[attr-defined]
        try:
            app.monitor.finish_recording()
            app.store.close()  # type: ignore[attr-defined]
        finally:
            micropython.kbd_intr(3)  # last, so that a second Ctrl-C cannot cut the journal short
    if ui.is_battery_empty:
        machine.deepsleep()


def main() -> None:
    with open("settings.json") as file:
        settings = json.load(file)
    build_id = settings["header"]["build"]
    try:
        _record(settings)
    except KeyboardInterrupt:
        machine.WDT(timeout=_REPL_MS).feed()  # it cannot be stopped, but an ESP32 can slow it
        return
    except Exception as error:
        try:
            sys.print_exception(error)
            from .crash_log import save_crash

            save_crash(error, build_id)
        finally:
            wait_ms(_RESTART_DELAY_MS)
            machine.reset()
    machine.reset()
