"""Keeping users' text as text, wherever it is shown."""

import unicodedata

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """Spells out the characters that a terminal would obey or could not show."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") or char in _REORDERING else char
        for char in text
    )


def spreadsheet_path(path: str) -> str:
    """The same file, named so that a spreadsheet does not run the name as a formula."""
    return f"./{path}" if path.lstrip(" ").startswith(_FORMULA_STARTS) else path
