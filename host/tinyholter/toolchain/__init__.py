"""The compiler from the firmware's source to the .mpy files that MicroPython loads."""
