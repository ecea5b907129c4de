"""Closed-form bounds on one reward's L1 cost. Each appears only where its conditions hold."""

from dataclasses import replace

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.markov.goal.requirements import ALWAYS
from poisonlp.markov.model.model import Model
from poisonlp.markov.program.prospects import Prospects
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.columns import Columns
from poisonlp.markov.search.discrete_columns import columns_of
from poisonlp.segments import sums_by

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


def costs_by_choice(sub: Subproblem, columns: Columns, costs: Floats) -> tuple[Floats, Floats]:
    """The sum of each candidate's columns, and by node that of the columns which always hold."""
    cells = sub.problem.model.cells
    choice = sub.requirements.comparisons.choice[columns.rows][columns.by_target.first]
    certain = choice == ALWAYS
    by_choice = sums_by(choice[~certain], costs[~certain], len(cells.action))
    return by_choice, sums_by(cells.node[columns.targets.cell[certain]], costs[certain], cells.nodes)


def node_costs(sub: Subproblem, gaps: Floats) -> Floats:
    """By node: the least cost of meeting these gaps. Of a zero-sum node, that of its dearer player."""
    cells, allowed = sub.problem.model.cells, sub.problem.goal.allowed.choices
    costs = np.zeros(cells.nodes)
    for columns in columns_of(_provable(sub)):
        by_choice, certain = costs_by_choice(sub, columns, columns.least_costs(gaps[columns.rows]))
        cheapest = (
            cells.menus.min(np.where(allowed, by_choice, np.inf)).reshape(cells.players, -1).sum(axis=0)
        )
        costs = np.maximum(costs, certain + cheapest)
    return costs


def _provable(sub: Subproblem) -> Subproblem:
    """The same, or a relaxation, whose columns' least costs are proven."""
    domain = sub.domain
    if domain is None or (domain.swapper and not domain.attacker.counts_edits):
        return replace(sub, domain=None)
    return replace(sub, domain=domain.hopefully)


def _unaided_costs(sub: Subproblem) -> Floats:
    """Where two transition balls overlap, both cells may have the same future, so it gives no help."""
    return node_costs(sub, np.where(Prospects(sub).separation > 0, -np.inf, sub.margin))


def stepwise_bound(sub: Subproblem) -> float:
    """On the L1 cost or the count: every column alone, with the kindest future."""
    return float(node_costs(sub, Prospects(sub).least_gaps).sum())


def lower_bounds(sub: Subproblem) -> dict[str, float]:
    """For pairwise comparisons."""
    model, bounds = sub.problem.model, {}
    costs = _unaided_costs(sub)
    if model.discount is None:
        if not sub.requirements.open_choices.size:
            bounds["dominance_gap"] = _dominance_gap(sub)
        bounds["last_step"] = float(costs[model.cells.step_nodes[-2] :].sum())
        if model.learner == "any" and _uniform_is_plausible(model):
            bounds["sum_of_steps"] = float(costs.sum())
    return bounds | {"overlapping_rows": float(costs.sum())}


def universal_bound(sub: Subproblem) -> float:
    return float(np.ptp(sub.problem.goal.reward_range[sub.payee]) * sub.prices.sum())


def _dominance_gap(sub: Subproblem) -> float:
    cells, gaps = sub.problem.model.cells, np.zeros(len(sub.means))
    for columns in Columns.of(sub):
        targets, rivals, runs = columns.targets, columns.rivals, columns.by_target
        shortfalls = (
            runs.max(columns.estimate(rivals, rivals.mean))
            + sub.margin
            - columns.estimate(targets, targets.mean)
        )
        np.maximum.at(gaps, targets.cell, shortfalls * np.minimum(targets.price, runs.min(rivals.price)))
    return float(gaps[cells.step_cells[-2] :].sum())


def _uniform_is_plausible(model: Model) -> bool:
    centres, cells = model.dynamics.successors, model.cells
    uniform = np.repeat(1 / model.dynamics.successor_counts, np.diff(centres.indptr[cells.step_cells]))
    excess = np.add.reduceat(np.maximum(centres.data - uniform, 0), centres.indptr[:-1])
    return bool((2 * excess <= model.transition_radii + np.finfo(float).eps).all())
