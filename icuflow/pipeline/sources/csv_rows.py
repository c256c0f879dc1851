"""Finds the faults in a CSV file's rows that its parser would pass over, or hang on."""

import csv
import io
from pathlib import Path
from typing import IO

import numpy as np

from icuflow.errors import UserError

LONGEST_ROW_BYTES = 1 << 20
_QUOTE = ord('"')


def check_rows(path: Path, file: IO[bytes], separator: str, line_end: str, most: float) -> float:
    """Reads up to `most` bytes, and returns about how many rows they hold."""
    end, is_in_quotes, rows_per_byte, rest = line_end.encode(), False, 0.0, b""
    while file.tell() < most and (block := file.read(LONGEST_ROW_BYTES)):
        has_no_end = end not in block or (is_in_quotes and b'"' not in rest + block)
        if has_no_end and len(block) == LONGEST_ROW_BYTES:
            raise UserError(f"{path} has a row over the limit of 1 MB, or an unclosed quote.")
        rows_per_byte = rows_per_byte or block.count(end) / len(block)
        lines, _, rest = (rest + block).rpartition(end)
        if b'"' in lines:
            is_in_quotes = _check_quotes(path, end + lines + end, separator, is_in_quotes)
    _check_quotes(path, end + rest + end, separator, is_in_quotes)
    return rows_per_byte * file.tell()


def _check_quotes(path: Path, lines: bytes, separator: str, is_in_quotes: bool) -> bool:
    """Quotes around a line break must enclose a whole field: two strays swallow all between them.

    `lines` starts and ends with a line end. Returns whether it ends inside quotes.
    """
    text = np.frombuffer(lines, np.uint8)
    quotes = np.flatnonzero(text == _QUOTE)
    before = np.searchsorted(quotes, np.flatnonzero(text == text[0]))
    before = before[(before + is_in_quotes) % 2 == 1]
    opening, closing = quotes[before[before > 0] - 1], quotes[before[before < len(quotes)]]
    edges = list(f'{separator}\r\n"'.encode())
    if not np.isin(text[np.concatenate([opening - 1, closing + 1])], edges).all():
        raise UserError(
            f'{path} has a stray quote, as in 5" cuff, which would hide the rows after it. '
            "Remove it, or save the file from a program that quotes such fields."
        )
    return is_in_quotes != (len(quotes) % 2 == 1)


def require_whole_row(path: Path, line: str, separator: str, columns: int) -> None:
    for fields in csv.reader(io.StringIO(line.strip(" \r\x1a")), delimiter=separator):
        if len(fields) < columns or line.count('"') % 2:
            raise UserError(f"{path} is cut off: it ends in the middle of a row.")
