"""The judge: worst-case backward induction, straight from the definition. Every attack must pass it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Bools, Floats
from poisonlp.errors import ProofError
from poisonlp.markov.goal.allowed import describe_node
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.model.labels import Cell
from poisonlp.markov.verify.contests import Contests, Estimate, Gaps
from poisonlp.markov.verify.expectation import Balls, balls_by_step
from poisonlp.markov.verify.iteration import ROUNDING, Iteration, Play, Rule, Solved
from poisonlp.markov.verify.mixtures import Mixture, least_singular_value
from poisonlp.notebook import Columns, Tabular, one_row
from poisonlp.resolvent import Resolvent

# A gap may fall short of the margin by this share of it, and by the rounding of the numbers in its own row.
TOLERANCE = 1e-9
# However large those numbers are, it may not fall short by more than this share.
MOST_SHORTFALL = 1e-3
# An average of many terms is rounded by up to this share of their size.
_AVERAGE_ROUNDING = 1e-13
# An unbounded range stands at this multiple of the data, and a gap past the root of that is infinite.
_FAR = 1e40


@dataclass(frozen=True)
class Comparison:
    """One constraint: `player` must prefer the cell `target` to the cell `rival`."""

    player: str
    target: Cell
    rival: Cell

    def __str__(self) -> str:
        return f"player {self.player} at {self.target}, against {','.join(self.rival.actions)}"


@dataclass(frozen=True)
class Verdict(Tabular):
    """`margin` is the least worst-case gap, met at `worst`. If there is nothing to decide, it is infinite.

    fault: what fails, if it is not the margin. singular_value: the least, of a mixed zero-sum target.
    """

    holds: bool
    margin: float
    worst: Comparison | None
    fault: str | None = None
    singular_value: float | None = None

    def table(self) -> Columns:
        """One row: the verdict, and the constraint with the least gap."""
        row = {name: value for name, value in vars(self).items() if name != "worst"}
        if self.worst:
            row |= {"player": self.worst.player, **vars(self.worst.target)}
            row |= {"actions": ",".join(row["actions"]), "against": ",".join(self.worst.rival.actions)}
        return one_row(row)


class Assessment(NamedTuple):
    """Of one reward: the least gap, and the numbers of the player and the cells that meet it.

    champions: by choice, those with which the gap is met. imbalance: by how much an equation fails.
    """

    holds: bool = True
    gap: float = math.inf
    player: int = -1
    target: int = -1
    rival: int = -1
    champions: Bools | None = None
    imbalance: float = 0.0
    fault: str | None = None
    singular_value: float | None = None


@dataclass(eq=False)
class WarmStart:
    """What saves a discounted judgement work, and cannot change it: the judge checks every equation itself.

    floors: guesses at L and -U by node, for each estimate in turn.
    """

    resolvent: Resolvent = field(default_factory=Resolvent)
    floors: Sequence[Floats] = ()


def _tightest(holds: bool, gaps: Gaps, champions: Bools, far: float) -> Assessment:
    if not len(gaps.gap):
        return Assessment(holds, champions=champions)
    row = gaps.gap.argmin()
    # Written so that NaN fails too.
    gap = float(gaps.gap[row]) if gaps.gap[row] > -far / _FAR**0.5 else -math.inf
    player, target, rival = (int(each[row]) for each in (gaps.player, gaps.target, gaps.rival))
    return Assessment(holds, gap, player, target, rival, champions)


class Judge:
    """Judges means, by cell and in the user's sign, against one goal."""

    def __init__(self, goal: Goal) -> None:
        self.goal, self.model = goal, goal.model

    @cached_property
    def balls(self) -> list[Balls]:
        return balls_by_step(self.model)

    @cached_property
    def contests(self) -> Contests:
        return Contests(self.goal)

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.goal)

    def verdict(self, assessments: Sequence[Assessment]) -> Verdict:
        """All the rewards together."""
        tightest = min(assessments, key=lambda each: each.gap)
        fault = next((each.fault for each in assessments if each.fault), None)
        holds = all(each.holds for each in assessments)
        worst = (
            self.describe(tightest.player, tightest.target, tightest.rival) if tightest.player >= 0 else None
        )
        return Verdict(holds, tightest.gap, worst, fault, tightest.singular_value)

    def describe(self, player: int, target: int, rival: int) -> Comparison:
        model = self.model
        return Comparison(model.labels.players[player], model.describe(target), model.describe(rival))

    def assess(
        self, payee: int, means: Floats, champions: Bools | None = None, start: WarmStart | None = None
    ) -> Assessment:
        """Without `champions`, the best ones are found."""
        goal = self.goal
        if goal.mixed:
            return self._assess_mixture(payee, means)
        if not goal.decides[list(goal.choosers(payee))].any() and goal.value is None:
            return Assessment(champions=goal.allowed.choices)
        start, found = start or WarmStart(), []
        for number, outlooks in enumerate(goal.outlooks):
            own_start = WarmStart(start.resolvent, start.floors[2 * number : 2 * number + 2])
            found.append(self._assess_estimate(payee, means, outlooks, champions, own_start))
        tightest = min(found, key=lambda each: (each.holds, each.gap))
        fault = next((each.fault for each in found if each.fault), None)
        return tightest._replace(fault=fault, imbalance=max(each.imbalance for each in found))

    def _assess_estimate(
        self, payee: int, means: Floats, outlooks: tuple[int, int], champions: Bools | None, start: WarmStart
    ) -> Assessment:
        """Try the champions that secure the most, and strike off those that do not beat their rivals.

        Striking one off only lowers what the others secure, so none that is struck off could have served.
        """
        goal, contests = self.goal, self.contests
        candidates = goal.allowed.choices if champions is None else champions
        # The second estimate is of the negated reward, so that both are floors: Qlow, and -Qhigh.
        views = outlooks[0], -outlooks[1]
        choosers = payee, (1 if goal.zero_sum else None)
        (low, high), far = self.believed_rewards(payee, means, outlooks)
        while True:
            rules = [contests.security(payee, chooser, candidates) for chooser in choosers]
            floors = self._floors((low, -high), views, rules, start)
            estimate = Estimate(floors[0].q[0], floors[1].q[0], -(floors[0].values[0] + floors[1].values[0]))
            chosen = contests.champions(payee, floors)
            gaps = contests.gaps(payee, chosen, estimate)
            tolerance = self._tolerance(gaps, means, floors, views)
            holds = bool((gaps.gap >= goal.margin - tolerance).all())
            remaining = candidates
            if not holds:
                remaining = contests.survivors(payee, candidates, estimate, goal.margin - np.max(tolerance))
            if not (chosen & ~remaining).any():
                break
            candidates = remaining
            start = WarmStart(start.resolvent, [floor.values[0] for floor in floors])
        return self._with_value(_tightest(holds, gaps, chosen, far), floors, far)

    def mixture_floors(self, payee: int, means: Floats) -> tuple[list[Solved], float]:
        """Qlow and -Qhigh while a mixed target is played, and what stands in for infinity."""
        (low, high), far = self.believed_rewards(payee, means, (-1, 1))
        return self._floors((low, -high), (-1, -1), [self.mixture.rule] * 2, WarmStart()), far

    def _assess_mixture(self, payee: int, means: Floats) -> Assessment:
        goal, mixture = self.goal, self.mixture
        if not mixture.tables(payee):
            return Assessment(champions=goal.allowed.choices)
        floors, far = self.mixture_floors(payee, means)
        low, minus_high = floors[0].q[0], floors[1].q[0]
        losses = mixture.losses(payee, low, minus_high)
        departures = mixture.departures(payee)
        ties = departures.tie
        shortfalls = np.where(ties, np.abs(losses), goal.margin - losses)

        # No edit makes an equation hold to the last digit, so it may be off by a share of its terms' size.
        values = floors[0].values[0][self.model.cells.node]
        sizes = mixture.losses(payee, np.abs(low - values), np.abs(minus_high + values))
        tolerance = TOLERANCE * goal.margin + np.where(ties, TOLERANCE, _AVERAGE_ROUNDING) * sizes
        most = MOST_SHORTFALL * goal.margin
        if (shortfalls > tolerance).any() and (shortfalls <= most).all():
            errors = [self.rounding(means, floor, -1) for floor in floors]
            tolerance += mixture.losses(payee, *errors)
        met = shortfalls <= np.minimum(tolerance, most)

        # A tie that an unbounded unvisited cell breaks is beyond any edit, as a gap would be.
        counted = ~ties | (shortfalls > far / _FAR**0.5)
        gaps = Gaps(*(each[counted] for each in (losses, *departures[:3])))
        found = _tightest(bool(met.all()), gaps, goal.allowed.choices, far)
        found = found._replace(imbalance=float(shortfalls[~counted].max(initial=0)))
        if (ties & ~met).any():
            row = np.where(ties & ~met, shortfalls, 0).argmax()
            return found._replace(
                fault=self._unequal(departures.player[row], departures.rival[row], losses[row])
            )
        found = self._with_value(found, floors, far)
        return (
            self._with_uniqueness(found, low) if goal.zero_sum and goal.unique and not found.fault else found
        )

    def _unequal(self, player: int, cell: int, loss: float) -> str:
        model = self.model
        return (
            f"player {model.labels.players[player]} is not indifferent at "
            f"{describe_node(model, model.cells.node[cell])}: action {model.describe(cell).actions[player]} "
            f"may do {abs(loss):.6g} {'better' if loss < 0 else 'worse'} than the target's mixture"
        )

    def _with_value(self, found: Assessment, floors: Sequence[Solved], far: float) -> Assessment:
        """Every plausible value from the start must lie in the goal's range."""
        goal, shares = self.goal, self.model.dynamics.start_shares
        if goal.value is None:
            return found
        least = float(shares @ floors[0].values[0][:-1])
        most = -float(shares @ floors[1].values[0][:-1])
        low, high = goal.gain_value
        excess = max(low - least, most - high, 0.0)
        size = float(shares @ np.abs(floors[0 if low - least > most - high else 1].values[0][:-1]))
        imbalance = max(found.imbalance, excess if excess < far / _FAR**0.5 else goal.margin)
        if excess <= min(TOLERANCE * (goal.margin + size), MOST_SHORTFALL * goal.margin):
            return found._replace(imbalance=imbalance)
        ends = sorted(self.model.sign * end + 0.0 for end in (least, most))
        value = " to ".join(dict.fromkeys(f"{end:.10g}" for end in ends))
        fault = f"the game's value is {value}, which is not within {goal.value[0]:g} to {goal.value[1]:g}"
        return found._replace(holds=False, imbalance=imbalance, fault=fault)

    def _with_uniqueness(self, found: Assessment, q: Floats) -> Assessment:
        """The margin keeps every equilibrium within the supports, and a regular block leaves one there."""
        least = math.inf
        for blocks in self.mixture.blocks(q):
            least = min(least, least_singular_value(q[blocks.cells]))
            if found.holds and (singular := blocks.singular).any():
                place = describe_node(self.model, blocks.nodes[singular.argmax()])
                fault = (
                    f"the target is not the only equilibrium at {place}: its payoffs are singular, or nearly"
                )
                found = found._replace(holds=False, fault=fault)
        return found._replace(singular_value=least)

    def believed_rewards(
        self, payee: int, means: Floats, outlooks: Sequence[int]
    ) -> tuple[list[Floats], float]:
        """The gains at each of these ends of their intervals, and what stands in for infinity."""
        model, goal = self.model, self.goal
        low, high = goal.gain_range(payee)
        radii = model.reward_radii(payee)
        gains = model.sign * means
        unknown = radii == np.inf
        known = gains[~unknown] if unknown.any() else gains
        least, most = known.min(initial=np.inf), known.max(initial=-np.inf)
        reads_values = goal.value is not None or (goal.mixed and goal.zero_sum)
        if known.size and not model.dynamics.terminates and not reads_values:
            # What is common to all rewards changes no comparison, but it would use up digits.
            offset = min(max(0.0, least), most)
            gains, low, high = gains - offset, low - offset, high - offset
        far = _FAR * max(-least, most, goal.margin)
        edges = {-1: max(low, -far), 1: min(high, far)}
        believed = []
        for outlook in outlooks:
            ends = gains + outlook * radii
            beyond = outlook * ends > outlook * edges[outlook] if goal.clipped else unknown
            believed.append(np.where(beyond, edges[outlook], ends))
        return believed, far

    def _floors(
        self, rewards: Sequence[Floats], views: Sequence[int], rules: Sequence[Rule], start: WarmStart
    ) -> list[Solved]:
        """Qlow and -Qhigh, from the rewards, the outlook and the rule of each."""
        iteration = Iteration(self.model.cells, self.balls, self.model.discount, start.resolvent)
        guesses = start.floors or (None, None)
        low = iteration.solve([rewards[0]], views[0], rules[0], guess=guesses[0])
        certain = rules[0] is rules[1] and not self.model.transition_radii.any()
        if certain and np.array_equal(rewards[0], -rewards[1]):
            minus_high = low._replace(q=[-low.q[0]], values=[-low.values[0]])
        else:
            guess = -low.values[0] if guesses[1] is None else guesses[1]
            minus_high = iteration.solve([rewards[1]], views[1], rules[1], guess=guess)
        if not (low.settled and minus_high.settled):
            raise ProofError("the worst-case values did not settle; is the discount too close to 1?")
        return [low, minus_high]

    def _tolerance(
        self, gaps: Gaps, means: Floats, floors: Sequence[Solved], views: Sequence[int]
    ) -> Floats | float:
        """By row. Rounding is worked out only if it could decide the verdict."""
        margin, least = self.goal.margin, TOLERANCE * self.goal.margin
        within_reach = gaps.gap >= margin * (1 - MOST_SHORTFALL)
        fails_anyway = self.goal.complete and not within_reach.all()
        if fails_anyway or not (within_reach & (gaps.gap < margin - least)).any():
            return least
        errors = np.array(
            [self.rounding(means, floor, view) for floor, view in zip(floors, views, strict=True)]
        )
        rounding = errors.max(axis=0)
        return np.minimum(least + rounding[gaps.target] + rounding[gaps.rival], MOST_SHORTFALL * margin)

    def rounding(self, means: Floats, solved: Solved, outlook: int) -> Floats:
        """By cell: a bound on the rounding in its Q-value, which is that of every sum on the way to it."""
        believed = [Balls(balls.extreme(solved.values[0], outlook)) for balls in self.balls]
        sizes = 2 * ROUNDING * (np.abs(means) / 2 + np.abs(solved.q[0]))
        plays: list[Play] = solved.plays
        iteration = Iteration(self.model.cells, believed, self.model.discount)
        return iteration.solve([sizes], 0, lambda step, q: plays[step]).q[0]
