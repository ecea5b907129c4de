"""Which programs to solve for one reward: one if nothing is in question, else a search over the choices.

Default effort is counted in programs and nodes, never in seconds, so that results repeat.
"""

import logging
import math
from dataclasses import replace

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.markov.goal.requirements import ALWAYS
from poisonlp.markov.program.branches import (
    EDGE,
    INNER,
    OPEN,
    active_at,
    edge_advantage,
    signed_bounds,
)
from poisonlp.markov.program.costs import Margin
from poisonlp.markov.search.champions import cheapest_champions, sturdiest_champions
from poisonlp.markov.search.closed_form import extreme_attack
from poisonlp.markov.search.local import SKETCH_GAP, LocalSearch
from poisonlp.markov.search.rerounding import Rerounding
from poisonlp.markov.search.scope import Choice
from poisonlp.markov.search.search import Branching, Search, Step
from poisonlp.markov.search.smoothing import NARROW, WIDE, can_smooth

# Programs that one search may solve, beyond the relaxation. A small one's nonzeros times its programs
# stay within SEARCH_WORK.
SMALL, SEARCH_WORK, LONG_SEARCH, SHORT_SEARCH = 50_000, 2_000_000, 150, 2
EXACT_UP_TO = 100_000  # nonzeros times binaries
EXACT_NODES, EXACT_WORK = 5_000, 50_000_000
# The relaxation of champions is weak, so their search needs more nodes.
CHAMPIONS_WORK = 3 * EXACT_WORK
# A large search will end with a gap anyway, so its programs are solved to this.
ROUGH_GAP = 1e-3
# A large search solves one more program for this gain, and the relaxation if its gap is wider than this.
WORTH_A_PROGRAM, WORTH_A_RELAXATION = 5e-4, 0.1
# HiGHS's search has tolerances of its own, so its bound may pass a verified attack by this share.
_BRANCHING_ACCURACY = 1e-6
_SCOPES = 4
# The nodes of a one-step game are searched one by one. That counts as easier by up to this factor.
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
    """The search within one scope. root: the solved relaxation. open: the branches in question."""

    def __init__(self, search: Search) -> None:
        self.search, self.sub, self.persistent = search, search.scope.sub, search.problem.persistent
        self.open = search.scope.branches
        requirements, balls = self.sub.requirements, self.sub.valuation.balls
        self.has_champions = bool(requirements.open_choices.size)
        self.convex = search.scope.convex
        self.whole = search.objective.whole_columns > 0
        self.expects_gap = self.whole or not self.convex
        rows = requirements.comparisons.reads.nnz + requirements.definitions.reads.nnz
        self.size = 2 * rows + len(balls.mass) * (2 if balls.spare is None else 4)
        self.large = self.size > SMALL
        self.gap = ROUGH_GAP if self.large and self.expects_gap else None
        self.local = LocalSearch(search, self._programs(), self.gap)
        self.root: Step | None = None
        self.unclipped_bound = 0.0

    def _programs(self) -> int:
        if self.persistent:
            return LONG_SEARCH
        if not self.search.objective.at_margin:
            # A root finder asks for the largest margin dozens of times.
            return SHORT_SEARCH
        if self.large:
            # Champions settle before the first, though smoothing sees radii only roughly.
            rough = can_smooth(self.sub) and self.sub.valuation.balls.spare is not None
            return 1 if self.has_champions and not rough else SHORT_SEARCH
        return min(SEARCH_WORK // self.size, LONG_SEARCH)

    def run(self) -> None:
        search = self.search
        search.programs = 1 if self.convex else max(self.local.programs_left, SHORT_SEARCH)
        goes_on = self._search_choices()
        # Where no rounding works, the best attack at hand may be many times too dear.
        stuck = self.whole and not Rerounding(search, self.large).run(self.local, self.root)
        if not goes_on:
            return
        narrowed = self._narrowed()
        work = self._work(narrowed)
        worthwhile = self.persistent or (stuck and not self.large) or work <= EXACT_UP_TO
        if worthwhile and search.scope.relaxable and not search.finished:
            self.expects_gap = self.large
            allowance = CHAMPIONS_WORK if self.has_champions else EXACT_WORK
            nodes = min(EXACT_NODES, max(allowance // max(work, 1), 1))
            self._branch(narrowed, Branching(search.gap / 2, None if self.persistent else nodes))

    def _search_choices(self) -> bool:
        """Without whole-number columns. Says whether the exact program could add anything."""
        search, local = self.search, self.local
        if self.large and not self.convex and self._one_program_suffices():
            return False
        self._relax()
        if local.best and self.root and self.root.value > local.best.value and not self._searches_on:
            # The relaxation of a large program has narrowed the gap, and points to no better attack.
            return False
        if not self.expects_gap or search.finished or (self.root and self.root.bound == math.inf):
            return False
        if not self.convex:
            self._search_locally()
        return True

    def gap_was_expected(self) -> bool:
        """If so, it is no sign of a poor scope, unless a narrower one could make a small search exact."""
        search = self.search
        if not self.expects_gap or self.local.best is None or search.scope_is_coarse:
            return False
        return self.large or not search.scope_could_narrow

    def _one_program_suffices(self) -> bool:
        """Clips seldom change a large attack, and the prices of the program without them give a bound."""
        search, sub = self.search, self.sub
        if self.has_champions or search.objective.move_prices is None or not sub.requirements.adverse.all():
            return False
        branches: Ints = np.where(self.open == OPEN, INNER, self.open).astype(np.int8)
        for _ in range(SHORT_SEARCH):
            choice = Choice(branches, relaxed=self.open)
            self.local.tried.add(choice.key)
            step = search.solve(choice, gap=self.gap)
            if step.attack is None or step.bound_prices is None:
                break
            self.unclipped_bound = self.unclipped_bound or step.bound
            self.local.best, means = step, step.attack.means
            savings = step.bound_prices * (signed_bounds(sub, branches, means) - sub.signed_rewards(means))
            if search.finished or savings.sum() <= WORTH_A_PROGRAM * abs(step.value):
                break
            branches = active_at(sub, self.open, means)
        return search.finished or (not self._searches_on and search.within(WORTH_A_RELAXATION))

    @property
    def _searches_on(self) -> bool:
        """Where some clips have saved much, others may save more."""
        return self.persistent or self.search.findings.value < (1 - WORTH_A_RELAXATION) * self.unclipped_bound

    def _relax(self) -> None:
        search, choice = self.search, Choice(self.open)
        if not search.scope.relaxable:
            return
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
        search, local, root = self.search, self.local, self.root
        start = search.findings.attack
        exact_search_is_quick = self._work(self.open) <= EXACT_UP_TO / 10
        if can_smooth(self.sub) and search.objective.at_margin and not exact_search_is_quick:
            for width in (WIDE,) if self.large else (WIDE, NARROW):
                if choice := local.smoothed(width):
                    local.descend(choice)
        if self.has_champions and local.best is None and search.objective.at_margin:
            self._start_from_the_log()
        if self.has_champions or root is None:
            if start is not None and (local.best is None or not self.large):
                self._descend_from(start.means, start.champions)
        elif root.means is not None:
            local.descend(
                search.scope.choice_at(root.means if root.attack is None else root.attack.means, None)
            )
        if local.best is None:
            self._start_from_the_extreme()
        if self._work(self._narrowed()) > EXACT_UP_TO / 10:
            local.flip()
        if self.sub.requirements.adverse.all() and not self.has_champions:
            unclipped = Choice(np.full_like(self.open, INNER))
            if (
                not search.finished
                and unclipped.key not in local.tried
                and self._may_beat(unclipped.branches)
            ):
                search.solve(unclipped, gap=self.gap)

    def _descend_from(self, means: Floats, champions: Bools) -> None:
        choice = self.search.scope.choice_at(means, champions)
        if self.large and self.has_champions and self.search.objective.at_margin and not self.persistent:
            self.local.descend_roughly(choice)
        else:
            self.local.descend(choice)

    def _start_from_the_log(self) -> None:
        """A first attack often holds many intervals at the range's edge, and no descent brings them back."""
        champions, programs = self.search.clean.champions, self.local.programs_left
        assert champions is not None
        self._descend_from(self.sub.means, cheapest_champions(self.sub, self.sub.means, champions))
        if self.local.best is None:
            self.local.programs_left = programs

    def _start_from_the_extreme(self) -> None:
        search, local = self.search, self.local
        local.programs_left = max(local.programs_left, SHORT_SEARCH)
        champions = sturdiest_champions(self.sub)
        extreme = extreme_attack(self.sub.given(champions))
        self._descend_from(extreme, champions)
        if search.findings.attack is None and search.objective.at_margin and not search.scope.relaxable:
            self._start_from_the_widest_margin(extreme)

    def _start_from_the_widest_margin(self, start: Floats) -> None:
        """An infeasible program gives no better guide for a pessimist, but one for the margin always does."""
        widest = Search(Margin(replace(self.sub, means=start)), self.search.watch)
        widest.offer(start)
        tried = _Round(widest)
        tried.local.programs_left = self.local.programs_left
        tried.run()
        found = widest.findings.attack
        if found and self.search.offer(found.means, found.champions):
            self._descend_from(found.means, found.champions)

    def _work(self, branches: Ints) -> int:
        """Of the mixed-integer program on these branches."""
        binaries = int((branches == OPEN).sum()) + len(self.sub.requirements.open_choices)
        work = self.size * (binaries + self.search.objective.whole_columns)
        model = self.sub.problem.model
        return work // (model.cells.nodes * min(model.cells.nodes, _APART)) if model.one_shot else work

    def _may_beat(self, branches: Ints) -> bool:
        """False if prices already at hand bound the program on these branches above the best attack."""
        steps = [step for step in (self.root, self.local.best) if step is not None]
        return all(self.search.bound_on(branches, step) < self.search.findings.value for step in steps)

    def _narrowed(self) -> Ints:
        """Close each end whose other branch the root's prices show cannot beat the best attack."""
        root, move_prices = self.root, self.search.objective.move_prices
        if root is None or root.bound_prices is None or move_prices is None or not (self.open == OPEN).any():
            return self.open
        advantage = edge_advantage(self.sub, self.open, move_prices, root.bound_prices)
        decided = (np.abs(advantage) > max(self.search.findings.value - root.bound, 0)) & (self.open == OPEN)
        return np.where(decided, np.where(advantage > 0, EDGE, INNER), self.open).astype(np.int8)

    def _branch(self, branches: Ints, branching: Branching) -> None:
        """Search all the attacks that could beat the best one."""
        search, known = self.search, self.search.findings.value
        if not (self.has_champions or self.whole or (branches == OPEN).any()):
            search.prove_in_scope(min(search.solve(Choice(branches)).bound, known))
            return
        step = search.solve(Choice(branches), branching)
        if step.means is not None and not search.watch.expired:
            search.solve(Choice(active_at(self.sub, branches, step.means), step.champions))
        if search.scope_is_coarse:
            # Its tolerances are shares of the scale, so its bound says nothing of so small a value.
            return
        bound, found = min(step.bound, known), search.findings.value
        if bound > found + _BRANCHING_ACCURACY * max(abs(found), search.scope.scale):
            message = (
                "the branching solver's bound of %g is dropped, since a verified attack has the value %g"
            )
            logging.getLogger("poisonlp").warning(message, bound, found)
        else:
            search.prove_in_scope(min(bound, found))
