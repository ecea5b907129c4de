"""Errors and notes that name options as a caller of the library spells them.

Messages about a log are written once, with the command's flags. The library's entry points respell them.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from poisonlp.errors import InputError
from poisonlp.options.declaration import declared
from poisonlp.options.reading import Loading

# A flag starts a word, which one within a quoted label or a path does not. A value may follow it.
_FLAG = re.compile(r"(?<![^\s(])--(?P<flag>[a-z][a-z-]*)(?: (?P<value>'[^']*'|LO HI|\w[\w-]*|[.,]))?")


class Note(str):
    """Advice in the library's spelling. with_flags: the same for the command line."""

    with_flags: str


def as_note(text: str) -> Note:
    note = Note(_respelt(text))
    note.with_flags = text
    return note


@contextmanager
def naming_keywords() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.with_flags is None:
            error.with_flags = str(error)
            error.args = (_respelt(str(error)),)
        raise


def _respelt(text: str) -> str:
    return _FLAG.sub(_as_keyword, text)


def _as_keyword(found: re.Match[str]) -> str:
    name, value = found["flag"].replace("-", "_"), found["value"] or ""
    option = declared(Loading).get(name)
    if option is None:
        return found[0]
    if value in option.choices:
        return f"{name}={value!r}"
    if value.startswith("'"):
        return f"{name}={value}"
    if value == "LO HI":
        return f"{name}=(LO, HI)"
    keyword = f"{name}=True" if option.types == (bool,) else f"{name}="
    return f"{keyword} {value}".rstrip()
