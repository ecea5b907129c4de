"""Column generation, for an LP with far more columns than rows.

At a vertex, most columns rest at 0. So HiGHS's simplex method gets a few, and its duals say which others
would lower the cost. Those join, and it goes on from the last basis until none is left.
"""

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.lp import highs
from poisonlp.lp.program import Claim, Program
from poisonlp.lp.robust import RobustProgram
from poisonlp.lp.tolerances import REQUESTED_FEASIBILITY
from poisonlp.lp.watch import Watch
from poisonlp.segments import Segments, distinct

# Each row brings in this many columns in a round.
_PER_ROW = 8
# At first, breaking a row costs this multiple of what its cheapest column charges to move it as far. A low
# penalty keeps the duals near their final size, which saves most rounds. It grows while a row stays broken.
_PENALTY, _STIFFER, _STIFFENINGS = 4.0, 10.0, 9
# A reduced cost above minus this is the rounding of the duals.
_NO_GAIN = 10 * REQUESTED_FEASIBILITY
# Equal gains are common. Without this much noise, every row would take the same few columns.
_NOISE = 1e-6


def solve(program: RobustProgram, watch: Watch) -> Claim:
    """Every row may be broken at a penalty, so each round has duals. If one stays broken, they are a ray."""
    flat = program.flatten()
    by_column, penalties = flat.matrix.tocsc(), _penalties(flat)
    chosen = np.flatnonzero((flat.lower != 0) | (flat.cost <= 0))
    simplex = highs.Growing(_with_penalties(flat, chosen, by_column, penalties), watch)
    random, stiffenings, feasible = np.random.default_rng(0), 0, False
    while True:
        watch.report(f"column generation, {len(chosen):,} of {len(flat.cost):,} columns")
        claim = simplex.solve()
        if claim.point is None or claim.duals is None:
            return Claim()
        if not feasible and claim.point[: len(penalties)].max() <= REQUESTED_FEASIBILITY:
            # Where equations are redundant, a penalty in the basis would swamp the duals' digits.
            simplex.close_first(len(penalties))
            feasible = True
            continue
        reduced = flat.cost + claim.duals @ flat.matrix
        reduced[chosen] = 0
        entering = np.flatnonzero(reduced < -_NO_GAIN)
        if entering.size and not watch.expired:
            gains = -reduced[entering] / flat.cost[entering] * (1 + _NOISE * random.random(len(entering)))
            entering = entering[_best_by_row(by_column[:, entering].tocsr(), gains)]
            simplex.add_columns(flat.cost[entering], flat.upper[entering], by_column[:, entering])
            chosen = np.append(chosen, entering)
        elif feasible or stiffenings == _STIFFENINGS or watch.expired or program.refutes(claim.duals):
            point = np.zeros(len(flat.cost))
            point[chosen] = claim.point[len(penalties) :]
            return Claim(point, claim.duals)
        else:
            stiffenings += 1
            simplex.set_first_costs(penalties * _STIFFER**stiffenings)


def _penalties(flat: Program) -> Floats:
    """For breaking each row upward, and then downward. A row with no priced column may move all others."""
    matrix, cheapest = flat.matrix, np.full(len(flat.limit), np.inf)
    filled = np.diff(matrix.indptr) > 0
    charges = np.where(flat.cost > 0, flat.cost, np.inf)[matrix.indices] / np.abs(matrix.data)
    cheapest[filled] = np.minimum.reduceat(charges, matrix.indptr[:-1][filled])
    priced = cheapest < np.inf
    return np.tile(_PENALTY * np.where(priced, cheapest, 1 + cheapest[priced].sum()), 2)


def _with_penalties(flat: Program, chosen: Ints, by_column: sparse.csc_array, penalties: Floats) -> Program:
    identity, count = sparse.eye_array(len(flat.limit), format="csc"), len(penalties) + len(chosen)
    return Program(
        cost=np.append(penalties, flat.cost[chosen]),
        curvature=np.zeros(count),
        matrix=sparse.hstack([identity, -identity, by_column[:, chosen]], format="csr"),
        limit=flat.limit,
        lower=np.append(np.zeros(len(penalties)), flat.lower[chosen]),
        upper=np.append(np.full(len(penalties), np.inf), flat.upper[chosen]),
        integer=np.zeros(count, bool),
        equalities=flat.equalities,
    )


def _best_by_row(matrix: sparse.csr_array, gains: Floats) -> Ints:
    """The columns that are among the few with the highest gain in some row."""
    if len(gains) <= _PER_ROW * matrix.shape[0]:
        return np.arange(len(gains))
    by_row, left, best = Segments(distinct(matrix.indptr)), gains[matrix.indices], []
    for _ in range(_PER_ROW):
        best.append(by_row.argmax(left))
        left[best[-1]] = -np.inf
    return distinct(matrix.indices[np.concatenate(best)])
