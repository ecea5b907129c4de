"""Reading text and TOML, and writing any file atomically."""

import os
import shutil
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from poisonlp.errors import InputError, suggestion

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
            raise InputError(f"{place}: unknown key {key!r}{suggestion(key, schema.model_fields)}") from error
        cause = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{place}: key {key!r}: {cause}" if key else f"{place}: {cause}") from error


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot take a new file. Call it before long work, too."""
    target = _behind_links(path)
    if not target.parent.is_dir():
        raise InputError(f"{path}: the folder {target.parent} does not exist")
    if any(_same_file(target, source) for source in inputs):
        raise InputError(f"{path}: this is an input; name another file to write")
    if os.path.lexists(target) and not target.is_file():
        raise InputError(f"{path}: not a regular file; name a file to write")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"{path}: this file is read-only; name another file to write")


@contextmanager
def atomic_write(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a draft of the same name, which replaces `path` only if the block succeeds.

    As with a plain write, a link is followed, and a file that exists keeps its permissions.
    """
    check_output(path, inputs)
    target = _behind_links(path)
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".poisonlp-") as folder:
            draft = Path(folder, Path(path).name)
            yield draft
            # Some file systems report a full disk only when the data is flushed.
            with draft.open("rb+") as file:
                os.fsync(file)
            if target.exists():
                _copy_permissions(target, draft)
            draft.replace(target)
    except InputError:
        raise
    except Exception as error:
        if (cause := _system_error(error)) is None:
            raise
        raise InputError(f"{path}: cannot write: {cause.strerror or cause}") from error


def _system_error(error: BaseException | None) -> OSError | None:
    """A library that meets a full disk may fail again as it tidies up, and so hide the first error."""
    while error is not None and not isinstance(error, OSError):
        error = error.__context__
    return error


def _behind_links(path: PathLike) -> Path:
    # Path.resolve would raise RuntimeError on a loop of links.
    return Path(os.path.realpath(path))


def _same_file(first: PathLike, second: PathLike) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def _copy_permissions(old: Path, new: Path) -> None:
    if os.name == "posix":
        # The mode means the same only for the same group, which not every user may give.
        with suppress(PermissionError):
            os.chown(new, -1, old.stat().st_gid)
    shutil.copymode(old, new)
