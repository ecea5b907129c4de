"""Edits to the XML inside a workbook. A library would rebuild the file, and drop what it does not know."""

import re
from collections.abc import Mapping
from html import escape

Cells = Mapping[str, float | str]
"""New values in one row, by column letter."""

_ROW = re.compile(
    r'<(?P<prefix>\w+:|)row\b[^>]*?\br="(?P<number>\d+)"[^>]*(?<!/)>.*?</(?P=prefix)row>', re.DOTALL
)
_DIMENSION = re.compile(r"<(?:\w+:)?dimension\b[^>]*/>")
_CALCULATION = re.compile(r"<(?:\w+:)?calcPr\b")
_RECALCULATE = re.compile(r'\sfullCalcOnLoad="(\w+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>]")


def with_cells(sheet: str, rows: Mapping[int, Cells], *, wider: bool) -> str:
    """A cell that exists keeps its style. The others are added at the end of their row, which is `wider`."""

    def edit(match: re.Match[str]) -> str:
        row, number = match[0], int(match["number"])
        for column, value in rows.get(number, {}).items():
            row = _with_cell(row, match["prefix"], f"{column}{number}", value)
        return row

    # The recorded size is optional, and readers that trust it would miss the new columns.
    return _ROW.sub(edit, _DIMENSION.sub("", sheet) if wider else sheet)


def _with_cell(row: str, prefix: str, place: str, value: float | str) -> str:
    found = row.find(f' r="{place}"')
    if found < 0:
        start = stop = row.rindex("<")
        style = ""
    else:
        start, stop = row.rindex("<", 0, found), row.index(">", found) + 1
        style = "".join(re.findall(r'\ss="\d+"', row[start:stop]))
        if not row.endswith("/>", start, stop):
            stop = row.index(f"</{prefix}c>", stop) + len(f"</{prefix}c>")
    if isinstance(value, str):
        rest = f' t="inlineStr"><{prefix}is><{prefix}t>{escape(value)}</{prefix}t></{prefix}is>'
    else:
        rest = f"><{prefix}v>{repr(value).removesuffix('.0')}</{prefix}v>"
    return f'{row[:start]}<{prefix}c r="{place}"{style}{rest}</{prefix}c>{row[stop:]}'


def has_formulas(sheet: bytes) -> bool:
    cells = sheet.rpartition(b"sheetData>")[0]
    return bool(_FORMULA.search(cells))


def awaits_calculation(workbook: str) -> bool:
    """Whether the writer left it to a spreadsheet to compute the formulas."""
    found = _RECALCULATE.search(workbook)
    return found is not None and found[1] in ("1", "true")


def awaiting_calculation(workbook: str) -> str:
    return _CALCULATION.sub(r'\g<0> fullCalcOnLoad="1"', _RECALCULATE.sub("", workbook))
