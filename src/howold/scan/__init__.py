"""The `estimate` and `check` jobs: read any inputs, judge them here or on a cluster, and return or write the rows."""

from howold.scan.jobs import check, estimate
from howold.scan.results import Checks, Results, Summary

__all__ = ["Checks", "Results", "Summary", "check", "estimate"]
