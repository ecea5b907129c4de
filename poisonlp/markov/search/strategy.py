"""Which programs to solve for one reward: one if nothing is in question, else a search over the choices.

Default effort is counted in programs and nodes, never in seconds, so that results repeat.
"""

import logging
import math
from dataclasses import replace
from itertools import product

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.goal.requirements import ALWAYS, HIGH
from poisonlp.markov.program.branches import (
    EDGE,
    INNER,
    OPEN,
    active_at,
    edge_advantage,
    in_question,
    signed_bounds,
)
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.champions import cheapest_champions, promising_challengers, sturdiest_champions
from poisonlp.markov.search.closed_form import extreme_attack
from poisonlp.markov.search.scope import Choice
from poisonlp.markov.search.search import Branching, Search, Step

# Programs that one search may solve, beyond the relaxation. A small one's nonzeros times its programs
# stay within SEARCH_WORK.
SMALL, SEARCH_WORK, LONG_SEARCH, SHORT_SEARCH = 50_000, 2_000_000, 150, 2
GOOD_ENOUGH = 0.005
PATIENCE = 12  # flips in a row that gain nothing
EXACT_UP_TO = 100_000  # nonzeros times binaries
EXACT_NODES, EXACT_WORK = 5_000, 50_000_000
# The relaxation of champions is weak, so their search needs more nodes.
CHAMPIONS_WORK = 3 * EXACT_WORK
# A large search will end with a gap anyway, so its programs are solved to these.
ROUGH_GAP, SKETCH_GAP = 1e-3, 1e-2
SKETCHES = 6
WORTH_POLISHING = 0.15
# A large search solves one more program for this gain, and the relaxation if its gap is wider than this.
WORTH_A_PROGRAM, WORTH_A_RELAXATION = 5e-4, 0.1
# A gain below this share of the value is a solver's noise.
_NOISE = 1e-7
# HiGHS's search has tolerances of its own, so its bound may pass a verified attack by this share.
_BRANCHING_ACCURACY = 1e-6
_SCOPES = 4
_APART = 50


def optimise(search: Search) -> None:
    for _ in range(_SCOPES):
        if search.finished:
            return
        tried = _Round(search)
        tried.run()
        if search.finished or tried.gap_was_expected() or not search.rescope():
            return


