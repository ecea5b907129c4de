"""Graphs and edge lists, as a sparse adjacency matrix with named nodes."""

import csv
import math
import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import numpy as np
from scipy.sparse import csr_array

from poisonlp.continuous.inputs import vector
from poisonlp.continuous.numerics.matrices import as_matrix
from poisonlp.errors import InputError
from poisonlp.files import PathLike, read_text

Edge = tuple[str, str, float]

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


def adjacency(graph: Any) -> tuple[csr_array, tuple[str, ...] | None]:
    if hasattr(graph, "tocsr"):
        return as_matrix("graph", graph).entries, None
    if isinstance(graph, np.ndarray) and graph.shape == (len(graph),) * 2 and not graph.diagonal().any():
        if len(graph) == 2:
            raise InputError("graph: a 2×2 array may be a matrix or two edges; pass a SciPy matrix or a list")
        return csr_array(as_matrix("graph", graph).entries), None
    if hasattr(graph, "is_directed"):
        return link(
            graph.edges(data="weight", default=1.0), graph.nodes, graph.is_directed(), graph.is_multigraph()
        )
    return link(graph, (), directed=False)


def link(
    edges: Iterable[Any], nodes: Iterable[Any], directed: bool, parallel: bool = False
) -> tuple[csr_array, tuple[str, ...]]:
    """A repeated edge counts once, so a list may give both directions; `parallel` edges add up."""
    try:
        rows = [edge if len(edge) == 3 else (*edge, 1.0) for edge in edges]
        sources, targets, weights = zip(*rows, strict=True) if rows else ((), (), ())
        order = _in_order({*nodes, *sources, *targets})
    except (TypeError, ValueError) as error:
        raise InputError("edges must each be (node, node) or (node, node, weight)") from error
    if not order:
        raise InputError("edges: there are none")
    index, size = {node: at for at, node in enumerate(order)}, len(order)
    i, j = (np.fromiter(map(index.get, ends), np.int64, len(rows)) for ends in (sources, targets))
    values = vector("edges: the weights", weights) if rows else np.zeros(0)
    if (i == j).any():
        raise InputError(f"edges: node {sources[np.argmax(i == j)]!r} has an edge to itself; remove it")
    if not directed:
        i, j = np.minimum(i, j), np.maximum(i, j)
    if not parallel:
        _, first, same = np.unique(i * size + j, return_index=True, return_inverse=True)
        if (clash := np.flatnonzero(values != values[first][same])).size:
            raise InputError(
                f"edges: {sources[clash[0]]!r} to {targets[clash[0]]!r} is listed with different weights; "
                "keep one, or make the graph directed"
            )
        i, j, values = i[first], j[first], values[first]
    links = csr_array((values, (i, j)), shape=(size, size))
    return links if directed else links + links.T, tuple(map(str, order))


def _in_order(nodes: set[Any]) -> list[Any]:
    by_name = sorted(nodes, key=str)
    for key in (float, lambda node: node):
        try:
            return sorted(by_name, key=key)
        except (TypeError, ValueError):
            continue
    return by_name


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
    middle = re.sub('"[^"]*"', "", lines[len(lines) // 2][1])
    separator = next((mark for mark in "\t;|," if mark in middle), " ")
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


def _below_header(
    path: PathLike, rows: list[tuple[int, list[str]]], header: bool | None
) -> tuple[list[tuple[int, list[str]]], list[int]]:
    """The rows of edges, and the columns of their source, target and (if any) weight."""
    for place, (at, row) in enumerate(rows[: 0 if header is False else 20]):
        names = [re.sub(r"[\W_]", "", cell).lower() for cell in row]
        for ends in _ENDS:
            if set(ends) <= set(names):
                below = rows[place + 1][1] if place + 1 < len(rows) else []
                numeric = [name for name, cell in zip(names, below, strict=False) if _is_number(cell)]
                others = [name for name in numeric if name not in (*ends, "", "id", "label")]
                if others and "weight" not in names:
                    raise InputError(f"{path}: line {at}: name the column {others[0]!r} weight, or remove it")
                columns = [names.index(name) for name in (*ends, "weight") if name in names]
                return [(at, cells) for at, cells in rows[place + 1 :] if cells != row], columns
    if header is None and len(rows) > 1:
        (at, first), words = rows[0], not any(map(_is_number, rows[0][1]))
        header = words and any(map(_is_number, rows[1][1]))
        if words and not header and set(first[:2]).isdisjoint(cell for _, row in rows[1:] for cell in row):
            raise InputError(
                f"{path}: line {at} names nodes that appear nowhere else. Set header = true if it is the "
                "header, or header = false if it is an edge"
            )
    rows = rows[bool(header) :]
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
