"""The checks on a certificate. Each works from a definition, and none calls the code that it checks.

A cost is checked from above by planning again on the tampered means, and from below by its multiplier: if no
unit of cost is credited with more than the multiplier, what the better moves buy beyond it is all the rest.
"""

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.auditing.certify.chain import Chain
from poisonlp.auditing.certify.knapsack import Moves
from poisonlp.auditing.certify.player import Player
from poisonlp.auditing.certify.tolerances import AGREEMENT, TIE
from poisonlp.auditing.planning import plan
from poisonlp.errors import ProofError
from poisonlp.markov.edits.rows import count_edits
from poisonlp.markov.verify.evaluation import expected_returns
from poisonlp.segments import ranges, sums_by


def _require(holds: np.ndarray | np.bool_ | bool, fault: str) -> None:
    if not np.all(holds):
        raise ProofError(f"the certificate failed its check: {fault}")


def check_contrasts(player: Player, rows: Ints, contrasts: sparse.csr_array) -> None:
    """Two occupancies with one start have the same inflow at each node, so their difference has none."""
    estimate = player.estimate
    imbalance = abs(contrasts @ (estimate.leaving - estimate.chain.onward)).sum(axis=1)
    _require(imbalance <= AGREEMENT, "a difference of occupancies is not balanced")
    sizes = abs(contrasts) @ np.abs(player.gains) + player.rounding[rows] / TIE
    error = np.abs(contrasts @ player.gains - player.gaps[rows])
    _require(error <= AGREEMENT * sizes + 1e3 * TIE * np.abs(player.values).max(), "a gap is not g·R")


def check_reach(chain: Chain, own: Floats, reach: Floats) -> None:
    """Any solution of these inequalities lies above the least one."""
    _require(np.maximum(own, chain.moves @ reach) <= reach * (1 + AGREEMENT), "a screening bound is too low")


def _surplus(sums: sparse.csr_array, moves: Moves, multipliers: Floats, most: Floats) -> Floats:
    """By row: what all the moves can buy at rates beyond its multiplier. No rate counts for over `most`."""
    row = np.arange(sums.shape[0]).repeat(np.diff(sums.indptr))
    slots = moves.slots(sums.indices, sums.data)
    better = np.abs(sums.data) * moves.best_effects[slots] > multipliers[row]
    lengths = np.diff(moves.start)[slots[better]]
    move = ranges(moves.start[slots[better]], lengths)
    row, weight = row[better].repeat(lengths), np.abs(sums.data[better]).repeat(lengths)
    beyond = np.minimum(weight * moves.effect[move], most[row]) - multipliers[row]
    counted = beyond > 0
    return sums_by(row[counted], beyond[counted] * moves.capacity[move[counted]], len(multipliers))


def cost_bounds(
    player: Player, rows: Ints, contrasts: sparse.csr_array, moves: Moves, multipliers: Floats
) -> Floats:
    """A cost of x buys at most multiplier·x + surplus, and it must buy the gap."""
    gaps = player.gaps[rows]
    # A reward that can close the gap alone is changed no more than once for that.
    most = gaps if moves.whole else np.full(len(rows), np.inf)
    left = gaps - player.rounding[rows] - _surplus(contrasts, moves, multipliers, most)
    bounds = np.where(left > 0, np.inf, 0.0)
    return np.divide(left, multipliers, out=bounds, where=multipliers > 0)


def check_bounds(costs: Floats, bounds: Floats) -> None:
    _require(bounds <= costs * (1 + AGREEMENT), "a lower bound is above the cost that it bounds")


def check_least(least: float, player: Player, bounds: Floats, whole: bool) -> None:
    """No rival's bound may leave room for a lower cost."""
    if whole:
        _require(bounds >= (least - 1) * (1 - AGREEMENT), "fewer changes than were found may be enough")
        return
    # A bound is for closing all of the gap that is surely not rounding.
    needed = 1 - player.rounding / np.maximum(player.gaps, np.finfo(float).tiny)
    proven = np.divide(bounds, needed, out=np.zeros(len(bounds)), where=needed > 0)
    _require(proven >= least * (1 - AGREEMENT), "less tampering than was found may be enough")


