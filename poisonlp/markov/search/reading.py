"""What a solver's answer says of the cells: its means, its prices and its champions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.lp.program import weighted_rows
from poisonlp.lp.solvers import Solution
from poisonlp.markov.program.compiler import Compiled
from poisonlp.markov.search.findings import Prices

# A price below this share of the gap, relative to the greatest, is an interior point's way of saying 0.
_NEGLIGIBLE_PRICE = 0.1


@dataclass(frozen=True, eq=False)
class Reading:
    """In the subproblem's own units."""

    compiled: Compiled
    solution: Solution

    @property
    def bound(self) -> float:
        return self.solution.bound * self.compiled.scale

    @cached_property
    def value(self) -> float:
        assert self.solution.point is not None
        return self.compiled.program.objective(self.solution.point) * self.compiled.scale

    @cached_property
    def means(self) -> Floats | None:
        return None if self.solution.point is None else self.compiled.means(self.solution.point)

    @property
    def values(self) -> Floats:
        assert self.solution.point is not None
        return self.compiled.values(self.solution.point)

    @cached_property
    def _duals(self) -> Floats | None:
        """Of the skeleton's rows, as the objective's slope in each row's left side."""
        if self.solution.duals is None:
            return None
        program, skeleton = self.compiled.program, self.compiled.skeleton
        prices = program.row_prices(self.solution.duals)[: len(skeleton.limit)]
        return prices * self.compiled.scale / skeleton.unit

    @cached_property
    def bound_prices(self) -> Floats | None:
        """(cells, sides): of the signed rewards."""
        if self._duals is None:
            return None
        return weighted_rows(self.compiled.skeleton.reads, self._duals).reshape(
            len(self.compiled.sub.means), -1
        )

    def prices(self, gap: float) -> Prices | None:
        """Of the comparisons that bind in a solution to this gap."""
        if self._duals is None:
            return None
        comparisons = self.compiled.sub.requirements.comparisons
        prices = self._duals[: len(comparisons)] * comparisons.share
        binding = np.flatnonzero(prices > _NEGLIGIBLE_PRICE * gap * prices.max(initial=0))
        columns = prices, comparisons.player, comparisons.target, comparisons.rival
        return Prices(*(column[binding] for column in columns))  # type: ignore[arg-type]

    def champions(self, fixed: Bools | None) -> Bools | None:
        """These, unless the program left them open. Then at each node, the candidate that it favours most."""
        sub = self.compiled.sub
        choices, goal = sub.requirements.open_choices, sub.problem.goal
        if not choices.size:
            return fixed
        assert self.solution.point is not None
        scores = np.where(goal.allowed.choices, 0.0, -1.0)
        scores[choices] += self.compiled.values_of("champion", self.solution.point)
        return goal.champions_by(scores, sub.payee)
