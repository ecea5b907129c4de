"""Reading text and TOML, and writing any file atomically."""

import os
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from poisonlp.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

Schema = TypeVar("Schema", bound="BaseModel")
PathLike = str | os.PathLike[str]


def decode(path: PathLike) -> tuple[str, str]:
    """A file's text, and its encoding."""
    from charset_normalizer import from_bytes

    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    found = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if found is None or "\0" in str(found):
        raise InputError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252")
    return str(found), found.encoding


def read_text(path: PathLike) -> str:
    return decode(path)[0]


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error


def validate(schema: type[Schema], keys: dict[str, Any], place: PathLike) -> Schema:
    """Check keys against a pydantic schema, naming the first key at fault."""
    from pydantic import ValidationError

    try:
        return schema.model_validate(keys)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = str(fault["loc"][0]) if fault["loc"] else ""
        if fault["type"] == "extra_forbidden":
            hints = [f"; did you mean {near!r}?" for near in get_close_matches(key, schema.model_fields, 1)]
            raise InputError(f"{place}: unknown key {key!r}{''.join(hints)}") from error
        cause = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{place}: key {key!r}: {cause}" if key else f"{place}: {cause}") from error


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot take a new file. Call it before long work, too."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a regular file; name a file to write")
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: this is an input; name another file to write")


@contextmanager
def atomic_write(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a draft of the same name, which replaces `path` only if the block succeeds."""
    check_output(path, inputs)
    path = Path(path)
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".poisonlp-") as folder:
            draft = Path(folder, path.name)
            yield draft
            draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot write: {error.strerror or error}") from error
