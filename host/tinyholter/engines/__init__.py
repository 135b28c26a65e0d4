"""Engines that run the firmware on the host."""
