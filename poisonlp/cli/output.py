"""What every command shares: exit codes, JSON, tables and progress."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

stdout = Console(markup=False, highlight=False, emoji=False)
stderr = Console(markup=False, highlight=False, emoji=False, stderr=True)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


class Exit(IntEnum):
    ANSWER = 0
    BAD_INPUT = 2
    INFEASIBLE = 3
    UNDECIDED = 4
    INTERRUPTED = 130


def inert(text: object) -> str:
    """Spell out control characters, so that a user's label cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def say(text: object = "", style: str = "") -> None:
    stdout.print(inert(text), style=style, soft_wrap=True)


def note(text: object) -> None:
    stderr.print(inert(text), soft_wrap=True)


def print_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    table = Table(*map(inert, header), box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        table.add_row(*(Text(inert(cell)) for cell in row))
    for column in table.columns:
        column.overflow = "fold"
    stdout.print(table)


def print_json(fields: dict[str, Any]) -> None:
    print(json.dumps(_plain(fields), allow_nan=False))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress_bar(title: str) -> Iterator[Any]:
    """Yield `report(done, total)`, which draws a bar on a terminal and nothing elsewhere."""
    from rich.progress import Progress

    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        task = progress.add_task(title, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
