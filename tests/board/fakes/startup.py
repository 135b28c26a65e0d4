"""A board's boot sequence: mount the flash, and run main.py if it exists."""

import gc
import os
import select  # noqa: F401
import sys
import time  # noqa: F401

import bluetooth  # noqa: F401
import esp32  # noqa: F401
import machine  # noqa: F401
import scenario
import vfs
from flashbdev import bdev as flash


def _copy_tree(source, target):
    for name, kind, *_ in os.ilistdir(source):
        if kind == 0x4000:
            os.mkdir(f"{target}/{name}")
            _copy_tree(f"{source}/{name}", f"{target}/{name}")
        else:
            with open(f"{source}/{name}", "rb") as file, open(f"{target}/{name}", "wb") as copy:
                while chunk := file.read(1024):
                    copy.write(chunk)


def _log_heap():
    """Log the live bytes once per simulated minute."""
    global minute_count, leaked
    if scenario.now_ms // 60_000 > minute_count:
        minute_count += 1
        if scenario.config["leak_heap"]:
            leaked = (leaked,)  # one block of 16 bytes
        gc.collect()
        print("heap", gc.mem_alloc(), file=scenario.log_file)


minute_count, leaked = 0, None
if scenario.config["format"]:
    vfs.VfsLfs2.mkfs(flash)
vfs.mount(vfs.VfsLfs2(flash), "/flash")
if scenario.config["format"]:
    _copy_tree("files", "/flash")
    scenario.stop_board(scenario.RESET)
os.chdir("/flash")
scenario.sleep_hooks.append(_log_heap)
gc.collect()
print("stand-ins", gc.mem_alloc(), file=scenario.log_file)
sys.stdout.write("rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)\r\n")
if scenario.config["run_main"] and "main.py" in os.listdir():
    __import__("main")
