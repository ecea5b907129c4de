"""The local search over clips and champions: solve on one choice, and move to a choice that looks cheaper."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from poisonlp.markov.goal.requirements import HIGH
from poisonlp.markov.program.branches import EDGE, INNER, OPEN, edge_advantage
from poisonlp.markov.search.champions import cheapest_champions, promising_challengers
from poisonlp.markov.search.findings import Attack
from poisonlp.markov.search.scope import Choice
from poisonlp.markov.search.search import Search, Step
from poisonlp.markov.search.smoothing import NARROW, WIDE, smoothed_champions

GOOD_ENOUGH = 0.005
PATIENCE = 12  # flips in a row that gain nothing
# Champions settle on this many rough solutions at most, which are solved to this gap.
SKETCHES, SKETCH_GAP = 12, 1e-2
# A descent over clips can creep, so it ends if it would need more steps than this to reach the best attack.
_CATCHING_UP = 3
# A gain below this share of the value is a solver's noise.
_NOISE = 1e-7


class LocalSearch:
    """open: the branches in question. gap: that of its programs. best: the one with the cheapest attack.

    unrounded: the cheapest of those whose solution could not be rounded to an attack.
    """

    def __init__(self, search: Search, programs: int, gap: float | None) -> None:
        self.search, self.scope = search, search.scope
        self.sub, self.open = self.scope.sub, self.scope.branches
        self.programs_left, self.gap = programs, gap
        self.has_champions = bool(self.sub.requirements.open_choices.size)
        self.tried: set[bytes] = set()
        self.best: Step | None = None
        self.unrounded: Step | None = None

    @property
    def done(self) -> bool:
        search = self.search
        content = self.best is not None and not search.problem.persistent and search.within(GOOD_ENOUGH)
        return self.programs_left <= 0 or search.finished or content

    def descend(self, choice: Choice, last: float = math.inf) -> None:
        """Solve on this choice, then on the one that the solution takes, until they settle."""
        while not self.done and choice.key not in self.tried:
            self.programs_left -= 1
            attack = self._try(choice, self.gap)
            if attack is None or self.done or attack.value >= last - _NOISE * abs(attack.value):
                return
            behind = attack.value - self.search.findings.value
            if not self.has_champions and behind > _CATCHING_UP * (last - attack.value):
                return
            choice, last = self._following(attack), attack.value

    def descend_roughly(self, choice: Choice) -> None:
        """The same on rough solutions, which take half the time. In all they count as one program."""
        last = math.inf
        for _ in range(SKETCHES):
            if self.done or choice.key in self.tried:
                break
            attack = self._try(choice, SKETCH_GAP)
            if attack is None or attack.value > last * (1 - SKETCH_GAP):
                break
            choice, last = self._following(attack), attack.value
        self.programs_left -= 1

    def _try(self, choice: Choice, gap: float | None) -> Attack | None:
        self.tried.add(choice.key)
        step = self.search.solve(choice, gap=gap)
        if step.attack is not None:
            if self.best is None or step.value < self.best.value - _NOISE * abs(step.value):
                self.best = step
            self.search.watch.report(f"local search, best so far {self.search.findings.value:.6g}")
        elif step.rounding and (self.unrounded is None or step.bound < self.unrounded.bound):
            self.unrounded = step
        return step.attack

    def _following(self, attack: Attack) -> Choice:
        champions = attack.champions
        if self.has_champions and self.search.objective.at_margin:
            champions = cheapest_champions(self.sub, attack.means, champions)
        return self.scope.choice_at(attack.means, champions)

    def smoothed(self, width: float = WIDE) -> Choice | None:
        """One player's champions by smoothing: from the logged values, and again from a rough solution's."""
        search, sub, champions = self.search, self.sub, self.search.clean.champions
        assert champions is not None
        if search.finished:
            return None
        champions = smoothed_champions(sub, sub.means, champions, width)
        means = search.sketch(self.scope.choice_at(sub.means, champions), SKETCH_GAP).means
        if means is None:
            return None
        return self.scope.choice_at(means, smoothed_champions(sub, means, champions, NARROW))

    def flip(self) -> None:
        self._flip_steps()
        self._flip_branches()
        self._flip_champions()

    def _flip_steps(self) -> None:
        """Raising a whole step to the edge changes no earlier comparison, yet no single flip finds it."""
        requirements, cells = self.sub.requirements, self.sub.problem.model.cells
        pivots = np.flatnonzero(requirements.rises & requirements.falls & (self.open[:, HIGH] == OPEN))
        steps = cells.step[cells.node[pivots]]
        for step, branch in product(np.unique(steps), (EDGE, INNER)):
            attack = self.search.findings.attack
            if attack is None or self.done:
                return
            choice = self.scope.choice_at(attack.means, attack.champions)
            choice.branches[pivots[steps == step], HIGH] = branch
            self.descend(choice)

    def _flip_branches(self) -> None:
        """Flip those that the duals price as worthwhile, one at a time, since they interact."""
        untried, failures, move_prices = self.open == OPEN, 0, self.search.objective.move_prices
        while (best := self.best) and best.bound_prices is not None and move_prices is not None:
            if self.done or failures == PATIENCE:
                return
            if not failures:
                advantage = edge_advantage(self.sub, self.open, move_prices, best.bound_prices)
            gains = np.where(untried, np.where(best.choice.branches == INNER, advantage, -advantage), 0)
            if gains.max() <= _NOISE * abs(best.value):
                return
            branches, end = best.choice.branches.copy(), gains.argmax()
            branches.flat[end] = EDGE if branches.flat[end] == INNER else INNER
            untried.flat[end] = False
            self.descend(replace(best.choice, branches=branches))
            failures = failures + 1 if self.best is best else 0

    def _flip_champions(self) -> None:
        """Try the challengers in turn, and rank them again after each success."""
        owner = self.sub.problem.model.cells.menus.owner
        untried = np.ones(len(owner), bool)
        while self.has_champions and not self.done:
            best = self.best
            if best is None or best.attack is None or best.bound_prices is None:
                return
            champions = best.attack.champions
            challengers = promising_challengers(self.sub, best.attack.means, champions, best.bound_prices)
            for challenger in challengers[untried[challengers]][:PATIENCE]:
                untried[challenger] = False
                flipped = champions & (owner != owner[challenger])
                flipped[challenger] = True
                self.descend(replace(best.choice, champions=flipped), best.value)
                if self.best is not best:
                    break
            if self.best is best:
                return
