"""Telling the user which files a job left out."""

from collections import Counter, defaultdict

from howold.progress import note

_NAMED_SKIPS = 5


class SkipReport:
    """Keeps a count and the first few names for each reason, and notes them at the end."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._names: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, path: str, reason: str) -> None:
        self._counts[reason] += 1
        if self._counts[reason] <= _NAMED_SKIPS:
            self._names[reason].append(path)

    def report(self) -> None:
        for reason, count in self._counts.items():
            more = f" and {count - _NAMED_SKIPS} more" if count > _NAMED_SKIPS else ""
            note(f"Skipped {count} ({reason}): {', '.join(self._names[reason])}{more}")
