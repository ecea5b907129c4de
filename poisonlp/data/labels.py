"""Any value as a label, and which labels are the same value spelt in different ways."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress

import polars as pl

DataType = pl.DataType | pl.datatypes.DataTypeClass

JOINER = "|"
"""Stands between the parts of a label that comes from several columns."""

# Without a leading zero, and with a signed exponent, so that the ids 01 and 12e3 are not numbers.
_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d*)?(?:e[+-]\d+)?"
_ITEMS = rf"\s*{_NUMBER}(?:(?:,\s*|\s+){_NUMBER})*,?\s*"
_NUMBERS = re.compile(rf"{_NUMBER}(?: {_NUMBER})*|\[{_ITEMS}\]|\({_ITEMS}\)")
# Three zeros after a point could be a thousand.
_ZERO_FRACTION = re.compile(r"\.(?:0{0,2}|0{4,})$")
NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"


def label(value: object) -> str:
    """A Python or NumPy value as text. A vector of numbers is `0 1`, and other nested values are JSON."""
    value = _plain(value)
    if isinstance(value, list) and value and all(type(item) in (int, float) for item in value):
        return " ".join(map(str, value))
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return str(value)


def _plain(value: object) -> object:
    """Lists, sorted dicts and scalars, with whole floats as integers."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {label(name): _plain(value[name]) for name in sorted(value, key=label)}
    if isinstance(value, Set):
        return [_plain(item) for item in sorted(value, key=label)]
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return text if text.isprintable() else value.hex()
    return value


def as_text(values: pl.Expr, dtype: DataType) -> pl.Expr:
    """What `label` does, for a column. polars does the work wherever it can."""
    if isinstance(dtype, pl.BaseExtension):
        return as_text(values.ext.storage(), dtype.ext_storage())
    if dtype == pl.Duration:
        return values.dt.to_string("iso")
    if not has_text(dtype):
        return values.map_batches(_labels, pl.String, is_elementwise=True)
    if dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
        items = as_text(pl.element(), dtype.inner).fill_null("nan")
        vectors = values.cast(pl.List(dtype.inner)).list.eval(items).list.join(" ")
        return vectors.replace("", "[]")
    if dtype.is_nested():
        # polars writes JSON only for a struct.
        wrapped = pl.struct(values.alias("v")).struct.json_encode()
        return pl.when(values.is_not_null()).then(wrapped.str.strip_prefix('{"v":').str.strip_suffix("}"))
    return values.cast(pl.String)


def has_text(dtype: DataType) -> bool:
    """Whether polars can write values of this type in JSON."""
    if isinstance(dtype, pl.List | pl.Array):
        return has_text(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return all(has_text(field.dtype) for field in dtype.fields)
    return not isinstance(dtype, pl.Binary | pl.Duration | pl.Object | pl.Map | pl.BaseExtension)


def is_flat(dtype: DataType) -> bool:
    """Whether polars can write values of this type in CSV."""
    return has_text(dtype) and not dtype.is_nested()


def _labels(values: pl.Series) -> pl.Series:
    return pl.Series([None if value is None else label(value) for value in values.to_list()], dtype=pl.String)


def identity(text: str) -> str:
    """The same for every spelling of one value: 1 and 1.0, (0, 1) and [0. 1.], a dict's keys in any order."""
    if not text.isascii():
        # An accent may be stored apart from its letter, and a pasted space may be a non-breaking one.
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    if text.isalnum():
        return text.lower() if text.lower() in ("true", "false") else text
    if text.startswith(("[", "(", "{")):
        text = _nested(text)
    if JOINER in text:
        return JOINER.join(map(identity, text.split(JOINER)))
    if _NUMBERS.fullmatch(text):
        return " ".join(map(_number, re.findall(_NUMBER, text)))
    return text


def _nested(text: str) -> str:
    """The label of a list or a dict that is written as JSON or as Python prints it. Other text stays."""
    text = re.sub(NUMPY_SCALAR, r"\1", text)
    if _NUMBERS.fullmatch(text):
        return text
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return label(_comparable(parse(text)))
    return text


def _comparable(value: object) -> object:
    """True equals 1. A typed column fills in the keys that a row lacks, so those without a value go."""
    if isinstance(value, dict):
        return {name: _comparable(item) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    return int(value) if isinstance(value, bool) else value


def _number(text: str) -> str:
    if "e" in text and math.isfinite(float(text)):
        return label(float(text))
    text = _ZERO_FRACTION.sub("", text)
    return "0" if text == "-0" else text


def positions(texts: Iterable[str], labels: Iterable[str]) -> list[int]:
    """Where each text stands among the labels, however it is spelt, or -1."""
    places = {identity(text): place for place, text in enumerate(labels)}
    return [places.get(identity(text), -1) for text in texts]
