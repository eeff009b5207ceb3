"""Measures howold beside its peer: `python -m benchmarks --help`."""
