"""Mehrotra's primal-dual interior-point method, with Gondzio's correctors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.blas import single_threaded_blas
from poisonlp.jit import kernel
from poisonlp.lp.program import Claim
from poisonlp.lp.robust import RobustProgram
from poisonlp.lp.structured import elimination, pairs
from poisonlp.lp.structured.elimination import Residuals
from poisonlp.lp.structured.pairs import Iterate
from poisonlp.lp.structured.systems import Plan
from poisonlp.lp.tolerances import ABSOLUTE_GAP, REQUESTED_FEASIBILITY, feasibility_for
from poisonlp.lp.watch import Watch

MAX_ITERATIONS = 200
# Iterations in a row without progress, after which the method gives up.
PATIENCE = 25
# Regularisation caps the weights. With less, rounding spoils the dual residual; with more, steps lag.
LOCAL_REGULARISATION, SHARED_REGULARISATION, ROW_REGULARISATION = 1e-7, 1e-9, 1e-9
# The relative shift of the diagonal starts at rounding, and grows while the factorisation fails.
LEAST_SHIFT, MOST_SHIFT = 1e-15, 1e-4
# A corrector saves factorisations, so more are tried where one takes this many operations for each pair.
# With conjugate gradients, a corrector is itself dear.
FEW_CORRECTORS, ITERATIVE_CORRECTORS, MANY_CORRECTORS, DEAR_FACTOR = 3, 4, 6, 1_000
# Steps this long need no corrector, and steps this short are no use.
LONG_STEP, SHORT_STEP = 0.9, 0.05
# The weights of pairs on the central path, where a row's is 1. A term has many hinges and few that matter.
HINGE_IMPORTANCE, BOUND_IMPORTANCE = 0.5, 2.0
# A row's slack·dual at the start. Programs are scaled so that moves and their costs are about 1.
FIRST_PRODUCT = 0.5
# A step from this many times the error that is allowed may be the last, so it is made in double precision.
_LAST_STEP = 10
# Duals this large may be on their way to a ray that proves infeasibility.
RAY_FROM = 1e4
# A claim that was not good enough is followed by one with this share of its error.
TIGHTENING = 0.1


class _Progress(NamedTuple):
    """slackness: Σ slack·dual. infeasibility: Σ |residual·dual|. violation, price: the worst of each."""

    objective: float
    slackness: float
    infeasibility: float
    violation: float
    price: float


def solve(program: RobustProgram, plan: Plan, watch: Watch, gap: float) -> Iterator[Claim]:
    """An iterate within the relative gap, then ever better ones. The last is where progress or time ended."""
    method = _Method(program, plan, watch)
    while True:
        with single_threaded_blas(), np.errstate(all="ignore"):
            reached = method.approach(gap)
        yield method.claim()
        if reached is None:
            return
        gap = reached * TIGHTENING


class _Method:
    """Only the rows start infeasible; every other slack is exact throughout.

    rough: a dear factor is found in single precision, in about half the time, for as long as that serves.
    expected: the shared variables' dual residual, had the last step been exact.
    """

    def __init__(self, program: RobustProgram, plan: Plan, watch: Watch) -> None:
        self.program, self.watch, self.quadratic = program, watch, program.curvature.any()
        self.layout, self.order = plan.layout, plan.order
        self.iterate = _start(program, self.layout.free)
        rows, count = len(program.limit), len(self.iterate.slack)
        bounds = 2 * (len(program.cost) - self.layout.free)
        by_kind = np.array([1, HINGE_IMPORTANCE, BOUND_IMPORTANCE], np.float32)
        self.importance = by_kind.repeat([rows, count - rows - bounds, bounds])
        self.importance[self.layout.equalities] = 0
        self.total_importance = float(self.importance.sum(dtype=float))
        self.residuals = Residuals(np.empty(rows), np.empty(len(self.iterate.point)))
        self.factors = elimination.allocate(self.layout, count)
        self._centre()
        self.plan, self.system = plan, plan.system(watch)
        self.shift, self.row_regularisation, self.iterations = LEAST_SHIFT, ROW_REGULARISATION, 0
        self.right = np.empty(count)
        self.rough = self._factor_is_dear and not plan.iterative
        self.expected: Floats | None = None
        self.widest = float((program.upper - program.lower)[: program.shared].max(initial=1))

    @property
    def _factor_is_dear(self) -> bool:
        return self.plan.work > DEAR_FACTOR * len(self.right)

    @property
    def correctors(self) -> int:
        if not self._factor_is_dear:
            return FEW_CORRECTORS
        return ITERATIVE_CORRECTORS if self.plan.iterative else MANY_CORRECTORS

    def _centre(self) -> None:
        """Give the rows their slacks, and every pair its share of the first product."""
        _, slack, dual = self.iterate
        self._measure()
        guess = self.program.dual_guess[self.order]
        slack[: len(guess)] = np.maximum(np.abs(self.residuals.primal), 0.3) / np.sqrt(guess)
        dual[:] = FIRST_PRODUCT * self.importance / slack
        slack[self.layout.equalities] = 0

    def claim(self) -> Claim:
        return Claim(self.iterate.point.copy(), self._duals())

    def _duals(self) -> Floats:
        duals = self.iterate.dual[: len(self.order) + self.program.terms.mass.nnz].copy()
        duals[self.order] = self.iterate.dual[: len(self.order)]
        return duals

    def approach(self, gap: float) -> float | None:
        """Iterate until the relative gap is met, and return the one reached; None if no more can be done."""
        least_merit, stalled = np.inf, 0
        step, spare = (Iterate(*map(np.empty_like, self.iterate)) for _ in range(2))
        while self.iterations < MAX_ITERATIONS and stalled < PATIENCE:
            now = self._measure()
            error = now.slackness + now.infeasibility
            size = abs(now.objective) + ABSOLUTE_GAP
            allowed = gap * size + ABSOLUTE_GAP / 100
            feasible = feasibility_for(gap, REQUESTED_FEASIBILITY)
            self.watch.report(f"interior point, step {self.iterations}, gap {min(error / size, 1):.0e}")
            if error <= allowed and now.violation <= feasible:
                return error / size if error > ABSOLUTE_GAP * max(size, 1) / 10 else None
            if now.price > RAY_FROM and self.program.refutes(self._duals()):
                return None
            if now.violation > feasible / 2 and now.violation * now.price > 10 * now.slackness:
                # The rows' regularisation is what holds the residual up.
                self.row_regularisation = max(self.row_regularisation / 10, LEAST_SHIFT)
            merit = error / allowed + now.violation / feasible
            stalled = 0 if merit < 0.98 * least_merit else stalled + 1
            least_merit = min(merit, least_merit)
            self.rough = self.rough and error > _LAST_STEP * allowed and self._rounding_is_harmless(now)
            if not np.isfinite(merit) or self.watch.expired or not self._factorise():
                return None
            self._advance(step, spare, now.slackness, allowed)
            self.iterations += 1
        return None

    def _rounding_is_harmless(self, now: _Progress) -> bool:
        """Whether what the last step added to the dual residual costs a bound less than the gap does."""
        if self.expected is None:
            return True
        drift = self.residuals.stationary[: self.layout.shared] - self.expected
        return now.price <= RAY_FROM and np.abs(drift).sum() * self.widest <= now.slackness

    def _measure(self) -> _Progress:
        elimination.find_residuals(self.layout, self.factors, self.iterate, self.residuals)
        return _progress(self.layout.cost, self.layout.curvature, self.iterate, self.residuals.primal)

    def _factorise(self) -> bool:
        elimination.factor(
            self.layout, self.factors, self.iterate, LOCAL_REGULARISATION, self.row_regularisation
        )
        self.system = self.plan.system(self.watch, self.system)
        if self.rough and self.system.factorise(self.factors, SHARED_REGULARISATION, 0.0, np.float32):
            return True
        self.rough = False
        while self.shift < MOST_SHIFT and not self.watch.expired:
            if self.system.factorise(self.factors, SHARED_REGULARISATION, self.shift, np.float64):
                return True
            self.shift *= 100
        return False

    def _advance(self, step: Iterate, spare: Iterate, slackness: float, allowed: float) -> None:
        iterate, mean = self.iterate, slackness / self.total_importance
        # An inexact solve leaves a dual residual, which the bound pays for across the box.
        energy = 1e-4 * mean * self.layout.shared
        imbalance = max(10 * slackness, allowed / 3) / self.widest

        np.negative(iterate.dual, out=self.right)
        primal, dual = self._direction(step, 100 * energy, np.inf)
        reached = pairs.slackness_after(iterate, step, min(primal, 1.0), min(dual, 1.0))
        goal = min(reached / slackness, 1) ** 5 * mean
        pairs.aim(iterate, step, self.importance, goal, self.right)
        primal, dual = self._direction(step, energy, imbalance)
        if min(primal, dual) < SHORT_STEP:
            # A prediction that cannot be followed makes a useless correction, so centre instead.
            goal = max(goal, mean / 2)
            self.right[:] = goal * self.importance / iterate.slack - iterate.dual
            primal, dual = self._direction(step, energy / 100, imbalance)

        for _ in range(self.correctors):
            if min(primal, dual) > LONG_STEP:
                break
            hoped = min(1.5 * primal + 0.2, 1.0), min(1.5 * dual + 0.2, 1.0)
            pairs.recentre(iterate, step, self.importance, goal, *hoped, self.right)
            lengths = self._direction(spare, energy, imbalance)
            if min(lengths[0], 1) + min(lengths[1], 1) <= min(primal, 1) + min(dual, 1):
                break
            (primal, dual), step, spare = lengths, spare, step
        # A short step is a sign of poor centring, which going right to the boundary would worsen.
        share = 0.85 + 0.1495 * min(primal, dual, 1.0)
        primal, dual = min(share * primal, 1.0), min(share * dual, 1.0)
        pairs.move(iterate, step, primal, dual)
        if self.rough:
            self.expected = (1 - dual) * self.residuals.stationary[: self.layout.shared]

    def _direction(self, step: Iterate, energy: float, imbalance: float) -> tuple[float, float]:
        """Fill in the Newton step for the current right side, and return how far each side can follow it."""
        layout, factors = self.layout, self.factors
        elimination.condense(layout, factors, self.right, self.residuals, step.point)
        self.system.solve(step.point[: layout.shared], energy, imbalance)
        elimination.expand(layout, factors, self.right, step)
        primal, dual = pairs.complete(self.iterate, step, self.right, len(layout.limit))
        return (min(primal, dual),) * 2 if self.quadratic else (primal, dual)


def _start(program: RobustProgram, free: int) -> Iterate:
    """A point well inside every bound and hinge. The rows' slacks and all duals are left at 0."""
    terms, mass = program.terms, program.terms.mass
    inset = np.minimum((program.upper - program.lower) / 2, 0.5)
    x = np.clip(0, program.lower + inset, program.upper - inset)
    w = 1 + np.maximum(-terms.level[terms.soft], 0)
    heights = x[mass.indices] + terms.level
    heights[terms.soft] += w
    theta = np.minimum.reduceat(heights, mass.indptr[:-1]) - 2
    slacks = (
        np.zeros(len(program.limit)),
        heights - theta[terms.owner],
        w,
        (x - program.lower)[free:],
        (program.upper - x)[free:],
    )
    slack = np.concatenate(slacks)
    return Iterate(np.concatenate([x, theta, w]), slack, np.zeros(len(slack)))


@kernel
def _progress(cost: Floats, curvature: Floats, iterate: Iterate, primal: Floats) -> _Progress:
    x, slack, dual = iterate
    objective = slackness = infeasibility = violation = price = 0.0
    for j in range(len(cost)):
        objective += (cost[j] + curvature[j] * x[j] / 2) * x[j]
    for i in range(len(slack)):
        slackness += slack[i] * dual[i]
    for i in range(len(primal)):
        infeasibility += abs(primal[i] * dual[i])
        violation, price = max(violation, abs(primal[i])), max(price, abs(dual[i]))
    return _Progress(objective, slackness, infeasibility, violation, price)
