"""The rows that every program of a part shares: dominance, and the definitions of L and U.

Everything is signed so that less is better: side LOW holds -low and -L, side HIGH holds high and U.
Rewards are measured from the part's centre, in its unit. Each step has a block of shared variables:
for each side, the values of its states and their top, which bounds them all.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.errors import InputError
from poisonlp.lp.robust import Entries, Terms, assemble
from poisonlp.markov.columns import HIGH, LOW
from poisonlp.markov.part import Part

MAX_BYTES = 10e9
SIDES = ("low", "high")
SIGNS = np.array([[-1.0], [1.0]])

# A run of rows or columns of one kind, with the cell that each concerns.
Labelled = tuple[str, Ints]


@dataclass(frozen=True, eq=False)
class Skeleton:
    """reads @ (signed reward bounds) + uses @ F(v) <= 0, less the margin in the first `pairs` rows.

    reads: (rows, 2·cells). slots: (2, H, S + 2), the variable of each value, of the absorbing state and
    of the top, or -1. levels: one more variable for each step, if asked for, which rises with the step.
    They stand for one number that every step shares, without tying distant blocks together.
    future_cells: the cell of each of the first terms, which are the futures.
    """

    reads: sparse.csr_array
    uses: sparse.csr_array
    terms: Terms
    groups: Ints
    pressure: Floats
    rows: list[Labelled]
    slots: Ints
    levels: Ints
    level_terms: Ints
    future_cells: Ints
    blocks: Ints
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, part: Part, with_level: bool = False) -> Self:
        model, columns = part.problem.model, part.columns
        slots, levels, blocks = _lay_out(part, with_level)
        terms = _TermList(int(blocks[-1]))
        sides, cells = np.nonzero(columns.needed[:, : model.linked_steps * model.counts[0].size])
        futures = terms.add_futures(part, slots, sides, cells)

        pairs = np.arange(columns.rivals.size)
        reads: list[Entries] = [
            (pairs, LOW * columns.cells + columns.winners.ravel(), 1.0),
            (pairs, HIGH * columns.cells + columns.losers.ravel(), 1.0),
        ]
        uses: list[Entries] = []
        rows: list[Labelled] = [("dominance", columns.rivals.ravel())]
        groups = [columns.column_of[columns.rivals.ravel()]]
        if part.problem.options.future == "shared" and model.linked_steps:
            uses.append((pairs[: part.shared_mass.shape[0]], terms.add_shared(part, slots), -1.0))

        def add_rows(kind: str, about: Ints, alone: bool) -> Ints:
            numbers = sum(map(len, groups)) + np.arange(len(about))
            rows.append((kind, about))
            groups.append(numbers + len(columns.targets) if alone else columns.column_of[about])
            return numbers

        played = columns.policy[columns.valued]
        for side, name in enumerate(SIDES):
            defining = add_rows(f"value_{name}", played, alone=False)
            reads.append((defining, side * columns.cells + played, 1.0))
            uses.append((defining, terms.add_variables(slots[side, :, :-2][columns.valued]), -1.0))
            step, state = np.nonzero((slots[side, :, :-1] >= 0) & (slots[side, :, -1:] >= 0))
            # The absorbing state has no cell, so its row is labelled by the step's first.
            about = np.c_[columns.policy, columns.policy[:, 0]][step, state]
            for kind, among in (
                (f"top_{name}", state < model.active.shape[1]),
                (f"absorbed_{name}", state == model.active.shape[1]),
            ):
                difference = terms.add_variables(
                    slots[side, step, state][among], slots[side, step, -1][among]
                )
                uses.append((add_rows(kind, about[among], alone=True), difference, 1.0))
        if with_level:
            rising = add_rows("level", columns.policy[1:, 0], alone=True)
            uses.append((rising, terms.add_variables(levels[:-1], levels[1:]), 1.0))
        level_terms = terms.add_variables(levels)

        count = sum(map(len, groups))
        reading = assemble((count, 2 * columns.cells), *reads)
        term_of = np.full(2 * columns.cells, -1)
        term_of[sides * columns.cells + cells] = futures
        for numbers, bounds, _ in reads:
            linked = term_of[bounds] >= 0
            uses.append((numbers[linked], term_of[bounds][linked], model.next_weight))
        using = assemble((count, terms.count), *uses)
        boxes = _boxes(part, slots, int(blocks[-1]))
        return cls(
            reading,
            using,
            terms.build(),
            np.concatenate(groups),
            np.concatenate([_pressure(part, kind, about) for kind, about in rows]),
            rows,
            slots,
            levels,
            level_terms,
            cells,
            blocks,
            *boxes,
        )


def _pressure(part: Part, kind: str, cells: Ints) -> Floats:
    """A value's definition carries the duals of every pair before it, so these grow with the horizon."""
    if not kind.startswith("value") or not len(cells):
        return np.ones(len(cells))
    model = part.problem.model
    steps = cells // model.counts[0].size if model.discount is None else model.discount / (1 - model.discount)
    return np.ones(len(cells)) + steps * part.columns.rivals.size / model.active.sum()


