"""The state of the search on one reward, and its one move: solve a program, and judge what comes out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.lp import branching, solvers
from poisonlp.lp.solvers import Solution
from poisonlp.lp.watch import Watch
from poisonlp.markov.program.branches import OPEN, active_at, in_question, priced_minimum
from poisonlp.markov.program.compiler import Compiled, compile_subproblem
from poisonlp.markov.program.costs import L1, Cost, Objective
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.tolerances import FAR
from poisonlp.markov.search.closed_form import backward_pass
from poisonlp.markov.search.findings import Attack, Findings, Prices
from poisonlp.markov.search.reading import Reading
from poisonlp.markov.search.rounding import Rounding, with_rivals_settled
from poisonlp.markov.search.scope import Choice, Scope
from poisonlp.markov.verify.judge import Assessment

# A solver is asked for this share of the gap, which leaves the rest for turning its point into an attack.
_SOLVERS_SHARE = 0.4
# Margins this close, in units, are equal.
_MARGIN_ROUNDING = 1e-9
# An attack this many times cheaper than the scope expected calls for a new scope.
_FAR_CHEAPER = 100


@dataclass(frozen=True, eq=False)
class Step:
    """One solved program, in the subproblem's own units.

    bound_prices: (cells, sides), of the signed rewards. champions: those that its solution takes.
    """

    choice: Choice
    bound: float
    bound_prices: Floats | None = None
    means: Floats | None = None
    attack: Attack | None = None
    champions: Bools | None = None
    rounding: Rounding | None = None

    @property
    def value(self) -> float:
        return math.inf if self.attack is None else self.attack.value


@dataclass(frozen=True)
class Branching:
    """Asks for the mixed-integer program, to this relative gap, within this many nodes."""

    gap: float
    nodes: int | None


class Search:
    """programs: how many this search expects to solve, where loading kernels must repay itself."""

    def __init__(self, objective: Objective, watch: Watch, mends: bool = True) -> None:
        self.objective, self.watch, self.mends = objective, watch, mends
        self.sub, self.problem = objective.sub, objective.sub.problem
        self.gap, self.programs = self.problem.relative_gap, 1
        self.findings, self.any_will_do = Findings(objective.least), False

    @cached_property
    def clean(self) -> Assessment:
        """Of the means as they stand."""
        sub = self.sub
        if self.problem.model.discount is not None and not sub.requirements.open_choices.size:
            # A program needs these values anyway, and they give the judge a start.
            sub.valuation.evaluate(sub.signed_rewards(sub.means))
        return self.problem.judge.assess(sub.payee, sub.logged(sub.means), start=sub.valuation.warm_start)

    @cached_property
    def scope(self) -> Scope:
        return Scope.of(self.objective, self.findings.value, self.unit)

    @cached_property
    def unit(self) -> float:
        """The size of a typical move: half of what the means now fall short by."""
        if not self.objective.at_margin:
            widest = float((self.sub.ceiling - self.sub.floor).max())
            return max(min(widest / 2, abs(self.findings.value) + np.ptp(self.sub.means)), self.sub.margin)
        return max(self.sub.margin - self.clean.gap, self.clean.imbalance, 4 * self.sub.tie) / 2

    @property
    def scope_is_coarse(self) -> bool:
        return self.objective.at_margin and self.findings.value < self.scope.scale / _FAR_CHEAPER

    @property
    def scope_could_narrow(self) -> bool:
        """Whether the best attack rules out some move that the scope allows."""
        sub, reach = self.scope.sub, self.objective.reach(self.findings.value)
        return bool((np.maximum(sub.ceiling - sub.means, sub.means - sub.floor) > 2 * reach).any())

    def rescope(self) -> bool:
        """Change the scope, if the one in use may be why the search has not closed."""
        old = self.scope
        if self.findings.value < old.known / _FAR_CHEAPER and self.objective.at_margin:
            self.scope = Scope.of(self.objective, self.findings.value, old.unit)
        elif old.beyond <= self.findings.bound:
            widest = float((self.sub.ceiling - self.sub.floor).max())
            self.scope = Scope.of(self.objective, self.findings.value, 2 * widest / FAR)
        return self.scope is not old

    def release(self) -> None:
        """Free the programs' memory for the next reward's search."""
        vars(self).pop("scope", None)

    def within(self, gap: float) -> bool:
        value, bound = self.findings.value, self.findings.bound
        if value == math.inf:
            return bound == math.inf
        rounding = 0 if self.objective.at_margin else _MARGIN_ROUNDING * self.unit
        return value - bound <= max(gap * abs(value), rounding)

    @property
    def closed(self) -> bool:
        return self.within(self.gap) or (self.any_will_do and self.findings.attack is not None)

    @property
    def finished(self) -> bool:
        return self.closed or self.watch.expired

    def offer(
        self, means: Floats, champions: Bools | None = None, prices: Prices | None = None
    ) -> Attack | None:
        """Put the means before the judge, and keep them if they pass and are the best so far."""
        means = means if means is self.sub.means else self.sub.valid(means)
        logged = self.sub.logged(means)
        assessment = (
            self.clean
            if means is self.sub.means
            else self.problem.judge.assess(self.sub.payee, logged, champions, self.sub.valuation.warm_start)
        )
        if assessment.fault or (self.objective.at_margin and not assessment.holds):
            return None
        attack = Attack(means, logged, self.objective.value(means, assessment.gap), assessment, prices)
        best = self.findings.attack
        if best is None or attack.value < best.value:
            self.findings.attack = attack
        elif best.prices is None and attack.value <= best.value + self.gap * abs(best.value):
            self.findings.attack = replace(best, prices=prices)
        return attack

    def prove(self, bound: float) -> None:
        self.findings.bound = max(self.findings.bound, self.objective.tightened(bound))

    def prove_in_scope(self, bound: float) -> None:
        """The bound holds for the attacks within the scope."""
        self.prove(min(bound, self.scope.beyond))

    def solve(self, choice: Choice, branch: Branching | None = None, gap: float | None = None) -> Step:
        """Solve the program on this choice, and offer the attack that its solution leads to."""
        gap = max(gap or 0, self.gap)
        while True:
            if branch:
                step = self._branch(self._compile(choice, exact=True), choice, branch, gap)
            else:
                step = self._solve(self._compile(choice), choice, gap)
            if step is not None:
                return step

    def solve_near(self, attack: Attack) -> None:
        """Solve the one program that keeps this attack's choices."""
        self.solve(self.scope.choice_at(attack.means, attack.champions))

    def sketch(self, choice: Choice, gap: float) -> Step:
        """Solve the program roughly, and make no attack of it."""
        compiled, solution = self._compile(choice), Solution()
        for solution in self._solutions(compiled, gap):
            if solution.settled:
                break
        self.findings.solvers += solution.solvers
        reading = Reading(compiled, solution)
        return Step(choice, reading.bound, reading.bound_prices, reading.means)

    def _compile(self, choice: Choice, exact: bool = False) -> Compiled:
        sub, skeleton = self.scope.prepare(choice)
        return compile_subproblem(sub, skeleton, self.objective, self.scope.scale, choice.branches, exact)

    def _solutions(self, compiled: Compiled, gap: float) -> Iterator[Solution]:
        options = self.problem.options
        programs = self.programs if options["one_off"] else math.inf
        order = solvers.solver_order(compiled.program, options["solver"], programs)
        return solvers.solutions(compiled.program, order, self.watch, _SOLVERS_SHARE * gap)

    def _branch(self, compiled: Compiled, choice: Choice, branch: Branching, gap: float) -> Step | None:
        """None if the program must be solved again."""
        cutoff = self.findings.value / compiled.scale
        solution = branching.solve(compiled.program, self.watch, branch.gap, branch.nodes, cutoff)
        self.findings.solvers += solution.solvers
        reading, domain = Reading(compiled, solution), self.sub.domain
        step = Step(choice, reading.bound, means=reading.means)
        if reading.means is None:
            return step
        if self._refined(reading):
            return None
        champions = reading.champions(choice.champions)
        if domain is not None and isinstance(self.objective, Cost):
            attack = self.offer(domain.attained(reading.means), champions)
        else:
            attack = self._finish(reading, champions, math.inf, gap)
        return replace(step, attack=attack, champions=champions)

    def _solve(self, compiled: Compiled, choice: Choice, gap: float) -> Step | None:
        """Ask for better solutions until one gives an attack within the gap.

        None if it must be solved again.
        """
        step, solution = Step(choice, -math.inf), Solution()
        sound = not (choice.branches == OPEN).any() and not compiled.sub.requirements.open_choices.size
        # Only a sound program on continuous means has a solution that is itself an attack.
        attainable = sound and self.sub.domain is None
        for solution in self._solutions(compiled, gap):
            reading = Reading(compiled, solution)
            step = replace(step, bound=reading.bound, bound_prices=reading.bound_prices)
            if reading.means is None:
                continue
            if self._refined(reading):
                self.findings.solvers += solution.solvers
                return None
            step, size = replace(step, means=reading.means), abs(reading.value)
            if self._proves_itself(step, self.gap * size / 2):
                # No clip matters, so the search can close.
                gap = self.gap
                if reading.value - step.bound > _SOLVERS_SHARE * gap * size and not self.watch.expired:
                    continue
            wanted = step.bound + gap * size if attainable else math.inf
            step = self._with_attack(step, reading, sound, wanted, gap)
            hopeless = sound and step.bound >= self.findings.value > -math.inf
            if hopeless or (step.value <= wanted if attainable else solution.settled):
                break
        self.findings.solvers += solution.solvers
        return step

    def _refined(self, reading: Reading) -> bool:
        """Whether the program understated the objective at its solution. If so, the next will not."""
        assert reading.means is not None
        return not self.watch.expired and self.objective.refine(reading.means, reading.value)

    def _proves_itself(self, step: Step, slack: float) -> bool:
        """Prove the bound that its prices give for the true branches.

        Says if that is within slack of its own.
        """
        if step.choice.relaxed is None or step.bound_prices is None:
            return False
        proven = self.bound_on(step.choice.relaxed, step)
        self.prove_in_scope(proven)
        return step.bound - proven <= slack

    def _with_attack(self, step: Step, reading: Reading, sound: bool, wanted: float, gap: float) -> Step:
        """The step with the attack that this solution leads to, unless it has a cheaper one."""
        means, domain, rounding = reading.means, self.sub.domain, None
        assert means is not None
        champions = reading.champions(step.choice.champions)
        if self.problem.model.discount is not None and reading.solution.settled:
            self.sub.valuation.expect(reading.values)
        any_means = domain is None or domain.values is None
        if domain is None or not isinstance(self.objective, Cost):
            attack = self._finish(reading, champions, wanted, gap)
        else:
            sub, prices = reading.compiled.sub.given(champions), reading.prices(gap)
            rounding = Rounding.of(sub, means, reading.bound_prices, prices)
            attack = self.offer(with_rivals_settled(sub, rounding.targets), champions, prices)
            if attack is None and any_means and sub.problem.model.discount is None:
                attack = self.offer(with_rivals_settled(sub, means), champions, prices)
        nearly = sound and any_means and reading.solution.settled and reading.solution.feasible
        if attack is None and nearly and self.mends:
            attack = self._mend(means, champions)
        return replace(step, attack=_cheaper(step.attack, attack), champions=champions, rounding=rounding)

    def bound_on(self, branches: Ints, step: Step) -> float:
        """What the step's prices prove of the program on other branches. Any prices give a bound."""
        move_prices = self.objective.move_prices
        if move_prices is None or step.bound_prices is None:
            return -math.inf
        old, new = (
            priced_minimum(self.scope.sub, each, move_prices, step.bound_prices)
            for each in (step.choice.branches, branches)
        )
        return step.bound + float((new - old).sum())

    def _finish(self, reading: Reading, champions: Bools | None, wanted: float, gap: float) -> Attack | None:
        """Turn a solver's approximate means into an attack that is sparse, and feasible to rounding."""
        means = reading.means
        assert means is not None
        if not isinstance(self.objective, Cost):
            return self.offer(means, champions)
        sub, prices = reading.compiled.sub.given(champions), reading.prices(gap)
        best, tried = None, None
        # An interior point moves every mean a little, by about the gap. That is undone if it can be.
        for negligible in (gap, gap / 1000, 0.0):
            snapped = np.where(np.abs(means - sub.means) <= negligible * self.scope.unit, sub.means, means)
            if tried is not None and (snapped == tried).all():
                continue
            tried = snapped
            settled = settle(self.objective, sub, snapped, reading.value)
            best = _cheaper(best, self.offer(settled, champions, prices))
            if (math.inf if best is None else best.value) <= wanted:
                break
        return best

    def adopt(self, means: Floats, tolerance: float) -> None:
        """Offer another solver's means, mended if they fall short by no more than this."""
        domain = self.sub.domain
        if not self.offer(means if domain is None else domain.attained(means)) and domain is None:
            self._mend(means, None, tolerance)

    def _mend(self, means: Floats, champions: Bools | None, tolerance: float = math.inf) -> Attack | None:
        """The means fall just short. Solving again from them, in units of that shortfall, restores digits."""
        again = Search(L1(replace(self.sub, means=means, domain=None)), self.watch, mends=False)
        if not again.offer(again.sub.means) and again.unit < tolerance:
            branches = active_at(again.scope.sub, in_question(again.scope.sub), means)
            again.solve(Choice(branches, again.clean.champions if champions is None else champions), gap=0.1)
        found = again.findings.attack
        return found and self.offer(found.means, found.champions)


def _cheaper(known: Attack | None, found: Attack | None) -> Attack | None:
    return found if known is None or (found is not None and found.value < known.value) else known


def settle(cost: Cost, sub: Subproblem, means: Floats, value: float) -> Floats:
    """Keep what matters of these means, and let the closed forms fill in the rest."""
    if not sub.requirements.pairwise:
        return means
    latitude = cost.latitude(means, value)
    if latitude is None:
        return with_rivals_settled(sub, means)
    return backward_pass(sub if latitude is cost.sub else sub.within(latitude.floor, latitude.ceiling), means)
