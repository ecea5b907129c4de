"""CSV and TSV. Every cell is read as text, and a rewrite changes no byte outside the edited cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.data.overlap import overlapped
from poisonlp.data.patch import Patch
from poisonlp.data.spelling import Spelling
from poisonlp.data.table import MAX_TITLE_ROWS, ROW, Expected, Table, distinct, header_score
from poisonlp.data.text import Text
from poisonlp.errors import InputError

SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 18
_CHUNK_BYTES = 1 << 20
_SURPLUS = "\0surplus"
_COMMENT = re.compile(r"^# (?=\w)")
_QUOTE, _RETURN = b'"\r'


@dataclass(frozen=True, eq=False, kw_only=True)
class Delimited(Table):
    """body: the offset of the first byte after the header. scan: `frame` and a column for surplus cells."""

    content: Text
    scan: pl.LazyFrame
    separator: str
    newline: str
    quoted: bool
    body: int

    @classmethod
    def open(cls, path: Path, expected: Expected) -> Self:
        content = Text.open(path)
        with content.view() as data:
            head = data[:_HEAD_BYTES].decode(errors="ignore")
            newline = "\r" if "\n" not in head and "\r" in head else "\n"
            lines = [line + newline for line in head.split(newline, 10 * MAX_TITLE_ROWS)]
            separator, header, rows, length = find_header(lines, expected)
            if not any(header):
                raise InputError(f"{path}: the file is empty")
            if _has_row_names(lines[length:], separator, len(header)):
                header = ["", *header]
            body = min(len("".join(lines[:length]).encode()), len(data))
            # Where no cell opens with a quote, one inside a cell (5" disk) is an ordinary character.
            quoted = data.find(b'"', body) >= 0 and bool(
                re.compile(f'[{separator}{newline}]"'.encode()).search(data, body - 1)
            )
            starts = range(body, len(data) if quoted else 0, _CHUNK_BYTES)
            quotes = sum(data[start : start + _CHUNK_BYTES].count(_QUOTE) for start in starts)
        scan = pl.scan_csv(
            content.source,
            has_header=False,
            skip_lines=length,
            separator=separator,
            eol_char=newline,
            quote_char='"' if quoted else None,
            schema=dict.fromkeys([*distinct(header), _SURPLUS], pl.String),
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            glob=False,
        )
        table = cls(
            str(path),
            scan.drop(_SURPLUS),
            tuple(header),
            rows + 1,
            content=content,
            scan=scan,
            separator=separator,
            newline=newline,
            quoted=quoted,
            body=body,
        )
        # polars lets a file end inside quotes, though that means it was cut short.
        if quotes % 2 and (fault := table.diagnose()):
            raise fault
        return table

    @property
    def points_may_group(self) -> bool:
        return self.separator == ";"

    def batches(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        for batch in self._batches(self.scan, [*columns, _SURPLUS]):
            surplus = batch[_SURPLUS]
            if surplus.null_count() < len(batch) and (found := surplus.str.strip_chars() != "").any():
                raise InputError(
                    f"{self.place(batch[ROW].filter(found)[0])}: more cells than the header's "
                    f"{len(self.header)}; a cell that holds {self.separator!r} must be in quotes, "
                    "and a column of row names needs a cell in the header"
                )
            yield batch.drop(_SURPLUS)

    def diagnose(self) -> InputError | None:
        field = rb'(?:"(?:[^"]|"")*+"|[^"S\r\n]*+)'.replace(b"S", self.separator.encode())
        record = re.compile(b"%b(?:[%b]%b)*+(?:\r\n?|\n|\\Z)" % (field, self.separator.encode(), field))
        with self.content.view() as data:
            position, row = self.body, 0
            while position < len(data):
                if not (match := record.match(data, position)):
                    return InputError(f"{self.place(row)}: a quote is unmatched or stands inside a cell")
                position, row = match.end(), row + 1
        return None

    def rewrite(self, patch: Patch, path: Path) -> list[str]:
        with self.content.view() as data:
            self.content.save(self._pieces(data, patch), path)
        return []

    def _pieces(self, data: Any, patch: Patch) -> Iterator[bytes | memoryview]:
        head, adding = data[: self.body], not set(patch.columns) <= set(self.schema)
        names, added = head.rstrip(b"\r\n"), io.StringIO()
        if adding:
            csv.writer(added, delimiter=self.separator, lineterminator="").writerow(["", *patch.columns])
        yield names + added.getvalue().encode() + head[len(names) :]

        def edit(job: tuple[Ints, int, Floats]) -> memoryview:
            chunk, padding, values = job
            spans = self._additions if adding else self._replacements
            piece = (
                _splice(chunk, *spans(chunk, *self._split(chunk), values, patch)) if patch.columns else chunk
            )
            return piece[: len(piece) - padding].data

        yield from overlapped(edit, self._chunks(data, patch))

    def _chunks(self, data: Any, patch: Patch) -> Iterator[tuple[Ints, int, Floats]]:
        """Whole records, how many bytes were added to end the last one, and their new values."""
        position, row, size, newline = self.body, 0, _CHUNK_BYTES, self.newline.encode()
        while position < len(data):
            raw, final = data[position : position + size], position + size >= len(data)
            padding = int(final and not raw.endswith(newline))
            chunk = np.frombuffer(raw + newline * padding, np.uint8)
            ends = self._unquoted(chunk, chunk == ord(newline))
            if count := int(np.count_nonzero(ends)):
                length = ends.tobytes().rindex(1) + 1
                yield chunk[:length], padding, patch.values(row, row + count)
                position, row = position + length, row + count
            elif final:
                raise self.diagnose() or InputError(f"{self.place(row)}: the row has no end")
            else:
                size *= 2

    def _unquoted(self, chunk: Ints, found: Bools) -> Bools:
        return found & ~np.logical_xor.accumulate(chunk == _QUOTE) if self.quoted else found

    def _split(self, chunk: Ints) -> tuple[Ints, Ints]:
        """Cell k of record r lies between the bytes bounds[records[r] + k] and the next bound."""
        marks = np.flatnonzero(
            self._unquoted(chunk, (chunk == ord(self.separator)) | (chunk == ord(self.newline)))
        )
        return np.r_[-1, marks], np.r_[0, np.flatnonzero(chunk[marks] == ord(self.newline)) + 1]

    def _replacements(
        self, chunk: Ints, bounds: Ints, records: Ints, values: Floats, patch: Patch
    ) -> tuple[Ints, Ints, pl.Series]:
        positions = np.array([self.schema.names().index(name) for name in patch.columns])
        names = [patch.columns[column] for column in positions.argsort()]
        values = values[:, positions.argsort()].ravel()
        edited = np.flatnonzero(values == values)
        rows, columns = np.divmod(edited, len(positions))
        texts = self._spell(values[edited], Spelling(patch.mark))
        for column, name in enumerate(names):
            if name in patch.spellings:
                own = np.flatnonzero(columns == column)
                texts.scatter(own, self._spell(values[edited[own]], patch.spellings[name]))
        cells = records[rows] + np.sort(positions)[columns]
        starts, stops = bounds[cells] + 1, _before_return(chunk, bounds[cells + 1])
        if self.quoted and patch.mark != self.separator:
            quotes = chunk[starts] == _QUOTE
            starts, stops = starts + quotes, stops - quotes
        return starts, stops, texts

    def _additions(
        self, chunk: Ints, bounds: Ints, records: Ints, values: Floats, patch: Patch
    ) -> tuple[Ints, Ints, pl.Series]:
        rows = np.flatnonzero(~np.isnan(values[:, 0]))
        widths = np.minimum(np.diff(records)[rows], len(self.header))
        stops = _before_return(chunk, bounds[records[rows] + widths])
        padding = pl.Series([self.separator * short for short in range(len(self.header))])
        cells = [self._spell(column, Spelling(patch.mark)) for column in values[rows].T]
        texts = pl.concat_str(padding.gather(len(self.header) - widths), *cells, separator=self.separator)
        return stops, stops, pl.select(texts).to_series()

    def _spell(self, values: Floats, spelling: Spelling) -> pl.Series:
        text = spelling(pl.Series(values), self.points_may_group)
        return '"' + text + '"' if spelling.mark == self.separator else text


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


def _has_row_names(lines: list[str], separator: str, width: int) -> bool:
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


def _before_return(chunk: Ints, stops: Ints) -> Ints:
    return stops - (chunk[stops - 1] == _RETURN)


def _splice(chunk: Ints, starts: Ints, stops: Ints, texts: pl.Series) -> Ints:
    """The chunk with each span of bytes replaced by its text."""
    if not len(starts):
        return chunk
    runs = np.empty(2 * len(starts) + 1, np.intp)
    old = np.arange(len(runs)) % 2 == 0
    runs[::2] = np.r_[starts, len(chunk)] - np.r_[0, stops]
    runs[1::2] = stops - starts
    kept = chunk[np.repeat(old, runs)]
    runs[1::2] = texts.str.len_bytes().to_numpy()
    places = np.repeat(old, runs)
    spliced = np.empty(len(places), np.uint8)
    spliced[places] = kept
    spliced[~places] = np.frombuffer(texts.str.join("").cast(pl.Binary).item(), np.uint8)
    return spliced
