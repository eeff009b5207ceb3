"""The exact (Clopper-Pearson) interval of a share, with no SciPy."""

import math
from functools import lru_cache

import numpy as np

_TAIL = 0.025
_BISECTIONS = 45


def exact_interval(count: int, total: int) -> tuple[float, float]:
    """Returns the 95% interval for `count` events in `total` independent trials."""
    return _lower_bound(count, total), 1 - _lower_bound(total - count, total)


def trials_needed(share: float) -> int:
    """Returns the fewest trials whose interval, with no event, ends at or under `share`."""
    return math.ceil(math.log(_TAIL) / math.log1p(-share))


@lru_cache(4096)
def _lower_bound(count: int, total: int) -> float:
    """Returns the share at which `count` or more events have the probability `_TAIL`."""
    if count == 0:
        return 0.0
    # The mean is under `count`, so terms ten standard deviations above it add nothing.
    events = np.arange(count, min(total, count + 10 * math.isqrt(count) + 30) + 1)
    log_ways = np.array([math.lgamma(total + 1) - math.lgamma(k + 1) - math.lgamma(total - k + 1) for k in events])
    low, high = 0.0, count / total
    for _ in range(_BISECTIONS):
        share = (low + high) / 2
        tail = np.exp(log_ways + events * math.log(share) + (total - events) * math.log1p(-share)).sum()
        low, high = (share, high) if tail < _TAIL else (low, share)
    return low
