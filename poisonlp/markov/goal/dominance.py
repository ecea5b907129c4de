"""The concepts for pure goals: a champion beats each action that is not allowed.

They differ in what the others may be playing. For `dominant` that is anything, and for `nash` and `zero-sum`
what they are allowed. In a zero-sum game the second player prefers the lower cell, and its champion bounds U
as the first's bounds L.
"""

import numpy as np

from poisonlp.arrays import Ints
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.goal.requirements import (
    ALWAYS,
    HIGH,
    LOW,
    NONE,
    Comparisons,
    Definitions,
    Requirements,
    rows_of,
    start_values,
)
from poisonlp.segments import ranges


def dominance(goal: Goal, payee: int) -> Requirements:
    outlooks = tuple(outlook for estimate in goal.outlooks for outlook in estimate)
    departures = goal.departures
    comparisons = _comparisons(goal, payee, departures, len(outlooks))
    definitions = _definitions(goal, payee, departures, len(outlooks))
    kept = start_values(goal.model, len(outlooks), goal.value is not None)
    requirements = Requirements(goal.model, outlooks, comparisons, definitions, True, kept)
    return requirements if goal.complete else requirements.pruned()


def _comparisons(goal: Goal, payee: int, departures: Ints, sides: int) -> Comparisons:
    pieces = []
    for player in goal.choosers(payee):
        target, rival, choice = _contests(goal, player, departures)
        winner, loser = (target, rival) if player == payee else (rival, target)
        for low in range(0, sides, 2):
            pairs = np.stack([winner * sides + low, loser * sides + low + 1], axis=1)
            pieces.append((pairs, choice, np.full(len(rival), player), target, rival))
    pairs, choice, players, target, rival = map(np.concatenate, zip(*pieces, strict=True))
    return Comparisons(
        rows_of(pairs, len(departures) * sides),
        choice,
        players,
        target,
        rival,
        share=np.ones(len(pairs)),
        against=np.full(len(pairs), NONE),
        tie=np.zeros(len(pairs), bool),
    )


def _contests(goal: Goal, player: int, departures: Ints) -> tuple[Ints, Ints, Ints]:
    """Each candidate's cell, each rival of it, and the candidate's choice; in order of the first."""
    cells, allowed = goal.model.cells, goal.allowed.choices
    own = cells.choices(player)
    is_rival = ~allowed[own]
    if goal.concept != "dominant":
        is_rival &= departures == 1
    rivals = np.flatnonzero(is_rival)
    nodes, listed = cells.node[rivals], np.flatnonzero(allowed)
    counts = goal.allowed_counts[player, nodes]
    candidate = listed[ranges(listed.searchsorted(cells.first_choice[player])[nodes], counts)]
    rival, nodes = rivals.repeat(counts), nodes.repeat(counts)
    target = rival + (candidate - own[rival]) * cells.strides[player, nodes]
    order = target.argsort(kind="stable")
    return target[order], rival[order], np.where(counts.repeat(counts) > 1, candidate, ALWAYS)[order]


def _definitions(goal: Goal, payee: int, departures: Ints, sides: int) -> Definitions:
    """L and U bound the value of all the play that the goal leaves open."""
    model, cells = goal.model, goal.model.cells
    covered = goal.allowed.choices[cells.choices(payee)] if goal.distrusts_future else departures == 0
    if model.discount is None and goal.value is None:
        # No step comes before the first, so nothing reads its values.
        covered[: cells.step_cells[1]] = False
    played = np.flatnonzero(covered)
    nodes, choice = cells.node[played], np.full((len(played), sides), ALWAYS)
    for side, chooser in zip((LOW, HIGH), goal.choosers(payee), strict=False):
        undecided = goal.allowed_counts[chooser, nodes] > 1
        choice[undecided, side::2] = cells.choices(chooser, played[undecided])[:, None]
    bounds, defines = ((numbers[:, None] * sides + np.arange(sides)).ravel() for numbers in (played, nodes))
    order = defines.argsort(kind="stable")
    return Definitions(
        rows_of(bounds[order, None], len(cells) * sides), choice.ravel()[order], defines[order]
    )
