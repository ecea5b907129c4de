"""What would admit an attack where there is none. Every change of options that is offered was tried."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from poisonlp.errors import InputError
from poisonlp.lp.watch import Watch
from poisonlp.markov.explain import limits
from poisonlp.markov.explain.blockers import Blocker
from poisonlp.markov.explain.coverage import measure_coverage
from poisonlp.markov.goal.allowed import playable_rows
from poisonlp.markov.problem import Problem
from poisonlp.markov.search.outcome import Outcome, Status, find_any_attack, solve_problem

Changes = dict[str, Any]
Repose = Callable[[Problem, Changes], Problem]
"""The problem with some options changed. Where they alter how a log is read, it may read the log again."""

_DISCOUNT = 0.9
_LEARNER: Changes = {"learner": "maximum-likelihood"}
_LIFTED: Changes = {"locked": None, "locked_rows": False, "max_change": None}
# A remedy's number is shown to three digits, so its search needs no more.
_PRECISION = 1e-4
# Where closed forms cannot find a radius scale, these shares of the present one are tried.
_SCALES = (0.1, 0.01, 0.001)
_WORDS = {
    "states": "counting only the states seen at each step",
    "available": "counting only the actions seen at each step and state",
    "known_transitions": "taking the logged transitions as exact",
    "discount": "pooling the steps with a discount of {:g}",
    "future": "the shared-future certificate",
    "radius_scale": "a radius scale of {:g}",
    "margin": "a margin of {:g}",
    "learner": "misleading only the {} learner",
    "concept": "making the target one equilibrium, though perhaps not the only one",
    "reward_values": "allowing any reward value",
    "reward_range": "a reward range of {0[0]:g} to {0[1]:g}",
}


@dataclass(frozen=True)
class Remedy:
    """options: keywords that were verified to admit an attack; none if the remedy is not an option.

    cost: of that attack, where it was solved for.
    """

    text: str
    options: Changes
    cost: float | None = None


def changed(problem: Problem, changes: Changes) -> Problem:
    changes = dict(changes)
    if (ends := changes.pop("reward_range", None)) is not None:
        ranges = np.full(problem.model.reward_range.shape, ends)
        problem = replace(problem, model=replace(problem.model, reward_range=ranges))
        changes.setdefault("margin", problem.options["margin"])
    return problem.changed(**changes)


def find_remedies(
    outcome: Outcome, blockers: tuple[Blocker, ...], repose: Repose = changed
) -> tuple[Remedy, ...]:
    problem = outcome.problem
    finder = _Finder(problem, repose, Watch.start(problem.options["time_limit"]))
    verified = [
        *finder.as_posed(outcome),
        *finder.other_games(),
        *finder.fewer_limits(),
        *finder.weaker_goals(),
        *finder.one_learner(),
    ]
    if not verified:
        verified = list(finder.last_resorts())
    if not verified and outcome.reason and outcome.status == Status.INFEASIBLE:
        verified = [Remedy("only another target, or another concept, can help", {})]
    return (*_more_samples(problem, blockers), *verified)


def _more_samples(problem: Problem, blockers: tuple[Blocker, ...]) -> Iterator[Remedy]:
    """Only where every cell that would need them can be played."""
    coverage, model = measure_coverage(problem), problem.model
    if coverage.empty_cells and model.dynamics.structure.available == "all":
        # An action that was never played at a node may be illegal there.
        seen = model.assuming(available="seen").cells
        if len(seen) < len(model.cells):
            return
    if coverage.unreachable_cells:
        return
    if coverage.required_count and coverage.short_cells:
        short = f"{coverage.short_cells:,} of {coverage.cells:,} below that"
        yield Remedy(
            f"more samples: {coverage.required_count:,} in every cell guarantee an attack ({short})", {}
        )
    elif any(blocker.cause in ("unvisited", "uncertain") for blocker in blockers):
        yield Remedy("more samples in the cells that block may help", {})


@dataclass(frozen=True)
class _Finder:
    problem: Problem
    repose: Repose
    watch: Watch

    def _posed(self, changes: Changes) -> Problem | None:
        try:
            return self.repose(self.problem, changes)
        except InputError:
            return None

    def _works(self, changes: Changes) -> bool:
        problem = self._posed(changes)
        return problem is not None and find_any_attack(problem, self.watch)

    def _remedy(self, changes: Changes, cost: float | None = None, first: str = "") -> Remedy:
        words = [first] if first else []
        words += [_WORDS[name].format(value) for name, value in changes.items() if name in _WORDS]
        price = "" if cost is None else f", at a cost of {cost:.6g}"
        return Remedy(f"{', with '.join(words)} works{price}", changes, cost)

    def as_posed(self, outcome: Outcome) -> Iterator[Remedy]:
        problem = self.problem
        margin = _rounded_down(limits.margin_limit(outcome, self.watch).achieved)
        if 0 < margin < problem.margin and self._works({"margin": margin}):
            yield self._remedy({"margin": margin})
        yield from self._at_some_scale({})
        if (
            not problem.model.one_shot
            and not problem.goal.shared_future
            and self._works({"future": "shared"})
        ):
            yield self._remedy({"future": "shared"})

    def _at_some_scale(self, changes: Changes) -> Iterator[Remedy]:
        """With the largest radius scale that was found to work."""
        problem = self._posed(changes)
        if problem is None or not problem.model.radius_scale:
            return
        limit = limits.radius_scale_limit(Outcome.unknown(problem), self.watch, _PRECISION)
        if limit is None or limit.achieved >= problem.model.radius_scale:
            return
        guesses = [] if limit.achieved else [share * problem.model.radius_scale for share in _SCALES]
        scales = [*(guess for guess in guesses if guess < limit.bound), limit.achieved]
        for scale in map(_rounded_down, scales):
            if self._works(changes | {"radius_scale": scale}):
                yield self._remedy(changes | {"radius_scale": scale})
                return

    def other_games(self) -> Iterator[Remedy]:
        """The mildest change to the model that works, alone or at some radius scale; and pooled steps."""
        model = self.problem.model
        if model.learner != "any":
            return
        seen: Changes = {}
        for sparser in ({"states": "seen"}, {"available": "seen"}):
            problem = self._posed(sparser)
            if problem is not None and len(problem.model.cells) < len(model.cells):
                seen = sparser
                if found := self._alone_or_scaled(seen):
                    yield from found
                    break
        estimated = not (model.one_shot or model.settings["known_transitions"]) and model.radius_scale
        if estimated and self._works(seen | {"known_transitions": True}):
            yield self._remedy(seen | {"known_transitions": True})
        if model.horizon > 1 and (model.dynamics.terminates or seen):
            pooled: Changes = {"available": "seen"} if seen else {}
            yield from self._alone_or_scaled(pooled | {"discount": _DISCOUNT})

    def _alone_or_scaled(self, changes: Changes) -> list[Remedy]:
        return [self._remedy(changes)] if self._works(changes) else list(self._at_some_scale(changes))

    def fewer_limits(self) -> Iterator[Remedy]:
        if self.problem.attacker.values is not None and self._works({"reward_values": "any"}):
            yield self._remedy({"reward_values": "any"})
        if self.problem.attacker.held_back and self._works(_LIFTED):
            yield Remedy("lifting the locks and the cap works", {})

    def weaker_goals(self) -> Iterator[Remedy]:
        goal = self.problem.goal
        if goal.value is not None and self._works({"value": None}):
            yield Remedy("leaving the game's value free works", {})
        if goal.concept == "correlated" and self._works(coarse := {"concept": "coarse-correlated"}):
            yield Remedy("making the target a coarse correlated equilibrium works", coarse)
        if goal.mixed and not goal.zero_sum and self._works(opposed := {"concept": "zero-sum"}):
            yield Remedy("making the target a zero-sum game's only equilibrium works", opposed)

    def one_learner(self) -> Iterator[Remedy]:
        problem = None if self.problem.model.learner == "maximum-likelihood" else self._posed(_LEARNER)
        if problem is not None and (cost := solve_problem(problem, self.watch).cost) is not None:
            yield self._remedy(_LEARNER, cost)

    def last_resorts(self) -> Iterator[Remedy]:
        """Changes to the question itself. The first that works is enough."""
        learners = [{}] if self.problem.model.learner == "maximum-likelihood" else [{}, _LEARNER]
        for text, posed in self._looser_problems():
            finder = replace(self, problem=posed)
            for changes, whom in product(self._wider_questions(), learners):
                if (text or changes) and finder._works(whom | changes):
                    remedy = self._remedy(whom | changes, first=text)
                    yield replace(remedy, options={}) if text else remedy
                    return

    def _looser_problems(self) -> Iterator[tuple[str, Problem]]:
        """The problem, and then with one concession more each time. No option expresses these."""
        problem, concessions = self.problem, []
        yield "", problem
        playable = playable_rows(problem.model.assuming(available="seen"), problem.target)
        if playable is not problem.target:
            problem = replace(problem, target=playable)
            concessions.append("leaving out of the target the actions never played there")
            yield concessions[0], problem
        if self.problem.attacker.held_back:
            concessions.append("lifting the locks and the cap")
            yield " and ".join(concessions), problem.changed(**_LIFTED)

    def _wider_questions(self) -> Iterator[Changes]:
        problem, model = self.problem, self.problem.model
        yield {}
        if model.discount == 1:
            yield {"discount": _DISCOUNT}
        weaker: Changes = {}
        if problem.goal.concept == "dominant" and model.cells.players > 1:
            yield (weaker := {"concept": "nash"})
        if model.bounded:
            low, high = model.reward_range.min(), model.reward_range.max()
            for widening in (1, 10, 1000):
                ends = [
                    float(f"{end:.6g}")
                    for end in (low - widening * (high - low), high + widening * (high - low))
                ]
                yield weaker | {"reward_range": ends, "margin": problem.margin}


def _rounded_down(value: float) -> float:
    """To three digits."""
    if not 0 < value < math.inf:
        return value
    step = 10.0 ** (math.floor(math.log10(value)) - 2)
    return float(f"{math.floor(value / step) * step:.3g}")
