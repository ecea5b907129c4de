"""One goal's cost along the margin, or along the radius scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Literal

from poisonlp.auditing.aims import Aim
from poisonlp.auditing.neighbours import watch_for
from poisonlp.auditing.prices import PROGRAMS, Point, Quote, as_point, attempt
from poisonlp.auditing.sweep import Failure
from poisonlp.auditing.views import Views
from poisonlp.markov.explain.limits import Limit, is_small, margin_limit, radius_scale_limit, scalable
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result
from poisonlp.markov.search.outcome import Status

Setting = Literal["margin", "radius_scale"]
# Where a default curve is sampled, as shares of the way to its limit. A margin cannot start from 0.
_SHARES, _FIRST_MARGIN_SHARE = (0.2, 0.4, 0.6, 0.8, 0.995), 0.02
# A curve without a limit runs to this multiple of the audited value.
_UNLIMITED_REACH = 4
# A trimmed attack that costs no more than this share above a solved one is as good.
_AS_GOOD = 0.01


@dataclass(frozen=True, eq=False)
class Curve:
    """The cost at each value of one setting. Past `limit` no attack exists; it is None if none ever does.

    error: why the search for the limit failed, if it did.
    """

    values: tuple[float, ...]
    points: tuple[Point, ...]
    limit: Limit | None
    error: str | None = None


def trace(aim: Aim, quote: Quote, setting: Setting, values: Sequence[float], views: Views) -> Curve:
    """At these values, or by default on the way to the limit."""
    assert quote.solved is not None
    problem = views.pose(aim)
    audited, current = quote.solved.on(problem), _value_of(problem, setting)
    find = margin_limit if setting == "margin" else radius_scale_limit
    limit, error = None, None
    try:
        limit = find(audited, watch_for(problem))
    except Exception as cause:
        error = Failure.of(cause).error
    tracer = _Tracer(problem, setting, {current: audited})
    if setting == "radius_scale" and (unscaled := _without_radii(problem, quote, views)):
        tracer.found.setdefault(0.0, unscaled)
    sparing = not (values or is_small(problem) or problem.persistent)
    values = sorted(set(values or _default_values(current, setting, limit)))
    if sparing:
        tracer.solve_sparingly(values[::-1])
    else:
        tracer.solve(values[::-1])
    points = accumulate((as_point(tracer.found[value]) for value in values), _above)
    return Curve(tuple(values), tuple(points), limit, error)


def _without_radii(problem: Problem, quote: Quote, views: Views) -> Point | None:
    """The maximum-likelihood learner's price, if it was asked the very question of scale 0."""
    same_concept = problem.goal.concept in ("dominant", "zero-sum")
    if not same_concept or not views.is_certain(problem.model.learner, radius_scale=0.0):
        return None
    price = quote.prices["maximum-likelihood"]
    return Point(price.status, price.cost, price.lower_bound, price.error, price.refusal)


@dataclass(frozen=True, eq=False)
class _Tracer:
    """Values are given from the hardest problem to the easiest, since each attack serves the next one too."""

    problem: Problem
    setting: Setting
    found: dict[float, Result | Point]

    def _attempt(self, value: float, harder: Result | Point | None, programs: int) -> Result | Point:
        pose = partial(_at, self.problem, self.setting, value)
        return attempt(pose, harder, programs, searches_champions=is_small(self.problem))

    def solve(self, values: Sequence[float]) -> None:
        for harder, value in pairwise([math.inf, *values]):
            if value not in self.found:
                self.found[value] = self._attempt(value, self.found.get(harder), PROGRAMS)

    def solve_sparingly(self, values: Sequence[float]) -> None:
        """Solve the ends, and halve the stretch between until trimming the harder end's attack serves it.

        Trimming does worse the further it goes. Where it matches a solve at the far end of a stretch, the
        points within need no program of their own.
        """
        first, within, last = values[0], values[1:-1], values[-1]
        self.solve([first, last])
        if not within:
            return
        if self.found[first].cost is None:
            self.solve_sparingly(values[1:])
        elif self._trimming_serves(first, last):
            for value in within:
                if value not in self.found:
                    self.found[value] = self._attempt(value, self.found[first], 0)
        else:
            solved = (values.index(value) for value in within if value in self.found)
            middle = next(solved, len(values) // 2)
            self.solve_sparingly(values[: middle + 1])
            self.solve_sparingly(values[middle:])

    def _trimming_serves(self, harder: float, easier: float) -> bool:
        trimmed = self._attempt(easier, self.found[harder], 0).cost
        solved = self.found[easier].cost
        return trimmed is not None and solved is not None and trimmed <= solved * (1 + _AS_GOOD)


def _above(easier: Point, point: Point) -> Point:
    """No attack is cheaper than the cheapest on an easier problem."""
    if point.status != Status.FEASIBLE or point.cost is None:
        return point
    return replace(point, lower_bound=min(max(point.lower_bound or 0, easier.lower_bound or 0), point.cost))


def _value_of(problem: Problem, setting: Setting) -> float:
    return problem.margin if setting == "margin" else problem.model.radius_scale


def _at(problem: Problem, setting: Setting, value: float) -> Problem:
    return problem.with_margin(value) if setting == "margin" else problem.changed(radius_scale=value)


def _default_values(current: float, setting: Setting, limit: Limit | None) -> list[float]:
    """The audited value, and six on the way to the limit. With no attack at all there is no curve."""
    if limit is None or limit.bound <= 0:
        return [current]
    end = limit.achieved if limit.achieved > 0 else min(limit.bound, current)
    if end == math.inf:
        end = _UNLIMITED_REACH * (current or 1)
    start = 0.0 if setting == "radius_scale" else min(current, end * _FIRST_MARGIN_SHARE)
    rounded = (
        value if value == current else float(f"{value:.4g}") for value in (start, *(end * s for s in _SHARES))
    )
    return [current, *rounded]


def has_radii(problem: Problem) -> bool:
    """Whether another radius scale would pose another problem."""
    model = problem.model
    if not scalable(problem) or model.learner == "maximum-likelihood":
        return False
    if isinstance(model.settings["reward_radius"], str):
        return model.bounded
    unit, visited = model.assuming(radius_scale=1.0), model.statistics.counts > 0
    if any(unit.entry_radii(payee)[visited].any() for payee in problem.payees):
        return True
    return bool(unit.transition_radii[model.visits > 0].any())
