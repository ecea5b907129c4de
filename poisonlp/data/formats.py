"""Opening a table by its file's suffix or its dataframe's type, and writing one in any format."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from json import JSONDecodeError
from pathlib import Path
from typing import Any, Self, TypeGuard

import polars as pl

from poisonlp.data.delimited import Delimited
from poisonlp.data.frames import open_frame
from poisonlp.data.jsonl import JsonLines
from poisonlp.data.labels import DataType, as_text, has_text, is_flat
from poisonlp.data.nfg import Nfg
from poisonlp.data.parquet import Parquet
from poisonlp.data.table import Expected, Table, first_line, named
from poisonlp.data.workbook import Workbook, write_workbook
from poisonlp.errors import InputError, import_extra
from poisonlp.files import PathLike, atomic_write, check_output
from poisonlp.notebook import Columns

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
    ".nfg": "nfg",
}
_UNREAD = (".xls", ".ods", ".gz", ".zst", ".zip", ".efg", ".json", ".npy", ".npz", ".pkl", ".hdf5", ".h5")


@dataclass(frozen=True)
class Stamp:
    """A file as it was when it was read."""

    path: Path
    size: int
    modified: int

    @classmethod
    def of(cls, path: PathLike) -> Self:
        status = os.stat(path)
        return cls(Path(path).resolve(), status.st_size, status.st_mtime_ns)

    def unchanged(self) -> bool:
        return self.path.exists() and self == self.of(self.path)


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def format_of(path: Path) -> str | None:
    return FORMATS.get(path.suffix.lower())


def open_table(source: Any, expected: Expected, sheet: str | None = None) -> Table:
    """A file whose suffix names no other format is delimited text."""
    if isinstance(source, Table):
        return source
    if not is_path(source):
        return open_frame(source)
    path = Path(source)
    if path.suffix.lower() in _UNREAD:
        raise InputError(f"{path}: cannot read {path.suffix} files; the formats are {', '.join(FORMATS)}")
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a regular file")
        if not path.stat().st_size:
            raise InputError(f"{path}: the file is empty")
        match format_of(path):
            case "parquet":
                return Parquet.open(path)
            case "jsonl":
                return JsonLines.open(path)
            case "xlsx":
                return Workbook.open(path, expected, sheet)
            case "nfg":
                return Nfg.open(path)
        return Delimited.open(path, expected)
    except (OSError, JSONDecodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or first_line(error)}") from error


def check_table_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before long work, a table of results that could not be written."""
    check_output(path, inputs)
    kind = format_of(Path(path))
    if kind in (None, "nfg"):
        suffixes = ", ".join(suffix for suffix, name in FORMATS.items() if name != "nfg")
        raise InputError(f"{path}: the suffix must say which format to write: {suffixes}")
    if kind == "xlsx":
        import_extra("openpyxl", "xlsx")


def write_columns(columns: Columns, path: Path, inputs: Sequence[PathLike]) -> None:
    """Write a table for people to read, atomically. No spreadsheet will take a label in it for a formula."""
    check_table_path(path, inputs)
    frame = pl.LazyFrame(columns)
    if format_of(path) in ("csv", "tsv"):
        # These formats have no types, so only a leading apostrophe can mark text.
        text = pl.col(pl.String)
        is_formula = text.str.contains(r"^[=+\-@]") & text.cast(pl.Float64, strict=False).is_null()
        frame = frame.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())
    with atomic_write(path, inputs) as draft:
        write_frame(frame, draft)


def write_frame(frame: pl.LazyFrame, path: Path) -> None:
    try:
        _sink(frame, path)
    except pl.exceptions.PolarsError as error:
        # polars reports a failed write of Parquet only in the terms of the format.
        cause = "the disk took only part of it" if "transport error" in str(error) else first_line(error)
        raise InputError(f"{path.name}: cannot write: {cause}") from error


def _sink(frame: pl.LazyFrame, path: Path) -> None:
    match kind := format_of(path):
        case "parquet":
            frame.sink_parquet(path)
        case "jsonl":
            _spelt_out(frame, has_text).sink_ndjson(path)
        case "xlsx":
            write_workbook(frame, path)
        case _:
            _spelt_out(frame, is_flat).sink_csv(path, separator="\t" if kind == "tsv" else ",")


def _spelt_out(frame: pl.LazyFrame, fits: Callable[[DataType], bool]) -> pl.LazyFrame:
    """With labels in place of the columns whose type does not fit the format."""
    return frame.with_columns(
        as_text(named(name), dtype).alias(name)
        for name, dtype in frame.collect_schema().items()
        if not fits(dtype)
    )
