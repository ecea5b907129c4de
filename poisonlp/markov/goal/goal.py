"""What an attack must achieve on one model. The judge and the program each read it in their own way.

At each node a player has a set of allowed actions: one (a target), all (free), or some. An attack picks a
*champion* among them, which must beat every action that is not allowed.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.errors import InputError
from poisonlp.markov.goal.allowed import Allowed, describe_node
from poisonlp.markov.model.model import Model
from poisonlp.segments import sums_by


@dataclass(frozen=True, eq=False)
class Goal:
    """clipped: confidence intervals are cut to the range. value: a range for a zero-sum game's value.

    unique: a mixed zero-sum target must be the only equilibrium. A search drops this while it solves the LP.
    """

    model: Model
    allowed: Allowed
    concept: str
    margin: float
    clipped: bool
    shared_future: bool
    value: tuple[float, float] | None = None
    unique: bool = True

    @property
    def zero_sum(self) -> bool:
        return self.concept == "zero-sum"

    @property
    def mixed(self) -> bool:
        return self.allowed.probability is not None

    @cached_property
    def marginals(self) -> Floats:
        """By choice: its probability under a mixed target."""
        cells, probability = self.model.cells, self.allowed.probability
        assert probability is not None
        played = probability.nonzero()[0]
        choices = np.concatenate([cells.choices(player, played) for player in range(cells.players)])
        return sums_by(choices, np.tile(probability[played], cells.players), len(cells.action))

    @cached_property
    def policy(self) -> Floats:
        """By cell: its probability under a mixed target. A zero-sum one is made an exact product."""
        cells, probability = self.model.cells, self.allowed.probability
        assert probability is not None
        if not self.zero_sum:
            return probability
        return self.marginals[cells.choices(0)] * self.marginals[cells.choices(1)]

    @property
    def gain_value(self) -> list[float]:
        """The range for the game's value, in gains."""
        return sorted(self.model.sign * end for end in self.value or (-np.inf, np.inf))

    @property
    def payees(self) -> range:
        """The players whose rewards are independent unknowns."""
        return range(1 if self.zero_sum else self.model.cells.players)

    @property
    def distrusts_future(self) -> bool:
        """Whether values must cover every play of the others.

        With no last step to argue back from, other play could otherwise be sustained by its own future.
        """
        return self.concept == "dominant" and self.model.discount is not None

    @property
    def outlooks(self) -> list[tuple[int, int]]:
        """Which end of its confidence sets each of the learner's estimates takes: for Qlow, and for Qhigh."""
        if self.model.learner != "pessimistic":
            return [(-1, 1)]
        # What is pessimistic for a zero-sum game's second player is optimistic for the first.
        return [(-1, -1), (1, 1)] if self.zero_sum else [(-1, -1)]

    @cached_property
    def reward_range(self) -> Floats:
        """(n, 2): where the rewards must stay. Two zero-sum columns bind each other."""
        ranges = self.model.reward_range
        if not self.zero_sum or len(ranges) == 1:
            return ranges
        low, high = max(ranges[0, 0], -ranges[1, 1]), min(ranges[0, 1], -ranges[1, 0])
        return np.array([[low, high], [-high, -low]])

    def gain_range(self, payee: int) -> list[float]:
        return sorted((self.model.sign * self.reward_range[payee]).tolist())

    @cached_property
    def allowed_counts(self) -> Ints:
        """(players, nodes)."""
        cells = self.model.cells
        return cells.menus.sum(self.allowed.choices.astype(np.int64)).reshape(cells.players, -1)

    @cached_property
    def decides(self) -> Bools:
        """(players, nodes): where the goal rules some action out."""
        return self.allowed_counts < self.model.cells.sizes

    @property
    def takes_radii(self) -> bool:
        """No exact mixture survives any uncertainty."""
        return not (self.zero_sum and self.mixed)

    @property
    def vacuous(self) -> bool:
        """Whether every policy meets the goal."""
        return not self.decides.any() and not self.mixed and self.value is None

    @cached_property
    def complete(self) -> bool:
        """Whether no champion is left to choose."""
        return self.mixed or bool((self.allowed_counts == 1).all())

    def choosers(self, payee: int) -> tuple[int, ...]:
        """The players whose preferences rest on this reward."""
        return (0, 1) if self.zero_sum else (payee,)

    def champions_by(self, scores: Floats, payee: int) -> Bools:
        """By choice: the choosers' allowed ones with the highest score, and all the others' allowed."""
        cells, champions = self.model.cells, self.allowed.choices.copy()
        scores = np.where(champions, np.nan_to_num(scores), -np.inf)
        best = cells.menus.argmax(scores).reshape(cells.players, -1)
        for player in self.choosers(payee):
            champions[cells.choices_of(player)] = False
            champions[best[player]] = True
        return champions

    @cached_property
    def departures(self) -> Ints:
        """By cell: how many players play an action that is not allowed."""
        cells, forbidden = self.model.cells, ~self.allowed.choices
        departures = np.zeros(len(cells), np.int8)
        for player in range(cells.players):
            departures += forbidden[cells.choices(player)]
        return departures

    def require_sure_end(self) -> None:
        """Without a discount, values are finite only if all the play that they cover surely ends."""
        model, cells = self.model, self.model.cells
        uncertain = model.transition_radii > 0
        if (uncertain & model.dynamics.explored).any():
            raise InputError(
                "a discount of 1 needs exact transitions: take the logged ones as known (known_transitions), "
                "or give a radius scale of 0"
            )
        covered = [self.departures == 0]
        if self.distrusts_future:
            covered = [self.allowed.choices[cells.choices(player)] for player in self.payees]
        for played in covered:
            ends = np.append(np.zeros(cells.nodes, bool), True)
            while not ends.all():
                progresses = (model.dynamics.successors @ ends > 0) & ~uncertain
                reached = cells.by_node.min(progresses | ~played)
                if (reached == ends[:-1]).all():
                    raise self._endless(~reached[cells.node] & played, uncertain)
                ends[:-1] = reached

    def _endless(self, stuck: Bools, uncertain: Bools) -> InputError:
        unknown = stuck & uncertain
        node = self.model.cells.node[(unknown if unknown.any() else stuck).argmax()]
        cause = "the log does not show where it leads" if unknown.any() else "play may go on for ever"
        return InputError(
            f"a discount of 1 needs a goal under which every episode surely ends, but it never ends from "
            f"{describe_node(self.model, node)}: {cause}; give a discount below 1"
        )
