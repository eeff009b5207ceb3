"""Help text shared by the commands that read a data set."""

LAYOUT_HELP = (
    "Layout of the data set, such as utkface or fgnet; detected by default. "
    "Use `table` to trust a table of labels that contradicts the file names."
)
