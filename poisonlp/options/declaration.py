"""What an option's declaration holds, and the check of a value against it.

A group of options is a `TypedDict` whose fields are `Annotated[type, Option(...)]`. Type checkers read it
through `**keywords: Unpack[Group]`, and this module reads it at run time.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from poisonlp.checks import number, require_known
from poisonlp.errors import InputError

Group = TypeVar("Group")


@dataclass(frozen=True)
class Option:
    """panel: its part of the help; None if only the library takes it. metavar: its value, in the help.

    above, least, below: limits on a number. repeated: the command line may give it several times.
    pair: each value is two numbers. file: a text always names a file, or does so if it looks like one.
    """

    panel: str | None
    help: str
    metavar: str = ""
    default: Any = None
    above: float = -math.inf
    least: float = -math.inf
    below: float = math.inf
    repeated: bool = False
    pair: bool = False
    file: Literal["always", "maybe", "never"] = "never"
    types: tuple[Any, ...] = ()

    @cached_property
    def choices(self) -> tuple[str, ...]:
        return tuple(word for kind in self.types if get_origin(kind) is Literal for word in get_args(kind))

    @cached_property
    def scalar(self) -> bool:
        """Whether every value is a word, a number or a flag."""
        return all(kind in (str, int, float, bool) or get_origin(kind) is Literal for kind in self.types)

    def check(self, name: str, value: Any) -> Any:
        """The value, with a number given as text turned into one."""
        if isinstance(value, str) and float in self.types and str not in self.types and self.choices:
            value = _number_or_text(value)
        if not self._admits(value):
            raise InputError(f"{name} must be {self._wanted()}, not {value!r}")
        limited = self.scalar or math.isfinite(max(self.above, self.least))
        if limited and isinstance(value, Real) and not isinstance(value, bool):
            number(name, value, above=self.above, least=self.least, below=self.below)
        return value

    def _admits(self, value: Any) -> bool:
        if isinstance(value, str):
            return value in self.choices or str in self.types
        if type(value).__name__ == "bool":  # Python's or NumPy's
            return bool in self.types
        if isinstance(value, Real):
            return float in self.types or (int in self.types and isinstance(value, Integral))
        return not self.scalar

    def _wanted(self) -> str:
        words = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
        kinds = [word for kind, word in words.items() if kind in self.types]
        if any(get_origin(kind) is Sequence for kind in self.types):
            kinds.append("a list")
        if len(self.choices) > 1:
            return " or ".join([f"one of {', '.join(self.choices)}", *kinds])
        return " or ".join([*map(repr, self.choices), *kinds])


def _number_or_text(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@cache
def declared(group: type) -> dict[str, Option]:
    """The group's options, by name."""
    options = {}
    for name, hint in get_type_hints(group, include_extras=True).items():
        kind, option = get_args(hint)
        members = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
        options[name] = replace(option, types=tuple(member for member in members if member is not NoneType))
    return options


def checked(group: type[Group], keywords: Mapping[str, Any]) -> Group:
    """The keywords that were given. None means that one was not."""
    options = declared(cast(type, group))
    require_known("option", keywords, options)
    given = {name: options[name].check(name, value) for name, value in keywords.items() if value is not None}
    return cast(Group, given)


def completed(group: type[Group], keywords: Mapping[str, Any]) -> Group:
    """Every option of the group, with its default where the keywords have none."""
    return with_defaults(group, checked(group, keywords))


def with_defaults(group: type[Group], given: Group) -> Group:
    """The same, for keywords that are already checked."""
    return cast(Group, _defaults(cast(type, group)) | cast(dict[str, Any], given))


def among(group: type[Group], keywords: Mapping[str, Any]) -> Group:
    """Those of the keywords that belong to the group."""
    options = declared(cast(type, group))
    return cast(Group, {name: value for name, value in keywords.items() if name in options})


@cache
def _defaults(group: type) -> dict[str, Any]:
    return {name: option.default for name, option in declared(group).items()}
