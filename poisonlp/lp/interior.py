"""The structured solver: Mehrotra's primal-dual interior-point method, with Gondzio's correctors."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.jit import kernel
from poisonlp.lp import elimination
from poisonlp.lp.blocks import DenseSystem, dense_flops
from poisonlp.lp.iterative import IterativeSystem, pattern
from poisonlp.lp.layout import Layout, arrange
from poisonlp.lp.program import Claim
from poisonlp.lp.robust import RobustProgram
from poisonlp.lp.schur import assemble_schur
from poisonlp.lp.watch import Watch

MAX_ITERATIONS = 200
# Regularisation caps the weights. With less, rounding spoils the dual residual; with more, steps lag.
LOCAL_STIFFNESS, SHARED_STIFFNESS, ROW_GIVE = 1e-7, 1e-9, 1e-9
FEASIBILITY = 2e-10
CORRECTORS = 4
# A term has many hinges and few that matter, so at full weight they would bend the central path.
HINGE_IMPORTANCE = 0.3
# One nonzero of the iterative system costs about as much as this many dense operations.
_FLOPS_PER_NONZERO = 40_000


def solve(program: RobustProgram, watch: Watch, gap: float) -> Claim:
    """The best iterate, once its duals prove the relative gap or infeasibility, or progress ends."""
    best, least_error, best_merit, stalled = Claim(), np.inf, np.inf, 0
    with _single_threaded_blas(), np.errstate(all="ignore"):
        iterate = _Iterate(program, watch)
        for number in range(MAX_ITERATIONS):
            value, slackness, violation, price = iterate.measure()
            allowed = gap * abs(value) + 1e-12
            watch.report(f"interior point, step {number}, gap {min(slackness / (abs(value) + 1e-12), 1):.0e}")
            if slackness <= allowed and violation <= FEASIBILITY:
                duals = iterate.duals()
                if (error := value - program.lower_bound(duals)) < least_error:
                    best, least_error = Claim(iterate.flat_point(), duals), error
                if error <= allowed or slackness < 1e-10 * allowed:
                    return best
            elif price > 1e4 and violation > 1e-11 and program.refutes(duals := iterate.duals()):
                return Claim(duals=duals)
            if violation > FEASIBILITY / 2 and violation * price > 10 * slackness:
                # The rows' give is what holds the residual up.
                iterate.give = max(iterate.give / 10, 1e-15)
            merit = slackness / allowed + violation / FEASIBILITY
            best_merit, stalled = min(merit, best_merit), 0 if merit < 0.98 * best_merit else stalled + 1
            if (
                stalled > 25
                or not np.isfinite(merit)
                or watch.expired
                or not iterate.advance(slackness, allowed)
            ):
                break
        return best if best.point is not None else Claim(iterate.flat_point(), iterate.duals())


class _Step(NamedTuple):
    point: Floats
    slack: Floats
    dual: Floats


class _Iterate:
    """Only the rows start infeasible; every other slack is exact throughout."""

    def __init__(self, program: RobustProgram, watch: Watch) -> None:
        self.program, self.quadratic = program, program.curvature.any()
        self.layout, self.order = layout, _ = arrange(program)
        terms, rows = program.terms, len(program.limit)
        hinges, soft = terms.hinged.indices, terms.soft
        inset = np.minimum((program.upper - program.lower) / 2, 1)
        x = np.clip(0, program.lower + inset, program.upper - inset)
        theta, w = np.zeros(len(layout.spare)), np.ones(len(soft))
        theta[terms.curved] = np.minimum.reduceat(x[hinges], terms.hinged.indptr[terms.curved]) - 1
        self.point = np.concatenate([x, theta, w])
        self.slack = np.concatenate(
            [np.zeros(rows), x[hinges] - theta[terms.owner], w, x - program.lower, program.upper - x]
        )
        self.slack[rows + soft] += w
        pairs = len(self.slack)
        self.importance = np.ones(pairs, np.float32)
        self.importance[rows : pairs - 2 * len(x)] = HINGE_IMPORTANCE
        self.total_importance = float(self.importance.sum(dtype=float))
        self.dual, self.primal, self.stationary = np.zeros(pairs), np.empty(rows), np.empty(len(self.point))
        self.factors = elimination.allocate(layout)
        self.measure()
        self.slack[:rows] = np.maximum(np.abs(self.primal), 0.3) / np.sqrt(program.pressure[self.order])
        self.dual = 3 * self.importance / self.slack

        self.system, self.shift = _system(program, layout, watch), 1e-15
        self.give = ROW_GIVE
        self.push, self.rows = np.empty(pairs), np.empty(rows)
        self.steps = [_Step(np.empty(len(self.point)), np.empty(pairs), np.empty(pairs)) for _ in range(2)]
        self.widest = float((program.upper - program.lower)[: program.shared].max(initial=1))

    def measure(self) -> tuple[float, float, float, float]:
        """The objective, the sum of slack times dual, the worst row residual and the greatest row dual."""
        return elimination.residuals(
            self.layout,
            self.factors.by_column,
            self.point,
            self.slack,
            self.dual,
            self.primal,
            self.stationary,
        )

    def flat_point(self) -> Floats:
        count, terms = len(self.program.cost), self.program.terms
        return np.concatenate(
            [
                self.point[:count],
                self.point[count + terms.curved],
                self.point[count + len(self.layout.spare) :],
            ]
        )

    def duals(self) -> Floats:
        duals = self.dual[: len(self.order) + self.program.terms.hinged.nnz].copy()
        duals[self.order] = self.dual[: len(self.order)]
        return duals

    def advance(self, slackness: float, allowed: float) -> bool:
        if not self._factorise():
            return False
        state, (step, spare), mean = (self.slack, self.dual), self.steps, slackness / self.total_importance
        # An inexact solve leaves a dual residual, which the bound pays for across the box.
        energy, imbalance = 1e-4 * mean * self.program.shared, max(10 * slackness, allowed / 3) / self.widest
        np.negative(self.dual, out=self.push)
        primal, dual = self._direction(step, 100 * energy, np.inf)
        reached = _slackness_after(*state, step, min(primal, 1.0), min(dual, 1.0))
        goal = min(reached / slackness, 1) ** 4 * mean
        _aim(*state, step, self.importance, goal, self.push)
        primal, dual = self._direction(step, energy, imbalance)
        if min(primal, dual) < 0.05:
            # A prediction that cannot be followed makes a useless correction, so centre instead.
            goal = max(goal, mean / 2)
            self.push[:] = goal * self.importance / self.slack - self.dual
            primal, dual = self._direction(step, energy / 100, imbalance)
        for _ in range(CORRECTORS):
            if min(primal, dual) > 0.9:
                break
            _recentre(
                *state,
                step,
                self.importance,
                goal,
                min(1.5 * primal + 0.2, 1.0),
                min(1.5 * dual + 0.2, 1.0),
                self.push,
            )
            lengths = self._direction(spare, energy, imbalance)
            if min(lengths[0], 1) + min(lengths[1], 1) < 1.01 * (min(primal, 1) + min(dual, 1)):
                break
            (primal, dual), step, spare = lengths, spare, step
        # A short step is a sign of poor centring, which going right to the boundary would worsen.
        share = 0.9 + 0.095 * min(primal, dual, 1.0)
        _move(self.point, *state, step, min(share * primal, 1.0), min(share * dual, 1.0))
        return True

    def _factorise(self) -> bool:
        layout, factors, system = self.layout, self.factors, self.system
        elimination.factor(layout, factors, self.slack, self.dual, LOCAL_STIFFNESS, self.give)
        while self.shift < 1e-4:
            assemble_schur(layout, factors, system.matrix, system.offsets, SHARED_STIFFNESS)
            if system.factorise(self.shift):
                return True
            self.shift *= 100
        return False

    def _direction(self, step: _Step, energy: float, imbalance: float) -> tuple[float, float]:
        """Fill in the Newton step for the current push, and return how far each side can follow it."""
        layout, factors = self.layout, self.factors
        elimination.condense(layout, factors, self.push, self.primal, self.stationary, step.point, self.rows)
        self.system.solve(step.point[: layout.shared], energy, imbalance)
        primal, dual = elimination.expand(layout, factors, self.push, self.rows, self.slack, self.dual, *step)
        return (min(primal, dual),) * 2 if self.quadratic else (primal, dual)


def _system(program: RobustProgram, layout: Layout, watch: Watch) -> DenseSystem | IterativeSystem:
    flops = dense_flops(program.blocks)
    if (
        flops > 10 * _FLOPS_PER_NONZERO * program.shared
        and flops > _FLOPS_PER_NONZERO * (lower := pattern(layout)).nnz
    ):
        return IterativeSystem(lower, watch)
    return DenseSystem(program.blocks, watch)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_solving: list[Any] = []
_solving_lock = Lock()


@contextmanager
def _single_threaded_blas() -> Iterator[None]:
    """BLAS threads would fight the players' threads, and make the rounding depend on the machine.

    The limit is the process's, so the first solve to start sets it and the last to end restores it.
    """
    with _solving_lock:
        _solving.append(_solving[0] if _solving else _blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _solving_lock:
            limiter = _solving.pop()
            if not _solving:
                limiter.restore_original_limits()


@kernel
def _slackness_after(
    slack: Floats, dual: Floats, step: _Step, primal_length: float, dual_length: float
) -> float:
    total = 0.0
    for i in range(len(slack)):
        total += (slack[i] + primal_length * step.slack[i]) * (dual[i] + dual_length * step.dual[i])
    return total


@kernel
def _aim(slack: Floats, dual: Floats, step: _Step, importance: np.ndarray, goal: float, push: Floats) -> None:
    for i in range(len(slack)):
        push[i] = (goal * importance[i] - step.slack[i] * step.dual[i]) / slack[i] - dual[i]


@kernel
def _recentre(
    slack: Floats,
    dual: Floats,
    step: _Step,
    importance: np.ndarray,
    goal: float,
    primal_length: float,
    dual_length: float,
    push: Floats,
) -> None:
    """Pull the products that a longer step would leave far from the goal back to within a factor of ten."""
    for i in range(len(slack)):
        product = (slack[i] + primal_length * step.slack[i]) * (dual[i] + dual_length * step.dual[i])
        own = goal * importance[i]
        push[i] += max(min(max(product, 0.1 * own), 10 * own) - product, -10 * own) / slack[i]


@kernel
def _move(
    point: Floats, slack: Floats, dual: Floats, step: _Step, primal_length: float, dual_length: float
) -> None:
    for j in range(len(point)):
        point[j] += primal_length * step.point[j]
    for i in range(len(slack)):
        slack[i] += primal_length * step.slack[i]
        dual[i] += dual_length * step.dual[i]
