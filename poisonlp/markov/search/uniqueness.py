"""A mixed zero-sum target must be the only equilibrium, which no linear row can say.

So the search runs without that, and its bound stands. If a node's block of payoffs then is singular, the
attack is repaired. The attacks form a convex set, and a determinant is a polynomial: if any attack is
regular, so are some as near to the optimum as one likes.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.markov.goal.allowed import describe_node
from poisonlp.markov.program.branches import in_question
from poisonlp.markov.program.costs import L1, Cost
from poisonlp.markov.program.draft import Draft, Moves
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.findings import Attack
from poisonlp.markov.search.scope import Choice
from poisonlp.markov.search.search import Search

# A repair lifts singular values to the first of these multiples of the least that the judge accepts. The
# others cost less, and are tried where the caller asks for a gap.
LIFTS = (1000.0, 100.0, 10.0, 2.0)
# Where it costs nothing, it lifts them this far instead.
_FREE_LIFT = 30_000.0
# A lift is at least a multiple of this share of the rewards' spread, so that other software sees it too.
_IN_SPREAD = 5e-6
# A tilt of this share of the lowest price only chooses among the optima. One of this multiple overrides cost.
_TIE_BREAK, _FORCE = 1e-4, 100.0
_FORCED_PROGRAMS = 6
# Some of a tilt is random, for the blocks that only the product of two changes makes regular.
_NOISE = 0.2
# A share of the way between two attacks that is unlikely to be a root of any determinant.
_PART_WAY = (5**0.5 - 1) / 2


def ensuring_uniqueness(search: Search, work: Callable[[Search], None]) -> None:
    """Do the work. If the target needs it, do so without uniqueness, and then repair what was found."""
    goal = search.problem.goal
    if not (goal.mixed and goal.zero_sum and goal.unique):
        work(search)
        return
    sub = replace(search.sub, problem=search.problem.without_uniqueness())
    relaxed = Search(type(search.objective)(sub), search.watch)
    relaxed.any_will_do, relaxed.findings.solvers = search.any_will_do, search.findings.solvers
    if not relaxed.offer(sub.means):
        work(relaxed)
    relaxed.release()
    search.prove(relaxed.findings.bound)
    search.findings.blame = relaxed.findings.blame
    attack = relaxed.findings.attack
    if attack is not None and not search.offer(attack.means, None, attack.prices):
        _Repair(search, sub, attack).run()


class _Tilted(L1):
    """The L1 cost, less a reward for moving each mean along its tilt."""

    least = -np.inf

    def __init__(self, sub: Subproblem, tilt: Floats) -> None:
        super().__init__(sub)
        self.tilt = tilt

    def cell_costs(self, means: Floats) -> Floats:
        return super().cell_costs(means) - self.tilt * (means - self.sub.means)

    def move_costs(self, draft: Draft, moves: Moves, exact: bool) -> Floats:
        rewards = self.tilt[moves.cell] * moves.direction * draft.unit / draft.scale
        return super().move_costs(draft, moves, exact) - rewards


class _Repair:
    """sub: without uniqueness. optimum: its best attack."""

    def __init__(self, search: Search, sub: Subproblem, optimum: Attack) -> None:
        assert isinstance(search.objective, Cost)
        self.search, self.sub, self.optimum, self.cost = search, sub, optimum, search.objective
        known = sub.means[sub.counts > 0]
        self.spread = float(np.quantile(np.abs(known - np.median(known)), 0.75))
        self.random = np.random.default_rng(0)

    def run(self) -> None:
        search, optimum = self.search, self.optimum
        node = self.sub.problem.model.cells.node[np.abs(self._lifts(optimum.means, LIFTS[0])).argmax()]
        place = describe_node(self.sub.problem.model, node)
        for means in self._candidates():
            search.offer(means, None, optimum.prices)
            if search.closed:
                return
        if search.findings.attack is None:
            search.findings.reason = (
                f"the target can be made an equilibrium, but at {place} no edit was found that makes it the "
                "only one"
            )
        else:
            search.findings.reason = (
                f"the cheapest edit leaves other equilibria at {place}, and the gap pays for removing them"
            )

    def _candidates(self) -> Iterator[Floats]:
        """The free repairs come first."""
        search = self.search
        yield self._lifted(self.optimum.means, _FREE_LIFT)
        yield self._lifted(self.optimum.means, LIFTS[0])
        if (latitude := self.cost.latitude(self.optimum.means, self.optimum.value)) is not None:
            yield from self._other_optima(self.sub.within(latitude.floor, latitude.ceiling))
        for lift in LIFTS if search.problem.persistent else LIFTS[:1]:
            known = search.findings.attack
            yield self._lifted(self.optimum.means, lift)
            if search.findings.attack is known and (known is None or lift < LIFTS[0]):
                yield from self._forced(lift)

    def _lifts(self, means: Floats, lift: float) -> Floats:
        """By cell: λ·XY' in each block that needs it. X and Y span its null spaces, apart from the target's
        own mixtures p and q. So p'XY' and XY'q are 0, and no value or comparison changes.
        """
        problem, lifts = self.sub.problem, np.zeros(len(means))
        floors, _ = problem.judge.mixture_floors(0, self.sub.logged(means))
        for blocks in problem.judge.mixture.blocks(floors[0].q[0]):
            singular = blocks.singular
            cells, centred, wanted = blocks.cells[singular], blocks.centred[singular], blocks.floor[singular]
            wanted = lift * np.maximum(wanted, _IN_SPREAD * self.spread)[:, None]
            chances = problem.goal.policy[cells]
            # Adding a large multiple of pq' takes the target's own pair out of the null spaces.
            large = (2 * wanted + np.abs(centred).sum(axis=(1, 2))[:, None])[:, :, None]
            own = chances / np.linalg.norm(chances, axis=(1, 2), keepdims=True)
            left, values, right = np.linalg.svd(centred + large * own)
            lifts[cells] = left * np.where(values < wanted / 2, wanted, 0)[:, None, :] @ right
        return lifts

    def _lifted(self, means: Floats, lift: float) -> Floats:
        """Each node takes its lift in the cheaper direction, of those in which it has the room."""
        sub, by_node = self.sub, self.sub.problem.model.cells.by_node
        lifts, costs = self._lifts(means, lift), []
        lifts[np.abs(lifts) < sub.tie / 100] = 0
        for moved in (means + lifts, means - lifts):
            outside = by_node.max((moved < sub.floor) | (moved > sub.ceiling))
            combine = by_node.max if self.cost.order == np.inf else by_node.sum
            costs.append(np.where(outside, np.inf, combine(self.cost.cell_costs(moved))))
        signs = np.where(costs[0] <= costs[1], 1.0, -1.0)
        signs[np.minimum(*costs) == np.inf] = 0
        return means + by_node.spread(signs) * lifts

    def _tilt(self, means: Floats) -> Floats:
        """By cell, at most about 1: a direction in which singular blocks become regular."""
        by_node, lifts = self.sub.problem.model.cells.by_node, self._lifts(means, LIFTS[0])
        sizes = by_node.spread(by_node.max(np.abs(lifts)))
        noise = _NOISE * self.random.uniform(-1, 1, len(means))
        noise[self.sub.problem.goal.policy == 0] = 0
        return np.where(sizes > 0, lifts / np.where(sizes > 0, sizes, 1) + noise, 0)

    def _towards(self, means: Floats, sub: Subproblem, tilt: Floats, unit: float) -> Floats:
        """Part of the way from these means to the attack that is best under the tilt."""
        if self.search.watch.expired:
            return means
        search = Search(_Tilted(sub, tilt), self.search.watch)
        search.unit = unit
        attack = search.solve(Choice(in_question(search.scope.sub))).attack
        return means if attack is None else means + _PART_WAY * (attack.means - means)

    def _other_optima(self, sub: Subproblem) -> Iterator[Floats]:
        if not self.optimum.value:
            return
        means, price = self.optimum.means, sub.prices[sub.counts > 0].min()
        tilt, unit = self._tilt(means), max(np.abs(means - sub.means).max(), sub.margin)
        for sign in (1, -1):
            means = self._towards(means, sub, sign * _TIE_BREAK * price * tilt, unit)
            yield means
            yield self._lifted(means, LIFTS[0])

    def _forced(self, lift: float) -> Iterator[Floats]:
        """Where a range, a lock or a cap is in a lift's way, a program finds a small move that is allowed."""
        means, known = self.optimum.means, self.search.findings.attack
        for number in range(_FORCED_PROGRAMS):
            means = self._lifted(means, lift)
            yield means
            reach = 2 * np.abs(self._lifts(means, lift)).max()
            if self.search.findings.attack is not known or not reach:
                return
            near = replace(self.sub, means=means, weights=1 / np.maximum(self.sub.counts, 1)).narrowed(reach)
            means = self._towards(means, near, (-1) ** number * _FORCE * self._tilt(means), reach)
        yield self._lifted(means, lift)
