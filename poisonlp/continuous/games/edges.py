"""Files that list a graph's edges."""

import csv
import math
import re
from collections.abc import Collection
from decimal import Decimal
from unicodedata import normalize

from poisonlp.data.header import find_header
from poisonlp.errors import InputError
from poisonlp.files import PathLike, read_text

Row = tuple[int, list[str]]  # a line's number and its cells
Edge = tuple[str, str, float]

MOST_TITLE_ROWS = 20

# An empty row, or a comment. A node may still be called #tag.
_NO_EDGE = re.compile(r'[\s,;|"]*$|\s*[#%](?!\w)')
# networkx writes an edge's weight as {'weight': 2}, and none as {}.
_NETWORKX_DATA = re.compile(r" \{(?:'weight': ([^,}]*))?\}(?=\r?$)", re.MULTILINE)
# The names of an edge's two ends that mark a row as the header.
_ENDS = [
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("node1", "node2"),
    ("fromnodeid", "tonodeid"),
]


def read_edges(path: PathLike, header: bool | None = None, nodes: Collection[str] = ()) -> list[Edge]:
    """Read one edge a line: two nodes and an optional weight.

    A header that names the ends (source and target, from and to, ...) may put the columns in any order, and
    anything above it is a title. `header` says whether the first row is a header with other names. A name
    that looks like a slip is refused, unless it is among `nodes`.
    """
    content = _NETWORKX_DATA.sub(lambda data: f" {data[1] or 1}", normalize("NFC", read_text(path)))
    numbered = enumerate(content.splitlines(), 1)
    lines = [(at, line.strip(" ")) for at, line in numbered if not _NO_EDGE.match(line)]
    if not lines:
        raise InputError(f"{path}: there are no edges")
    separator = _separator(lines[len(lines) // 2][1])
    cells = csv.reader((text for _, text in lines), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(at, [cell.strip() for cell in row]) for (at, _), row in zip(lines, cells, strict=True)]
    except (csv.Error, ValueError) as error:
        raise InputError(
            f"{path}: line {lines[cells.line_num - 1][0]}: a quote is misplaced or open"
        ) from error
    rows, columns = _below_header(path, rows, header)
    edges = [_edge(path, at, row, columns) for at, row in rows]
    first_line = {
        name: at for (at, _), edge in zip(rows[::-1], edges[::-1], strict=True) for name in edge[:2]
    }
    _check_names(path, first_line, set(nodes))
    return edges


def _check_names(path: PathLike, first_line: dict[str, int], declared: set[str]) -> None:
    """A stray word among numbers, or a second spelling, would silently add a node."""
    advice = "Correct it, or list it under the key 'nodes' if it is meant"
    words = {name for name in first_line if not _is_number(name)}
    if (stray := words - declared) and 2 * len(words) <= len(first_line) - len(words):
        name = min(stray, key=lambda name: (first_line[name], name))
        raise InputError(
            f"{path}: line {first_line[name]}: {name!r} is a word among numbered nodes. {advice}"
        )
    spelling: dict[object, str] = {}
    for name in sorted(first_line, key=first_line.__getitem__):
        # Decimal keeps long identifiers apart, which floats would merge.
        key = normalize("NFKC", name).casefold().rstrip(".") if name in words else Decimal(name)
        if (other := spelling.setdefault(key, name)) != name and declared.isdisjoint((name, other)):
            raise InputError(
                f"{path}: line {first_line[name]}: {name!r} looks like the node {other!r}. {advice}"
            )


def _separator(line: str) -> str:
    """Names and numbers may hold commas and spaces, so those separate only where nothing else does."""
    bare = re.sub('"[^"]*"', "name", line)
    for text in (bare.replace(",", " "), bare):
        separator, cells, *_ = find_header([text], lambda cell: False)
        if len(cells) > 1:
            return separator
    return " "


def _folded(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell).lower()


def _below_header(path: PathLike, rows: list[Row], header: bool | None) -> tuple[list[Row], list[int]]:
    """The rows of edges, and the columns of their source, target and (if any) weight."""
    top = [",".join(map(_folded, row)) for _, row in rows[:MOST_TITLE_ROWS]]
    _, names, height, _ = find_header(top, lambda cell: any(cell in ends for ends in _ENDS))
    ends = next((ends for ends in _ENDS if set(ends) <= set(names)), None)
    if ends is None or header is False:
        return _without_named_ends(path, rows, header)
    (at, title), body = rows[height - 1], rows[height:]
    numeric = [
        name for name, cell in zip(names, body[0][1] if body else [], strict=False) if _is_number(cell)
    ]
    others = [name for name in numeric if name not in (*ends, "", "id", "label")]
    if others and "weight" not in names:
        raise InputError(f"{path}: line {at}: name the column {others[0]!r} weight, or remove it")
    columns = [names.index(name) for name in (*ends, "weight") if name in names]
    return [(at, cells) for at, cells in body if cells != title], columns


def _without_named_ends(path: PathLike, rows: list[Row], header: bool | None) -> tuple[list[Row], list[int]]:
    """Unlike a log, an edge list need not have a header at all."""
    if header is None and len(rows) > 1:
        (at, first), words = rows[0], not any(map(_is_number, rows[0][1]))
        header = words and any(map(_is_number, rows[1][1]))
        if words and not header and set(first[:2]).isdisjoint(cell for _, row in rows[1:] for cell in row):
            raise InputError(
                f"{path}: line {at} names nodes that appear nowhere else. Set header = true if it is the "
                "header, or header = false if it is an edge"
            )
    rows = rows[1:] if header else rows
    widths = [sum(map(bool, row)) for _, row in rows]
    for (at, _), width in zip(rows, widths, strict=True):
        if width > 3:
            raise InputError(f"{path}: line {at} has {width} cells; add the header source,target,weight")
    return rows, [0, 1, 2][: max([2, *widths])]


def _edge(path: PathLike, at: int, row: list[str], columns: list[int]) -> Edge:
    source, target, *weight = (row[column] if column < len(row) else "" for column in columns)
    if not source or not target:
        raise InputError(f"{path}: line {at}: an edge needs two nodes")
    if weight and not _is_number(weight[0]):
        raise InputError(f"{path}: line {at}: the weight {weight[0]!r} is not a number such as 0.5")
    return source, target, float(weight[0]) if weight else 1.0


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
