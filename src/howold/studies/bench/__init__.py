"""Asking any models about the same labelled pictures: VLAgeBench, and the studies that it leaves open."""

from howold.studies.bench.bench import Bench
from howold.studies.bench.plan import Plan

__all__ = ["Bench", "Plan"]
