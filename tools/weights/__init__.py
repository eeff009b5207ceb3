"""Rebuilding the two bundled models: `python -m tools.weights --help`."""
