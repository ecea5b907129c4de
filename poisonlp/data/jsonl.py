"""JSON Lines: one object a row. A rewrite leaves untouched lines as they were."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from poisonlp.arrays import Ints
from poisonlp.data.patch import Patch
from poisonlp.data.table import BATCH_ROWS, Table, first_line
from poisonlp.data.text import Text
from poisonlp.errors import InputError

_NOT_FINITE = re.compile(rb'("(?:[^"\\\n]|\\.)*+"?)|NaN|-?Infinity')


@dataclass(frozen=True, eq=False, kw_only=True)
class JsonLines(Table):
    content: Text

    @classmethod
    def open(cls, path: Path) -> Self:
        content = Text.open(path)
        source = content.source
        with content.view() as data:
            if data[:3] == codecs.BOM_UTF8:
                source = data[3:]
        if (types := _infer(source)) is None:
            # Python writes NaN and Infinity, which JSON lacks. They read as missing.
            raw = source.read_bytes() if isinstance(source, Path) else source
            source = _NOT_FINITE.sub(lambda match: match[1] or b"null", raw)
        if types is None and (types := _infer(source)) is None:
            # Either a line is at fault, or a key holds values of types that only text can hold together.
            types = pl.Schema({key: pl.String for row in _objects(content, str(path)) for key in row})
        if not types:
            raise InputError(f"{path}: the file is empty")
        schema = {key: pl.String if dtype.is_nested() else dtype for key, dtype in types.items()}
        return cls(str(path), pl.scan_ndjson(source, schema=schema), tuple(schema), content=content)

    def row_numbers(self, rows: Ints) -> Ints:
        numbers = (number for number, line in enumerate(_lines(self.content), 1) if _payload(line))
        return np.fromiter(islice(numbers, int(rows.max(initial=0)) + 1), np.int64)[rows]

    def diagnose(self) -> InputError | None:
        try:
            for row, cells in enumerate(_objects(self.content, self.name)):
                for key, value in cells.items():
                    if isinstance(value, bool) and self.schema[key].is_numeric():
                        cause = f"{key} is {str(value).lower()}, but a number in other rows; write it one way"
                        return InputError(f"{self.place(row)}: {cause}")
        except InputError as error:
            return error
        return None

    def rewrite(self, patch: Patch, path: Path) -> list[str]:
        self.content.save(self._patched_lines(patch), path)
        return []

    def _patched_lines(self, patch: Patch) -> Iterator[bytes]:
        def new_cells(start: int) -> Iterator[tuple[Any, ...]]:
            values = patch.values(start, min(start + BATCH_ROWS, self.height)).T
            return zip(*map(self.stored, patch.columns, values, repeat(patch)), strict=True)

        rows = chain.from_iterable(map(new_cells, range(0, self.height, BATCH_ROWS)))
        for line in _lines(self.content):
            payload = _payload(line)
            values = zip(patch.columns, next(rows), strict=True) if payload and patch.columns else ()
            if new := {key: value for key, value in values if value is not None}:
                separators = (", ", ": ") if b'": ' in payload else (",", ":")
                text = json.dumps(
                    json.loads(payload) | new, ensure_ascii=payload.isascii(), separators=separators
                )
                line = line.replace(payload, text.encode(errors="backslashreplace"))
            yield line


def _infer(source: Path | bytes) -> pl.Schema | None:
    try:
        return pl.scan_ndjson(source, infer_schema_length=None).collect_schema()
    except pl.exceptions.PolarsError:
        return None


def _lines(content: Text) -> Iterator[bytes]:
    with (
        content.source.open("rb") if isinstance(content.source, Path) else io.BytesIO(content.source) as file
    ):
        yield from file


def _payload(line: bytes) -> bytes:
    return line.removeprefix(codecs.BOM_UTF8).strip()


def _objects(content: Text, name: str) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(_lines(content), 1):
        if payload := _payload(line):
            try:
                row = json.loads(payload)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", None) or first_line(error)
                raise InputError(f"{name}, row {number}: not valid JSON: {cause}") from error
            if not isinstance(row, dict):
                raise InputError(f"{name}, row {number}: each line must be one JSON object")
            yield row