class _Round:
    """The search within one scope. `root` is the solved relaxation, and `best` the cheapest sound program."""

    def __init__(self, search: Search) -> None:
        self.search, self.sub = search, search.scope.sub
        self.open = in_question(self.sub, search.objective.at_margin)
        self.persistent, self.move_prices = search.problem.persistent, search.objective.move_prices
        requirements, balls = self.sub.requirements, self.sub.valuation.balls
        self.has_champions = bool(requirements.open_choices.size)
        # A pessimist's loser takes its worst transition, which no convex program can relax.
        self.relaxable = balls.spare is None or bool(requirements.adverse.all())
        rows = requirements.comparisons.reads.nnz + requirements.definitions.reads.nnz
        self.size = 2 * rows + len(balls.mass) * (2 if balls.spare is None else 4)
        self.large = self.size > SMALL
        self.programs_left = SHORT_SEARCH if self.large else min(SEARCH_WORK // self.size, LONG_SEARCH)
        if not search.objective.at_margin:
            # A root finder asks for the largest margin dozens of times.
            self.programs_left = SHORT_SEARCH
        if self.persistent:
            self.programs_left = LONG_SEARCH
        self.tried: set[bytes] = set()
        self.gap: float | None = None
        self.expects_gap = False
        self.root: Step | None = None
        self.best: Step | None = None

    def run(self) -> None:
        search = self.search
        convex = self.relaxable and not self.has_champions and not (self.open == OPEN).any()
        whole = search.objective.whole_columns > 0
        search.programs = 1 if convex else self.programs_left
        self.expects_gap = whole or not convex
        self.gap = ROUGH_GAP if self.large and self.expects_gap else None
        if self.large and not convex and self._one_program_suffices():
            return
        if self.relaxable:
            self._relax()
        if self.best and self.root and self.root.value > self.best.value and not self.persistent:
            # The relaxation of a large program has narrowed the gap, and points to no better attack.
            return
        if (convex and not whole) or search.finished or (self.root and self.root.bound == math.inf):
            return
        if not convex:
            self._search_locally()
        step = self.best or self.root
        # Where no rounding works, the best attack at hand may be many times too dear.
        stuck = whole and step is not None and not self._polish(step) and not self.large
        narrowed = self._narrowed()
        work = self._work(narrowed)
        if self.relaxable and not search.finished and (self.persistent or stuck or work <= EXACT_UP_TO):
            self.expects_gap = self.large
            allowance = CHAMPIONS_WORK if self.has_champions else EXACT_WORK
            nodes = min(EXACT_NODES, max(allowance // max(work, 1), 1))
            self._branch(narrowed, Branching(search.gap / 2, None if self.persistent else nodes))

    def gap_was_expected(self) -> bool:
        """If so, it is no sign of a poor scope.

        In a narrower one, though, a small search may become exact.
        """
        search = self.search
        if not self.expects_gap or self.best is None or search.scope_is_coarse:
            return False
        return self.large or not search.scope_could_narrow

    def _one_program_suffices(self) -> bool:
        """Clips seldom change a large attack, and the prices of the program without them give a bound."""
        search, sub = self.search, self.sub
        if self.has_champions or self.move_prices is None or not sub.requirements.adverse.all():
            return False
        branches: Ints = np.where(self.open == OPEN, INNER, self.open).astype(np.int8)
        for _ in range(SHORT_SEARCH):
            choice = Choice(branches, relaxed=self.open)
            self.tried.add(choice.key)
            step = search.solve(choice, gap=self.gap)
            if step.attack is None or step.bound_prices is None:
                break
            self.best, means = step, step.attack.means
            savings = step.bound_prices * (signed_bounds(sub, branches, means) - sub.signed_rewards(means))
            if search.finished or savings.sum() <= WORTH_A_PROGRAM * abs(step.value):
                break
            branches = active_at(sub, self.open, means)
        return search.finished or (not self.persistent and search.within(WORTH_A_RELAXATION))

    def _relax(self) -> None:
        search, choice = self.search, Choice(self.open)
        if not self.has_champions:
            self.root = search.solve(choice, gap=self.gap)
        elif (self.sub.requirements.comparisons.choice == ALWAYS).any() or not self.large:
            # Its values are free to rise wherever a champion is open, so its solution is no attack.
            self.root = search.sketch(choice, SKETCH_GAP if self.large else search.gap)
        else:
            return
        search.prove_in_scope(self.root.bound)
        if self.root.bound == math.inf and self.root.bound_prices is not None:
            search.findings.blame = np.abs(self.root.bound_prices).sum(axis=1)

    def _search_locally(self) -> None:
        search, root = self.search, self.root
        if self.has_champions or root is None:
            if attack := search.findings.attack:
                self._descend(self._sketched(self._choice_at(attack.means, attack.champions)))
        elif root.means is not None:
            self._descend(self._choice_at(root.means if root.attack is None else root.attack.means, None))
        if self.best is None:
            self.programs_left = max(self.programs_left, 2)
            champions = sturdiest_champions(self.sub)
            extreme = extreme_attack(self.sub.given(champions))
            self._descend(self._sketched(self._choice_at(extreme, champions)))
        if self._work(self._narrowed()) > EXACT_UP_TO / 10:
            self._flip_steps()
            self._flip_by_price()
            self._flip_champions()
        if self.sub.requirements.adverse.all() and not self.has_champions:
            unclipped = Choice(np.full_like(self.open, INNER))
            if not search.finished and unclipped.key not in self.tried and self._may_beat(unclipped.branches):
                search.solve(unclipped, gap=self.gap)

    def _sketched(self, choice: Choice) -> Choice:
        """Let the champions of a large program settle on rough solutions, which take half the time."""
        if not (self.large and self.has_champions and self.search.objective.at_margin):
            return choice
        last = math.inf
        for _ in range(SKETCHES):
            step = self.search.sketch(choice, SKETCH_GAP)
            if step.means is None or choice.champions is None:
                break
            following = self._choice_at(
                step.means, cheapest_champions(self.sub, step.means, choice.champions)
            )
            settled = following.key == choice.key or step.bound > last * (1 - SKETCH_GAP)
            choice, last = following, step.bound
            if settled:
                break
        self.programs_left = self.programs_left if self.persistent else 1
        return choice

    def _choice_at(self, means: Floats, champions: Bools | None) -> Choice:
        branches = active_at(self.sub, self.open, means)
        return Choice(branches, champions if self.has_champions else None, None if self.relaxable else means)

    def _work(self, branches: Ints) -> int:
        binaries = int((branches == OPEN).sum()) + len(self.sub.requirements.open_choices)
        work = self.size * (binaries + self.search.objective.whole_columns)
        model = self.sub.problem.model
        # The nodes of a one-step game are searched one by one.
        return work // (model.cells.nodes * min(model.cells.nodes, _APART)) if model.one_shot else work

    @property
    def _done(self) -> bool:
        content = self.best is not None and not self.persistent and self.search.within(GOOD_ENOUGH)
        return self.programs_left <= 0 or self.search.finished or content

    def _descend(self, choice: Choice, last: float = math.inf) -> None:
        """Solve on this choice, then on the one that the solution takes, until they settle."""
        while not self._done and choice.key not in self.tried:
            self.tried.add(choice.key)
            self.programs_left -= 1
            step = self.search.solve(choice, gap=self.gap)
            if step.attack is None:
                return
            if self.best is None or step.value < self.best.value - _NOISE * abs(step.value):
                self.best = step
            self.search.watch.report(f"local search, best so far {self.search.findings.value:.6g}")
            if step.value >= last - _NOISE * abs(step.value):
                return
            champions: Bools | None = step.attack.champions
            last = step.value
            if self.has_champions and self.search.objective.at_margin:
                champions = cheapest_champions(self.sub, step.attack.means, step.attack.champions)
            choice = self._choice_at(step.attack.means, champions)

    def _polish(self, step: Step) -> bool:
        """Look for cheaper valid means near the step's. Says whether any there are an attack."""
        search, rounding, found = self.search, step.rounding, step.attack is not None
        # Where L and U cover all the others' play, they are far from linear in the means.
        goal = search.problem.goal
        if rounding is None or (goal.distrusts_future and goal.model.cells.players > 1):
            return found
        well_rounded = self.large and search.problem.model.discount is None
        if step.value * (1 - (WORTH_POLISHING if well_rounded else GOOD_ENOUGH)) <= step.bound:
            return True
        if self._anneal(rounding.sub, rounding.anchor, step.champions, rounding.targets):
            return True
        if (attack := search.findings.attack) is not None:
            self._anneal(self.sub.given(attack.champions), attack.means, attack.champions)
        return found

    def _anneal(
        self, sub: Subproblem, anchor: Floats, champions: Bools | None, start: Floats | None = None
    ) -> bool:
        """Without a start, the anchor is an attack."""
        from poisonlp.markov.search.polish import Polish

        search, polish = self.search, Polish(sub, anchor)
        if search.finished or not polish.cells.size:
            return False
        polish.anneal(anchor if start is None else start, start is None, search.watch)
        return any(search.offer(means, champions) for means in polish.attacks())

    def _flip_steps(self) -> None:
        """Raising a whole step to the edge changes no earlier comparison, yet no single flip finds it."""
        requirements, cells = self.sub.requirements, self.sub.problem.model.cells
        pivots = np.flatnonzero(requirements.rises & requirements.falls & (self.open[:, HIGH] == OPEN))
        steps = cells.step[cells.node[pivots]]
        for step, branch in product(np.unique(steps), (EDGE, INNER)):
            attack = self.search.findings.attack
            if attack is None or self._done:
                return
            choice = self._choice_at(attack.means, attack.champions)
            choice.branches[pivots[steps == step], HIGH] = branch
            self._descend(choice)

    def _flip_by_price(self) -> None:
        """Flip the branches that the duals price as worthwhile, one at a time, since they interact."""
        untried, failures = self.open == OPEN, 0
        while (best := self.best) and best.bound_prices is not None and self.move_prices is not None:
            if self._done or failures == PATIENCE:
                return
            advantage = edge_advantage(self.sub, self.open, self.move_prices, best.bound_prices)
            gains = np.where(untried, np.where(best.choice.branches == INNER, advantage, -advantage), 0)
            if gains.max() <= _NOISE * abs(best.value):
                return
            branches, end = best.choice.branches.copy(), gains.argmax()
            branches.flat[end], untried.flat[end] = INNER + EDGE - branches.flat[end], False
            self._descend(replace(best.choice, branches=branches))
            failures = failures + 1 if self.best is best else 0

    def _flip_champions(self) -> None:
        menus, failures = self.sub.problem.model.cells.menus, 0
        untried = np.ones(menus.start[-1], bool)
        while self.has_champions and (best := self.best) and best.attack and best.bound_prices is not None:
            champions = best.attack.champions
            for choice in promising_challengers(self.sub, best.attack.means, champions, best.bound_prices):
                if self._done or failures == PATIENCE:
                    return
                if untried[choice]:
                    untried[choice] = False
                    flipped = champions & (menus.owner != menus.owner[choice])
                    flipped[choice] = True
                    self._descend(replace(best.choice, champions=flipped), best.value)
                    failures = failures + 1 if self.best is best else 0
                if self.best is not best:
                    break
            else:
                return

    def _may_beat(self, branches: Ints) -> bool:
        """False if prices already at hand bound the program on these branches above the best attack."""
        steps = [step for step in (self.root, self.best) if step is not None]
        return all(self.search.bound_on(branches, step) < self.search.findings.value for step in steps)

    def _narrowed(self) -> Ints:
        """Close each end whose other branch the root's prices show cannot beat the best attack."""
        root = self.root
        if root is None or root.bound_prices is None or self.move_prices is None:
            return self.open
        advantage = edge_advantage(self.sub, self.open, self.move_prices, root.bound_prices)
        decided = np.abs(advantage) > max(self.search.findings.value - root.bound, 0)
        return np.where(
            decided & (self.open == OPEN), np.where(advantage > 0, EDGE, INNER), self.open
        ).astype(np.int8)

    def _branch(self, branches: Ints, branching: Branching) -> None:
        """Search all the attacks that could beat the best one."""
        search, known = self.search, self.search.findings.value
        mixed = self.has_champions or search.objective.whole_columns or (branches == OPEN).any()
        step = search.solve(Choice(branches), branching if mixed else None)
        if mixed and step.means is not None and not search.watch.expired:
            search.solve(Choice(active_at(self.sub, branches, step.means), step.champions))
        bound, found = min(step.bound, known), search.findings.value
        if mixed and search.scope_is_coarse:
            # Its tolerances are shares of the scale, so its bound says nothing of so small a value.
            return
        if mixed and bound > found + _BRANCHING_ACCURACY * max(abs(found), search.scope.scale):
            message = (
                "the branching solver's bound of %g is dropped, since a verified attack has the value %g"
            )
            logging.getLogger("poisonlp").warning(message, bound, found)
        else:
            search.prove_in_scope(min(bound, found) if mixed else bound)
