"""The best attack on one part, with a proven bound: one LP if no clip is in question, else a search."""

import heapq
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.lp import solvers
from poisonlp.lp.watch import Watch
from poisonlp.markov.branches import (
    EDGE,
    INNER,
    OPEN,
    active_at,
    in_question,
    lagrangian_costs,
    signed_bounds,
)
from poisonlp.markov.certificate import Tightest
from poisonlp.markov.closed_form import extreme_attack
from poisonlp.markov.compiler import compile_part
from poisonlp.markov.objectives import Objective
from poisonlp.markov.part import Part
from poisonlp.markov.skeleton import Skeleton

# Default effort is counted in programs and nodes, never in seconds, so that results repeat.
EXACT_UP_TO = 3_000_000  # nonzeros times open bounds
NODE_WORK = 20_000_000  # nonzeros times nodes
GOOD_ENOUGH = 0.005
DESCENT_STEPS = 2
PERSISTENT_STEPS = 12


@dataclass(frozen=True, eq=False)
class Attack:
    """Verified means (cells,). prices: (K, r), the slope of the value in each pair's gap, if known."""

    means: Floats
    value: float
    tightest: Tightest
    prices: Floats | None = None


@dataclass(eq=False)
class Findings:
    """What is known so far. An infinite bound means infeasible.

    blame: (2, cells), the weight of each signed bound in a proof of infeasibility.
    """

    bound: float
    attack: Attack | None = None
    blame: Floats | None = None
    solvers: list[str] = field(default_factory=list)

    @property
    def value(self) -> float:
        return math.inf if self.attack is None else self.attack.value


@dataclass(frozen=True, eq=False)
class _Step:
    """One solved program, in the part's own units. bound_prices: (2, cells)."""

    bound: float
    means: Floats | None
    bound_prices: Floats | None
    attack: Attack | None = None


