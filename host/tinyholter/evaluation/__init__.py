"""Scoring the firmware against reference annotations."""
