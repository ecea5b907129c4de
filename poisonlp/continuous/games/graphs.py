"""Graphs and lists of edges, as a sparse adjacency matrix with named nodes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from poisonlp.checks import suggestion
from poisonlp.continuous.inputs import vector
from poisonlp.continuous.numerics.matrices import as_matrix
from poisonlp.errors import InputError


def adjacency(graph: Any, weight: str | None) -> tuple[csr_array, tuple[str, ...] | None]:
    """`graph` is anything that `network` takes. The names are None for a matrix."""
    if hasattr(graph, "is_directed"):
        return link(_weighed_edges(graph, weight), graph.nodes, graph.is_directed(), graph.is_multigraph())
    if weight not in ("weight", None):
        raise InputError(f"weight={weight!r} names an edge attribute, which only a networkx graph has")
    names = None
    if hasattr(graph, "tocsr"):
        links = as_matrix("graph", graph).entries
    elif isinstance(graph, np.ndarray) and graph.shape == (len(graph),) * 2 and not graph.diagonal().any():
        if len(graph) == 2:
            raise InputError("graph: a 2×2 array may be a matrix or two edges; pass a SciPy matrix or a list")
        links = csr_array(as_matrix("graph", graph).entries)
    else:
        links, names = link(graph, (), directed=False)
    return (abs(links.sign()) if weight is None else links), names


def _weighed_edges(graph: Any, weight: str | None) -> Iterable[Any]:
    if weight is None:
        return graph.edges()
    if weight != "weight":
        known = {name for _, _, data in graph.edges(data=True) for name in data}
        if weight not in known:
            raise InputError(
                f"weight: no edge has the attribute {weight!r}{suggestion(str(weight), map(str, known))}"
            )
    return graph.edges(data=weight, default=1.0)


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
