"""What an audit found."""

from dataclasses import dataclass, field
from typing import Any

from poisonlp.auditing.certify.certificate import Certificate
from poisonlp.auditing.curves import Curve, Setting
from poisonlp.auditing.effects import Lesson, Shift
from poisonlp.auditing.planning import assumptions_without_goal
from poisonlp.auditing.prices import Point, Price, Whom
from poisonlp.auditing.values import ValueCurves
from poisonlp.markov.explain.coverage import Coverage
from poisonlp.markov.goal.targets import Target
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result


@dataclass(frozen=True, eq=False)
class Detail:
    """A closer look at one target, under the audited options. `shifts` is empty without an attack."""

    result: Result
    curves: dict[Setting, Curve]
    shifts: tuple[Shift, ...]
    lessons: tuple[Lesson, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Exposure(Point):
    """One target, and its cost under the audited options. `policy` and `forbid` pose it in `solve`.

    target: the players' actions, or None if they vary. shared: the cost with a shared future.
    prices: by learner. value: the clean return of what the maximum-likelihood learner is made to adopt.
    edits: how many logged rewards must change. Past the cheapest 32 targets, only the costs and the
    maximum-likelihood learner's price are known.
    """

    name: str
    target: tuple[str, ...] | None
    policy: Target = field(repr=False)
    forbid: object = field(repr=False)
    shared: Point
    prices: dict[Whom, Price]
    value: float | None = None
    edits: int | None = None
    detail: Detail | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """certificate: how little changes what is learned. values: what that can cost, for one player.

    targets: what dictating each costs, cheapest first. problem: the audited options, with no goal.
    omitted: by name, each part or default target that could not be posed, and why.
    """

    certificate: Certificate | None
    values: ValueCurves | None
    targets: tuple[Exposure, ...]
    problem: Problem
    coverage: Coverage
    omitted: dict[str, str]

    @property
    def assumptions(self) -> dict[str, Any]:
        return assumptions_without_goal(self.problem)

    @property
    def price_points(self) -> list[Point]:
        """Both ends of every price."""
        prices = [price for exposure in self.targets for price in exposure.prices.values()]
        return [*prices, *(price.nash for price in prices if price.nash)]

    @property
    def failures(self) -> list[str]:
        """Why solves failed, each cause once."""
        points: list[Point | Curve] = [*self.targets, *self.price_points]
        for exposure in self.targets:
            points.append(exposure.shared)
            for curve in exposure.detail.curves.values() if exposure.detail else ():
                points += [curve, *curve.points]
        return list(dict.fromkeys(point.error for point in points if point.error))
