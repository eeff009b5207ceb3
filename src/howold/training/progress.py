"""What a training says while it runs, and the learning curves that it leaves."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from PIL import Image

from howold.files import replacing, reserve_near

Item = TypeVar("Item")

_INCHES, _DPI = (10, 3.5), 120


class Epoch(NamedTuple):
    loss: float
    error: float
    """On the held-out faces."""


class Reporter:
    """Says nothing. The command's subclass writes to standard error."""

    def __init__(self) -> None:
        self.curves: list[tuple[str, list[Epoch]]] = []

    def tell(self, text: str) -> None:
        pass

    def track(self, items: Iterable[Item], total: int, title: str) -> Iterable[Item]:
        return items

    def save_curves(self, path: Path) -> None:
        """Replaces earlier curves. If any other file has that name, it takes the next free one."""
        from matplotlib.figure import Figure
        from matplotlib.ticker import MaxNLocator

        figure = Figure(figsize=_INCHES, layout="constrained")
        losses, errors = figure.subplots(1, 2)
        for title, epochs in self.curves[:10]:
            losses.plot([epoch.loss for epoch in epochs], marker=".", label=title)
            errors.plot([epoch.error for epoch in epochs], marker=".")
        for axes, title in ((losses, "Training loss"), (errors, "Error on held-out faces")):
            axes.set(title=title, xlabel="Epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(loc="outside right upper", frameon=False)
        if path.exists() and not _shows_curves(path):
            path = reserve_near(path)
        with replacing(path) as partial:
            figure.savefig(partial, format="png", dpi=_DPI)


def _shows_curves(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return "Matplotlib" in image.info.get("Software", "") and image.size == tuple(_DPI * side for side in _INCHES)
    return False
