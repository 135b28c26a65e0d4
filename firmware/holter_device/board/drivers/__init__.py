"""Drivers for the ECG front ends."""
