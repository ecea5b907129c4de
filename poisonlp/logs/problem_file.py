"""Problem files: TOML whose keys are the options of `load`."""

import os
from pathlib import Path
from typing import Any, cast

from poisonlp.checks import is_word, require_known
from poisonlp.data.formats import format_of
from poisonlp.errors import InputError
from poisonlp.files import read_toml
from poisonlp.options.declaration import declared
from poisonlp.options.reading import Loading


def read_problem(path: Path) -> Loading:
    """The file's keys. Those that name files become paths, found relative to it."""
    written, options = read_toml(path), declared(Loading)
    if "kind" in written and "data" not in written:
        raise InputError(f"{path}: this is a continuous game, which the `poisonlp game` commands take")
    try:
        require_known("key", written, options)
        keys = cast(Loading, {name: _located(name, value, path.parent) for name, value in written.items()})
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if not isinstance(data := keys.get("data"), Path):
        raise InputError(f"{path}: key 'data' must name the log")
    if data.suffix.lower() == ".toml":
        raise InputError(f"{path}: data must name a log or an .nfg file, not another problem file")
    return keys


def _located(name: str, value: Any, folder: Path) -> Any:
    option = declared(Loading)[name]
    if isinstance(value, dict):
        raise InputError(f"key {name!r} must be a value or a list, not a table")
    if option.file == "always" and not is_word(value, *option.choices):
        if not isinstance(value, str) or not value:
            shown = "empty" if value == "" else repr(value)
            raise InputError(f"key {name!r} is {shown}, but must name a file")
        return folder / value
    if option.file == "maybe" and names_file(value, folder):
        return folder / value
    return option.check(f"key {name!r}", value)


def names_file(value: object, folder: Path) -> bool:
    """Whether a text that could be a list of labels names a table instead."""
    if not isinstance(value, str):
        return False
    return format_of(Path(value)) is not None or ("." in value and os.path.isfile(folder / value))
