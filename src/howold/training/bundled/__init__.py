"""Rebuilding the two bundled models: `python -m howold.training.bundled --help`."""
