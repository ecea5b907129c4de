"""JSON Lines: one object a row. A rewrite leaves untouched lines as they were."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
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
        types = _infer(source)
        if types is None:
            # Python writes NaN and Infinity, which JSON lacks. They read as missing.
            raw = source.read_bytes() if isinstance(source, Path) else source
            source = _NOT_FINITE.sub(lambda match: match[1] or b"null", raw)
            types = _infer(source)
        if types is None:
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
        rows = self._new_cells(patch)
        for line in _lines(self.content):
            payload = _payload(line)
            if payload and (new := next(rows, None)):
                line = line.replace(payload, _with_cells(payload, new))
            yield line

    def _new_cells(self, patch: Patch) -> Iterator[dict[str, Any]]:
        """For each row, those that change."""
        for start in range(0, self.height, BATCH_ROWS):
            values = patch.values(start, min(start + BATCH_ROWS, self.height))
            columns = [
                self.stored(name, own, patch) for name, own in zip(patch.columns, values.T, strict=True)
            ]
            for row in zip(*columns, strict=True):
                yield {key: value for key, value in zip(patch.columns, row, strict=True) if value is not None}


def _with_cells(payload: bytes, new: dict[str, Any]) -> bytes:
    """The object with new values, spaced and escaped as it was."""
    separators = (", ", ": ") if b'": ' in payload else (",", ":")
    text = json.dumps(json.loads(payload) | new, ensure_ascii=payload.isascii(), separators=separators)
    return text.encode(errors="backslashreplace")


def _infer(source: Path | bytes) -> pl.Schema | None:
    try:
        return pl.scan_ndjson(source, infer_schema_length=None).collect_schema()
    except pl.exceptions.PolarsError:
        return None


def _lines(content: Text) -> Iterator[bytes]:
    source = content.source
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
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
