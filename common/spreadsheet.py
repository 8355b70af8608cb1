"""Text that stays text when a CSV file is opened in a spreadsheet."""

import re

_FORMULA = re.compile(r"(?!-?\d+(\.\d+)?\Z)(\s*[=+@-]|[\t\r])")


def defused(cell: str) -> str:
    """With an apostrophe in front where a spreadsheet would run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell
