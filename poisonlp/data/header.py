"""Finding the header and the separator among the first lines of delimited text."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from poisonlp.data.table import MAX_TITLE_ROWS, Expected, header_score

SEPARATORS = ",;\t|"
_COMMENT = re.compile(r"^# (?=\w)")


class Header(NamedTuple):
    """rows, lines: how many of each there are up to its end."""

    separator: str
    cells: list[str]
    rows: int
    lines: int


def find_header(lines: list[str], expected: Expected) -> Header:
    # NumPy's savetxt writes the header as a comment.
    lines = [_COMMENT.sub("", lines[0].removeprefix("\ufeff")), *lines[1:]]
    expected = cache(expected)

    def score(header: Header) -> tuple[int, ...]:
        return *header_score(header.cells, expected), -header.rows, len(header.cells)

    best = max(_first_rows(lines, SEPARATORS), key=score, default=Header(",", [], 0, 0))
    # NumPy and R separate by spaces. So do the words of a title, so spaces come last.
    if len(best.cells) == 1:
        spaced = (header for header in _first_rows(lines, " ") if sum(map(expected, header.cells)) > 1)
        return max(spaced, key=score, default=best)
    return best


def _first_rows(lines: list[str], separators: str) -> Iterator[Header]:
    for separator in separators:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for row, cells in enumerate(islice(reader, MAX_TITLE_ROWS), 1):
                yield Header(separator, [cell.strip() for cell in cells], row, reader.line_num)


def has_row_names(lines: list[str], separator: str, width: int) -> bool:
    """R's write.table starts each row with a name of its own, and gives the header no cell for it."""
    filled = (row for row in csv.reader(lines, delimiter=separator) if "".join(row).strip())
    try:
        rows = list(islice(filled, MAX_TITLE_ROWS))
    except csv.Error:
        return False
    # A decimal comma can also add a cell to every row, but not in a file that quotes its text.
    if separator == "," and not (lines and lines[0].startswith('"')):
        return False
    return (
        all(len(row) == width + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )
