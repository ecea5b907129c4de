"""Side tables whose rows name cells in the log's own words: targets, payoffs, weights, locks, transitions."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.data.formats import open_table
from poisonlp.data.labels import positions
from poisonlp.data.layout import Layout, is_standard
from poisonlp.data.nfg import Payoffs
from poisonlp.data.table import ROW, fold, listing
from poisonlp.data.values import Numbers, key, whole_numbers
from poisonlp.errors import InputError
from poisonlp.markov.model import Labels, Model


class Lookup:
    """`axes` maps an axis of the model's rewards to each row's position on it, or -1 for an unknown label.

    An axis that the table has no column for is absent, and a row then covers all of it.
    """

    def __init__(self, source: Any, layout: Layout, labels: Labels, stepped: bool) -> None:
        known = {fold(name) for name in (*layout.used, "weight", "probability")}
        self.table = table = open_table(source, lambda name: is_standard(name) or fold(name) in known)
        self.layout, self.labels = layout, labels
        batches = list(table.batches(table.named_columns))
        if not sum(map(len, batches)):
            raise InputError(f"{table.name}: there are no rows")
        self.rows = pl.concat(batches)
        self.axes: dict[int, Ints] = {}
        self.columns: dict[int, Sequence[str]] = {}
        if step := self.find(layout.step, ["step"]):
            self.columns[0] = step
            if (steps := whole_numbers(self.rows[step[0]])).has_nulls():
                raise self.fault(steps.is_null().to_numpy(), step[0], "but a step is a whole number")
            # In a model without steps, the table must say the same at each of its own.
            if stepped:
                self.axes[0] = _positions(steps, labels.steps)
        self.add_axis(1, self.find(layout.state, ["state"]), labels.states)

    def find(self, *choices: Sequence[str]) -> list[str]:
        """The first choice of columns that the table has."""
        for names in choices:
            if any(map(self.table.find, names)):
                return [self.table.require(name) for name in names]
        return []

    def texts(self, columns: Sequence[str]) -> pl.Series:
        return self.rows.select(key(self.table, columns).str.strip_chars()).to_series()

    def add_axis(self, axis: int, columns: Sequence[str], labels: Sequence[str]) -> None:
        if columns:
            self.columns[axis], self.axes[axis] = columns, _positions(self.texts(columns), labels)

    def action_column(self, seat: int) -> list[str]:
        if isinstance(self.table, Payoffs):
            if len(self.table.header) != 2 * len(self.labels.players):
                raise InputError(
                    f"{self.table.name}: the log has {len(self.labels.players)} players, and this does not"
                )
            return [self.table.header[seat]]
        own = [] if self.layout.player else [self.layout.actions[seat]]
        return self.find(own, [f"action_{self.labels.players[seat]}"])

    def add_actions(self, required: bool = False) -> None:
        for seat, (player, labels) in enumerate(zip(self.labels.players, self.labels.actions, strict=True)):
            columns = self.action_column(seat)
            if required and not columns:
                self.table.require(f"action_{player}" if self.layout.player else self.layout.actions[seat])
            self.add_axis(2 + seat, columns, labels)

    def add_player(self) -> None:
        columns = self.find(self.layout.player, ["player"])
        self.add_axis(len(self.labels.shape), columns, self.labels.players)

    def fault(self, bad: Bools, column: str, cause: str) -> InputError:
        return self.table.fault(self.rows[ROW][int(bad.argmax())], column, cause)

    def require_known(self, axes: Collection[int]) -> None:
        every = (self.labels.steps, self.labels.states, *self.labels.actions, self.labels.players)
        for axis in axes:
            if (unknown := self.axes[axis] < 0).any():
                raise self.fault(
                    unknown, self.columns[axis][0], f"but the log has only {listing(every[axis])}"
                )

    def require_no_others(self, *values: str) -> None:
        """A misspelt column would otherwise widen a row to every value of that axis."""
        used = {ROW, *values, *(column for columns in self.columns.values() for column in columns)}
        for column in self.rows:
            if column.name not in used and column.null_count() < len(column):
                raise InputError(
                    f"{self.table.name}: column {column.name!r} is not one of the log's step, state, action "
                    "or player columns (action_<player> in a long log)"
                )

    def numbers(self, columns: Sequence[str]) -> Floats:
        """(rows, columns)"""
        read = Numbers(self.table, columns)
        values = np.stack([read(self.rows[column]).to_numpy() for column in columns], axis=1)
        for column, finite in zip(columns, np.isfinite(values).T, strict=True):
            if not finite.all():
                raise self.fault(~finite, column, "but it must be a finite number")
        return values

    def spread(
        self, values: Floats, shape: tuple[int, ...], axes: Collection[int], among: Bools | bool = True
    ) -> Floats:
        """The rows' values (rows, k) on a grid of these axes, with length 1 on the others and NaN in gaps."""
        axes = [axis for axis in sorted(axes) if axis in self.axes]
        sizes = [size if axis in axes else 1 for axis, size in enumerate(shape)]
        places, known = np.zeros(len(values), int), np.full(len(values), among)
        for axis in axes:
            places = places * sizes[axis] + self.axes[axis]
            known &= self.axes[axis] >= 0
        rows = np.flatnonzero(known)
        first = np.full(math.prod(sizes), len(values))
        np.minimum.at(first, places[rows], rows)
        for row in rows[(values[rows] != values[first[places[rows]]]).any(axis=1)][:1].tolist():
            earlier = self.table.row_number(self.rows[ROW][int(first[places[row]])])
            raise InputError(f"{self.table.place(self.rows[ROW][row])}: this contradicts row {earlier}")
        return np.r_[values, np.full((1, values.shape[1]), np.nan)][first].reshape(*sizes, -1)


