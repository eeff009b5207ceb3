"""One file for each way of reaching a model. Each is imported only when a user names it."""

import os

# The Hugging Face libraries send telemetry unless this is set before their first import.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
