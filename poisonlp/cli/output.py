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

# The last panel of the help.
OUTPUT = "Further output"
# A column of prose is not wrapped to less than this.
_NARROWEST = 16
_GUTTER = "  "


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader that has seen enough changes nothing, not even the exit code."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


stdout = _Console(markup=False, highlight=False, emoji=False)
stderr = _Console(markup=False, highlight=False, emoji=False, stderr=True)

JsonFlag = Annotated[
    bool,
    typer.Option(
        "--json", metavar=" ", help="Print one JSON object and nothing else.", rich_help_panel=OUTPUT
    ),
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


def with_flags(message: object) -> str:
    """An error or a note of the library's, naming options as the command does."""
    return getattr(message, "with_flags", None) or str(message)


def print_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    """Aligned columns, in which no name is ever broken.

    A table with a header holds labels, which may have spaces. Its columns that do not fit the terminal go to
    another table, which repeats the first. A table without one holds prose, which is wrapped between words.
    """
    table = [[inert(cell) for cell in row] for row in rows]
    if not header:
        _print_aligned(table, _wrapped_widths(table))
        return
    # A line break belongs in a header, but not in a label.
    table = [[cell.replace("\n", "\\n") for cell in row] for row in table]
    table.insert(0, [inert(name) for name in header])
    widths = _widths(table, "\n")
    for number, part in enumerate(_parts(widths)):
        if number:
            say()
        cells = [[row[column] for column in part] for row in table]
        _print_aligned(cells, [widths[column] for column in part], headed=True)


def _print_aligned(table: list[list[str]], widths: list[int], headed: bool = False) -> None:
    for index, row in enumerate(table):
        for line in zip_longest(*map(_wrapped, row, widths), fillvalue=""):
            text = _GUTTER.join(map(set_cell_size, line, widths)).rstrip()
            stdout.out(text, style="bold" if headed and index == 0 else None)


def _widths(table: list[list[str]], separator: str | None) -> list[int]:
    """By column: the longest of the pieces into which the separator cuts its cells."""
    return [
        max((cell_len(piece) for cell in column for piece in cell.split(separator)), default=0)
        for column in zip_longest(*table, fillvalue="")
    ]


def _fits(widths: list[int]) -> bool:
    return sum(widths) + len(_GUTTER) * (len(widths) - 1) <= stdout.width


def _wrapped_widths(table: list[list[str]]) -> list[int]:
    """The widest columns give way, but never to less than their longest word."""
    widths, words = _widths(table, "\n"), _widths(table, None)
    most = stdout.width
    while not _fits(widths) and most >= _NARROWEST:
        widths = [min(width, max(most, word)) for width, word in zip(widths, words, strict=True)]
        most -= 1
    return widths


def _parts(widths: list[int]) -> list[list[int]]:
    """Groups of columns that fit the terminal. Each starts with column 0."""
    parts = [[0]]
    for column in range(1, len(widths)):
        if len(parts[-1]) > 1 and not _fits([widths[each] for each in (*parts[-1], column)]):
            parts.append([0])
        parts[-1].append(column)
    return parts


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
