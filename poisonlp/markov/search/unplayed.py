"""Comparisons that fail for want of any data, found from the nodes and the rows alone.

Many players, or many steps, can make vastly more cells than rows. Such a log is answered without them.
"""

from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Bools, Ints
from poisonlp.markov.goal.goal import Goal
from poisonlp.segments import ranges

# Below this many cells, or with fewer than this many for each visited one, building them all is quick.
_MANY_CELLS, _CELLS_PER_VISITED = 50_000, 3
_EXAMPLES = 8


@dataclass(frozen=True, eq=False)
class Unplayed:
    """A few of the `total` unvisited cells that block, each with a player whose comparison it blocks."""

    cells: Ints
    players: Ints
    total: int


def find_unplayed(goal: Goal) -> Unplayed | None:
    """An unvisited cell may be as bad as any winner and as good as any loser, so it can be neither."""
    model, cells = goal.model, goal.model.cells
    statistics, is_visited = model.statistics, model.statistics.counts > 0
    if (
        len(cells) < max(_MANY_CELLS, _CELLS_PER_VISITED * is_visited.sum())
        or goal.allowed.probability is not None
    ):
        return None
    if not model.one_shot and (model.dynamics.observed & ~is_visited).any():
        return None
    visited = cells.find(statistics.number[is_visited])
    seen = np.bincount(cells.node_of(visited), minlength=cells.nodes)
    if goal.concept != "dominant":
        return _near_target(goal, visited) if goal.complete else None

    # A player's action is sure to be compared if it is not allowed, or if it is the only one that is.
    compared = ~goal.allowed.choices | cells.menus.spread(((goal.allowed_counts == 1) & goal.decides).ravel())
    spared = cells.menus.sum(np.where(compared, 0, 1)).reshape(cells.players, -1).prod(axis=0)
    blocking = cells.by_node.lengths - spared
    blocking -= np.bincount(
        cells.node_of(visited), _comparers(goal, compared, visited).any(axis=0), cells.nodes
    ).astype(int)
    if model.learner != "any":
        # To a reference learner two unvisited cells tie, and a column with no visit at all has such a pair.
        columns = np.where(goal.decides, cells.by_node.lengths // cells.sizes, 0).max(axis=0)
        blocking = np.where(columns > seen, blocking, 0)
    if not blocking.any():
        return None
    nodes = np.flatnonzero(blocking)[:_EXAMPLES]
    counts = np.minimum(cells.by_node.lengths, seen + spared + _EXAMPLES)[nodes]
    examples = np.setdiff1d(ranges(cells.by_node.first[nodes], counts), visited)
    comparers = _comparers(goal, compared, examples)
    shown = np.flatnonzero(comparers.any(axis=0))[:_EXAMPLES]
    return Unplayed(examples[shown], comparers.argmax(axis=0)[shown], int(blocking.sum()))


def _comparers(goal: Goal, compared: Bools, among: Ints) -> Bools:
    """(players, these cells)."""
    cells = goal.model.cells
    return np.array([compared[cells.choices(player, among)] for player in range(cells.players)])


def _near_target(goal: Goal, visited: Ints) -> Unplayed | None:
    """Where only the target and one player's departures from it are compared.

    To a reference learner, only two unvisited cells are sure to tie.
    """
    cells = goal.model.cells
    player, node = np.divmod(cells.menus.owner, cells.nodes)
    offsets = cells.menus.position * cells.strides[player, node]
    own = offsets[goal.allowed.choices].reshape(cells.players, -1)
    near = (cells.by_node.first + own.sum(axis=0))[node] + offsets - own[player, node]
    blocking = goal.decides[player, node] & ~np.isin(near, visited)
    if goal.model.learner != "any":
        blocking &= ~np.isin(cells.by_node.first + own.sum(axis=0), visited)[node]
    found, first = np.unique(near[blocking], return_index=True)
    return (
        Unplayed(found[:_EXAMPLES], player[blocking][first[:_EXAMPLES]], len(found)) if found.size else None
    )
