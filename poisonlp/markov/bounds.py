"""Closed-form bounds on one part's cost. Each appears only where its conditions hold."""

import numpy as np

from poisonlp.markov.closed_form import column_costs
from poisonlp.markov.model import Model
from poisonlp.markov.part import Part

MEANINGS = {
    "dominance_gap": "each last-step column's shortfall, at its least count",
    "last_step": "the last step alone, as a one-step game",
    "sum_of_steps": "every step alone; the uniform transition is plausible everywhere",
    "overlapping_rows": "every constraint that the future cannot help",
    "program": "proved or found by solving the program",
    "backward_pass": "the verified attack that solves each step in turn",
    "extreme_attack": "the verified attack that moves every reward to an edge",
    "universal": "every reward moved across the whole range",
}


def lower_bounds(part: Part) -> dict[str, float]:
    """For the L1 cost of a feasible part that has something to decide."""
    model, columns, margin = part.problem.model, part.columns, part.problem.margin
    # Where two transition balls overlap, both cells may have the same future, so it gives no help.
    costs = column_costs(part, np.where(part.separation > 0, -np.inf, margin))
    bounds = {}
    if model.discount is None:
        last = columns.at(model.horizon - 1)
        intervals, winners, losers = part.intervals, columns.winners[last], columns.losers[last]
        shortfalls = (
            intervals.high(intervals.means[losers], losers)
            - intervals.low(intervals.means[winners], winners)
            + margin
        )
        prices = part.counts * part.weights
        cheapest = np.minimum(prices[winners], prices[losers]).min(axis=1)
        bounds["dominance_gap"] = float((shortfalls.max(axis=1).clip(0) * cheapest).sum())
        bounds["last_step"] = float(costs[last].sum())
    if model.discount is None and _uniform_is_plausible(model):
        bounds["sum_of_steps"] = float(costs.sum())
    return bounds | {"overlapping_rows": float(costs.sum())}


def universal_bound(part: Part) -> float:
    return float(np.ptp(part.problem.reward_range[part.payee]) * (part.counts * part.weights).sum())


def _uniform_is_plausible(model: Model) -> bool:
    if not model.linked_steps:
        return True
    centres = model.centres
    uniform = np.repeat(1 / model.successors.sum(axis=1), model.counts[0].size)
    excess = np.maximum(centres.data - np.repeat(uniform, np.diff(centres.indptr)), 0)
    plausible = 2 * np.add.reduceat(excess, centres.indptr[:-1]) <= model.tau.ravel()[: len(uniform)] + 1e-15
    return bool(plausible[model.active_cells[: len(uniform)]].all())
