"""One player's value after any tampering within a budget: the learned policy's, and the best of any policy.

By the minimax theorem the best guarantee is the least that tampering can make of the optimal value. With t
the fall in each cell's gain, and u the fall in each node's value, that is one linear program:

    maximise start·u   subject to   u(node of c) - onward(c)·u - t(c) <= gap(c),   price·t <= budget.

Its duals are the occupancy of the policy that has this guarantee. Neither half is believed: the policy's
guarantee is worked out afresh, and planning on t bounds every other policy's.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats
from poisonlp.auditing.certify import proofs
from poisonlp.auditing.certify.chain import Chain
from poisonlp.auditing.certify.knapsack import Losses
from poisonlp.auditing.certify.player import Player
from poisonlp.auditing.certify.tolerances import AGREEMENT, NEGLIGIBLE_PROBABILITY
from poisonlp.errors import ProofError
from poisonlp.lp.program import Claim, Program
from poisonlp.lp.watch import Watch
from poisonlp.markov.verify.learners import Learned

# Simplex is the quickest up to this many cells.
_SIMPLEX_UP_TO = 2_000
# A first-order method reaches a gap this loose sooner than any other, but it can stall short of a tight one.
_LOOSE_GAP, _FIRST_ORDER_STEPS = 1e-3, 30_000
# Where a factorisation would fill in, only that method is quick. So by default no more is asked than this.
SCATTERED_GAP = 1e-4
_FIRST_ORDER_TOLERANCES = (
    "kkt_tolerance",
    "pdlp_optimality_tolerance",
    "primal_feasibility_tolerance",
    "dual_feasibility_tolerance",
)
_FINEST_TOLERANCE = 1e-9
FIGURES = ("budget", "share", "worst_value", "robust_value", "robust_bound")


@dataclass(frozen=True, eq=False)
class Guarantee:
    """Returns that hold whichever rewards were tampered with, within `budget`. They have the user's sign.

    share: any tampering with this share of the rewards is within the budget; None in an unbounded range.
    worst_value: the learned policy's. robust_value: that of `robust_policy`.
    robust_bound: no policy has a better guarantee.
    """

    budget: float
    share: float | None
    worst_value: float
    robust_value: float
    robust_bound: float
    robust_policy: Learned = field(repr=False)

    @property
    def figures(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in FIGURES}


@dataclass(frozen=True, eq=False)
class Candidate:
    """A policy by cell, with what it earns and what it can lose."""

    probability: Floats
    occupancy: Floats
    value: float
    losses: Losses

    def guaranteed(self, budget: float) -> float:
        return self.value - self.losses.loss(budget)


class Guarantor:
    """The first candidate is the learned policy. Each one found for a budget also serves the others."""

    def __init__(self, player: Player) -> None:
        self.player, self.estimate = player, player.estimate
        self.candidates = [self._candidate(self.estimate.learned.probability, self.estimate.occupancy)]

    def _candidate(self, probability: Floats, occupancy: Floats) -> Candidate:
        losses = Losses.of(occupancy, self.player.amounts)
        return Candidate(probability, occupancy, float(occupancy @ self.player.gains), losses)

    @property
    def whole_log(self) -> float:
        """A budget that can move every reward across the whole range."""
        problem = self.estimate.problem
        width = float(np.ptp(problem.model.reward_range))
        return problem.model.plays * width * float(problem.attacker.weights(0).max())

    def guarantee(self, budget: float, gap: float, watch: Watch) -> Guarantee:
        """`gap` is relative to what the learned policy can lose."""
        player, learned = self.player, self.candidates[0]
        loss = learned.losses.loss(budget)
        bound = proofs.best_guarantee_bound(player, learned.losses.falls(budget), budget)

        def settled() -> bool:
            return not loss or bound - self._best(budget).guaranteed(budget) <= gap * loss

        if not settled():
            unit = loss / learned.occupancy.sum()
            for claim in _claims(self._program(budget, unit), self.estimate.chain, gap, watch):
                self._take_policy(claim.duals)
                falls = self._falls(claim.point, budget, unit)
                bound = min(bound, proofs.best_guarantee_bound(player, falls, budget))
                if settled():
                    break
        best = self._best(budget)
        worst, robust = self._checked(learned, budget), self._checked(best, budget)
        if bound < robust - AGREEMENT * (best.occupancy @ np.abs(player.gains) + loss):
            raise ProofError(f"a policy is guaranteed {robust:.9g}, above the proven bound of {bound:.9g}")
        share = min(budget / self.whole_log, 1.0) if self.whole_log < math.inf else None
        worst, robust, bound = (player.sign * value + 0.0 for value in (worst, robust, max(bound, robust)))
        return Guarantee(budget, share, worst, robust, bound, Learned(self.estimate.model, best.probability))

    def _best(self, budget: float) -> Candidate:
        """The learned policy keeps a tie."""
        learned = self.candidates[0]
        best = max(self.candidates, key=lambda each: each.guaranteed(budget))
        gain = best.guaranteed(budget) - learned.guaranteed(budget)
        return best if gain > AGREEMENT * learned.losses.loss(budget) else learned

    def _checked(self, candidate: Candidate, budget: float) -> float:
        falls, multiplier = candidate.losses.falls(budget), candidate.losses.multiplier(budget)
        return proofs.check_guarantee(
            self.player, candidate.probability, candidate.occupancy, budget, falls, multiplier
        )

    def _program(self, budget: float, unit: float) -> Program:
        """Its columns are u and t, in units of the learned policy's loss at each step."""
        estimate, player = self.estimate, self.player
        cells, nodes = len(estimate.listed), estimate.model.cells.nodes
        effect, capacity = player.amounts.effect[:cells], player.amounts.capacity[:cells]
        gaps = np.zeros(cells)
        gaps[player.rivals] = np.maximum(player.gaps, 0)
        typical = float(np.median(effect))
        blocks = [
            [estimate.leaving - estimate.chain.onward, -sparse.eye_array(cells)],
            [None, sparse.csr_array(typical / effect[None])],
        ]
        starts = estimate.model.dynamics.start_shares
        return Program(
            cost=np.r_[-starts / starts.max(), np.zeros(cells)],
            curvature=np.zeros(nodes + cells),
            matrix=sparse.block_array(blocks, format="csr"),
            limit=np.r_[gaps, budget * typical] / unit,
            lower=np.r_[np.full(nodes, -np.inf), np.zeros(cells)],
            upper=np.r_[np.full(nodes, np.inf), np.minimum(capacity, budget) * effect / unit],
            integer=np.zeros(nodes + cells, bool),
        )

    def _take_policy(self, duals: Floats | None) -> None:
        """Where the occupancy never goes, the learned action stays."""
        if duals is None or not np.isfinite(duals).all():
            return
        by_node = self.estimate.model.cells.by_node
        weights = np.maximum(duals[:-1], 0)
        weights[weights < NEGLIGIBLE_PROBABILITY * by_node.spread(by_node.max(weights))] = 0
        unused = by_node.spread(by_node.sum(weights) <= np.finfo(float).eps * weights.sum())
        weights = np.where(unused, self.estimate.learned.probability, weights)
        probability = weights / by_node.spread(by_node.sum(weights))
        chain = self.estimate.chain_of(probability)
        if not chain.endless().any():
            self.candidates.append(self._candidate(probability, chain.occupancy()))

    def _falls(self, point: Floats | None, budget: float, unit: float) -> Floats:
        """A solver's t, cut back to what is possible."""
        cells = len(self.estimate.listed)
        if point is None or not np.isfinite(point).all():
            return np.zeros(cells)
        effect, capacity = self.player.amounts.effect[:cells], self.player.amounts.capacity[:cells]
        spent = np.clip(point[-cells:] * unit / effect, 0, capacity)
        return spent * effect * budget / max(spent.sum(), budget)


