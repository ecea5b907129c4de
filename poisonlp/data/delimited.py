"""CSV and TSV. Every cell is read as text, and a rewrite changes no byte outside the edited cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.data.header import find_header, has_row_names
from poisonlp.data.overlap import overlapped
from poisonlp.data.patch import Patch
from poisonlp.data.spelling import Spelling
from poisonlp.data.table import MAX_TITLE_ROWS, ROW, Expected, Table, distinct
from poisonlp.data.text import Text
from poisonlp.errors import InputError

_HEAD_BYTES = 1 << 18
_CHUNK_BYTES = 1 << 20
_SURPLUS = "\0surplus"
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
            separator, header, header_rows, header_lines = find_header(lines, expected)
            if not any(header):
                raise InputError(f"{path}: the file is empty")
            if has_row_names(lines[header_lines:], separator, len(header)):
                header = ["", *header]
            body = min(len("".join(lines[:header_lines]).encode()), len(data))
            quotes = _count_quotes(data, body, separator + newline)
        scan = pl.scan_csv(
            content.source,
            has_header=False,
            skip_lines=header_lines,
            separator=separator,
            eol_char=newline,
            quote_char='"' if quotes else None,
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
            header_rows + 1,
            content=content,
            scan=scan,
            separator=separator,
            newline=newline,
            quoted=quotes > 0,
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
        cell = rf'(?:"(?:[^"]|"")*+"|[^"{self.separator}\r\n]*+)'
        record = re.compile(rf"{cell}(?:[{self.separator}]{cell})*+(?:\r\n?|\n|\Z)".encode())
        with self.content.view() as data:
            position, row = self.body, 0
            while position < len(data):
                if not (match := record.match(data, position)):
                    return InputError(f"{self.place(row)}: a quote is unmatched or stands inside a cell")
                position, row = match.end(), row + 1
        return None

    def rewrite(self, patch: Patch, path: Path) -> list[str]:
        with self.content.view() as data:
            self.content.save(self._pieces(data, patch) if patch.columns else [data], path)
        return []

    def _pieces(self, data: Any, patch: Patch) -> Iterator[bytes | memoryview]:
        head = data[: self.body]
        adding = not set(patch.columns) <= set(self.schema)
        yield self._with_names(head, patch.columns) if adding else head
        find_spans = self._additions if adding else self._replacements

        def edit(chunk: _Chunk) -> memoryview:
            bounds, records = self._split(chunk.text)
            piece = _splice(chunk.text, *find_spans(chunk.text, bounds, records, chunk.values, patch))
            return (piece[:-1] if chunk.padded else piece).data

        yield from overlapped(edit, self._chunks(data, patch))

    def _with_names(self, head: bytes, columns: Sequence[str]) -> bytes:
        """The text up to the header's end, with more columns."""
        added = io.StringIO()
        csv.writer(added, delimiter=self.separator, lineterminator="").writerow(["", *columns])
        end = len(head.rstrip(b"\r\n"))
        return head[:end] + added.getvalue().encode() + head[end:]

    def _chunks(self, data: Any, patch: Patch) -> Iterator["_Chunk"]:
        position, row, size = self.body, 0, _CHUNK_BYTES
        newline = self.newline.encode()
        while position < len(data):
            raw = data[position : position + size]
            final = position + size >= len(data)
            padded = final and not raw.endswith(newline)
            text = np.frombuffer(raw + newline if padded else raw, np.uint8)
            ends = self._unquoted(text, text == ord(newline))
            if count := int(np.count_nonzero(ends)):
                # This finds the last end without listing them all.
                length = ends.tobytes().rindex(1) + 1
                yield _Chunk(text[:length], padded, patch.values(row, row + count))
                position += length
                row += count
            elif final:
                raise self.diagnose() or InputError(f"{self.place(row)}: the row has no end")
            else:
                size *= 2

    def _unquoted(self, chunk: Ints, found: Bools) -> Bools:
        return found & ~np.logical_xor.accumulate(chunk == _QUOTE) if self.quoted else found

    def _split(self, chunk: Ints) -> tuple[Ints, Ints]:
        """Cell k of record r lies between the bytes bounds[records[r] + k] and the next bound."""
        is_bound = (chunk == ord(self.separator)) | (chunk == ord(self.newline))
        marks = np.flatnonzero(self._unquoted(chunk, is_bound))
        return np.r_[-1, marks], np.r_[0, np.flatnonzero(chunk[marks] == ord(self.newline)) + 1]

    def _replacements(
        self, chunk: Ints, bounds: Ints, records: Ints, values: Floats, patch: Patch
    ) -> tuple[Ints, Ints, pl.Series]:
        """The spans of the edited cells in the file's order, and their new texts."""
        positions = np.array([self.schema.names().index(name) for name in patch.columns])
        order = positions.argsort()
        names = [patch.columns[column] for column in order]
        values = values[:, order].ravel()
        edited = np.flatnonzero(~np.isnan(values))
        rows, columns = np.divmod(edited, len(positions))
        texts = self._spell(values[edited], Spelling(patch.mark))
        for column, name in enumerate(names):
            if name in patch.spellings:
                own = np.flatnonzero(columns == column)
                texts.scatter(own, self._spell(values[edited[own]], patch.spellings[name]))
        cells = records[rows] + positions[order][columns]
        starts, stops = bounds[cells] + 1, _before_return(chunk, bounds[cells + 1])
        if self.quoted and patch.mark != self.separator:
            # A quoted cell keeps its quotes.
            in_quotes = chunk[starts] == _QUOTE
            starts[in_quotes] += 1
            stops[in_quotes] -= 1
        return starts, stops, texts

    def _additions(
        self, chunk: Ints, bounds: Ints, records: Ints, values: Floats, patch: Patch
    ) -> tuple[Ints, Ints, pl.Series]:
        """An empty span at the end of each row that gains cells, and their text. Short rows are filled up."""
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


class _Chunk(NamedTuple):
    """Whole records, and their new values. padded: the file's last record was given a line ending."""

    text: Ints
    padded: bool
    values: Floats


def _count_quotes(data: Any, body: int, bounds: str) -> int:
    """0 unless a cell opens with one, since one inside a cell (5" disk) is then an ordinary character."""
    if data.find(b'"', body) < 0 or not re.compile(f'[{bounds}]"'.encode()).search(data, body - 1):
        return 0
    starts = range(body, len(data), _CHUNK_BYTES)
    return sum(data[start : start + _CHUNK_BYTES].count(_QUOTE) for start in starts)


def _before_return(chunk: Ints, stops: Ints) -> Ints:
    return np.where(chunk[stops - 1] == _RETURN, stops - 1, stops)


def _splice(chunk: Ints, starts: Ints, stops: Ints, texts: pl.Series) -> Ints:
    """The chunk with each span of bytes replaced by its text."""
    if not len(starts):
        return chunk
    # The lengths of runs of bytes, which alternate between those that stay and those that change.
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
