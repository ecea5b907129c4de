"""The state of the search on one part: the best verified attack, the best proven bound, and one move."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.lp import solvers
from poisonlp.lp.watch import Watch
from poisonlp.markov.branches import OPEN
from poisonlp.markov.certificate import Tightest
from poisonlp.markov.compiler import compile_part
from poisonlp.markov.objectives import Objective
from poisonlp.markov.options import DEFAULT_GAP
from poisonlp.markov.part import Part
from poisonlp.markov.skeleton import Skeleton, require_memory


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
class Step:
    """One solved program, in the part's own units. bound_prices: (2, cells), of the signed bounds."""

    branches: Ints
    bound: float
    bound_prices: Floats | None
    means: Floats | None = None
    attack: Attack | None = None

    @property
    def value(self) -> float:
        return math.inf if self.attack is None else self.attack.value


@dataclass(frozen=True)
class Branching:
    """Asks for the mixed-integer program, to this relative gap, within this many nodes."""

    gap: float
    nodes: int | None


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
        require_memory(self.part)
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

    def solve(self, branches: Ints, branching: Branching | None = None, part: Part | None = None) -> Step:
        """Solve the program on these branches, and offer the attack that its solution leads to."""
        objective, gap = self.objective, min(self.gap, DEFAULT_GAP)
        while True:
            compiled = compile_part(
                part or self.part, self.skeleton, objective, branches, exact=bool(branching)
            )
            if branching:
                solution = solvers.solve_mixed(compiled.program, self.watch, branching.gap, branching.nodes)
            else:
                solution = solvers.solve(compiled.program, self.solver, self.watch, 0.4 * gap)
            self.findings.solvers += solution.solvers
            bound, prices, bound_prices = solution.bound * objective.scale, None, None
            if solution.duals is not None:
                duals = solution.duals[: len(self.skeleton.groups)].clip(0) * objective.scale / self.part.unit
                prices = duals[: self.part.columns.rivals.size].reshape(self.part.columns.rivals.shape)
                bound_prices = (duals @ self.skeleton.reads).reshape(2, -1)
            if solution.point is None:
                return Step(branches, bound, bound_prices)
            means = compiled.means(solution.point)
            value = compiled.program.objective(solution.point) * objective.scale
            if self.watch.expired or not objective.refine(means, value):
                break
        sound = not (branches == OPEN).any()
        attack = self._finish(means, value + gap / 2 * abs(value) if sound else math.inf, value, prices)
        if attack is None and sound and part is None:
            # The solver's tolerance ate into the margin, so ask for a little more.
            stricter = self.problem.with_margin(self.problem.margin + 30 * self.part.tolerance)
            attack = self.solve(branches, part=replace(self.part, problem=stricter)).attack
        return Step(branches, bound, bound_prices, means, attack)

    def _finish(self, means: Floats, wanted: float, value: float, prices: Floats | None) -> Attack | None:
        """An interior point moves every mean a little. Undo as much of that as the attack can bear."""
        resting, best, tried = self.part.intervals.means, None, None
        for dust in (1e-6, 1e-9, 0.0):
            snapped = np.where(np.abs(means - resting) <= dust * self.part.unit, resting, means)
            if tried is not None and (snapped == tried).all():
                continue
            tried, attack = snapped, self.offer(self.objective.finish(snapped, value), prices)
            if attack is not None and (best is None or attack.value < best.value):
                best = attack
            if (math.inf if best is None else best.value) <= wanted:
                break
        return best
