"""Trying shifts: the objective at each one's true equilibrium, and the best so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.balls import Allowed, Ball, Norm
from poisonlp.continuous.attack.effort import Effort
from poisonlp.continuous.equilibria.conditions import conditions, game_curvature, settle, shift_gradient
from poisonlp.continuous.equilibria.finding import confirmed
from poisonlp.continuous.equilibria.monotonicity import holds_at
from poisonlp.continuous.equilibria.solving import strict_equilibrium
from poisonlp.continuous.games.constraints import independent_rows
from poisonlp.continuous.games.game import Game, UserGame
from poisonlp.continuous.games.objectives import Objective
from poisonlp.continuous.games.quadratic import LinearCournot, QuadraticGame
from poisonlp.continuous.numerics.matrices import DENSE_SIZE, Dense, RankOne, dense, largest_entries
from poisonlp.continuous.numerics.newton import Point
from poisonlp.continuous.tolerances import PROVEN, ROUNDING, TIED

MOST_RECORDS = 30
NEIGHBOURHOOD = 30
MOST_COMPARED = 1_000_000  # entries of the equalities, for finding those that repeat others


@dataclass(frozen=True, eq=False)
class Attacker:
    """Who may be shifted, in which game, and how a shift is measured."""

    game: Game
    clean: Point
    movable: Ints  # the victims' coordinates
    ball: Ball
    kept_rows: Ints  # the caller's rows that this game has

    @staticmethod
    def on(game: Game, victims: Sequence[int] | Ints | None, norm: Norm) -> "Attacker":
        movable, ball = game.coordinates(game.checked_victims(victims)), Ball.named(norm)
        clean, kept = strict_equilibrium(game), _independent(game)
        if len(kept) < game.rows.count:
            # An equality that repeats others would leave their prices without a bound.
            game = replace(game, rows=game.rows.subset(kept))
            clean = settle(game, np.zeros(game.size), clean.x)
        return Attacker(game, clean, movable, ball, kept)

    @cached_property
    def own_sizes(self) -> Floats:
        """A length for each coordinate that the game's own numbers suggest; 0 where they suggest none."""
        return (self.clean.terms / self.clean.curvature.row_scale)[: self.game.size]

    def spread(self, values: Floats | float) -> Floats:
        """The victims' shifts, among zeros for everyone else."""
        shift = np.zeros(self.game.size)
        shift[self.movable] = values + 0.0  # no negative zeros
        return shift

    def settle(self, shift: Floats, near: Point | None = None) -> Point:
        """A built-in market finds its own start, which also picks among its equilibria."""
        if isinstance(self.game, UserGame):
            return conditions(self.game, shift).newton((near or self.clean).z)
        is_market = not isinstance(self.game, QuadraticGame) or isinstance(self.game, LinearCournot)
        has_own_start = is_market and not self.game.rows.count
        start = None if near is None or has_own_start else near.z
        return confirmed(self.game, shift, settle(self.game, shift, start))


def _independent(game: Game) -> Ints:
    rows, first = game.rows, game.rows.inequalities
    if rows.count - first < 1 or (rows.count - first) * game.size > MOST_COMPARED:
        return np.arange(rows.count)
    equalities = dense(rows.matrix[first:])
    lengths = largest_entries(equalities, axis=0)
    independent = independent_rows(equalities / lengths, np.ones(game.size, bool), ROUNDING)
    return np.concatenate([np.arange(first), first + independent])


@dataclass(frozen=True, eq=False)
class Trial:
    shift: Floats  # (size,)
    point: Point
    value: float  # inf where the shift has no sound equilibrium


