"""Options for typer, derived from the library's declarations.

None means "not given", so that a problem file's key, or else the library's default, applies.
"""

import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand, TyperOption

from poisonlp.cli.output import OUTPUT
from poisonlp.options.declaration import Option, declared
from poisonlp.options.reading import COLUMNS, READING, STEPS
from poisonlp.options.solving import ATTACKER, FIRST, GAME, GOAL, LEARNER, SEARCH

PANELS: list[str | None] = [FIRST, GOAL, GAME, LEARNER, ATTACKER, SEARCH, COLUMNS, READING, STEPS]

_LEADING = ["target", "reward_range"]

Command = TypeVar("Command", bound=Callable[..., None])
Group = dict[str, Any]

Input = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help="A log (CSV, TSV, Parquet, JSON Lines or xlsx), a Gambit .nfg table, or a TOML problem file.",
    ),
]


class HelpLast(TyperCommand):
    """Lists --help at the end. In typer's own panel it would stand above what a first run needs."""

    def get_help_option(self, ctx: Any) -> TyperOption | None:
        found = super().get_help_option(ctx)
        if found is not None:
            found.rich_help_panel, found.metavar = OUTPUT, " "
        return found


def option(kind: Any, metavar: str, text: str, *names: str, panel: str | None = None) -> Any:
    settings = typer.Option(
        *names, metavar=metavar or " ", help=text, rich_help_panel=panel, show_default=False
    )
    return Annotated[kind | None, settings]


def group(panel: str, **options: tuple[Any, ...]) -> Group:
    """One panel of the help. Each option is (type, metavar, help), and then its flags if it is a switch."""
    return {name: option(*parts, panel=panel) for name, parts in options.items()}


def taking(*groups: Group) -> Callable[[Command], Command]:
    """Show typer the groups' options in place of the command's `**options`."""

    def decorate(command: Command) -> Command:
        shared = {name: hint for each in groups for name, hint in each.items()}
        *own, _ = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, hint in shared.items()
        ]
        # The help follows this order, and typer passes every value by keyword.
        own = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in own]
        command.__signature__ = inspect.Signature([*added, *own])  # type: ignore[attr-defined]
        command.__annotations__ |= shared
        return command

    return decorate


def derived(options: type, *, without: Collection[str] = ()) -> Group:
    """A group of the library's options as typer's, in the order of the help's panels."""
    shown = [(name, each) for name, each in declared(options).items() if each.panel and name not in without]
    shown.sort(key=lambda pair: _place_in_help(*pair))
    return {name: _as_typer(name, each) for name, each in shown}


def _place_in_help(name: str, declaration: Option) -> tuple[int, int]:
    return PANELS.index(declaration.panel), _LEADING.index(name) if name in _LEADING else len(_LEADING)


def _as_typer(name: str, declaration: Option) -> Any:
    flag, text = name.replace("_", "-"), declaration.help
    if declaration.types == (bool,):
        return option(bool, "", text, f"--{flag}/--no-{flag}", panel=declaration.panel)
    kind: Any = str
    if declaration.pair:
        kind = tuple[float, float]
    elif declaration.types in ((float,), (int,)):
        kind = declaration.types[0]
    if declaration.repeated and not declaration.pair:
        text += " May be repeated."
    if declaration.choices:
        values = [*declaration.choices, *filter(None, [declaration.metavar])]
        text += f" ({' | '.join(values)})"
    if declaration.default is not None:
        text += f" Default: {declaration.default}."
    metavar = "VALUE" if declaration.choices else declaration.metavar
    return option(list[kind] if declaration.repeated else kind, metavar, text, panel=declaration.panel)


def as_arguments(keywords: Mapping[str, object]) -> list[str]:
    """The library's keywords as a command line."""
    arguments = []
    for name, value in keywords.items():
        arguments.append(f"--{name.replace('_', '-')}")
        if value is not True:
            values = value if isinstance(value, list) else [value]
            arguments += [f"{each:.15g}" if isinstance(each, float) else str(each) for each in values]
    return arguments
