"""The rows that every program of a subproblem shares: its comparisons, and the definitions of its values.

Every variable is a *change* from where the logged means put it, in units of a typical move. So one huge
reward or offset shows only as a row with a great deal of slack, and leaves every other row its digits.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.lp.program import Entries, assemble, entries_of, joined
from poisonlp.lp.robust import Terms
from poisonlp.markov.goal.requirements import ALWAYS, HIGH, LOW, NONE
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.program.tolerances import LIMIT_ROUNDING, WHOLE_MASS
from poisonlp.markov.program.valuation import Valued
from poisonlp.markov.program.variables import SIDE_NAMES, Labelled, Variables, side_kinds
from poisonlp.segments import ranges, sums_by


@dataclass(frozen=True, eq=False)
class Skeleton:
    """reads @ (signed rewards) + unit·(direct @ v + uses @ F(v)) + share·margin <= limit.

    The comparisons come first. choice: by row, the champion that it depends on. term_cells: each term's cell.
    reference: the values from which the variables are changes.
    """

    unit: float
    variables: Variables
    reference: Floats
    reads: sparse.csr_array
    direct: sparse.csr_array
    uses: sparse.csr_array
    terms: Terms
    limit: Floats
    equalities: Ints
    choice: Ints
    dual_guess: Floats
    defines: Ints
    rows: list[Labelled]
    term_cells: Ints


def can_merge(sub: Subproblem) -> bool:
    """Whether one variable can serve a node, given that no clip acts.

    It can where U - L is a constant. With one player and no radii, U = L loses only those attacks in which
    another action would be the better champion.
    """
    requirements, definitions = sub.requirements, sub.requirements.definitions
    if requirements.sides > 2 or sub.valuation.balls.spare is not None:
        return False
    if _is_certain(sub):
        return True
    defines = definitions.defines
    if requirements.open_choices.size or (defines[1:] == defines[:-1]).any():
        return False
    first_cell = definitions.reads.indices[definitions.reads.indptr[:-1]] // 2
    return bool((first_cell[1:] == first_cell[:-1])[defines[1:] // 2 == defines[:-1] // 2].all())


def _is_certain(sub: Subproblem) -> bool:
    return sub.problem.model.cells.players == 1 and not sub.radii.any()


def _with_equal_sides(sub: Subproblem, reference: Valued) -> Valued:
    """U = L, wherever L is defined."""
    defines, values = sub.requirements.definitions.defines, reference.values.copy()
    lows = defines[defines % 2 == LOW]
    values[lows + HIGH] = -values[lows]
    valued = Valued(values, reference.futures.copy())
    for step in range(sub.problem.model.horizon):
        sub.valuation.look_ahead(step, valued)
    return valued


def build_skeleton(
    sub: Subproblem, unit: float, resting: Floats, merged: bool = False, guide: Floats | None = None
) -> Skeleton:
    """resting: the signed rewards from which changes are measured. merged: see `can_merge`.

    guide: means whose values fix the transitions of the sides that are not adverse.
    """
    reference = sub.valuation.evaluate(resting)
    variables = Variables.of(sub, unit, reference, merged)
    if merged and _is_certain(sub) and not sub.problem.goal.complete:
        reference = _with_equal_sides(sub, reference)
    rows = _Rows(sub, variables, reference)
    rows.add_comparisons(merged)
    rows.add_definitions(merged)
    rows.add_value_range()
    rows.add_tops()
    if sub.requirements.open_choices.size and not merged:
        rows.add_order()
    ahead, terms, curved, futures = _futures(sub, unit, variables, reference, guide)

    reads = assemble((rows.count, resting.size), *rows.reads)
    row, value, weight = joined(*rows.on_values)
    on_values = _present(row, variables.number[value], weight * variables.factor[value])
    at_reference = weight * reference.values[value]
    defines = np.full(rows.count, -1)
    for defining, variable in rows.defines:
        defines[defining] = variable
    limit = np.concatenate(rows.limits) - reads @ futures - sums_by(row, at_reference, rows.count)
    if (implied := np.concatenate(rows.implied)).size:
        # Equations leave no slack, so rounding alone could make them contradict each other, or a lock.
        sizes = reads @ (np.abs(resting.ravel()) + np.abs(futures))
        sizes += sums_by(row, np.abs(at_reference), rows.count)
        slack = limit - reads @ resting.ravel()
        ties = np.flatnonzero(sub.requirements.comparisons.tie)
        ties = ties[np.abs(slack[ties]) <= LIMIT_ROUNDING * sizes[ties] / 2]
        limit[ties] -= slack[ties]
        limit[implied] += LIMIT_ROUNDING * sizes[implied]
    term = np.full(resting.size, -1)
    term[curved] = np.arange(len(curved))
    reader, bound, share = entries_of(reads)
    uses = _present(reader, term[bound], sub.problem.model.next_weight * share)
    return Skeleton(
        unit=unit,
        variables=variables,
        reference=reference.values,
        reads=reads,
        direct=assemble((rows.count, variables.count), *rows.on_variables, on_values) + reads @ ahead,
        uses=assemble((rows.count, len(curved)), uses),
        terms=terms,
        limit=limit,
        equalities=np.concatenate(rows.equalities) if merged else np.zeros(0, np.int64),
        choice=np.concatenate(rows.choices),
        dual_guess=np.concatenate(rows.guesses),
        defines=defines,
        rows=rows.labels,
        term_cells=curved // sub.requirements.sides,
    )


class _Rows:
    """Collects the rows, on signed bounds, on values, and on the other shared variables."""

    def __init__(self, sub: Subproblem, variables: Variables, reference: Valued) -> None:
        self.sub, self.variables, self.reference, self.count = sub, variables, reference, 0
        self.requirements, self.model = sub.requirements, sub.problem.model
        self.reads: list[Entries] = []
        self.on_values: list[Entries] = []
        self.on_variables: list[Entries] = []
        self.labels: list[Labelled] = []
        self.limits: list[Floats] = []
        self.choices: list[Ints] = []
        self.guesses: list[Floats] = []
        self.equalities: list[Ints] = []
        self.implied: list[Ints] = []
        self.defines: list[tuple[Ints, Ints]] = []

    def _add(
        self,
        kind: str | np.ndarray,
        cells: Ints,
        limit: Floats | float = 0.0,
        choice: Ints | int = ALWAYS,
        guess: Floats | float = 1.0,
    ) -> Ints:
        self.labels.append((kind, cells))
        for collected, given in ((self.limits, limit), (self.choices, choice), (self.guesses, guess)):
            collected.append(np.full(len(cells), given))  # type: ignore[attr-defined]
        self.count += len(cells)
        return np.arange(self.count - len(cells), self.count)

    def _first_cells(self, values: Ints) -> Ints:
        return self.model.cells.by_node.first[values // self.requirements.sides]

    def add_comparisons(self, merged: bool) -> None:
        comparisons, reads = self.requirements.comparisons, self.requirements.comparisons.reads
        exact = comparisons.share == 0
        kind = np.where(exact, "indifference", "dominance") if exact.any() else "dominance"
        implied = exact & ~comparisons.tie
        # Where L = U and the ties are equations, the rows that they imply stay empty.
        empty = np.zeros(len(comparisons), bool)
        if merged and implied.any() and not self.sub.radii[self.requirements.needed.any(axis=1)].any():
            empty = implied
        rows = self._add(kind, comparisons.rival, np.where(empty, self.sub.margin, 0), comparisons.choice)
        owner, value = rows.repeat(np.diff(reads.indptr)), self._stand_ins()[reads.indices]
        replaced = (value != NONE) & self.requirements.pairwise
        kept = ~replaced & ~empty[owner]
        self.reads.append((owner[kept], reads.indices[kept], reads.data[kept]))
        self.on_values.append((owner[replaced], value[replaced], 1.0))
        against = np.flatnonzero((comparisons.against != NONE) & ~empty)
        self.on_values.append((against, comparisons.against[against], 1.0))
        self.equalities.append(np.flatnonzero(comparisons.tie))
        self.implied.append(np.flatnonzero(implied))
        if self.sub.problem.goal.shared_future and not self.model.one_shot:
            self.on_values.append(entries_of(-self.requirements.shared_mass))

    def _stand_ins(self) -> Ints:
        """By bound: the value that it alone defines. Comparing with that instead makes the rows sparser."""
        definitions = self.requirements.definitions
        alone = (np.bincount(definitions.defines)[definitions.defines] == 1) & (definitions.choice == ALWAYS)
        stand_ins = np.full(definitions.reads.shape[1], NONE)
        stand_ins[definitions.reads.indices[definitions.reads.indptr[:-1][alone]]] = definitions.defines[
            alone
        ]
        return stand_ins

    def add_definitions(self, merged: bool) -> None:
        definitions, sides, cells = self.requirements.definitions, self.requirements.sides, self.model.cells
        if merged:
            # L's row becomes an equation, so U's row for the same cells says nothing more.
            read = definitions.reads.indices[definitions.reads.indptr[:-1]]
            equated = np.isin(read - HIGH, read[definitions.choice == ALWAYS])
            definitions = definitions.where((read % 2 == LOW) | ~equated)
        reads, defines = definitions.reads, definitions.defines
        # A definition carries the duals of all the comparisons before it.
        discount, steps = self.model.discount, cells.step[defines // sides]
        earlier = steps if discount is None else min(discount / (1.0001 - discount), cells.nodes)
        guess = 1 + earlier * len(self.requirements.comparisons) / cells.nodes
        kinds = side_kinds("value", defines)
        rows = self._add(kinds, reads.indices[reads.indptr[:-1]] // sides, 0.0, definitions.choice, guess)
        self.reads.append(entries_of(reads, top=self.count - len(rows)))
        self.on_values.append((rows, defines, -1.0))
        alone = np.bincount(defines // sides)[defines // sides] == 1
        self.equalities.append(rows[(alone | (defines % 2 == LOW)) & (definitions.choice == ALWAYS)])
        own = (definitions.choice == ALWAYS) & (self.variables.factor[defines] > 0)
        self.defines.append((rows[own], self.variables.number[defines[own]]))

    def add_value_range(self) -> None:
        goal, shares = self.sub.problem.goal, self.model.dynamics.start_shares
        if goal.value is None:
            return
        low, high = goal.gain_value
        starts = shares.nonzero()[0]
        for side, limit in enumerate([-low, high] * (self.requirements.sides // 2)):
            if limit < np.inf:
                values = starts * self.requirements.sides + side
                row = self._add(f"start_{SIDE_NAMES[side % 2]}", self._first_cells(values[:1]), limit)
                self.on_values.append((row.repeat(len(starts)), values, shares[starts]))
                if low == high:
                    (self.equalities if side == LOW else self.implied).append(row)

    def add_tops(self) -> None:
        """Each top is at least every value that can follow its step."""
        variables, sides = self.variables, self.requirements.sides
        step, side = (variables.top >= 0).nonzero()
        if not step.size:
            return
        top, end, height = (
            each[step, side] for each in (variables.top, variables.end, variables.top_heights)
        )
        first, last = np.array([(nodes.start, nodes.stop) for nodes in self.model.dynamics.next_nodes])[
            step
        ].T
        owner, ends = np.arange(len(step)).repeat(last - first), np.flatnonzero(end >= 0)
        values = ranges(first, last - first) * sides + side[owner]
        rows = self._add(side_kinds("top", side[owner]), self._first_cells(values), height[owner])
        absorbed = self._add(
            side_kinds("absorbed", side[ends]), self._first_cells(first[ends] * sides), height[ends]
        )
        self.on_values.append((rows, values, 1.0))
        self.on_variables += [
            (rows, top[owner], -1.0),
            (absorbed, top[ends], -1.0),
            (absorbed, end[ends], 1.0),
        ]
        self.defines += [(rows, top[owner]), (absorbed, top[ends])]

    def add_order(self) -> None:
        """L <= U. Where champions are open, a relaxation would otherwise let L float free."""
        definitions = self.requirements.definitions
        lows = np.unique(definitions.defines[definitions.choice != ALWAYS]) // 2 * 2
        lows = lows[np.isin(lows, definitions.defines) & np.isin(lows + 1, definitions.defines)]
        rows = self._add("order", self._first_cells(lows))
        self.on_values += [(rows, lows, -1.0), (rows, lows + 1, -1.0)]


def _futures(
    sub: Subproblem, unit: float, variables: Variables, reference: Valued, guide: Floats | None
) -> tuple[sparse.csr_array, Terms, Ints, Floats]:
    """By bound, the linear part of its future's change; the terms for the rest, and their bounds; and
    the futures at the reference.
    """
    valuation, requirements, model = sub.valuation, sub.requirements, sub.problem.model
    balls, bounds, weight = valuation.balls, valuation.bounds, model.next_weight
    owner, variable = balls.rows.spread(bounds), variables.number[balls.successor]
    mass = weight * balls.mass * variables.factor[balls.successor]
    shape = (len(reference.futures), variables.count)
    if balls.spare is None:
        none = Terms(sparse.csr_array((0, variables.count)), np.zeros(0), np.zeros(0))
        return assemble(shape, _present(owner, variable, mass)), none, bounds[:0], reference.futures

    cell, side = np.divmod(bounds, requirements.sides)
    step, adverse = model.cells.step[model.cells.node[cell]], requirements.adverse[side]
    curved = adverse & (balls.spare > 0) & (balls.spare < WHOLE_MASS) & (balls.rows.lengths > 1)
    linear = [
        _present(owner, variable, mass * balls.rows.spread((1 - balls.spare) * (adverse & ~curved))),
        _present(bounds, variables.top[step, side], weight * balls.spare * adverse),
    ]
    futures = reference.futures
    if not adverse.all():
        values = reference.values if guide is None else valuation.evaluate(sub.signed_rewards(guide)).values
        fixed = (weight * valuation.transitions(values)[np.flatnonzero(~adverse)]).tocoo()
        linear.append(_present(bounds[~adverse][fixed.row], variables.number[fixed.col], fixed.data))
        futures = futures.copy()
        futures[bounds[~adverse]] = fixed @ reference.values

    hinges: Bools = balls.rows.spread(curved)
    heights = reference.values.take(balls.successor)
    # No value moves further than its box, so a level further off than that acts like any other.
    farthest = 2 * np.maximum(-variables.lower, variables.upper).max(initial=0) + 1
    levels = np.clip(
        (heights - balls.rows.spread(balls.thresholds(heights)))[hinges] / unit, -farthest, farthest
    )
    variable = np.where(variable < 0, balls.rows.spread(variables.end[step, side]), variable)[hinges]
    starts = np.append(0, balls.rows.lengths[curved].cumsum())
    entries = balls.mass[hinges], variable.astype(np.int32), starts.astype(np.int32)
    hinged = sparse.csr_array(entries, (len(starts) - 1, variables.count))
    return assemble(shape, *linear), Terms(hinged, levels, balls.spare[curved]), bounds[curved], futures


def _present(rows: Ints, variables: Ints, values: Floats) -> Entries:
    """Without the entries that have no column, such as the end's, whose value never changes."""
    kept = (variables >= 0) & (values != 0)
    return rows[kept], variables[kept], values[kept]
