"""The library of recordings."""

from tinyholter.library.store import Library

__all__ = ["Library"]
