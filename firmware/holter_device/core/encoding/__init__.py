"""Encoders for the journal's records."""
