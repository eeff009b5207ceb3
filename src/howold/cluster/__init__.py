"""The same estimator on the user's Ray cluster: list, split into parts, judge each part, write a file for each."""

from howold.errors import needs_extra

with needs_extra("ray"):
    from howold.cluster.job import Job
    from howold.cluster.joining import joined

__all__ = ["Job", "joined"]
