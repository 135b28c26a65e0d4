"""Viper's built-in names, defined so that CPython runs the same kernels.

MicroPython's compiler recognises `micropython.viper`, `const` and the pointer casts by their
spelling alone, so on a board these definitions are never called. The host passes `KERNELS`
to numba.
"""

from array import array

TYPE_CHECKING = False
KERNELS: list = []
NATIVE_KERNELS: list = []

if TYPE_CHECKING:
    from typing import TypeVar

    import micropython
    from micropython import const

    Kernel = TypeVar("Kernel")

    class ptr32:  # noqa: N801
        def __init__(self, buffer: object) -> None: ...
        def __getitem__(self, index: int) -> int: ...
        def __setitem__(self, index: int, value: int) -> None: ...

    ptr16 = ptr32
    ptr8 = ptr32
else:

    def ptr32(buffer: object) -> object:
        return buffer

    ptr16 = ptr8 = ptr32

    try:
        import micropython
        from micropython import const
    except ImportError:

        def const(value: int) -> int:
            return value

        class micropython:  # noqa: N801
            @staticmethod
            def viper(kernel: object) -> object:
                KERNELS.append(kernel)
                return kernel


def native(kernel: "Kernel") -> "Kernel":
    """Mark a kernel to be machine code on a board, where every unmarked kernel is bytecode."""
    NATIVE_KERNELS.append(kernel)
    return kernel


def allocate_int32(count: int) -> array:
    """Allocate `count` signed 32-bit zeros. Copying from `bytes` would fragment a board's heap."""
    zeros = array("i", range(count))
    for index in range(count):
        zeros[index] = 0
    return zeros


__all__ = ["allocate_int32", "const", "micropython", "native", "ptr8", "ptr16", "ptr32"]
