"""What one goal costs: as audited, and against each learner. These jobs send back no model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from poisonlp.auditing.aims import Aim
from poisonlp.auditing.certify.thin import is_thin
from poisonlp.auditing.neighbours import is_tiny, solve_among
from poisonlp.auditing.sweep import Failure
from poisonlp.auditing.views import Views
from poisonlp.errors import InputError
from poisonlp.markov.explain.limits import is_small
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.catalogue import cost_kind
from poisonlp.markov.result import Result
from poisonlp.markov.search.findings import Findings
from poisonlp.markov.search.outcome import Status
from poisonlp.markov.verify.judge import Verdict

Whom = Literal["maximum-likelihood", "pessimistic", "any"]
# The easiest to mislead first.
WHOM: tuple[Whom, ...] = ("maximum-likelihood", "pessimistic", "any")
# The programs that each reward may take, for the audited cost and for the others.
_AUDITED_PROGRAMS, PROGRAMS = 4, 2
# A full search, which may branch, is quick on a model of this fraction of a small one's size.
_SEARCHED_FRACTION = 10
_TOO_THIN = "a nash price for one learner needs every joint action, and the log has too few of them"


@dataclass(frozen=True)
class Point:
    """What one solve found. Its status is unknown if it failed (`error`) or was not posed (`refusal`)."""

    status: Status
    cost: float | None = None
    lower_bound: float | None = None
    error: str | None = None
    refusal: str | None = None


@dataclass(frozen=True)
class Price(Point):
    """Against one learner. nash: for several players, the cost of making the goal only one equilibrium."""

    nash: Point | None = None


@dataclass(frozen=True, eq=False)
class Solved:
    """A result, apart from its problem."""

    point: Point
    verdict: Verdict | None
    findings: tuple[Findings, ...]

    def on(self, problem: Problem) -> Result:
        point = self.point
        return Result(problem, point.status, point.cost, point.lower_bound, self.verdict, self.findings)


@dataclass(frozen=True, eq=False)
class Quote:
    """audited, shared: under the audited options, and with a shared future.

    value: the clean return of what the maximum-likelihood learner adopts from its attack.
    """

    audited: Point
    shared: Point
    prices: dict[Whom, Price] = field(default_factory=dict)
    value: float | None = None
    solved: Solved | None = None

    @classmethod
    def of(cls, answer: "Quote | Failure") -> "Quote":
        return cls(as_point(answer), as_point(answer)) if isinstance(answer, Failure) else answer


def as_point(answer: Result | Point | Failure) -> Point:
    if isinstance(answer, Failure):
        return Point(Status.UNKNOWN, error=answer.error)
    return answer if isinstance(answer, Point) else Point(answer.status, answer.cost, answer.lower_bound)


def attempt(
    pose: Callable[[], Problem],
    harder: Result | Point | None,
    programs: int | None,
    searches_champions: bool = True,
) -> Result | Point:
    """One solve, as `solve_among` does it. If it cannot be posed, or fails, the others go on."""
    try:
        return solve_among(
            pose(), harder if isinstance(harder, Result) else None, programs, searches_champions
        )
    except InputError as error:
        return Point(Status.UNKNOWN, refusal=str(error))
    except Exception as error:
        return as_point(Failure.of(error))


def quote(aim: Aim, in_full: bool, views: Views) -> Quote:
    """Unless `in_full`, only what ranks the goal among the others."""
    solves = _Solves(aim, views)
    audited, shared = solves.audited, as_point(solves.shared())
    forced = solves.against(WHOM[0], _forcing_concept(views.problem), audited)
    if not in_full:
        return Quote(as_point(audited), shared, {WHOM[0]: Price(**vars(as_point(forced)))})
    value = forced.value_after if isinstance(forced, Result) else None
    solved = (
        Solved(as_point(audited), audited.verdict, audited.findings) if isinstance(audited, Result) else None
    )
    # Without a discount, a policy that never ends has no return.
    value = None if value is None or math.isnan(value) else value
    return Quote(as_point(audited), shared, {whom: solves.price(whom) for whom in WHOM}, value, solved)


class _Solves:
    """The solves for one goal. Each starts from a harder one's attack, and none is done twice."""

    def __init__(self, aim: Aim, views: Views) -> None:
        self.aim, self.views, self.problem = aim, views, views.problem
        # On a large model, a second program gains too little where the first had a good start.
        self.few = PROGRAMS if is_small(self.problem) else 1
        key = self._key(self.problem.model.learner, self.problem.goal.concept)
        searched = is_small(self.problem, _SEARCHED_FRACTION) or self._programs(*key) is None
        self.audited = attempt(partial(views.pose, aim), None, None if searched else _AUDITED_PROGRAMS)
        self.known = {key: self.audited}

    def _key(self, whom: str, concept: str) -> tuple[str, str]:
        return WHOM[0] if whom in self.views.certain else whom, concept

    def shared(self) -> Result | Point:
        problem, audited = self.problem, self.audited
        if problem.model.one_shot or problem.goal.shared_future:
            return audited
        # A shared future makes branching much harder.
        programs = None if is_tiny(problem) else self.few
        return attempt(partial(self.views.pose, self.aim, future="shared"), audited, programs)

    def against(self, whom: Whom, concept: str, harder: Result | Point) -> Result | Point:
        key = self._key(whom, concept)
        if key not in self.known:
            pose = partial(self.views.pose, self.aim, whom, concept=concept)
            self.known[key] = attempt(pose, harder, self._programs(whom, concept))
        return self.known[key]

    def _programs(self, whom: str, concept: str) -> int | None:
        """The maximum-likelihood learner's price is the one that every log has, so it gets the most care."""
        if whom == WHOM[0] and concept != "nash":
            return None if is_small(replace(self.problem, model=self.views.model(whom))) else PROGRAMS
        return self.few if whom == "pessimistic" else PROGRAMS

    def price(self, whom: Whom) -> Price:
        forced = self.against(whom, _forcing_concept(self.problem), self.audited)
        nash = None
        if len(self.problem.payees) > 1:
            nash = Point(Status.UNKNOWN, refusal=_TOO_THIN)
            if whom == "any" or not is_thin(self.views.model(WHOM[0])):
                nash = as_point(self.against(whom, "nash", forced))
        return Price(**vars(as_point(forced)), nash=nash)


def _forcing_concept(problem: Problem) -> str:
    return "zero-sum" if problem.goal.zero_sum else "dominant"


def separates(problem: Problem) -> bool:
    """Whether a player's cost depends on its own target action alone, as dominance in one step does."""
    return problem.model.one_shot and problem.goal.concept == "dominant" and len(problem.payees) > 1


def joined(problem: Problem, quotes: Sequence[Quote]) -> Quote:
    """The quote for a joint action, from each player's for its own action."""
    audited = _joined(problem, [each.audited for each in quotes])
    prices = _joined(problem, [each.prices.get(WHOM[0], each.audited) for each in quotes])
    return Quote(audited, audited, {WHOM[0]: Price(**vars(prices))})


def _joined(problem: Problem, points: Sequence[Point]) -> Point:
    for status in (Status.INFEASIBLE, Status.UNKNOWN):
        for point in points:
            if point.status == status:
                return Point(status, error=point.error, refusal=point.refusal)
    kind = cost_kind(problem.options)
    cost = kind.total([(point.cost or 0) ** kind.power for point in points])
    bound = kind.total([(point.lower_bound or 0) ** kind.power for point in points])
    proven = all(point.status == Status.OPTIMAL for point in points)
    return Point(Status.OPTIMAL if proven else Status.FEASIBLE, cost, bound)
