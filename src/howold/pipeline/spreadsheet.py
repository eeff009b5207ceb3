"""Keeping a spreadsheet from running a cell of our CSV as a formula."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def spreadsheet_path(path: str) -> str:
    """The same file, by a harmless name."""
    return f"./{path}" if path.lstrip(" ").startswith(_FORMULA_STARTS) else path


def spreadsheet_text(text: str | None) -> str | None:
    return f"'{text}" if text and text.lstrip(" ").startswith(_FORMULA_STARTS) else text
