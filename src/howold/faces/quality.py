"""How much of a face there is to judge."""

import numpy as np
from PIL import Image

_SIDE, _LAG = 96, 3


def detail(crop: Image.Image) -> float:
    """Contrast at the scale of wrinkles in the middle of an aligned crop: about 16 in a sharp photo, 0 in a flat one.

    It is the mean second difference of the grey levels, taken a few pixels apart so that noise counts for little.
    """
    quarter = crop.width // 4
    middle = crop.crop((quarter, quarter, 3 * quarter, 3 * quarter)).convert("L").resize((_SIDE, _SIDE))
    grey = np.asarray(middle, dtype=np.int16)
    both_ways = np.concatenate([grey, grey.T], axis=1)
    return float(np.abs(both_ways[2 * _LAG :] + both_ways[: -2 * _LAG] - 2 * both_ways[_LAG:-_LAG]).mean())
