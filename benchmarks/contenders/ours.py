"""Runs in howold's environment."""

from collections.abc import Callable

import howold


def load(thorough: bool) -> Callable[[str], list]:
    return lambda path: [(face.age, face.interval) for face in howold.estimate(path, thorough=thorough)]
