"""Why there is no attack: the few cells that block it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.markov.model.labels import Cell
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.prospects import Prospects
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.closed_form import extreme_attack
from poisonlp.markov.search.findings import Findings
from poisonlp.markov.search.unplayed import find_unplayed

SHOWN = 8


@dataclass(frozen=True)
class Blocker:
    """cause: "unvisited", "uncertain", "restricted" (a lock or a cap holds it), or "range" (it is too
    narrow).
    """

    cell: Cell
    player: str
    count: int
    reward_radius: float
    transition_radius: float
    cause: str


def find_blockers(problem: Problem, findings: Sequence[Findings]) -> tuple[tuple[Blocker, ...], int]:
    """The worst few, and how many there are."""
    model, players = problem.model, problem.model.labels.players
    if unplayed := find_unplayed(problem.goal):
        tau = 0.0 if model.one_shot else 2.0
        found = zip(unplayed.cells, unplayed.players, strict=True)
        shown = (
            Blocker(model.describe(cell), players[player], 0, np.inf, tau, "unvisited")
            for cell, player in found
        )
        return tuple(shown), unplayed.total
    if any(each.reason for each in findings):
        # The target is the cause, and no cell is.
        return (), 0
    failed = [payee for payee, each in enumerate(findings) if each.refuted]
    failed = failed or [payee for payee, each in enumerate(findings) if each.attack is None]
    subs = [Subproblem.of(problem, payee) for payee in failed]
    blames = np.array([_blame(sub, findings[sub.payee].blame) for sub in subs])
    blame, blockers = blames.max(axis=0), []
    for cell in (-blame).argsort(kind="stable")[: min(SHOWN, np.count_nonzero(blame))].tolist():
        sub, count = subs[blames[:, cell].argmax()], model.visits.item(cell)
        rho = model.reward_radii(sub.payee).item(cell)
        tau = model.transition_radii.item(cell)
        if not count:
            cause = "unvisited"
        elif _withheld(sub)[cell] > rho:
            cause = "restricted"
        else:
            cause = "uncertain" if model.radius_scale and (rho or tau) else "range"
        blockers.append(Blocker(model.describe(cell), players[sub.payee], count, rho, tau, cause))
    return tuple(blockers), int(np.count_nonzero(blame))


def _blame(sub: Subproblem, proof: Floats | None) -> Floats:
    """By cell: its share in the failure; 0 for the innocent."""
    requirements, blame = sub.requirements, np.zeros(len(sub.means))
    loss = np.ptp(sub.radii, axis=1) / 2 + _withheld(sub) + sub.tie
    unvisited = (sub.counts == 0) & requirements.needed.any(axis=1)
    prospects = Prospects(sub)
    if requirements.pairwise and prospects.margin_bound() < sub.margin - 4 * sub.tie:
        pairs = requirements.pairs[prospects.blocked].T // requirements.sides
        if unvisited[pairs].any():
            blame[pairs[unvisited[pairs]]] = 2
            return blame
        # A well-covered cell is not to blame for being compared with a thin one.
        guilty = pairs[loss[pairs] >= loss[pairs].max(axis=0) / 2]
        blame[guilty] = loss[guilty]
    elif proof is not None and proof.any():
        blame = proof * (loss + np.ptp(sub.means) * sub.problem.model.transition_radii / 4)
        blame[blame < blame.max() / 20] = 0
    elif unvisited.any():
        blame[unvisited] = 1
    else:
        tightest = sub.problem.judge.assess(sub.payee, sub.logged(extreme_attack(sub)))
        blame[[tightest.target, tightest.rival]] = loss[[tightest.target, tightest.rival]]
    return blame / blame.max()


def _withheld(sub: Subproblem) -> Floats:
    """By cell: how much of the range a lock or a cap takes from it."""
    if not sub.problem.attacker.restricted:
        return np.zeros(len(sub.means))
    low, high = (edge - sub.offset for edge in sub.problem.goal.gain_range(sub.payee))
    above = np.where(sub.requirements.rises, high - sub.ceiling, 0)
    below = np.where(sub.requirements.falls, sub.floor - low, 0)
    return np.minimum(np.maximum(above, below), 10 * (np.ptp(sub.means) + sub.margin))
