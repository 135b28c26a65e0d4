"""Read and validate model tables, whose format docs/model-tables.md describes."""

import gc
import os
from binascii import crc32

from .core import DEPTH_OFFSET, FEATURE_CHECKSUMS, MAX_HEADS, TABLE_HEADER_SIZE

MAGIC = b"THM"
VERSION = 2


def validate_table(name: str, table: bytearray) -> None:
    """Raise ValueError unless `table` is intact and was trained on the features of model `name`."""
    if table[:3] != MAGIC or len(table) < TABLE_HEADER_SIZE or table[3] != VERSION:
        raise ValueError(f"{name}.bin is not a model table of version {VERSION}")
    if int.from_bytes(table[4:8], "little") != FEATURE_CHECKSUMS[name]:
        raise ValueError(f"{name}.bin was trained on other features")
    tree_count = sum(table[TABLE_HEADER_SIZE : TABLE_HEADER_SIZE + MAX_HEADS])
    size = TABLE_HEADER_SIZE + MAX_HEADS + 4 + tree_count * (3 << table[DEPTH_OFFSET])
    # Any data followed by its own CRC-32 has this CRC-32, the residue.
    if len(table) != size or crc32(table) != 0x2144DF1C:
        raise ValueError(f"{name}.bin is damaged")


def read_table(name: str, directory: str) -> bytearray:
    path = f"{directory}/{name}.bin"
    table = bytearray(os.stat(path)[6])  # read in place: a board has no heap for a copy
    with open(path, "rb") as file:
        file.readinto(table)
    validate_table(name, table)
    return table


def read_tables(directory: str) -> dict:
    gc.collect()  # garbage from imports would fragment the heap
    return {name: read_table(name, directory) for name in FEATURE_CHECKSUMS}


def compute_digest(tables: dict) -> str:
    """Identify a set of models: the CRC-32 of their CRCs, in hexadecimal."""
    return hex(crc32(b"".join(bytes(tables[name][-4:]) for name in sorted(tables))))[2:]