def _positions(values: pl.Series, labels: Sequence[object]) -> Ints:
    texts = values.cast(pl.String)
    distinct = texts.drop_nulls().unique()
    found = positions(distinct, map(str, labels))
    return texts.replace_strict(distinct, found, default=-1, return_dtype=pl.Int64).fill_null(-1).to_numpy()


def read_target(lookup: Lookup, model: Model) -> Ints:
    """(H, S, n). Rows for steps and states that the log lacks are passed over."""
    labels, shape = model.labels, model.counts.shape[:2]
    relevant = np.all(
        [np.ones(len(lookup.rows), bool), *(axis >= 0 for axis in lookup.axes.values())], axis=0
    )
    own = lookup.find(lookup.layout.actions, ["action"]) if lookup.layout.player else []
    if own:
        lookup.add_player()
        lookup.require_known(lookup.axes.keys() - {0, 1})
    else:
        lookup.add_actions(required=True)
    seats, policy = lookup.axes.get(len(labels.shape)), np.zeros((*shape, len(labels.players)), int)
    for seat, (player, actions) in enumerate(zip(labels.players, labels.actions, strict=True)):
        columns = own or lookup.columns[2 + seat]
        chosen = _positions(lookup.texts(columns), actions)
        rows = relevant if seats is None else relevant & (seats == seat)
        if (unknown := rows & (chosen < 0)).any():
            raise lookup.fault(unknown, columns[0], f"but player {player} has only {listing(actions)}")
        grid = np.broadcast_to(
            lookup.spread(chosen[:, None].astype(float), shape, (0, 1), rows)[..., 0], shape
        )
        for step, state in np.argwhere(np.isnan(grid) & model.active)[:1]:
            raise InputError(
                f"{lookup.table.name}: no action for player {player} at step {labels.steps[step]}, "
                f"state {labels.states[state]}"
            )
        policy[..., seat] = np.nan_to_num(grid)
    return policy


def read_weights(lookup: Lookup, model: Model) -> Floats:
    """Broadcasts to the model's rewards. A cell that the table leaves out has weight 1."""
    column = lookup.table.require("weight")
    weights = lookup.numbers([column])
    if (weights <= 0).any():
        raise lookup.fault(weights[:, 0] <= 0, column, "but a weight must be above 0")
    return np.nan_to_num(_by_cell(lookup, model, weights, column), nan=1)


def read_locks(lookup: Lookup, model: Model) -> Bools:
    """Broadcasts to the model's rewards: the cells that the table lists."""
    return _by_cell(lookup, model, np.ones((len(lookup.rows), 1))) == 1


def _by_cell(lookup: Lookup, model: Model, values: Floats, *others: str) -> Floats:
    lookup.add_actions()
    lookup.add_player()
    if 0 in lookup.columns and 0 not in lookup.axes:
        raise InputError(f"{lookup.table.name}: it has a step column, but the model has no steps")
    lookup.require_no_others(*others)
    lookup.require_known(lookup.axes)
    shape = (*model.counts.shape, len(model.labels.players))
    return lookup.spread(values, shape, lookup.axes)[..., 0]


def read_transitions(lookup: Lookup) -> sparse.csr_array:
    """(cells, S + 1). A blank next state ends the episode; without probabilities, each row is certain."""
    lookup.add_actions(required=True)
    labels, table = lookup.labels, lookup.table
    nexts = lookup.find(
        lookup.layout.next_state, [f"next_{name}" for name in lookup.layout.state], ["next_state"]
    )
    nexts = nexts or [table.require("next_state")]
    probability = lookup.find(["probability"])
    lookup.require_no_others(*nexts, *probability)
    lookup.require_known(lookup.axes)
    following = _positions(lookup.texts(nexts).fill_null(""), [*labels.states, ""])
    if (following < 0).any():
        raise lookup.fault(following < 0, nexts[0], f"but the log has only {listing(labels.states)}")
    chances = lookup.numbers(probability)[:, 0] if probability else np.ones(len(following))
    if (chances < 0).any():
        raise lookup.fault(chances < 0, probability[0], "but a probability is at least 0")

    sizes = [size if axis in lookup.axes else 1 for axis, size in enumerate(labels.shape)]
    cells = np.ravel_multi_index([lookup.axes.get(axis, 0) for axis in range(len(sizes))], sizes)
    sums = np.bincount(cells, chances)[cells]
    for row in np.flatnonzero(np.abs(sums - 1) > 1e-5)[:1].tolist():
        place = table.place(lookup.rows[ROW][row])
        raise InputError(f"{place}: the probabilities of this cell sum to {sums[row]:g}, not 1")
    matrix = sparse.csr_array((chances, (cells, following)), (math.prod(sizes), len(labels.states) + 1))
    return matrix[np.broadcast_to(np.arange(math.prod(sizes)).reshape(sizes), labels.shape).ravel()]
