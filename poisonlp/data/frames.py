"""The caller's own table: a dataframe of any library, a dict of columns or a list of rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from poisonlp.checks import listing
from poisonlp.data.labels import label
from poisonlp.data.table import Table, distinct, first_line
from poisonlp.errors import InputError

NAME = "dataframe"

Objects = dict[str, Sequence[object]]
"""Columns that have no type in Arrow, such as images, or numbers mixed with text."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Foreign(Table):
    """native: another library's dataframe, wrapped by narwhals."""

    native: Any

    def restored(self, poisoned: pl.LazyFrame, columns: Sequence[str]) -> Any:
        import narwhals

        new = self.collect(poisoned.select(pl.selectors.by_name(columns)))
        backend = self.native.implementation
        series = narwhals.from_arrow(new.to_arrow(), backend=backend).iter_columns()
        return self.native.with_columns(*series).to_native()


@dataclass(frozen=True, eq=False, kw_only=True)
class Lazy(Table):
    def restored(self, poisoned: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
        return self.collect(poisoned).lazy()


@dataclass(frozen=True, eq=False, kw_only=True)
class Columns(Table):
    """Python or NumPy values. In `frame`, the `objects` are their labels."""

    objects: Objects

    def restored(self, poisoned: pl.LazyFrame, columns: Sequence[str]) -> Any:
        kept = [pl.Series(name, self.objects[name], pl.Object) for name in self.objects.keys() - {*columns}]
        blanks = (pl.lit(None).alias(column.name) for column in kept)
        return self.collect(poisoned.with_columns(blanks)).with_columns(kept)

    def conversion_notes(self) -> list[str]:
        if not self.objects:
            return []
        return [f"the Python objects in column {listing(list(self.objects))} were written as text"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Pandas(Columns):
    """The named levels of the index come first in `frame`, and then the columns of `native`."""

    native: Any

    def restored(self, poisoned: pl.LazyFrame, columns: Sequence[str]) -> Any:
        frame = self.native.copy()
        names = self.schema.names()[-frame.shape[1] :]
        for new in self.collect(poisoned.select(pl.selectors.by_name(columns))):
            if new.name in names:
                place = names.index(new.name)
                values, dtype = new.to_pandas(), frame.dtypes.iloc[place]
                # A nullable or an Arrow column keeps its own kind of that type.
                if dtype.kind in "fiub" and self.schema[new.name] == new.dtype:
                    values = values.astype(dtype)
                frame.isetitem(place, values.array)
            elif new.name in self.schema:
                raise InputError(f"{NAME}: the reward {new.name} is in the index; call reset_index() first")
            else:
                frame[new.name] = new.to_numpy()
        return frame

    def write_parquet(self, poisoned: pl.LazyFrame, columns: Sequence[str], path: Path) -> None:
        """Only pandas can record its own index and types."""
        frame = self.restored(poisoned, columns)
        try:
            frame.to_parquet(path)
        except (ValueError, TypeError, NotImplementedError, OverflowError) as error:
            cause = "; ".join(map(str, error.args))
            raise InputError(
                f"{path.name}: pandas cannot write this as Parquet, so write CSV: {cause}"
            ) from error

    def conversion_notes(self) -> list[str]:
        notes = super().conversion_notes()
        index = self.native.index
        if None in index.names and not np.array_equal(index, np.arange(len(index))):
            notes.append("the index has no name, so it was not written; name it, or write Parquet")
        return notes


def open_frame(source: object) -> Table:
    try:
        return _open(source)
    except (TypeError, ValueError, ImportError, pl.exceptions.PolarsError) as error:
        kind = type(source).__name__
        raise InputError(f"cannot read this {kind} as a table: {first_line(error)}") from error


def _open(source: Any) -> Table:
    if isinstance(source, pl.DataFrame):
        return Table(NAME, source.lazy(), tuple(source.columns))
    if isinstance(source, pl.LazyFrame):
        return Lazy(NAME, source.clone(), tuple(source.collect_schema()))
    if isinstance(source, list):
        source = _transposed(source)
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = {name: source[name] for name in source.dtype.names}
    if isinstance(source, Mapping):
        header = tuple(map(str, source))
        frame, objects = _assemble(header, map(_python_column, source.values()))
        return Columns(NAME, frame, header, objects=objects)
    import narwhals

    native = narwhals.from_native(source).lazy().collect()
    if native.implementation.is_pandas():
        return _open_pandas(native.to_native())
    frame = native.to_polars().lazy()
    return Foreign(NAME, frame, tuple(frame.collect_schema()), native=native)


def _open_pandas(native: Any) -> Pandas:
    levels = [name for name in native.index.names if name is not None and name not in native.columns]
    header = tuple(map(_pandas_name, [*levels, *native.columns]))
    columns = [*map(native.index.get_level_values, levels), *(column for _, column in native.items())]
    frame, objects = _assemble(header, map(_typed, columns))
    return Pandas(NAME, frame, header, objects=objects, native=native.copy(deep=False))


def _pandas_name(name: object) -> str:
    """Columns of several levels, as `unstack` gives, join into names such as action_alice."""
    parts = name if isinstance(name, tuple) else (name,)
    return "_".join(str(part) for part in parts if part != "")


def _transposed(rows: Sequence[object]) -> dict[object, list[object]]:
    dicts = [row for row in rows if isinstance(row, Mapping)]
    if len(dicts) < len(rows):
        raise TypeError("every row must be a dict")
    names = dict.fromkeys(name for row in dicts for name in row)
    return {name: [row.get(name) for row in dicts] for name in names}


def _python_column(values: Any) -> object:
    """A series, a list of objects, or one value for every row."""
    if isinstance(values, Mapping):
        # Observations of a Dict space are stored as one array for each key.
        return _typed([dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)])
    if isinstance(values, np.ndarray) and not values.ndim:
        return label(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return pl.Series(values)
    if isinstance(values, pl.Series | str) or not isinstance(values, Iterable):
        return values
    return _typed(values if isinstance(values, Collection) else list(values))


def _typed(values: Collection[object]) -> pl.Series | list[object]:
    """Arrow finds a type that holds every value exactly, where polars would go by the first."""
    import pyarrow

    # Arrow would list a set's members in the order in which they happen to be stored.
    if isinstance(next(iter(values), None), set):
        return list(values)
    try:
        return pl.Series(pyarrow.array(values, from_pandas=True))
    except (pyarrow.ArrowException, TypeError, ValueError, OverflowError):
        return list(values)


def _assemble(header: Sequence[str], columns: Iterable[object]) -> tuple[pl.LazyFrame, Objects]:
    named = dict(zip(distinct(header), columns, strict=True))
    objects: Objects = {name: values for name, values in named.items() if isinstance(values, list)}
    # Each holds its row numbers at first, so that labels are made only for a column that is read.
    rows = {name: np.arange(len(values)) for name, values in objects.items()}
    labels = (
        pl.selectors.by_name(name).map_batches(partial(_labels_at, values), pl.String, is_elementwise=True)
        for name, values in objects.items()
    )
    return pl.LazyFrame(named | rows).with_columns(labels), objects


def _labels_at(objects: Sequence[object], rows: pl.Series) -> pl.Series:
    values = (objects[row] for row in rows)
    # File names can hold surrogates, which UTF-8 cannot.
    texts = [
        None if _is_missing(value) else label(value).encode(errors="backslashreplace") for value in values
    ]
    return pl.Series(texts, dtype=pl.Binary).cast(pl.String)


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    # The last two are pandas' own, which is not imported here.
    return type(value).__name__ in ("NoneType", "NAType", "NaTType")
