"""Keywords to a dataclass of options."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, TypeVar

from poisonlp.errors import InputError

Options = TypeVar("Options")


def names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


def given(keywords: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The keywords that have a value. None means that one was not given."""
    for name in keywords:
        if name not in known:
            hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(name, list(known), 1))
            raise InputError(f"unknown option {name!r}{hint}")
    return {name: value for name, value in keywords.items() if value is not None}


def make(kind: type[Options], keywords: Mapping[str, Any]) -> Options:
    return kind(**given(keywords, names(kind)))
