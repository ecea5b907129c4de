"""How well the data covers the game, against what the feasibility theorem asks for."""

import math
from dataclasses import dataclass

import numpy as np

from poisonlp.markov.model.cells import positions
from poisonlp.markov.problem import Problem

# The theorem's inequality may fail by this share of the margin, which is rounding.
_ROUNDING = 1e-12
# No count is larger than this.
_MOST_PLAYS = 2**63


@dataclass(frozen=True)
class Coverage:
    """Counts over the cells that exist.

    unreachable_cells: the empty ones whose state no observed path from a start state leads to.
    condition: the theorem's inequality. It, and all that follows, is None where no theorem applies.
    required_count: the count in every cell that would meet it, if any would. short_cells have less.
    more_episodes: how many more episodes (plays, with one step) bring every visited cell there, at the
    log's visit rates.
    """

    cells: int
    plays: int
    min_count: int
    empty_cells: int
    unreachable_cells: int
    condition: str | None = None
    theorem_holds: bool | None = None
    required_count: int | None = None
    short_cells: int | None = None
    more_episodes: int | None = None


def measure_coverage(problem: Problem) -> Coverage:
    model, statistics = problem.model, problem.model.statistics
    cells, visited = model.cells, statistics.counts > 0
    counts = statistics.counts[visited]
    empty, unreachable = len(cells) - len(counts), 0
    if empty:
        seen = np.bincount(positions(cells.node_keys, statistics.node_keys[visited]), minlength=cells.nodes)
        unreachable = int((cells.by_node.lengths - seen)[~model.dynamics.reachable()].sum())
    facts = len(cells), model.plays, 0 if empty else int(counts.min()), empty, unreachable
    factor = _radius_factor(problem)
    if factor is None:
        return Coverage(*facts)

    choosers = np.flatnonzero(problem.goal.decides.any(axis=1)).tolist()
    spare = np.ptp(model.reward_range, axis=1)[choosers] - problem.margin
    widest = np.array([model.entry_radii(player)[visited].max(initial=0) for player in choosers])
    enough = bool((factor * widest <= spare + _ROUNDING * problem.margin).all())
    condition, holds = f"margin ≤ range − {factor:.6g} × radius, in every cell", enough and not empty
    if isinstance(model.settings["reward_radius"], str) and model.radius_scale and (spare > 0).all():
        ratio = ((spare + problem.margin) / spare).max(initial=0)
        root = float(ratio) * factor * model.radius_scale * math.sqrt(model.log_term)
        if root > math.sqrt(_MOST_PLAYS):
            return Coverage(*facts, condition, holds)
        required = max(math.ceil(root**2), 1)
    elif enough:
        required = 1
    else:
        return Coverage(*facts, condition, holds)
    thinnest = int(counts.min(initial=required))
    episodes = statistics.counts[statistics.node_keys < model.shape[1]]
    more = math.ceil(int(episodes.sum()) * (required - thinnest) / thinnest)
    return Coverage(*facts, condition, holds, required, empty + int((counts < required).sum()), more)


def _radius_factor(problem: Problem) -> float | None:
    """How many radii the extreme attack loses in a row, at worst."""
    model, goal = problem.model, problem.goal
    plain = goal.concept == "dominant" and model.learner == "any" and not problem.attacker.restricted
    if not plain or model.dynamics.terminates or model.discount == 1:
        return None
    if goal.shared_future and (model.dynamics.successor_counts == 1).all():
        return 2
    steps = model.horizon if model.discount is None else 1 / (1 - model.discount)
    return steps + 1 if goal.clipped else 2 * steps
