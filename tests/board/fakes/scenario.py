"""The simulated board's environment, on MicroPython: clock, scheduled events and flash chip."""

import json

import ffi
import utime

with open("scenario.json") as file:
    config = json.load(file)

now_ms = 0  # since power-up
timer = None  # period in ms, callback, and next due time
watchdog = None  # timeout in ms, and expiry time
sleep_hooks = []
gil_hooks = []  # other tasks, which run when the board releases the GIL
has_slept = False  # since the last call of release_gil
host_deadline = 0  # real seconds: until then, time runs slowly enough for a host to keep up
exit_process = ffi.open("libc.so.6").func("v", "_exit", "i")  # runs no handler, as a power cut does
RESET, DEEP_SLEEP, POWER_CUT, WATCHDOG = 3, 4, 5, 6
log_file = open("scenario.log", "a")  # noqa: SIM115


def stop_board(exit_code):
    print("stopped", now_ms, file=log_file)
    exit_process(exit_code)


def is_active(name):
    """Return whether `now_ms` is in one of the intervals `config[name]`."""
    for start, end in config[name]:  # noqa: SIM110 - a generator would allocate in every callback
        if start <= now_ms < end:
            return True
    return False


def run_timer_callbacks():
    """Run the callbacks that are due. MicroPython's scheduler queues at most eight."""
    if timer and now_ms >= timer[2]:
        missed = (now_ms - timer[2]) // timer[0] + 1
        timer[2] += missed * timer[0]
        for _ in range(min(missed, 8)):
            timer[1](None)


def handle_host_input():
    global host_deadline
    host_deadline = utime.time() + 2


def release_gil():
    """Run the other tasks without advancing the clock.

    Only the first call after a sleep runs them, since littlefs makes one for every block read.
    """
    global has_slept
    if has_slept:
        has_slept = False
        for hook in gil_hooks:
            hook()


def sleep_ms(duration):
    global now_ms, has_slept
    speed = config["speed"] or (40 if utime.time() < host_deadline else 0)
    duration = duration if speed else max(duration, config["min_sleep_ms"])
    end_ms = now_ms + duration
    run_timer_callbacks()
    while timer and timer[2] <= end_ms:
        now_ms = timer[2]
        run_timer_callbacks()
    now_ms = end_ms
    if watchdog and now_ms > watchdog[1]:
        stop_board(WATCHDOG)
    if now_ms >= config["power_cut_ms"]:
        stop_board(POWER_CUT)
    if speed:
        utime.sleep_us(1000 * duration // speed)
    for hook in sleep_hooks:
        hook()
    for hook in gil_hooks:
        hook()
    has_slept = True


class FlashDevice:
    """2 MiB in a file. An erase stalls everything, and the power can fail inside any write."""

    def __init__(self):
        self.file = open("flash.img", "r+b")  # noqa: SIM115
        self.writes = 0

    def readblocks(self, block, buffer, offset=0):
        self.file.seek(4096 * block + offset)
        self.file.readinto(buffer)

    def writeblocks(self, block, data, offset=0):
        self.file.seek(4096 * block + offset)
        self.writes += 1
        if self.writes == config["cut_at_write"]:
            self.file.write(data[: len(data) // 2])
            stop_board(POWER_CUT)
        self.file.write(data)

    def ioctl(self, operation, block):
        global now_ms
        if operation == 6:
            now_ms += config["stall_ms"]
            for offset in range(0, 4096, 512):
                self.writeblocks(block, ERASED, offset)
        return {4: config["blocks"], 5: 4096}.get(operation, 0)


ERASED = b"\xff" * 512
