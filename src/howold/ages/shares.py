"""Rates and levels as people write them."""


def read_share(written: str | float) -> float:
    """From 0.05 or 5%."""
    text = str(written)
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError(f"{text!r} is not a share such as 0.05 or 5%") from None
