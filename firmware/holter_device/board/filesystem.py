"""Mount littlefs so that a long operation does not stop the sampling.

One append can erase several blocks, and a search for free blocks reads the whole filesystem. The
stock block device runs no timer callback meanwhile, which would overflow the MAX30003's FIFO.
"""

import os
import time

import vfs
from flashbdev import bdev

_IOCTL_BLOCK_COUNT = 4


class _YieldingBlockDevice:
    """Runs pending timer callbacks before each read and erase. They must not access files."""

    def __init__(self) -> None:
        self.writeblocks = bdev.writeblocks

    def readblocks(self, block: int, buffer: bytearray, offset: int) -> None:
        time.sleep_ms(0)
        bdev.readblocks(block, buffer, offset)

    def ioctl(self, operation: int, argument: int) -> int:
        time.sleep_ms(0)
        return bdev.ioctl(operation, argument)


def remount_filesystem() -> None:
    """With a lookahead bit for every block, one search finds all the free ones."""
    device = _YieldingBlockDevice()
    lookahead_bytes = (device.ioctl(_IOCTL_BLOCK_COUNT, 0) + 63) // 64 * 8
    filesystem = vfs.VfsLfs2(device, lookahead=lookahead_bytes, mtime=False)  # type: ignore[abstract, call-arg, arg-type]
    mount_point = os.getcwd().rstrip("/") or "/"
    vfs.umount(mount_point)
    vfs.mount(filesystem, mount_point)
    os.chdir(mount_point)
