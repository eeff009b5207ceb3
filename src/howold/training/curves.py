"""Learning curves, and their chart."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from howold.files import replacing, reserve_near

_INCHES, _DPI = (10, 3.5), 120


class Epoch(NamedTuple):
    loss: float
    """The mean training loss."""
    error: float
    """The validation error."""


Curves = dict[str, list[Epoch]]
"""The epochs of each gradient fit, by its title. Epoch 0 is from before training, and its loss is NaN."""


def save_curves(curves: Curves, path: Path) -> None:
    """Draws a PNG. It replaces an earlier chart, but takes the next free name if any other file is at `path`."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=_INCHES, layout="constrained")
    losses, errors = figure.subplots(1, 2)
    for title, epochs in list(curves.items())[:10]:
        losses.plot([epoch.loss for epoch in epochs], marker=".", label=title)
        errors.plot([epoch.error for epoch in epochs], marker=".")
    for axes, title in ((losses, "Training loss"), (errors, "Validation error")):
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
