"""Beat patterns: notation, folding, ectopy groups and search profiles."""
