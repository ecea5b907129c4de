"""Values and Q-values under a rule of play: by backward induction or, with a discount, as a fixed point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.markov.model.cells import Cells
from poisonlp.markov.verify.expectation import Balls
from poisonlp.segments import ranges, union

# A node's equation holds once its residual is this share of its own numbers.
ROUNDING = 2 * float(np.finfo(float).eps)
# Two cells that tie can pass their rounding back and forth for ever. Below this share, more of it is allowed.
_STALL = 1e-13
MAX_SWEEPS = 100_000
_DENSE_UP_TO = 99  # nodes; a larger dense solve would start BLAS's threads
_KRYLOV_STARTS, _KRYLOV_STEPS, _KRYLOV_ACCURACY = 3, 300, 1e-9
_MANY_NODES, _FEW_STEPS = 700, 10


class Play(NamedTuple):
    """What is played at one step's nodes, in cells counted within the step.

    Node k plays cell[k] or, if it may mix, those of start[k] : start[k + 1] with their probabilities.
    """

    cell: Ints
    probability: Floats | None = None
    start: Ints | None = None

    def average(self, by_cell: Floats) -> Floats:
        if self.probability is None or self.start is None:
            return by_cell.take(self.cell)
        return np.add.reduceat(by_cell.take(self.cell) * self.probability, self.start[:-1])

    def matrix(self, cells: int) -> sparse.csr_array:
        start = np.arange(len(self.cell) + 1) if self.start is None else self.start
        weights = np.ones(len(self.cell)) if self.probability is None else self.probability
        return sparse.csr_array((weights, self.cell, start), (len(start) - 1, cells))


Rule = Callable[[int, Sequence[Floats]], Play]
"""Takes a step, and the Q-values of its cells for each reward."""


class Solved(NamedTuple):
    """For each reward, q by cell and values by node (and 0 for the end). plays: by step."""

    q: list[Floats]
    values: list[Floats]
    plays: list[Play]
    settled: bool = True


@dataclass(frozen=True, eq=False)
class Iteration:
    cells: Cells
    balls: list[Balls]
    discount: float | None

    @cached_property
    def _correct(self) -> "_Corrector":
        return _Corrector()

    def solve(self, rewards: Sequence[Floats], outlook: int, rule: Rule, sweeps: int = MAX_SWEEPS) -> Solved:
        """`outlook` says which plausible transitions are believed. `sweeps` limits a discounted iteration."""
        values = [np.zeros(self.cells.nodes + 1) for _ in rewards]
        if self.discount is not None:
            return self._fixed_point(rewards, outlook, rule, values, sweeps)
        q, plays = [reward.copy() for reward in rewards], []
        nodes, cells = self.cells.step_nodes, self.cells.step_cells
        for step in reversed(range(len(self.balls))):
            here = [each[cells[step] : cells[step + 1]] for each in q]
            if step + 1 < len(self.balls):
                for own, value in zip(here, values, strict=True):
                    own += self.balls[step].extreme(value, outlook).expect(value)
            plays.append(rule(step, here))
            for own, value in zip(here, values, strict=True):
                value[nodes[step] : nodes[step + 1]] = plays[-1].average(own)
        return Solved(q, values, plays[::-1])

    def _fixed_point(
        self, rewards: Sequence[Floats], outlook: int, rule: Rule, values: list[Floats], sweeps: int
    ) -> Solved:
        """Policy iteration, which can cycle where players pull against each other. So ever more plain
        sweeps, which cannot, come between its steps.
        """
        discount, rounding = self.discount or 0.0, ROUNDING
        rounds = until_solve = 0
        for _ in range(sweeps):
            believed = [self.balls[0].extreme(value, outlook) for value in values]
            q = [r + discount * p.expect(v) for r, p, v in zip(rewards, believed, values, strict=True)]
            play, residuals = rule(0, q), []
            for reward, own, transitions, value in zip(rewards, q, believed, values, strict=True):
                residual = play.average(own) - value[:-1]
                sizes = play.average(np.abs(reward) + transitions.expect(np.abs(value))) + np.abs(value[:-1])
                if not until_solve and (np.abs(residual) <= _STALL * sizes).all():
                    rounding = min(2 * rounding, _STALL)
                residuals.append(np.where(np.abs(residual) <= rounding * sizes, 0, residual))
            if not any(residual.any() for residual in residuals):
                return Solved(q, values, [play])
            if until_solve:
                until_solve -= 1
            else:
                rounds += 1
                until_solve, playing = 2 ** (rounds // 3) - 1, play.matrix(len(q[0]))
                for number, transitions in enumerate(believed):
                    following = (playing @ transitions.matrix(len(values[0])))[:, :-1]
                    residuals[number] = self._correct(discount * following, residuals[number])
            for value, residual in zip(values, residuals, strict=True):
                value[:-1] += residual
        return Solved(q, values, [play], settled=False)


class _Corrector:
    """Solves x = residual + following @ x, and keeps the last factor for the next such matrix."""

    def __init__(self) -> None:
        self.matrix: sparse.csr_array | None = None
        self.factor: Any = None

    def __call__(self, following: sparse.csr_array, residual: Floats) -> Floats:
        if len(residual) <= _DENSE_UP_TO:
            return np.linalg.solve(np.eye(len(residual)) - following.toarray(), residual)
        from scipy.sparse.linalg import bicgstab, splu

        size = np.abs(residual).max()
        if not size:
            return residual
        if self.matrix is None or self.matrix.nnz != following.nnz or (self.matrix != following).nnz:
            system = sparse.eye_array(len(residual), format="csr") - following
            if self.factor is None and _spreads_quickly(following):
                found = np.zeros(len(residual))
                # A sparse residual can break the method down, and starting again from there mends that.
                for _ in range(_KRYLOV_STARTS):
                    with np.errstate(all="ignore"):
                        found, _ = bicgstab(
                            system, residual / size, found, rtol=_KRYLOV_ACCURACY, maxiter=_KRYLOV_STEPS
                        )
                    if np.abs(system @ found - residual / size).max() <= _KRYLOV_ACCURACY**0.5:
                        return size * found
            self.matrix = following
            self.factor = splu(system.T, diag_pivot_thresh=0, panel_size=1, relax=1)
        return self.factor.solve(residual, "T")


def _spreads_quickly(following: sparse.csr_array) -> bool:
    """Krylov steps suffice where it does, and a factorisation is cheap where it does not."""
    reached = np.diff(following.indptr).argmax(keepdims=True)
    for _ in range(_FEW_STEPS):
        starts = following.indptr[reached]
        reached = union(reached, following.indices[ranges(starts, following.indptr[reached + 1] - starts)])
        if len(reached) > _MANY_NODES:
            return True
    return False