class Search:
    def __init__(self, objective: Objective, watch: Watch, solver: str) -> None:
        self.objective, self.watch, self.solver = objective, watch, solver
        self.problem = objective.part.problem
        self.gap = self.problem.options.relative_gap
        self.findings = Findings(objective.least)

    @cached_property
    def part(self) -> Part:
        """The part, cut down to the attacks that could beat the best one known when the search starts."""
        return self.objective.part.narrowed(2 * self.objective.reach(self.findings.value))

    @cached_property
    def skeleton(self) -> Skeleton:
        return Skeleton.of(self.part, self.objective.with_level)

    def within(self, gap: float) -> bool:
        value, bound = self.findings.value, self.findings.bound
        if bound == math.inf or value == math.inf:
            return bound == math.inf
        return value - bound <= gap * abs(value) or value - bound <= self.objective.rounding

    @property
    def closed(self) -> bool:
        return self.within(self.gap)

    @property
    def finished(self) -> bool:
        return self.closed or self.watch.expired

    def offer(self, means: Floats, prices: Floats | None = None) -> Attack | None:
        """Put the means before the certificate, and keep them if they pass and are the best so far."""
        certificate, part = self.problem.certificate, self.objective.part
        tightest = certificate.tightest(part.payee, means)
        if self.objective.at_margin and tightest.gap < self.problem.margin - 2 * part.tolerance:
            return None
        attack, best = Attack(means, self.objective.value(means), tightest, prices), self.findings.attack
        if best is None or attack.value < best.value:
            self.findings.attack = attack
        elif best.prices is None and attack.value <= best.value + self.gap * abs(best.value):
            self.findings.attack = replace(best, prices=prices)
        return attack

    def prove(self, bound: float) -> None:
        self.findings.bound = max(self.findings.bound, bound)

    def run(self) -> None:
        if self.watch.expired:
            return
        branches = in_question(self.part, at_margin=self.objective.at_margin)
        root = self._solve(branches)
        self.prove(root.bound)
        if root.bound == math.inf:
            self.findings.blame = root.bound_prices
        if self.finished:
            return
        if not (branches == OPEN).any():
            if "highs" not in self.findings.solvers:
                # An interior point can be too rough for a program that is barely feasible.
                self.solver = "highs"
                self.prove(self._solve(branches).bound)
            return
        if root.means is not None:
            self._descend(branches, root.means if root.attack is None else root.attack.means)
        if not self.finished and self.findings.attack is None:
            self._descend(branches, extreme_attack(self.part))
        if not self.finished and self._may_branch(narrowed := self._narrow(branches, root)):
            self._branch(narrowed)
        if not self.finished:
            self._solve(np.full_like(branches, INNER))

    def price(self, means: Floats) -> Floats | None:
        """The shadow prices of the LP on the branches that these means take."""
        self.gap = max(self.gap, 1e-6)
        step = self._solve(active_at(self.part, in_question(self.part), means))
        return None if step.attack is None else step.attack.prices

    def _solve(self, branches: Ints, nodes: int | None = 0, part: Part | None = None) -> _Step:
        """Solve one program and offer its solution. With `nodes` other than 0 it is the exact MILP."""
        objective, is_lp = self.objective, nodes == 0
        while True:
            compiled = compile_part(part or self.part, self.skeleton, objective, branches, exact=not is_lp)
            if is_lp:
                solution = solvers.solve(compiled.program, self.solver, self.watch, min(self.gap, 1e-6) / 4)
            else:
                solution = solvers.solve_mixed(compiled.program, self.watch, self.gap / 2, nodes)
            self.findings.solvers += solution.solvers
            bound, prices, bound_prices = solution.bound * objective.scale, None, None
            if solution.duals is not None:
                duals = solution.duals[: len(self.skeleton.groups)].clip(0) * objective.scale / self.part.unit
                prices = duals[: self.part.columns.rivals.size].reshape(self.part.columns.rivals.shape)
                bound_prices = (self.skeleton.reads.T @ duals).reshape(2, -1)
            if solution.point is None:
                return _Step(bound, None, bound_prices)
            means = compiled.means(solution.point)
            value = compiled.program.objective(solution.point) * objective.scale
            if self.watch.expired or not objective.refine(means, value):
                break
        sound = not (branches == OPEN).any()
        attack = self._finish(means, value, prices, patient=sound)
        if attack is None and sound and part is None:
            # The solver's tolerance ate into the margin, so ask for a little more.
            stricter = self.problem.with_margin(self.problem.margin + 30 * self.part.tolerance)
            attack = self._solve(branches, part=replace(self.part, problem=stricter)).attack
        return _Step(bound, means, bound_prices, attack)

    def _finish(self, means: Floats, value: float, prices: Floats | None, patient: bool) -> Attack | None:
        """An interior point moves every mean a little. Undo as much of that as the attack can bear."""
        resting, best, tried = self.part.intervals.means, None, None
        for dust in (1e-6, 1e-9, 0.0) if patient else (1e-9,):
            snapped = np.where(np.abs(means - resting) <= dust * self.part.unit, resting, means)
            if tried is not None and (snapped == tried).all():
                continue
            tried, attack = snapped, self.offer(self.objective.finish(snapped, value), prices)
            if attack is not None and (best is None or attack.value < best.value):
                best = attack
            if best is not None and best.value <= value + min(self.gap, 1e-6) / 2 * abs(value):
                break
        return best

    def _descend(self, branches: Ints, means: Floats) -> None:
        """Solve on the branches that the means take; then re-choose them, or flip those that prices favour."""
        part, seen = self.part, set()
        choice, best, share = active_at(part, branches, means), None, 1.0
        for _ in range(PERSISTENT_STEPS if self.problem.options.persistent or self._small else DESCENT_STEPS):
            seen.add(choice.tobytes())
            step = self._solve(choice)
            self.watch.report(f"branch search, best cost so far {self.findings.value:.6g}")
            if step.attack is not None and (best is None or step.attack.value < best[0].value):
                best = step.attack, step.bound_prices, choice
            else:
                share /= 4
            if (
                best is None
                or self.finished
                or (self.within(GOOD_ENOUGH) and not self.problem.options.persistent)
            ):
                return
            choice = self._flipped(branches, *best, share)
            if choice.tobytes() in seen:
                return

    def _flipped(
        self, branches: Ints, attack: Attack, bound_prices: Floats | None, solved: Ints, share: float
    ) -> Ints:
        choice, move_prices = active_at(self.part, branches, attack.means), self.objective.move_prices
        if bound_prices is None or move_prices is None or (share == 1 and (choice != solved).any()):
            return choice
        costs = lagrangian_costs(self.part, branches, move_prices, bound_prices)
        gains = np.where(choice == INNER, 1, -1) * (costs[INNER] - costs[EDGE]) * (branches == OPEN)
        worthwhile = np.sort(gains[gains > 1e-7 * abs(attack.value)])[::-1]
        if not worthwhile.size:
            return choice
        return np.where(gains >= worthwhile[int((len(worthwhile) - 1) * share)], 1 - choice, choice)

    def _narrow(self, branches: Ints, root: _Step) -> Ints:
        """Close each bound whose other branch the root's prices show cannot beat the best attack."""
        move_prices = self.objective.move_prices
        if root.bound_prices is None or move_prices is None:
            return branches
        costs = lagrangian_costs(self.part, branches, move_prices, root.bound_prices)
        hopeless = np.abs(costs[INNER] - costs[EDGE]) > self.findings.value - root.bound
        return np.where((branches == OPEN) & hopeless, costs.argmin(axis=0), branches)

    @cached_property
    def _size(self) -> int:
        terms = self.skeleton.terms
        return 2 * self.skeleton.reads.nnz + 2 * terms.linear.nnz + 4 * terms.hinged.nnz

    @property
    def _small(self) -> bool:
        return self._size <= 50_000

    def _may_branch(self, branches: Ints) -> bool:
        return self.problem.options.persistent or self._size * (branches == OPEN).sum() <= EXACT_UP_TO

    def _branch(self, branches: Ints) -> None:
        """Exact search among the attacks that could beat the best one."""
        nodes = None if self.problem.options.persistent else max(NODE_WORK // self._size, 1)
        ceiling = self.findings.value
        if not (branches == OPEN).any():
            bound = self._solve(branches).bound
        elif self.problem.options.cost == "l2" and self.objective.at_margin:
            bound = self._branch_by_relaxations(branches, nodes and min(nodes // 20, 300))
        else:
            step = self._solve(branches, nodes)
            bound = step.bound
            if step.means is not None and not self.watch.expired:
                self._solve(active_at(self.part, branches, step.means))
            if (
                bound > self.findings.value + 1e-6 * abs(self.findings.value)
                and self.findings.value < ceiling
            ):
                # A verified attack contradicts the solver's bound.
                return
        self.prove(min(bound, ceiling))

    def _branch_by_relaxations(self, branches: Ints, nodes: int | None) -> float:
        """Best-first branch and bound, for the quadratic programs that HiGHS cannot branch on."""
        ticket, settled = count(), math.inf
        queue = [(self.findings.bound, next(ticket), branches)]
        for _ in count() if nodes is None else range(nodes):
            if not queue or self.watch.expired or queue[0][0] >= self.findings.value * (1 - self.gap / 2):
                break
            inherited, _, choice = heapq.heappop(queue)
            step = self._solve(choice)
            bound = max(inherited, step.bound)
            if step.means is None or step.bound_prices is None or not (choice == OPEN).any():
                settled = min(settled, bound)
                continue
            intervals = self.part.intervals
            ends = (signed_bounds(self.part, choice, means) for means in (intervals.floor, intervals.ceiling))
            along = (step.means - intervals.floor) / np.maximum(intervals.ceiling - intervals.floor, 1e-300)
            chord = (1 - along) * next(ends) + along * next(ends)
            errors = step.bound_prices * (signed_bounds(self.part, choice, step.means) - chord)
            worst = np.where(choice == OPEN, errors, -np.inf).argmax()
            for branch in (INNER, EDGE):
                child = choice.copy()
                child.flat[worst] = branch
                heapq.heappush(queue, (bound, next(ticket), child))
        return min(settled, queue[0][0]) if queue else settled