def estimated_bytes(part: Part) -> int:
    """What solving one part takes, by the structured solver's needs, which are the least."""
    model, columns = part.problem.model, part.columns
    transitions = np.diff(model.transitions.indptr)[: model.linked_steps * model.counts[0].size]
    entries = int((columns.needed[:, : len(transitions)] * transitions).sum())
    count, rivals = columns.rivals.shape
    support = min(2 * model.counts.shape[1], entries // max(count, 1)) + 4
    reduced = min(64 * model.counts.shape[1] ** 2 * model.linked_steps, 2 * count * support**2)
    return 250 * entries + 800 * count * (rivals + 1) + 8 * count * rivals * (rivals // 2 + support) + reduced


def require_memory(part: Part) -> None:
    if (needed := estimated_bytes(part)) > MAX_BYTES:
        shape = " × ".join(map(str, part.problem.model.counts.shape))
        raise InputError(
            f"a program over {shape} cells (steps × states × actions) needs about {needed / 1e9:.0f} GB, "
            f"past the limit of {MAX_BYTES / 1e9:.0f} GB. Is a state or action column continuous, or an id?"
        )


def _lay_out(part: Part, with_level: bool) -> tuple[Ints, Ints, Ints]:
    model = part.problem.model
    steps, states = model.active.shape
    present = np.zeros((steps, states + 2), bool)
    present[model.next_step(0) :, :-1] = model.successors
    present[model.next_step(0) :, -1] = model.tau.reshape(steps, -1)[: model.linked_steps].any(axis=1)
    present = np.c_[present, present, np.full(steps, with_level)]
    numbers = np.where(present, present.cumsum().reshape(present.shape) - 1, -1)
    slots = numbers[:, :-1].reshape(steps, 2, -1).transpose(1, 0, 2)
    return slots, numbers[present[:, -1], -1], np.r_[0, present.sum(axis=1).cumsum()]


def _boxes(part: Part, slots: Ints, count: int) -> tuple[Floats, Floats]:
    """Loose bounds on the values, which make proofs possible. Only the absorbing state's is tight."""
    model = part.problem.model
    offsets = part.centre * np.arange(model.horizon, 0, -1) / (1 - (model.discount or 0))
    least, most = (part.value_ranges.T - offsets) / part.unit
    lowest = np.repeat(np.array([-most, least])[..., None] - 1, slots.shape[2], axis=2)
    highest = np.broadcast_to(np.array([-least, most])[..., None] + 1, slots.shape)
    lowest[..., -2] = -SIGNS * offsets / part.unit
    lower, upper, present = np.zeros(count), np.zeros(count), slots >= 0
    lower[slots[present]], upper[slots[present]] = lowest[present], highest[present]
    return lower, upper


class _TermList:
    """Collects terms; each `add` returns the numbers of its new ones."""

    def __init__(self, variables: int) -> None:
        self.variables, self.count = variables, 0
        self.linear: list[Entries] = []
        self.hinged: list[Entries] = []
        self.spare = np.zeros(0)

    def _numbers(self, count: int) -> Ints:
        self.count += count
        return np.arange(self.count - count, self.count)

    def add_futures(self, part: Part, slots: Ints, sides: Ints, cells: Ints) -> Ints:
        """The most that each cell's signed next value can be: tau / 2 of mass moves to the top."""
        model, numbers = part.problem.model, self._numbers(len(cells))
        if not len(cells):
            return numbers
        centres, moved = model.centres[cells], model.tau.ravel()[cells] / 2
        lengths, following = np.diff(centres.indptr), cells // model.counts[0].size + model.next_step(0)
        curved = (moved > 0) & (moved < 1 - 1e-12) & (lengths > 1)
        term = np.repeat(numbers, lengths)
        variable = slots.ravel()[
            np.repeat((sides * model.horizon + following) * slots.shape[2], lengths) + centres.indices
        ]
        self.hinged.append((term, variable, centres.data * np.repeat(curved, lengths)))
        self.linear.append((term, variable, centres.data * np.repeat(~curved * (1 - moved), lengths)))
        self.linear.append((numbers, slots[sides, following, -1], moved))
        self.spare = moved * curved
        return numbers

    def add_shared(self, part: Part, slots: Ints) -> Ints:
        """k·(U - L), for each pair that has a future."""
        model, mass = part.problem.model, part.shared_mass.tocoo()
        numbers = self._numbers(mass.shape[0])
        following = part.linked_pairs[0][mass.row] // model.counts[0].size + model.next_step(0)
        self.linear += [
            (numbers[mass.row], side[following, mass.col], model.next_weight * mass.data) for side in slots
        ]
        return numbers

    def add_variables(self, variables: Ints, minus: Ints | None = None) -> Ints:
        numbers = self._numbers(len(variables))
        self.linear.append((numbers, variables, 1.0))
        if minus is not None:
            self.linear.append((numbers, minus, -1.0))
        return numbers

    def build(self) -> Terms:
        shape, spare = (self.count, self.variables), np.zeros(self.count)
        spare[: len(self.spare)] = self.spare
        return Terms(assemble(shape, *self.linear), assemble(shape, *self.hinged), spare)
