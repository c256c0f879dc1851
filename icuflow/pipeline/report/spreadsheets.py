"""Keeps text from being run as a formula when a CSV file is opened in a spreadsheet."""

import re

# Our own signed numbers are left as they are.
_FORMULA = re.compile(r"(?![-+][\d.,]+%?( \([-+\d.,%]+ to [-+\d.,%]+\))?$)\s*[=+\-@]|[\t\r]")


def as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell
