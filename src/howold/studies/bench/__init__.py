"""Benchmarking any models on the same labelled pictures: VLAgeBench, and the studies that it leaves open."""

from howold.studies.bench.estimates import CostEstimate, DryRun
from howold.studies.bench.job import bench

__all__ = ["CostEstimate", "DryRun", "bench"]