def check_witness(player: Player, means: Floats, rows: Ints) -> None:
    """Planned afresh on these means by entry, one of these rivals must be as good as its incumbent."""
    estimate, model = player.estimate, player.estimate.model
    gains = player.sign * player.listed_means(means)
    open_cells = estimate.learned.probability[estimate.listed] > 0
    open_cells[player.rivals] = True
    q = plan(estimate.listed_model, gains, open_cells).q
    leads = q[player.incumbents[rows]] - q[player.rivals[rows]]
    tolerance = AGREEMENT * np.abs(player.gaps[rows]) + 2 * player.rounding[rows]
    if model.discount == 1:
        # The planner's discount falls just short of 1.
        tolerance = tolerance + AGREEMENT * np.abs(gains).max() * estimate.chain.most_returns.max() ** 2
    _require((leads <= tolerance).any(), "the witness does not change what is learned")


def _sure_sizes(changes: Floats, clean: Floats) -> Floats:
    """Less what may be rounding, since a mean can be stored only so finely."""
    return np.maximum(np.abs(changes) * (1 - AGREEMENT) - 2 * np.spacing(np.abs(clean)), 0)


def check_spending(player: Player, means: Floats, most: float) -> None:
    """The change to these means by entry is possible, and costs no more than this in L1."""
    model, attacker = player.estimate.model, player.estimate.problem.attacker
    visited = model.statistics.counts > 0
    cells, clean = model.dynamics.cell_of_entry[visited], model.statistics.means[visited, player.payee]
    changes = means[visited, player.payee] - clean
    sizes = _sure_sizes(changes, clean)
    if attacker.restricted:
        fall, rise = attacker.mean_rooms(player.payee)[:, cells]
        _require(sizes <= np.where(changes > 0, rise, fall), "the witness moves a mean past a lock or a cap")
    prices = model.statistics.counts[visited] * attacker.weights(player.payee)[cells]
    _require(prices @ sizes <= most, "the witness costs more than was claimed")


def check_count(player: Player, means: Floats, most: float) -> None:
    """The code that writes poisoned logs must reach these means by entry with this many changes."""
    problem = player.estimate.problem
    clean = problem.model.statistics.means
    changes = means - clean
    edits = count_edits(problem.attacker, clean + np.sign(changes) * _sure_sizes(changes, clean))
    # A zero-sum change is written to both columns, and charged once.
    columns = problem.model.reward_columns // len(problem.payees)
    _require(edits <= most * columns, "the witness changes more rewards than was claimed")


def check_guarantee(
    player: Player, probability: Floats, occupancy: Floats, budget: float, falls: Floats, multiplier: float
) -> float:
    """The least value of one player's policy within the budget. `falls` attain it, and nothing goes lower."""
    model, gains = player.estimate.model, player.gains
    value, loss = float(occupancy @ gains), float(occupancy @ falls)
    tolerance = AGREEMENT * float(occupancy @ (np.abs(gains) + falls) + np.abs(gains).max())
    check_spending(player, player.tampered(-falls), budget)
    returns = expected_returns(model, probability, [gains, gains - falls])
    _require(np.abs(returns - [value, value - loss]) <= tolerance, "a policy's return is not d·R")
    weights = sparse.csr_array(occupancy[None])
    surplus = _surplus(weights, player.amounts, np.array([multiplier]), np.array([np.inf]))[0]
    _require(multiplier * budget + surplus <= loss + tolerance, "a policy may lose more than was found")
    return value - loss


def best_guarantee_bound(player: Player, falls: Floats, budget: float) -> float:
    """No policy can guarantee more than the best one earns under any one tampering within the budget."""
    model = player.estimate.model
    check_spending(player, player.tampered(-falls), budget)
    return float(model.dynamics.start_shares @ plan(model, player.gains - falls).values)
