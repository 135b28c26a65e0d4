"""The ESP32's ticks, which wrap at 2**30, on the simulated clock."""

import scenario

_MASK = (1 << 30) - 1


def sleep_ms(duration):
    """MicroPython runs pending callbacks, releases the GIL, and spins for the last 10 ms tick."""
    scenario.run_timer_callbacks()
    if duration:
        print("spun", min(duration, 10), file=scenario.log_file)
        scenario.sleep_ms(duration)
    else:
        scenario.release_gil()


def ticks_ms():
    return (scenario.now_ms + scenario.config["first_tick"]) & _MASK


def ticks_us():
    return (1000 * (scenario.now_ms + scenario.config["first_tick"])) & _MASK


def ticks_add(ticks, delta):
    return (ticks + delta) & _MASK


def ticks_diff(a, b):
    return ((a - b + (1 << 29)) & _MASK) - (1 << 29)
