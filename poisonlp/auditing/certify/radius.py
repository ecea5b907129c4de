"""The rivals whose gaps are cheapest to close.

A contrast takes a linear solve, and a model may have many thousands. A bound that needs none puts the rivals
in order, and the search stops once that bound passes the costs that it has found.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.auditing.certify import proofs
from poisonlp.auditing.certify.knapsack import Moves, cheapest
from poisonlp.auditing.certify.player import Player
from poisonlp.segments import Segments

# Contrasts are solved in blocks, which start small and double. A dense block holds at most this many numbers.
_FIRST_BLOCK, _BLOCK_NUMBERS = 16, 1_000_000
# Each sweep tightens the bound by one step of play.
_SWEEPS = 30
_LIMIT_GROWTH = 16


@dataclass(frozen=True, eq=False)
class Costs:
    """By rival of one player: the least cost of closing its gap, and a checked lower bound on that.

    The cost is infinite where the search did not need it, or where the gap cannot be closed.
    """

    player: Player
    moves: Moves
    cost: Floats
    bound: Floats

    @classmethod
    def screened(cls, player: Player, moves: Moves) -> Self:
        """With only the ties' costs, and the bounds that need no solve."""
        needs = player.gaps - player.rounding
        rates, tied = _greatest_rates(player, moves), needs <= 0
        bound = np.divide(needs, rates, out=np.full(len(needs), np.inf), where=rates > 0)
        if moves.whole:
            bound = np.maximum(bound, 1)
        return cls(player, moves, np.where(tied, 0.0, np.inf), np.where(tied, 0.0, bound))

    def solve(self, rows: Ints, limit: float) -> None:
        """Find these rivals' costs, where they are within the limit."""
        player = self.player
        contrasts = player.contrasts(rows)
        found = cheapest(contrasts, player.gaps[rows], player.rounding[rows], self.moves, limit)
        proofs.check_contrasts(player, rows, contrasts)
        proven = proofs.cost_bounds(player, rows, contrasts, self.moves, found.multiplier)
        self.cost[rows] = found.cost
        self.bound[rows] = np.maximum(self.bound[rows], proven)
        proofs.check_bounds(self.cost[rows], self.bound[rows])

    def search(self, limit: Callable[[], float], report: Callable[[str], None]) -> None:
        """Solve every rival that may cost no more than the limit, which falls as costs are found."""
        decisions = Segments.of_equal(self.player.incumbents)
        tied = decisions.spread(decisions.min(self.cost) == 0)
        waiting = np.flatnonzero((self.cost == np.inf) & (self.bound < np.inf) & ~tied)
        waiting = waiting[self.bound[waiting].argsort(kind="stable")]
        size = _FIRST_BLOCK
        most = max(_BLOCK_NUMBERS // self.player.estimate.model.cells.nodes, 1)
        while True:
            highest = limit()
            waiting = waiting[self.bound[waiting] <= highest]
            if not waiting.size:
                return
            report(f"{len(waiting):,} rival actions left")
            size = min(size, most)
            self.solve(waiting[:size], highest)
            waiting, size = waiting[size:], 2 * size

    def settle(self, rows: Ints) -> None:
        """Find these rivals' costs in rewards changed. A limit that grows spares sorting most of the log."""
        limit, plays = 1, self.player.estimate.model.plays
        while limit <= plays:
            rows = rows[(self.cost[rows] == np.inf) & (self.bound[rows] < np.inf)]
            if not rows.size:
                return
            limit *= _LIMIT_GROWTH
            self.solve(rows, limit)

    def by_decision(self) -> Ints:
        """The cheapest rival at each node where the player has any."""
        return Segments.of_equal(self.player.incumbents).argmax(-self.cost)


def find_weakest(players: list[Player], wanted: int, report: Callable[[str], None]) -> list[Costs]:
    """L1 costs, complete for the `wanted` weakest decisions that are not ties."""
    found = [Costs.screened(player, player.amounts) for player in players]

    def limit() -> float:
        costs = np.concatenate([each.cost[each.by_decision()] for each in found])
        costs = costs[costs > 0]
        return float(np.partition(costs, wanted - 1)[wanted - 1]) if len(costs) >= wanted else math.inf

    for each in found:
        each.search(limit, report)
    return found


def find_fewest(found: list[Costs], report: Callable[[str], None]) -> None:
    """Complete these costs in rewards changed, as far as their least one needs."""

    def limit() -> float:
        return min(float(each.cost.min()) for each in found) - 1

    for each in found:
        each.search(limit, report)


def _greatest_rates(player: Player, moves: Moves) -> Floats:
    """By rival: at least the most that a unit of cost can take off its gap.

    Let reach(n) be the most that a unit can change the value of node n. Play from n meets a given cell either
    at n itself, or only after a step. So reach(n) <= max(own(n), the discounted mean of the next reach).
    """
    chain = player.estimate.chain
    falls, rises = moves.best_effects.reshape(2, -1)
    if not np.isfinite(moves.best_effects).all():
        return np.full(len(player.rivals), np.inf)
    own = chain.most_returns * (chain.policy @ np.maximum(falls, rises))
    reach = np.full(len(own), own.max())
    for _ in range(_SWEEPS):
        reach = np.maximum(own, chain.moves @ reach)
    proofs.check_reach(chain, own, reach)
    ahead, behind = (player.divergence.maximum(0), (-player.divergence).maximum(0))
    at_node = own[player.estimate.node[player.rivals]]
    return np.max([rises[player.rivals], at_node, ahead @ reach, behind @ reach], axis=0)
