"""A region's equilibria as linear rows, with a binary for each bound that may or may not bind."""

from dataclasses import dataclass, replace
from threading import Event

import numpy as np
from scipy.sparse import csr_array, hstack

from poisonlp.arrays import Floats
from poisonlp.continuous.attack.effort import Effort
from poisonlp.continuous.attack.regions import Region
from poisonlp.continuous.tolerances import SOLVED
from poisonlp.lp import highs
from poisonlp.lp.program import Program

NODE_WORK = 1.5e-6  # for each nonzero


@dataclass(frozen=True, eq=False)
class Solved:
    w: Floats | None
    bound: float


def program(region: Region, cost: Floats) -> Program:
    """Minimise cost·w. The columns are w and then the binaries. A ball is left out unless it is L1."""
    levels, fields, bounds = region.level_range, region.field_range, region.bounds
    constant = np.eye(1, region.levels.shape[1])
    # Each row is a form, plus a multiple of one binary, that stays at most 0.
    above_low = levels.low[:, None] * constant - region.levels
    below_high = region.levels - levels.high[:, None] * constant
    low, high = fields.low < 0, fields.high > 0
    # A binary at 1 puts its level on that bound. At 0, its field does not point through the bound.
    room = np.concatenate([(levels.high - bounds.low)[low], (bounds.high - levels.low)[high]])
    switched = [
        (np.vstack([below_high[low], above_low[high]]), room),
        (
            np.vstack([-region.fields[low], region.fields[high]]),
            np.concatenate([fields.low[low], -fields.high[high]]),
        ),
    ]
    # At 1, an exclusive victim also has no shift.
    places = np.concatenate([np.flatnonzero(low), np.flatnonzero(high)])
    shifts = np.zeros_like(region.levels)
    shifts[region.exclusive] = region.own_shifts(region.exclusive)
    for signed in (shifts[places], -shifts[places]):
        most = signed[:, 0] + region.box.under(signed[:, 1:]).high
        switched.append((signed - most[:, None] * constant, most))
    plain = [above_low[~high], below_high[~low], -region.fields[~low], region.fields[~high]]
    if region.allowed.ball.norm == 1 and region.allowed.ball_cuts:
        plain.append(region.spent - region.allowed.budget * constant)
    forms, count = np.vstack([*(form for form, _ in switched), *plain]), len(room)
    entries = np.concatenate([multiple for _, multiple in switched])
    at = np.arange(len(entries)), np.tile(np.arange(count), len(switched))
    binaries = csr_array((entries, at), shape=(len(forms), count))
    matrix = hstack([csr_array(forms[:, 1:]), binaries], "csr")
    sizes = np.maximum(abs(matrix).max(axis=1).toarray(), np.abs(forms[:, 0])) if len(forms) else np.zeros(0)
    kept = np.flatnonzero(sizes)
    width = len(cost) + count
    return Program(
        cost=np.pad(cost, (0, count)),
        curvature=np.zeros(width),
        matrix=csr_array(matrix[kept].multiply(1 / sizes[kept, None])),
        limit=-forms[kept, 0] / sizes[kept],
        lower=np.pad(region.box.low, (0, count)),
        upper=np.pad(region.box.high, (0, count), constant_values=1),
        integer=np.arange(width) >= len(cost),
    )


def minimise(region: Region, cost: Floats, effort: Effort) -> Solved:
    """The bound is HiGHS's own, less its tolerances. The caller checks it against true equilibria."""
    unit = np.abs(cost).max() or 1.0
    scaled, claims = program(region, cost / unit), []
    binaries = int(scaled.integer.sum())
    node_work = NODE_WORK * scaled.matrix.nnz
    if not binaries or not effort.affords(node_work * binaries):  # HiGHS probes each binary at the root
        return Solved(None, -np.inf)
    nodes = None if np.isinf(effort.work) else int(max(effort.work / node_work, 1))
    # Half the time is kept for the other bounds.
    watch = replace(effort.share(2).watch, stop=Event())
    watch.run([lambda: claims.append(highs.solve(scaled, watch, effort.gap / 10, nodes))])
    if not claims:
        return Solved(None, -np.inf)
    claim = claims[0]
    # No shift at all is always feasible, so a bound above zero is a failure of the solver.
    bound = claim.bound if claim.bound is not None and claim.bound <= SOLVED else -np.inf
    w = None if claim.point is None else claim.point[: len(cost)]
    effort.spend(node_work * binaries)
    return Solved(w, unit * bound - SOLVED * np.abs(cost).sum())