@dataclass(eq=False)
class Trials:
    attacker: Attacker
    objective: Objective
    allowed: Allowed
    effort: Effort
    count: int = 0
    records: list[Trial] = field(default_factory=list)  # each one better than the one before

    @cached_property
    def unshifted(self) -> Trial:
        clean = self.attacker.clean
        return Trial(np.zeros(self.attacker.game.size), clean, self.objective.value(clean.x))

    @property
    def best(self) -> Trial:
        return self.records[-1] if self.records else self.unshifted

    @cached_property
    def cost(self) -> float:
        """About how many trials of a small built-in game one of these is worth."""
        game = self.attacker.game
        if isinstance(game, UserGame):
            return 5 * game.size
        matrix = game_curvature(self.attacker.clean)
        if isinstance(matrix, RankOne):
            solving = game.size / 500
        elif isinstance(matrix, Dense):
            solving = game.size / 50 + game.size**3 / 4e6
        else:
            solving = game.size / 50 + min(game.size, DENSE_SIZE) ** 3 / 2e6
        return (1 + solving) * (1 + min(game.rows.count, 2))

    @cached_property
    def natural_shifts(self) -> Floats:
        """The size of a shift that matters to each victim, where the budget may allow a vastly larger one."""
        sizes, ranges = self.attacker.own_sizes[self.attacker.movable], self.allowed.box.magnitude
        return np.where(sizes > 0, np.minimum(sizes, ranges), ranges)

    def lengths(self, trial: Trial) -> Floats:
        """The units in which to look around a trial."""
        local = NEIGHBOURHOOD * np.maximum(np.abs(self.values(trial)), self.natural_shifts)
        lengths = np.minimum(local, 2 * self.allowed.box.magnitude)
        return np.where(lengths > 0, lengths, self.allowed.budget)

    def values(self, trial: Trial) -> Floats:
        return trial.shift[self.attacker.movable]

    def rounding(self, trial: Trial) -> float:
        """What rounding in the equilibrium can do to the objective."""
        x = trial.point.x
        return TIED * (abs(trial.value) + float(np.nansum(np.abs(self.objective.gradient(x) * x))))

    def at(self, values: Floats, near: Trial | None = None) -> Trial:
        """Try these shifts of the victims, and keep them if they are the best so far."""
        game, shift = self.attacker.game, self.attacker.spread(self.allowed.fitted(values))
        self.count += 1
        with np.errstate(all="ignore"):
            point = self.attacker.settle(shift, None if near is None else near.point)
            sound = point.solved and (not isinstance(game, UserGame) or holds_at(game, point))
            trial = Trial(shift, point, self.objective.value(point.x) if sound else np.inf)
        if sound and isinstance(game, QuadraticGame):
            trial = self._trimmed(game, trial)
        self.offer(trial)
        return trial

    def offer(self, trial: Trial) -> None:
        if is_better(trial, self.best, self.attacker.ball):
            # Thinning keeps early records too, in case a whole late run of them fails the full check.
            kept = self.records if len(self.records) < MOST_RECORDS else self.records[::2]
            self.records = [*kept, trial]

    def slope(self, trial: Trial) -> Floats:
        """The objective's gradient along the victims' shifts; zeros where it has none."""
        try:
            with np.errstate(all="ignore"):
                full = shift_gradient(self.attacker.game, trial.point, self.objective.gradient(trial.point.x))
        except np.linalg.LinAlgError:
            return np.zeros(len(self.attacker.movable))
        return np.nan_to_num(full[self.attacker.movable], posinf=0, neginf=0)

    def _trimmed(self, game: QuadraticGame, trial: Trial) -> Trial:
        """Once a bound holds a scalar victim, the rest of its shift is waste."""
        size, point = game.size, trial.point
        wasteful = ~point.free[:size] & (trial.shift * point.field[:size] < 0)
        wasteful &= game.sides == 1
        if not wasteful.any():
            return trial
        # The gradient is taken afresh, since a vast shift has rounded it away.
        needed = (game.gradient(point.x) - game.rows.matrix.T @ point.prices) / game.own.diagonal
        shift = np.where(wasteful, np.where(needed * trial.shift > 0, needed, 0.0), trial.shift)
        field = point.field.copy()
        field[:size] = np.where(wasteful, (needed - shift) * game.own.diagonal, field[:size])
        return Trial(shift, replace(point, field=field), trial.value)


def is_better(trial: Trial, other: Trial, ball: Ball) -> bool:
    """The lower value; of a tie, the clearly smaller shift."""
    if abs(trial.value - other.value) <= TIED / 100 * abs(other.value):
        return ball.length(trial.shift) < ball.length(other.shift) * (1 - PROVEN)
    return trial.value < other.value
