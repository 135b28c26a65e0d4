"""The measurements behind the figures in docs/. Run `python -m tools.benchmarks --help`."""
