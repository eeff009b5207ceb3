"""The same estimator on the user's Ray cluster: list, split into parts, judge each part, write a file for each."""

import os

from howold.errors import needs_extra

# Ray reads this when it is imported. Without it, `uv run` ships the working folder to the cluster, photos and all.
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")

with needs_extra("ray"):
    from howold.cluster.job import Job
    from howold.cluster.joining import joined

__all__ = ["Job", "joined"]
