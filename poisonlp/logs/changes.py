"""A result as changes to a log's cells, verified afresh from the very values that will be written."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.data.patch import NewValues
from poisonlp.errors import InputError, ProofError
from poisonlp.logs.estimate import sums_by_entry
from poisonlp.logs.record import Record
from poisonlp.markov.program.catalogue import cost_kind
from poisonlp.markov.result import Result

# The cost of the rows may differ from that of the means by this share, and by the rounding of each edited
# row.
_COST_ROUNDING = 1e-8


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
        problem = result.problem
        statistics = result.problem.model.statistics
        kind = cost_kind(result.problem.options)
        foreign = InputError(f"{log.table.name}: this result was not solved from this log's model")
        if statistics.samples is None or problem.model.plays != log.plays:
            raise foreign
        values = NewValues(len(log.numbers.columns), log.streamed)
        count = 0
        shifts = np.zeros(statistics.means.shape)
        weights = [
            problem.attacker.weights(payee)[problem.model.dynamics.cell_of_entry] for payee in problem.payees
        ]
        costs, roundings = [], []
        valid = problem.attacker.values
        examples = np.zeros(0)
        was_whole = [True] * problem.model.reward_columns
        is_whole = was_whole.copy()
        for plays, (samples, rewards) in zip(log.parts, result.poisoned_parts(), strict=False):
            if samples.rewards is not plays.rewards and not np.array_equal(samples.rewards, plays.rewards):
                raise foreign
            for seat, (old, new) in enumerate(zip(plays.rewards.T, rewards.T, strict=True)):
                edited = np.flatnonzero(old != new)
                entries, new = samples.entry.take(edited), new.take(edited)
                moves = new - old.take(edited)
                count += len(edited)
                shifts[:, seat] += sums_by_entry(entries, moves, len(shifts))
                was_whole[seat] = was_whole[seat] and _all_whole(old)
                is_whole[seat] = is_whole[seat] and _all_whole(new)
                if valid and len(new):
                    extremes = valid[0].listed is None
                    examples = np.union1d(examples, [new.min(), new.max()] if extremes else new)
                if seat < len(weights):
                    if valid and not valid[seat].admits(new).all():
                        raise ProofError(f"a poisoned reward is not {valid[seat]}")
                    own = weights[seat].take(entries)
                    costs.append(kind.of_changes(moves, own))
                    roundings.append(kind.of_changes(np.abs(moves) + 16 * np.spacing(np.abs(new)), own))
            if log.layout.rewards:
                np.copyto(rewards, np.nan, where=rewards == plays.rewards)
            values.add(plays.rows.ravel(), rewards.reshape(plays.rows.size, -1))

        means = statistics.means + shifts / np.maximum(statistics.counts, 1)[:, None]
        cost, verdict = kind.total(costs), problem.verify_entries(means)
        rounding = (kind.total(roundings) - cost) * log.plays / max(count, 1)
        if not (
            verdict.holds and math.isclose(cost, result.cost or 0, rel_tol=_COST_ROUNDING, abs_tol=rounding)
        ):
            raise InputError(
                f"{log.table.name}: rounded to logged rewards, this attack has margin {verdict.margin:.12g} "
                f"and cost {cost:.12g}, not {problem.margin:.12g} and {result.cost:.12g}; "
                "the margin may be too small for numbers of this size"
            )
        notes = []
        if (
            any(was and not still for was, still in zip(was_whole, is_whole, strict=True))
            and not log.exact
            and not valid
        ):
            notes.append(
                "whole-number rewards have gained fractions; --reward-values integers keeps them whole"
            )
        return cls(values, count, means, cost, verdict.margin, tuple(notes), examples if valid else None)


def _all_whole(values: Floats) -> bool:
    """The first few nearly always settle it."""
    return all((part == np.rint(part)).all() for part in (values[:1000], values))
