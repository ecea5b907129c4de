"""Parquet. A rewrite keeps the types and the metadata that the file's own writer recorded."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import polars as pl

from poisonlp.data.overlap import overlapped
from poisonlp.data.patch import Patch
from poisonlp.data.table import Table, first_line
from poisonlp.errors import InputError

if TYPE_CHECKING:
    import pyarrow

ROW_GROUP = 500_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Parquet(Table):
    path: Path

    @classmethod
    def open(cls, path: Path) -> Self:
        frame = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        with path.open("rb") as file:
            pandas = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        for index in pandas.get("index_columns", ()):
            # pandas stores an index of evenly spaced numbers as a description, and not as a column.
            if isinstance(index, dict) and index["name"] and index["name"] not in frame.collect_schema():
                values = index["start"] + index["step"] * pl.int_range(pl.len())
                frame = frame.with_columns(values.alias(str(index["name"])))
        return cls(str(path), frame, tuple(frame.collect_schema()), path=path.resolve())

    def rewrite(self, patch: Patch, path: Path) -> list[str]:
        import pyarrow.parquet

        try:
            with pyarrow.parquet.ParquetFile(self.path) as source:
                schema = self._patched_schema(source.schema_arrow, patch)
                with pyarrow.parquet.ParquetWriter(path, schema, compression="zstd") as writer:
                    # One worker writes the batches in their order, while this thread makes the next.
                    list(
                        overlapped(
                            writer.write_batch, self._patched_batches(source, schema, patch), workers=1
                        )
                    )
        except pyarrow.ArrowException as error:
            raise InputError(f"{path.name}: cannot write: {first_line(error)}") from error
        return self.widened(patch)

    def _patched_schema(self, schema: "pyarrow.Schema", patch: Patch) -> "pyarrow.Schema":
        import pyarrow

        retyped = [
            name for name in patch.columns if self.schema.get(name) not in (patch.type_of(name), pl.String)
        ]
        for name in retyped:
            field = pyarrow.field(name, pl.Series(dtype=patch.type_of(name)).to_arrow().type)
            if name in schema.names:
                schema = schema.set(schema.names.index(name), field)
            else:
                schema = schema.append(field)
        return _without_pandas_types(schema, retyped)

    def _patched_batches(
        self, source: "pyarrow.parquet.ParquetFile", schema: "pyarrow.Schema", patch: Patch
    ) -> Iterator["pyarrow.RecordBatch"]:
        import pyarrow

        start = 0
        for batch in source.iter_batches(ROW_GROUP):
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name, values in zip(patch.columns, patch.values(start, start + len(batch)).T, strict=True):
                old = pl.Series(name, columns[name]) if name in columns else None
                columns[name] = self.merged(name, old, values, patch).to_arrow()
            yield pyarrow.record_batch(list(columns.values()), schema=schema)
            start += len(batch)


def _without_pandas_types(schema: "pyarrow.Schema", names: Collection[str]) -> "pyarrow.Schema":
    """pandas would force a widened column back into the type that it recorded."""
    if not (pandas := schema.pandas_metadata):
        return schema
    for column in pandas["columns"]:
        if column.get("field_name") in names:
            column.update(pandas_type="float64", numpy_type="float64", metadata=None)
    return schema.with_metadata(schema.metadata | {b"pandas": json.dumps(pandas)})
