"""The package's exceptions, and the checks that every layer words the same way."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the place, the cause and, where there is one, the fix.

    with_flags: the message for the command line, if it was respelt with the library's keywords.
    """

    with_flags: str | None = None


class NoSolutionError(RuntimeError):
    """A solution was asked of a result that has none."""


class ProofError(RuntimeError):
    """Two proofs contradict each other, or a computation that one rests on did not finish."""


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt name, or nothing if no known name is close."""
    close = get_close_matches(name, list(known), 1)
    return f"; did you mean {close[0]!r}?" if close else ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs {module.partition('.')[0]}: install poisonlp's '{extra}' extra, "
            f"for example with pip install '.[{extra}]' in its checkout"
        ) from error
