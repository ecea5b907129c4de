"""Which programs to solve for one part: one LP if no clip is in question, else a search over branches.

Default effort is counted in programs and nodes, never in seconds, so that results repeat.
"""

import heapq
import math
from itertools import count, product

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.branches import (
    EDGE,
    INNER,
    OPEN,
    active_at,
    edge_advantage,
    in_question,
    priced_minimum,
    signed_bounds,
)
from poisonlp.markov.closed_form import extreme_attack
from poisonlp.markov.columns import HIGH
from poisonlp.markov.search import Branching, Search, Step

# Programs that one search may solve, beyond the relaxation. A small one's nonzeros times its programs
# stay within SEARCH_WORK.
SMALL, SEARCH_WORK, LONG_SEARCH, SHORT_SEARCH = 50_000, 2_000_000, 150, 2
GOOD_ENOUGH = 0.005
PATIENCE = 12  # flips in a row that gain nothing
EXACT_UP_TO = 100_000  # nonzeros times open bounds
EXACT_NODES, RELAXATION_NODES = 5_000, 400


def optimise(search: Search) -> None:
    if search.watch.expired:
        return
    branches = in_question(search.part, search.objective.at_margin)
    root = search.solve(branches)
    search.prove(root.bound)
    if root.bound == math.inf:
        search.findings.blame = root.bound_prices
    if search.finished:
        return
    if (branches == OPEN).any():
        _BranchSearch(search, root).run()
    elif "highs" not in search.findings.solvers:
        # An interior point can be too rough for a program that is barely feasible.
        search.solver = "highs"
        search.prove(search.solve(branches).bound)


