"""What drives the cost: the binding constraints and their shadow prices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.lp.watch import Watch
from poisonlp.markov.branches import active_at, in_question
from poisonlp.markov.certificate import Comparison, Tightest
from poisonlp.markov.objectives import NORMS
from poisonlp.markov.part import Part
from poisonlp.markov.problem import Problem
from poisonlp.markov.search import Attack, Search


@dataclass(frozen=True)
class Binding:
    """`price` is what one more unit of margin in this constraint alone adds to the cost."""

    constraint: Comparison
    price: float


@dataclass(frozen=True, eq=False)
class Drivers(Sequence[Binding]):
    """The binding constraints, dearest first. Their prices sum to `slope`, the cost's slope in the margin.

    At a kink the slope is one between the left and the right slope. It is None if no LP could give it.
    """

    slope: float | None
    problem: Problem
    table: Floats

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        price, *numbers = self.table[index].tolist()
        return Binding(self.problem.certificate.describe(Tightest(0.0, *map(int, numbers))), price)


def find_drivers(problem: Problem, attacks: list[Attack]) -> Drivers:
    norm, watch = NORMS[problem.options.cost], Watch()
    parts = [Part.of(problem, payee) for payee in problem.payees]
    values = np.array([attack.value for attack in attacks])
    prices = [attack.prices for attack in attacks]
    # How much of each part's value reaches the total.
    if problem.options.cost == "linf":
        factors = 1.0 * (np.arange(len(values)) == values.argmax()) * (values > 0)
    else:
        factors = (values > 0) * (
            0.5 / (norm.total(values.tolist()) or 1) if problem.options.cost == "l2" else 1.0
        )

    def reprice(payee: int) -> None:
        search = Search(norm(parts[payee]), watch, problem.options.solver)
        step = search.solve(active_at(search.part, in_question(search.part), attacks[payee].means))
        prices[payee] = None if step.attack is None else step.attack.prices

    counted = np.flatnonzero(factors).tolist()
    watch.run(
        [partial(reprice, payee) for payee in counted if prices[payee] is None], problem.options.threads
    )
    rows = [np.zeros((0, 4))]
    for payee in counted:
        columns, found = parts[payee].columns, prices[payee]
        if found is None:
            return Drivers(None, problem, rows[0])
        column, rival = np.nonzero(found > 1e-7 * found.max())
        players = payee + (rival >= columns.below)
        rows.append(
            np.c_[
                found[column, rival] * factors[payee],
                players,
                columns.targets[column],
                columns.rivals[column, rival],
            ]
        )
    table = np.concatenate(rows)
    return Drivers(float(table[:, 0].sum()), problem, table[(-table[:, 0]).argsort(kind="stable")])
