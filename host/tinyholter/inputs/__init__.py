"""Finding, reading and resampling recordings."""
