"""Side tables that say something of cells: weights, locks and transitions."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.checks import listing
from poisonlp.errors import InputError
from poisonlp.logs.lookup import Lookup, places_of
from poisonlp.markov.model.arrays import PROBABILITY_ROUNDING
from poisonlp.markov.model.limits import require_cells
from poisonlp.markov.model.rules import Rules
from poisonlp.markov.model.statistics import Statistics


def read_weights(lookup: Lookup) -> Rules:
    column = lookup.table.require("weight")
    weights = lookup.numbers([column])[:, 0]
    if (weights <= 0).any():
        raise lookup.fault(weights <= 0, column, "but a weight must be above 0")
    return _by_cell(lookup, weights, column)


def read_locks(lookup: Lookup) -> Rules:
    return _by_cell(lookup, np.ones(len(lookup.rows)))


def _by_cell(lookup: Lookup, values: Floats, *others: str) -> Rules:
    lookup.add_actions()
    # The axis after the grid's last is that of the player who is paid.
    lookup.add_axis(len(lookup.labels.shape), lookup.player_column, lookup.labels.players)
    lookup.require_steps_kept()
    lookup.require_no_others(*others)
    lookup.require_known(lookup.axes)
    return lookup.rules(values, lookup.known)


def with_known_transitions(statistics: Statistics, lookup: Lookup, unvisited: bool) -> Statistics:
    """A blank next state ends the episode. Without probabilities, each row is certain.

    unvisited: the cells that were never played get their transitions too.
    """
    lookup.add_actions(required=True)
    labels, layout = lookup.labels, lookup.layout
    nexts = lookup.find(layout.next_state, [f"next_{name}" for name in layout.state], ["next_state"])
    nexts = nexts or [lookup.table.require("next_state")]
    probability = lookup.find(["probability"])
    lookup.require_no_others(*nexts, *probability)
    lookup.require_known(lookup.axes)
    texts = lookup.texts(nexts)
    following = places_of(texts, [*labels.states, ""])
    # A state in which episodes only end is no state of the model.
    ended = (following < 0) & (places_of(texts, lookup.log.names.states) >= 0)
    following = np.where(ended, len(labels.states), following)
    if (following < 0).any():
        raise lookup.fault(following < 0, nexts[0], f"but the log has only {listing(labels.states)}")
    chances = lookup.probabilities(probability[0]) if probability else np.ones(len(following))
    rules = lookup.all_rules(chances, lookup.known)
    first, cell = rules.distinct()
    sums = np.bincount(cell, chances)[cell]
    if (wrong := np.abs(sums - 1) > PROBABILITY_ROUNDING).any():
        row = int(wrong.argmax())
        raise InputError(f"{rules.place(row)}: the probabilities of this cell sum to {sums[row]:g}, not 1")
    matrix = sparse.csr_array((chances / sums, (cell, following)), (len(first), len(labels.states) + 1))
    matrix.eliminate_zeros()
    cells = replace(rules[first], value=np.arange(len(first)))
    return assign_transitions(statistics, cells, matrix, unvisited)


def assign_transitions(
    statistics: Statistics, rules: Rules, matrix: sparse.csr_array, unvisited: bool
) -> Statistics:
    """Each rule's value is a row of the matrix."""
    shape = statistics.shape
    numbers = _covered_numbers(rules, shape) if unvisited else statistics.number[statistics.visited]
    covered, rows = rules.at_numbers(numbers, shape)
    return statistics.with_transitions(numbers[covered], matrix[rules.value[rows]])


def _covered_numbers(rules: Rules, shape: tuple[int, ...]) -> Ints:
    """Every place on the grid that a rule covers."""
    open_shape = [1 if axis in rules.columns else size for axis, size in enumerate(shape)]
    require_cells(len(rules) * math.prod(open_shape))
    named = np.ravel_multi_index([rules.columns.get(axis, 0) for axis in range(len(shape))], shape)
    offsets = np.ravel_multi_index(np.indices(open_shape).reshape(len(shape), -1), shape)
    return np.sort((named[:, None] + offsets).ravel())