class _BranchSearch:
    """`root` is the solved hull relaxation."""

    def __init__(self, search: Search, root: Step) -> None:
        self.search, self.root, self.part, self.open = search, root, search.part, root.branches
        self.persistent, self.move_prices = search.problem.options.persistent, search.objective.move_prices
        terms = search.skeleton.terms
        self.size = 2 * search.skeleton.reads.nnz + 2 * terms.linear.nnz + 4 * terms.hinged.nnz
        affordable = min(SEARCH_WORK // self.size, LONG_SEARCH) if self.size <= SMALL else SHORT_SEARCH
        self.programs_left = LONG_SEARCH if self.persistent else affordable
        self.tried: set[bytes] = set()
        self.best: Step | None = None

    def run(self) -> None:
        search, root = self.search, self.root
        if root.means is not None:
            self._descend(
                active_at(self.part, self.open, root.means if root.attack is None else root.attack.means)
            )
        if self.best is None:
            self.programs_left = max(self.programs_left, 2)
            self._descend(active_at(self.part, self.open, extreme_attack(self.part)))
        if self._work(self._narrowed()) > EXACT_UP_TO:
            self._flip_steps()
            self._flip_by_price()
        unclipped = np.full_like(self.open, INNER)
        if not search.finished and unclipped.tobytes() not in self.tried and self._may_beat(unclipped):
            search.solve(unclipped)
        if search.finished:
            return
        narrowed = self._narrowed()
        if self.persistent or self._work(narrowed) <= EXACT_UP_TO:
            self._branch(narrowed, Branching(search.gap / 2, None if self.persistent else EXACT_NODES))

    def _work(self, branches: Ints) -> int:
        return self.size * int((branches == OPEN).sum())

    @property
    def _done(self) -> bool:
        content = self.best is not None and not self.persistent and self.search.within(GOOD_ENOUGH)
        return self.programs_left <= 0 or self.search.finished or content

    def _descend(self, choice: Ints) -> None:
        """Solve on these branches, then on those that the solution takes, until they settle."""
        for _ in range(3):
            if self._done or choice.tobytes() in self.tried:
                return
            self.tried.add(choice.tobytes())
            self.programs_left -= 1
            step = self.search.solve(choice)
            if step.attack is None:
                return
            if self.best is None or step.value < self.best.value:
                self.best = step
            self.search.watch.report(f"branch search, best so far {self.search.findings.value:.6g}")
            choice = active_at(self.part, self.open, step.attack.means)

    def _best_choice(self) -> Ints | None:
        attack = self.search.findings.attack
        return None if attack is None or self._done else active_at(self.part, self.open, attack.means)

    def _flip_steps(self) -> None:
        """Raising a whole step to the edge changes no earlier comparison, yet no single flip finds it."""
        pivots = (self.part.columns.pivots & (self.open[HIGH] == OPEN)).reshape(
            len(self.part.columns.policy), -1
        )
        for step, branch in product(np.flatnonzero(pivots.any(axis=1)), (EDGE, INNER)):
            if (choice := self._best_choice()) is None:
                return
            choice[HIGH].reshape(pivots.shape)[step, pivots[step]] = branch
            self._descend(choice)

    def _flip_by_price(self) -> None:
        """Flip the branches that the duals price as worthwhile, one at a time, since they interact."""
        untried, failures = self.open == OPEN, 0
        while (best := self.best) and best.bound_prices is not None and self.move_prices is not None:
            gains = edge_advantage(self.part, self.open, self.move_prices, best.bound_prices)
            gains *= np.where(best.branches == INNER, 1, -1) * untried
            if self._done or failures == PATIENCE or gains.max() <= 1e-7 * abs(best.value):
                return
            choice, bound = best.branches.copy(), gains.argmax()
            choice.flat[bound], untried.flat[bound] = 1 - choice.flat[bound], False
            self._descend(choice)
            failures = failures + 1 if self.best is best else 0

    def _may_beat(self, choice: Ints) -> bool:
        """False if prices already at hand bound the program on these branches above the best attack."""
        for step in (self.root, self.best):
            if step and step.bound_prices is not None and self.move_prices is not None:
                old, new = (
                    priced_minimum(self.part, x, self.move_prices, step.bound_prices)
                    for x in (step.branches, choice)
                )
                if step.bound + (new - old).sum() >= self.search.findings.value:
                    return False
        return True

    def _narrowed(self) -> Ints:
        """Close each bound whose other branch the root's prices show cannot beat the best attack."""
        if self.root.bound_prices is None or self.move_prices is None:
            return self.open
        advantage = edge_advantage(self.part, self.open, self.move_prices, self.root.bound_prices)
        decided = np.abs(advantage) > max(self.search.findings.value - self.root.bound, 0)
        return np.where(decided & (self.open == OPEN), np.where(advantage > 0, EDGE, INNER), self.open)

    def _branch(self, branches: Ints, branching: Branching) -> None:
        """Search the attacks that could beat the best one."""
        search, known = self.search, self.search.findings.value
        if not (branches == OPEN).any():
            bound = search.solve(branches).bound
        elif search.objective.quadratic:
            bound = self._branch_by_relaxations(branches, branching)
        else:
            step = search.solve(branches, branching)
            bound, found = step.bound, search.findings
            if step.means is not None and not search.watch.expired:
                search.solve(active_at(self.part, branches, step.means))
            if bound > found.value + 1e-6 * abs(found.value) + search.objective.rounding:
                # A verified attack contradicts the solver's bound.
                return
        search.prove(min(bound, known))

    def _branch_by_relaxations(self, branches: Ints, branching: Branching) -> float:
        """Best-first branch and bound, for the quadratic programs that HiGHS cannot branch on."""
        search, ticket, settled = self.search, count(), math.inf
        queue = [(search.findings.bound, next(ticket), branches)]
        for _ in count() if branching.nodes is None else range(min(branching.nodes, RELAXATION_NODES)):
            if (
                not queue
                or search.watch.expired
                or queue[0][0] >= search.findings.value * (1 - branching.gap)
            ):
                break
            inherited, _, choice = heapq.heappop(queue)
            step = search.solve(choice)
            bound = max(inherited, step.bound)
            if step.means is None or step.bound_prices is None or not (choice == OPEN).any():
                settled = min(settled, bound)
                continue
            worst = np.where(
                choice == OPEN, step.bound_prices * self._hull_error(choice, step.means), -np.inf
            ).argmax()
            for branch in (INNER, EDGE):
                child = choice.copy()
                child.flat[worst] = branch
                heapq.heappush(queue, (bound, next(ticket), child))
        return min(settled, queue[0][0]) if queue else settled

    def _hull_error(self, branches: Ints, means: Floats) -> Floats:
        """(2, cells): how far each bound lies from its chord."""
        floor, ceiling = self.part.intervals.floor, self.part.intervals.ceiling
        at_floor, at_ceiling, true = (signed_bounds(self.part, branches, x) for x in (floor, ceiling, means))
        along = (means - floor) / np.where(ceiling > floor, ceiling - floor, 1)
        return true - (1 - along) * at_floor - along * at_ceiling
