"""What drives the cost: the binding constraints and their shadow prices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import overload

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.lp.watch import Watch
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.branches import active_at, in_question
from poisonlp.markov.program.catalogue import cost_kind, cost_of
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.findings import Attack, Prices
from poisonlp.markov.search.scope import Choice
from poisonlp.markov.search.search import Search
from poisonlp.markov.verify.judge import Comparison

_NO_PRICES = Prices(np.zeros(0), *np.zeros((3, 0), np.int64))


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
    prices: Prices

    def __len__(self) -> int:
        return len(self.prices.price)

    @overload
    def __getitem__(self, index: int) -> Binding: ...
    @overload
    def __getitem__(self, index: slice) -> list[Binding]: ...
    def __getitem__(self, index: int | slice) -> Binding | list[Binding]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        price, *numbers = (column[index].item() for column in self.prices)
        return Binding(self.problem.judge.describe(*numbers), price)


def find_drivers(problem: Problem, attacks: list[Attack]) -> Drivers:
    watch, prices = Watch(), [attack.prices for attack in attacks]
    shares = _shares(problem, np.array([attack.value for attack in attacks]))

    def reprice(payee: int) -> None:
        search = Search(cost_of(Subproblem.of(problem, payee)), watch)
        attack = attacks[payee]
        search.offer(attack.means, attack.champions)
        sub = search.scope.sub
        clips = active_at(sub, in_question(sub), attack.means)
        step = search.solve(Choice(clips, attack.champions, attack.means))
        prices[payee] = None if step.attack is None else step.attack.prices

    counted = np.flatnonzero(shares).tolist()
    unpriced = [payee for payee in counted if prices[payee] is None]
    watch.run([partial(reprice, payee) for payee in unpriced], problem.options["threads"])
    scaled = [_NO_PRICES]
    for payee in counted:
        if (own := prices[payee]) is None:
            return Drivers(None, problem, _NO_PRICES)
        scaled.append(own._replace(price=own.price * shares[payee]))
    joined = Prices(*map(np.concatenate, zip(*scaled, strict=True)))
    order = (-joined.price).argsort(kind="stable")
    return Drivers(float(joined.price.sum()), problem, Prices(*(column[order] for column in joined)))


def _shares(problem: Problem, values: Floats) -> Floats:
    """The total cost's slope in each reward's value."""
    cost, shares = cost_kind(problem.options), np.where(values > 0, 1.0, 0.0)
    if cost.order == np.inf:
        return np.where(np.arange(len(values)) == values.argmax(), shares, 0)
    return shares / cost.power / (cost.total(values.tolist()) or 1) ** (cost.power - 1)
