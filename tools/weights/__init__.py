"""Rebuilding the two bundled models: `python -m tools.weights --help`."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
