"""What every command shares: exit codes, JSON, tables and progress."""

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from itertools import zip_longest
from typing import Annotated, Any

import typer
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

Status = Callable[[str], None]


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that has seen enough changes nothing, not even the exit code."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


stdout = _Console(markup=False, highlight=False, emoji=False)
stderr = _Console(markup=False, highlight=False, emoji=False, stderr=True)

JsonFlag = Annotated[
    bool, typer.Option("--json", metavar=" ", help="Print one JSON object and nothing else.")
]


class Exit(IntEnum):
    ANSWER = 0
    BAD_INPUT = 2
    INFEASIBLE = 3
    UNDECIDED = 4


def inert(text: object) -> str:
    """Spell out control characters, so that a user's label cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def say(text: object = "", style: str = "") -> None:
    stdout.print(inert(text), style=style, soft_wrap=True)


def print_paragraph(text: str, style: str = "") -> None:
    stdout.print(inert(text), style=style, width=min(stdout.width, 100))


def note(text: object) -> None:
    stderr.print(inert(text), soft_wrap=True)


def print_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    """Aligned columns. If they are too wide for the terminal, the widest are wrapped."""
    table = [[inert(cell) for cell in row] for row in [*[header] * bool(header), *rows]]
    columns = zip_longest(*table, fillvalue="")
    widths = [max(cell_len(line) for cell in column for line in cell.split("\n")) for column in columns]
    spare = stdout.width - 2 * (len(widths) - 1)
    most = next((most for most in range(spare, 8, -1) if sum(min(most, w) for w in widths) <= spare), 8)
    widths = [min(most, width) for width in widths]
    for index, row in enumerate(table):
        for line in zip_longest(*map(_wrapped, row, widths), fillvalue=""):
            text = "  ".join(map(set_cell_size, line, widths)).rstrip()
            stdout.out(text, style="bold" if header and not index else None)


def _wrapped(cell: str, width: int) -> list[str]:
    if cell_len(cell) <= width:
        return cell.split("\n")
    return [line.plain.rstrip() for line in Text(cell).wrap(stdout, width)]


def print_section(title: str, rows: Sequence[Sequence[object]], header: Sequence[str] = ()) -> None:
    """A table under a title, or nothing if it has no rows."""
    if rows:
        say(f"\n{title}", "bold cyan")
        print_table(rows, header)


def print_json(fields: dict[str, Any]) -> None:
    try:
        print(json.dumps(_plain(fields), allow_nan=False), flush=True)
    except BrokenPipeError:
        stdout.on_broken_pipe()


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
    if not stderr.is_terminal:
        yield lambda done, total: None
        return
    from rich.progress import Progress

    with Progress(console=stderr, transient=True) as progress:
        task = progress.add_task(title, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)


@contextmanager
def status_line() -> Iterator[Status]:
    """Yield `report(text)`, for any thread. On a terminal the latest text shows with the time taken."""
    if not stderr.is_terminal:
        yield lambda text: None
        return
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=stderr, transient=True) as progress:
        task = progress.add_task("", total=None)
        yield lambda text: progress.update(task, description=inert(text))