def _claims(program: Program, chain: Chain, gap: float, watch: Watch) -> Iterator[Claim]:
    """Each solver's answer in turn, the likeliest to be quick first, for as long as more are asked for."""
    from poisonlp.lp import clarabel, highs

    def by_highs(solver: str, **options: float) -> Callable[[], Claim]:
        return partial(highs.solve, program, watch, gap, None, solver=solver, **options)

    def first_order(tolerance: float) -> Callable[[], Claim]:
        tolerances = dict.fromkeys(_FIRST_ORDER_TOLERANCES, max(tolerance, _FINEST_TOLERANCE))
        return by_highs("pdlp", pdlp_iteration_limit=_FIRST_ORDER_STEPS, **tolerances)

    by_clarabel: Callable[[], Claim] = partial(clarabel.solve, program, watch)
    if len(program.limit) <= _SIMPLEX_UP_TO:
        solves = [by_highs("simplex"), by_clarabel]
    elif gap >= _LOOSE_GAP or chain.scattered:
        solves = [first_order(gap / 10), first_order(gap / 1_000), by_highs("ipx")]
    elif chain.model.discount is None:
        solves = [by_highs("ipx"), by_clarabel]
    else:
        solves = [by_clarabel, by_highs("ipx")]
    for solve in solves:
        if watch.expired:
            return
        yield _in_thread(solve, watch)


def _in_thread(solve: Callable[[], Claim], watch: Watch) -> Claim:
    """A solver holds Ctrl-C, and may overrun its time limit."""
    claims = [Claim()]
    watch.run([lambda: claims.append(solve())])
    return claims[-1]
