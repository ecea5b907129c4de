"""What the attacker may do to the logged rewards, and what that costs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.checks import floats, is_word, require_all
from poisonlp.errors import InputError
from poisonlp.markov.edits.tally import Tally, merged, tally
from poisonlp.markov.edits.values import Values, read_values
from poisonlp.markov.goal.combinations import limits_values
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.rules import Rules
from poisonlp.markov.model.statistics import Samples
from poisonlp.options.solving import Options


@dataclass(frozen=True, eq=False)
class Attacker:
    goal: Goal
    options: Options

    def check(self) -> None:
        """Refuse now what would be refused later."""
        model = self.goal.model
        if isinstance(weights := self._weights, np.ndarray):
            require_all("weights", (weights > 0) & (weights < np.inf), weights, "positive and finite")
        if self.goal.zero_sum and weights is not None and (self.weights(0) != self.weights(1)).any():
            raise InputError("concept zero-sum charges each change once, so it takes no weights by player")
        self._locks  # noqa: B018
        self.values  # noqa: B018
        if self._locked_rows is not None and model.statistics.samples is None:
            raise InputError("locked_rows needs a model that keeps its log's rows")

    @property
    def restricted(self) -> bool:
        """Whether the attacker has less than the whole range."""
        return self.held_back or self.values is not None

    @property
    def held_back(self) -> bool:
        """Whether there is a lock or a cap."""
        return self.options["locked"] is not None or self.options["max_change"] is not None or self.locks_rows

    @property
    def counts_edits(self) -> bool:
        return self.options["cost"] == "count"

    @cached_property
    def values(self) -> list[Values] | None:
        """By payee: the values that its rewards may take, unless they may take any."""
        given, model = self.options["reward_values"], self.goal.model
        if not limits_values(self.options):
            return None
        if is_word(given, "seen"):
            return [self._seen_values(payee) for payee in self.goal.payees]
        values = read_values(given)
        for entries, rewards in model.statistics.rows():
            if not (valid := values.admits(rewards)).all():
                row, player = np.unravel_index(valid.argmin(), valid.shape)
                raise InputError(
                    f"reward_values: player {model.labels.players[player]} has the reward "
                    f"{rewards[row, player]:.15g} "
                    f"at {model.cell(model.statistics.number[entries[row]])}, which is not {values}"
                )
        if values.listed is not None and len(self.goal.payees) < model.reward_columns:
            # One change rewrites both rewards of a zero-sum game.
            values = Values(values.listed[values.admits(-values.listed)])
        return [values for _ in self.goal.payees]

    def _seen_values(self, payee: int) -> Values:
        values = Values(np.zeros(0))
        # Each part is added in turn, so that too many values are refused before the whole log is read.
        for _, rewards in self.goal.model.statistics.rows():
            assert values.listed is not None
            # Adding 0 turns -0 into 0.
            values = Values(np.union1d(values.listed, rewards[:, payee]) + 0.0)
        return values

    @property
    def edits(self) -> str:
        """No other spread than an even one attains the least L2 or L∞ cost."""
        if self.options["cost"] in ("l2", "linf"):
            return "even"
        return self.options["edits"] or "fewest"

    @cached_property
    def locks_rows(self) -> bool:
        samples = self.goal.model.statistics.samples
        if self.options["locked_rows"] is False or samples is None:
            return False
        return self._locked_rows is not None or self.goal.model.locks_rows

    def weights(self, player: int) -> Floats:
        """By cell: the cost weight of one edited reward."""
        model = self.goal.model
        if self._weights is None:
            return np.ones(len(model.cells))
        return _by_cell(self._weights, model, player, 1.0)

    @cached_property
    def _weights(self) -> Floats | Rules | None:
        given = self.options["weights"]
        return None if given is None else _broadcast("weights", given, self.goal.model)

    def locked(self, payee: int) -> Bools:
        """By cell."""
        model, locked = self.goal.model, np.zeros(len(self.goal.model.cells), bool)
        # In a zero-sum game one change rewrites both rewards, so a lock on either holds both.
        for locks, player in product(self._locks, self.goal.choosers(payee)):
            locked |= _by_cell(locks, model, player, 0.0) != 0
        return locked

    @cached_property
    def _locks(self) -> Sequence[Floats | Rules]:
        given = self.options["locked"]
        if isinstance(given, tuple) and all(isinstance(each, Rules) for each in given):
            return given
        return [] if given is None else [_broadcast("locked", given, self.goal.model)]

    @cached_property
    def _locked_rows(self) -> Bools | None:
        model, given = self.goal.model, self.options["locked_rows"]
        if given is None or given is False:
            return None
        rows, shape = floats("locked_rows", given) != 0, (model.plays, model.reward_columns)
        try:
            return np.broadcast_to(rows[:, None] if rows.ndim == 1 else rows, shape)
        except ValueError as error:
            raise InputError(f"locked_rows of shape {rows.shape} does not broadcast to {shape}") from error

    def parts(self) -> Iterator[Samples]:
        """The log's plays, with every lock on rows."""
        start = 0
        for part in self.goal.model.statistics.samples or ():
            locked = part.locked if self.locks_rows else None
            if self._locked_rows is not None:
                given = self._locked_rows[start : start + len(part.entry)]
                locked = given if locked is None else locked | given
            if locked is not None and self.goal.zero_sum:
                locked = locked[:, :1] | locked[:, -1:]
            yield replace(part, locked=locked)
            start += len(part.entry)

    def free_rewards(self, payee: int) -> Iterator[tuple[Ints, Floats, Floats | None]]:
        """In parts: the cell of each reward that is not locked, its value, and its copies if not one.

        Where values are limited there is one part, which is a tally.
        """
        if self.values is None:
            return self._free_rewards(payee)
        return iter([self._tallies[payee]])

    @cached_property
    def _tallies(self) -> list[Tally]:
        def valid(payee: int, values: Values) -> Tally:
            cells, rewards, copies = tally(self._free_rewards(payee))
            return merged(cells, values.nearest(rewards), copies)

        return [valid(*each) for each in enumerate(self.values or ())]

    def _free_rewards(self, payee: int) -> Iterator[tuple[Ints, Floats, Floats | None]]:
        model, locked = self.goal.model, self.locked(payee)
        if model.statistics.samples is None:
            cells = np.flatnonzero((model.visits > 0) & ~locked)
            yield cells, model.means(payee)[cells], model.visits[cells].astype(float)
        for part in self.parts():
            cells = model.dynamics.cell_of_entry[part.entry]
            free = ~locked[cells] & ~part.is_locked(payee)
            yield cells[free], part.rewards[free, payee], None

    def rooms(self, payee: int, rewards: Floats, direction: int | Floats) -> Floats:
        """How far each reward may move up (1) or down (-1), in the user's sign."""
        low, high = self.goal.reward_range[payee]
        rooms = np.abs(np.where(direction > 0, high, low) - rewards)
        cap = self.options["max_change"]
        if cap is not None:
            rooms = np.minimum(rooms, cap)
        if self.values is None:
            return rooms
        values = self.values[payee]
        return np.abs(values.rounded(rewards + direction * rooms, -direction) - values.nearest(rewards))

    def moved(self, payee: int, rewards: Floats, moves: Floats) -> Floats:
        """The rewards after these signed moves. One that uses all its room lands on the edge exactly."""
        if self.values is not None:
            return self.values[payee].nearest(rewards + moves)
        low, high = self.goal.reward_range[payee]
        edges = np.where(moves > 0, high, low)
        return np.where(np.abs(moves) < np.abs(edges - rewards), rewards + moves, edges)

    def mean_rooms(self, payee: int) -> Floats:
        """(2, cells): how far each mean can fall, and rise."""
        visits = self.goal.model.visits
        totals = np.zeros((2, len(visits)))
        for cells, rewards, copies in self.free_rewards(payee):
            for total, direction in zip(totals, (-1, 1), strict=True):
                rooms = self.rooms(payee, rewards, direction)
                total += np.bincount(cells, rooms if copies is None else rooms * copies, len(visits))
        return totals / np.maximum(visits, 1)


def _broadcast(name: str, value: Any, model: Model) -> Floats | Rules:
    """An array with every axis of the model's dense rewards, each of its full length or of 1."""
    if isinstance(value, Rules):
        return value
    array, shape = floats(name, value), (*model.shape, len(model.action_counts))
    # Trailing axes are the players', so an array shaped like counts needs one more.
    if array.ndim > 2 and array.shape == shape[:-1]:
        array = array[..., None]
    full = (1,) * (len(shape) - array.ndim) + array.shape
    fits = all(size in (1, whole) for size, whole in zip(full, shape, strict=False))
    if len(full) != len(shape) or not fits:
        raise InputError(f"{name} of shape {array.shape} does not broadcast to {shape}")
    return array.reshape(full)


def _by_cell(values: Floats | Rules, model: Model, player: int, default: float) -> Floats:
    if isinstance(values, Rules):
        return values.by_cell(model.cells, player, default)
    own = values[..., min(player, values.shape[-1] - 1)]
    places = tuple(model.cells.coordinate(axis) if size > 1 else 0 for axis, size in enumerate(own.shape))
    return np.full(len(model.cells), own[places])
