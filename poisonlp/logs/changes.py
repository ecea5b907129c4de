"""A result as changes to a log's cells, verified afresh from the very values that will be written."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.data.patch import NewValues
from poisonlp.errors import InputError
from poisonlp.markov.edits import poison_parts
from poisonlp.markov.estimate import StreamedSamples, sums_by_cell

if TYPE_CHECKING:
    from poisonlp.logs.log import Log
    from poisonlp.markov.result import Result


@dataclass(frozen=True, eq=False)
class Changes:
    """count: rewards changed. means: shaped like the model's rewards."""

    values: NewValues
    count: int
    means: Floats
    cost: float
    margin: float

    @classmethod
    def of(cls, log: "Log", result: "Result") -> Self:
        problem, model, norm = result.problem, result.problem.model, result.problem.options.cost
        foreign = InputError(f"{log.table.name}: this result was not solved from this log's model")
        if model.samples is None or model.counts.sum() != log.plays:
            raise foreign
        values, count = NewValues(len(log.numbers.columns), log.streamed), 0
        shifts, costs = np.zeros((2, *model.rewards.shape))
        parts = _parts(log, whole=not isinstance(model.samples, StreamedSamples) or not model.samples.parts)
        for (rows, logged), (samples, rewards) in zip(parts, poison_parts(result), strict=True):
            if samples.rewards is not logged and not np.array_equal(samples.rewards, logged):
                raise foreign
            for seat, (old, new) in enumerate(zip(logged.T, rewards.T, strict=True)):
                edited = np.flatnonzero(old != new)
                cells, moves = samples.cells.take(edited), new.take(edited) - old.take(edited)
                count += len(edited)
                shifts[..., seat] += _by_cell(cells, moves, model.counts.shape)
                if norm == "linf":
                    np.maximum.at(costs.reshape(model.counts.size, -1)[:, seat], cells, np.abs(moves))
                else:
                    powers = moves**2 if norm == "l2" else np.abs(moves)
                    costs[..., seat] += _by_cell(cells, powers, model.counts.shape)
            if log.layout.rewards:
                np.copyto(rewards, np.nan, where=rewards == logged)
            values.add(rows.ravel(), rewards.reshape(rows.size, -1))

        weights = 1.0 if problem.weights is None else problem.weights
        costs = (costs * weights)[..., : len(problem.payees)]
        cost = float(costs.max() if norm == "linf" else costs.sum() ** (0.5 if norm == "l2" else 1))
        means = model.rewards + shifts / np.maximum(model.counts, 1)[..., None]
        verdict = problem.verify(means)
        rounding = 1e-13 * max(model.magnitudes) * log.plays * np.max(weights)
        if not (verdict.holds and math.isclose(cost, result.cost or 0, rel_tol=1e-8, abs_tol=rounding)):
            raise InputError(
                f"{log.table.name}: rounded to logged rewards, this attack has margin {verdict.margin:.12g} "
                f"and cost {cost:.12g}, not {problem.margin:.12g} and {result.cost:.12g}; "
                "the margin may be too small for numbers of this size"
            )
        return cls(values, count, means, cost, verdict.margin)


def _by_cell(cells: Ints, values: Floats, shape: tuple[int, ...]) -> Floats:
    return sums_by_cell(cells, values, math.prod(shape)).reshape(shape)


def _parts(log: "Log", whole: bool) -> Iterable[tuple[Ints, Floats]]:
    """The table's rows and the logged rewards, cut as the model's samples are."""
    parts = ((plays.rows, plays.rewards) for plays in log.parts)
    if whole and log.streamed:
        rows, rewards = map(np.concatenate, zip(*parts, strict=True))
        return [(rows, rewards)]
    return parts
