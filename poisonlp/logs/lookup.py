"""Side tables, whose rows name parts of the grid in the log's own words."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.checks import listing
from poisonlp.data.formats import is_path, open_table
from poisonlp.data.labels import positions
from poisonlp.data.layout import is_standard
from poisonlp.data.nfg import Payoffs
from poisonlp.data.table import ROW, fold
from poisonlp.data.values import Numbers, key, whole_numbers
from poisonlp.errors import InputError
from poisonlp.logs.record import Record
from poisonlp.markov.model.labels import Labels
from poisonlp.markov.model.rules import MOVE, STATE, STEP, Rules


class Lookup:
    """`axes` maps an axis of the model's rewards to each row's position on it, or -1 for an unknown label.

    An axis that the table has no column for is absent, and a row then covers all of it. Opening a table makes
    its file one that the log will not overwrite.
    """

    def __init__(self, log: Record, source: Any, labels: Labels, stepped: bool) -> None:
        self.log, self.layout, self.labels = log, log.layout, labels
        expected = {fold(name) for name in (*log.layout.used, "weight", "probability")}
        self.table = table = open_table(source, lambda name: is_standard(name) or fold(name) in expected)
        if is_path(source):
            log.inputs.append(Path(source).resolve())
        batches = list(table.batches(table.named_columns))
        if not sum(map(len, batches)):
            raise InputError(f"{table.name}: there are no rows")
        self.rows = pl.concat(batches)
        self.axes: dict[int, Ints] = {}
        self.columns: dict[int, Sequence[str]] = {}
        self._labels_by_axis: dict[int, Sequence[object]] = {STEP: labels.steps}
        if step := self.find(self.layout.step, ["step"]):
            self.columns[STEP] = step
            if (steps := whole_numbers(self.rows[step[0]])).has_nulls():
                raise self.fault(steps.is_null().to_numpy(), step[0], "but a step is a whole number")
            # In a model without steps, the table must say the same at each of its own.
            if stepped:
                self.axes[STEP] = places_of(steps, labels.steps)
        self.add_axis(STATE, self.find(self.layout.state, ["state"]), labels.states)

    @property
    def known(self) -> Bools:
        """The rows all of whose labels the model has."""
        known = np.ones(len(self.rows), bool)
        for places in self.axes.values():
            known &= places >= 0
        return known

    def find(self, *choices: Sequence[str]) -> list[str]:
        """The first choice of columns that the table has."""
        for names in choices:
            if any(map(self.table.find, names)):
                return [self.table.require(name) for name in names]
        return []

    def texts(self, columns: Sequence[str]) -> pl.Series:
        return self.rows.select(key(self.table, columns).str.strip_chars().fill_null("")).to_series()

    def add_axis(self, axis: int, columns: Sequence[str], labels: Sequence[str]) -> None:
        if columns:
            self.columns[axis] = columns
            self._labels_by_axis[axis] = labels
            self.axes[axis] = places_of(self.texts(columns), labels)

    def action_column(self, seat: int) -> list[str]:
        if isinstance(self.table, Payoffs):
            if len(self.table.header) != 2 * len(self.labels.players):
                raise InputError(
                    f"{self.table.name}: the log has {len(self.labels.players)} players, and this does not"
                )
            return [self.table.header[seat]]
        own = [] if self.layout.player else [self.layout.actions[seat]]
        lone = ["action"] if len(self.labels.players) == 1 else []
        return self.find(own, [f"action_{self.labels.players[seat]}"], lone)

    def require_action_column(self, seat: int) -> list[str]:
        name = f"action_{self.labels.players[seat]}" if self.layout.player else self.layout.actions[seat]
        return self.action_column(seat) or [self.table.require(name)]

    def add_actions(self, required: bool = False) -> None:
        """In a turn-based game, one column holds the mover's action."""
        if self.layout.turn_based:
            columns = self.find(self.layout.actions, ["action"])
            if required and not columns:
                self.table.require("action")
            self.add_axis(MOVE, columns, self.labels.actions[0])
            return
        for seat, labels in enumerate(self.labels.actions):
            columns = self.require_action_column(seat) if required else self.action_column(seat)
            self.add_axis(2 + seat, columns, labels)

    @property
    def player_column(self) -> list[str]:
        return self.find(self.layout.player, ["player"])

    def other_columns(self) -> list[str]:
        """Those that give no axis, and are not empty."""
        keys = {ROW, *(column for columns in self.columns.values() for column in columns)}
        return [column.name for column in self.rows if column.name not in keys and column.count()]

    def fault(self, bad: Bools, column: str, cause: str) -> InputError:
        return self.table.fault(self.rows[ROW][int(bad.argmax())], column, cause)

    def require_known(self, axes: Collection[int], among: Bools | bool = True) -> None:
        for axis in axes:
            if (unknown := (self.axes[axis] < 0) & among).any():
                cause = f"but the log has only {listing(self._labels_by_axis[axis])}"
                raise self.fault(unknown, self.columns[axis][0], cause)

    def require_no_others(self, *values: str) -> None:
        """A misspelt column would otherwise widen a row to every value of that axis."""
        for column in self.other_columns():
            if column not in values:
                raise InputError(
                    f"{self.table.name}: column {column!r} is not one of the log's step, state, action "
                    "or player columns (action_<player> in a long log)"
                )

    def require_steps_kept(self) -> None:
        if STEP in self.columns and STEP not in self.axes:
            raise InputError(f"{self.table.name}: it has a step column, but the model has no steps")

    def numbers(self, columns: Sequence[str]) -> Floats:
        """(rows, columns)"""
        read = Numbers(self.table, columns)
        values = np.stack([read(self.rows[column]).to_numpy() for column in columns], axis=1)
        for column, finite in zip(columns, np.isfinite(values).T, strict=True):
            if not finite.all():
                raise self.fault(~finite, column, "but it must be a finite number")
        return values

    def probabilities(self, column: str) -> Floats:
        """Numbers, or fractions such as 7/12."""
        parts = self.texts([column]).str.extract_groups(r"^(\d+)\s*/\s*(\d+)$")
        numerators, denominators = parts.struct.unnest().cast(pl.Float64)
        decimals = Numbers(self.table, [column])(self.rows[column])
        values = (numerators / denominators).fill_null(decimals).to_numpy()
        good = (values >= 0) & (values < np.inf)
        if not good.all():
            cause = "but a probability is at least 0, as a number or a fraction such as 7/12"
            raise self.fault(~good, column, cause)
        return values

    def all_rules(self, values: np.ndarray, among: Bools) -> Rules:
        """What these rows say."""
        numbers = self.table.row_numbers(self.rows[ROW].to_numpy())
        return Rules(self.axes, values, self.table.name, numbers)[among]

    def rules(self, values: np.ndarray, among: Bools) -> Rules:
        """The same, where rows that name the same part of the grid must agree. One of them is kept."""
        rules = self.all_rules(values, among)
        first, key_of_row = rules.distinct()
        earliest = first[key_of_row]
        differing = np.argwhere(rules.value != rules.value[earliest])
        if differing.size:
            row = differing[0, 0]
            assert rules.numbers is not None
            raise InputError(f"{rules.place(row)}: this contradicts row {rules.numbers[earliest[row]]}")
        return rules[np.sort(first)]


def places_of(values: pl.Series, labels: Sequence[object]) -> Ints:
    """Each value's position among the labels, however it is spelt, or -1."""
    texts = values.cast(pl.String)
    distinct = texts.drop_nulls().unique()
    found = positions(distinct, map(str, labels))
    return texts.replace_strict(distinct, found, default=-1, return_dtype=pl.Int64).fill_null(-1).to_numpy()
