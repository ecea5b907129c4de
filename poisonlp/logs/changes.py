"""A result as changes to a log's cells, verified afresh from the very values that will be written."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.data.patch import NewValues
from poisonlp.errors import InputError, ProofError
from poisonlp.logs.estimate import sums_by_entry
from poisonlp.logs.record import Record
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.catalogue import cost_kind
from poisonlp.markov.result import Result

# The cost of the rows may differ from that of the means by this share, and by the rounding of each row.
_COST_ROUNDING = 1e-8
# That rounding, in units of a reward's last place.
_ROW_ROUNDING = 16


@dataclass(frozen=True, eq=False)
class Changes:
    """count: rewards changed. means: by entry of the model's statistics.

    examples: where values are limited, some new ones. A type that holds these holds them all.
    """

    values: NewValues
    count: int
    means: Floats
    cost: float
    margin: float
    notes: tuple[str, ...]
    examples: Floats | None

    @classmethod
    def of(cls, log: Record, result: Result) -> Self:
        problem, model = result.problem, result.problem.model
        foreign = InputError(f"{log.table.name}: this result was not solved from this log's model")
        if model.statistics.samples is None or model.plays != log.plays:
            raise foreign
        values = NewValues(len(log.numbers.columns), log.streamed)
        ledger = _Ledger(problem)
        for plays, (samples, rewards) in zip(log.parts, result.poisoned_parts(), strict=False):
            if samples.rewards is not plays.rewards and not np.array_equal(samples.rewards, plays.rewards):
                raise foreign
            for seat in range(model.reward_columns):
                ledger.add(seat, samples.entry, plays.rewards[:, seat], rewards[:, seat])
            # Rewards from a payoff table are all new to the file. Of a log's own, only the edited ones are.
            if log.layout.rewards:
                np.copyto(rewards, np.nan, where=rewards == plays.rewards)
            values.add(plays.rows.ravel(), rewards.reshape(plays.rows.size, -1))

        means = ledger.means()
        verdict = problem.verify_entries(means)
        if not (verdict.holds and ledger.costs_about(result.cost or 0)):
            raise InputError(
                f"{log.table.name}: rounded to logged rewards, this attack has margin {verdict.margin:.12g} "
                f"and cost {ledger.cost:.12g}, not {problem.margin:.12g} and {result.cost:.12g}; "
                "the margin may be too small for numbers of this size"
            )
        notes = []
        if (ledger.was_whole & ~ledger.is_whole).any() and not log.exact and not ledger.valid:
            notes.append(
                "whole-number rewards have gained fractions; --reward-values integers keeps them whole"
            )
        examples = ledger.examples if ledger.valid else None
        return cls(values, ledger.count, means, ledger.cost, verdict.margin, tuple(notes), examples)


class _Ledger:
    """Adds up the edits, one part of the log and one player at a time."""

    def __init__(self, problem: Problem) -> None:
        self.model = model = problem.model
        self.kind = cost_kind(problem.options)
        self.valid = problem.attacker.values
        self.weights = [
            problem.attacker.weights(payee)[model.dynamics.cell_of_entry] for payee in problem.payees
        ]
        self.count = 0
        self.shifts = np.zeros(model.statistics.means.shape)
        self.costs: list[float] = []
        self.rounded_costs: list[float] = []
        self.examples = np.zeros(0)
        self.was_whole = np.ones(model.reward_columns, bool)
        self.is_whole = np.ones(model.reward_columns, bool)

    def add(self, seat: int, entries: Ints, old: Floats, new: Floats) -> None:
        edited = np.flatnonzero(old != new)
        entries, new = entries.take(edited), new.take(edited)
        moves = new - old.take(edited)
        self.count += len(edited)
        self.shifts[:, seat] += sums_by_entry(entries, moves, len(self.shifts))
        self.was_whole[seat] &= _all_whole(old)
        self.is_whole[seat] &= _all_whole(new)
        if self.valid and len(new):
            # A type that holds the least and the greatest whole number holds those between.
            only_extremes = self.valid[0].listed is None
            self.examples = np.union1d(self.examples, [new.min(), new.max()] if only_extremes else new)
        if seat >= len(self.weights):
            # A zero-sum game's second reward mirrors the first, and is not charged.
            return
        if self.valid and not self.valid[seat].admits(new).all():
            raise ProofError(f"a poisoned reward is not {self.valid[seat]}")
        weights = self.weights[seat].take(entries)
        rounded = np.abs(moves) + _ROW_ROUNDING * np.spacing(np.abs(new))
        self.costs.append(self.kind.of_changes(moves, weights))
        self.rounded_costs.append(self.kind.of_changes(rounded, weights))

    @property
    def cost(self) -> float:
        return self.kind.total(self.costs)

    def costs_about(self, cost: float) -> bool:
        # Every row is rounded into its cell's mean, and not only those that were edited.
        per_edit = (self.kind.total(self.rounded_costs) - self.cost) / max(self.count, 1)
        return math.isclose(self.cost, cost, rel_tol=_COST_ROUNDING, abs_tol=per_edit * self.model.plays)

    def means(self) -> Floats:
        statistics = self.model.statistics
        return statistics.means + self.shifts / np.maximum(statistics.counts, 1)[:, None]


def _all_whole(values: Floats) -> bool:
    """The first few nearly always settle it."""
    return all((part == np.rint(part)).all() for part in (values[:1000], values))
