"""What to try where the first rounding of a program's solution fails, or is dear."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from poisonlp.arrays import Bools
from poisonlp.markov.search.local import GOOD_ENOUGH, LocalSearch
from poisonlp.markov.search.relaxed import Relaxed, dive, sparser, with_room
from poisonlp.markov.search.rounding import Rounding
from poisonlp.markov.search.search import Search, Step

# Annealing gains little on a large attack that was rounded step by step, unless that lost this much.
WORTH_ANNEALING = 0.15
# If annealing fails, a count of this many times its program's cost calls for a sparser solution.
_DEAR = 2


@dataclass(frozen=True)
class Rerounding:
    """Each method says whether it led to an attack."""

    search: Search
    large: bool

    def run(self, local: LocalSearch, root: Step | None) -> bool:
        best, unrounded = local.best, local.unrounded
        if best is not None:
            dear = not self._improve(best) and self.search.findings.value > _DEAR * best.bound
            if dear and self.search.problem.attacker.values is None:
                self._try_others(best)
            if unrounded is None or unrounded.bound > (1 - WORTH_ANNEALING) * self.search.findings.value:
                return True
        step = unrounded or root
        return step is not None and bool(self._improve(step) or step.attack or self._try_others(step) or best)

    def _improve(self, step: Step) -> bool:
        by_step = self.search.problem.model.discount is None
        worthwhile = WORTH_ANNEALING if self.large and by_step else GOOD_ENOUGH
        near_enough = step.value * (1 - worthwhile) <= step.bound
        return step.rounding is not None and not near_enough and self._anneal(step.rounding, step.champions)

    def _anneal(self, rounding: Rounding, champions: Bools | None) -> bool:
        problem = self.search.problem
        # Where L and U cover all the others' play, they are far from linear in the means.
        too_bent = problem.goal.distrusts_future and problem.model.cells.players > 1
        if too_bent or self.search.finished:
            return False
        from poisonlp.markov.search.polish import polish

        return polish(self.search, rounding, champions)

    def _try_others(self, step: Step) -> bool:
        search = self.search
        if step.rounding is None:
            return False
        start = Relaxed(replace(search.sub, domain=None), step.rounding.anchor, step.champions)
        if search.problem.attacker.values is None:
            return self._follow(sparser(search, start))
        found = any(self._round(roomier) for roomier in with_room(search, start))
        if self.large and not search.problem.persistent:
            return found
        return self._follow(dive(search, start)) or found

    def _follow(self, solutions: Iterator[Relaxed]) -> bool:
        """Offer each, and anneal the last."""
        found, last = False, None
        for last in solutions:
            found |= last.offer_to(self.search)
        return (last is not None and self._round(last)) or found

    def _round(self, relaxed: Relaxed) -> bool:
        rounded = relaxed.offer_to(self.search)
        return self._anneal(relaxed.rounding(self.search), relaxed.champions) or rounded
