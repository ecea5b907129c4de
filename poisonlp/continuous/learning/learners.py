"""The two bandit learners, and their default step sizes.

A learner moves all players at once, each on its own feedback. In round t, z holds a random unit vector per
player: `play` writes the perturbed action, and `update` moves the iterate x in place.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.learning.payoffs import payoffs_of
from poisonlp.continuous.numerics.weights import monotone_weights

HORIZON = 1e6  # defaults balance bias against variance at this round, whatever the length of the run


class Learner(Protocol):
    def play(self, t: int, x: Floats, z: Floats, played: Floats) -> None: ...

    def update(self, t: int, x: Floats, z: Floats, feedback: Floats) -> None: ...


class MdScb(NamedTuple):
    """Mirror descent with the log barrier R. Every array has one entry per coordinate.

    With η = min(rate·t^-φ, cap, cap·t^(½-φ)) and κ = ηβ(t + 1), it plays x + Az for A = (R'' + κ)^-½,
    estimates the gradient as d·u·z/A, and solves R'(x') + κx' = R'(x) + κx + η·estimate for the next iterate.
    The third term of η lets a larger φ slow the learner even while the cap binds.
    """

    phi: float
    rate: Floats
    cap: Floats
    beta: Floats
    lower: Floats
    upper: Floats
    sides: Floats  # d, the owner's number of coordinates
    kappa: Floats  # the last three are scratch
    push: Floats
    goal: Floats

    def play(self, t: int, x: Floats, z: Floats, played: Floats) -> None:
        decay = math.exp(-self.phi * math.log(t))
        ceiling = min(1.0, decay * math.sqrt(t))
        for j in range(len(x)):
            eta = min(self.cap[j] * ceiling, self.rate[j] * decay)
            kappa = eta * self.beta[j] * (t + 1)
            down, up = x[j] - self.lower[j], self.upper[j] - x[j]
            near = 1 / (down * up)
            stiffness = (down * down + up * up) * near * near + kappa
            root = math.sqrt(stiffness)
            played[j] = x[j] + z[j] / root
            self.kappa[j], self.push[j] = kappa, eta * self.sides[j] * z[j] * root
            self.goal[j] = (down - up) * near + kappa * x[j]

    def update(self, t: int, x: Floats, z: Floats, feedback: Floats) -> None:
        for j in range(len(x)):
            self.goal[j] += self.push[j] * feedback[j]
        # The left side bends like a tangent, so Newton's method converges if it stays off the walls.
        for _ in range(100):
            decrement = 0.0
            for j in range(len(x)):
                down, up = x[j] - self.lower[j], self.upper[j] - x[j]
                area = down * up
                excess = (down - up) * area + (self.kappa[j] * x[j] - self.goal[j]) * area * area
                stiffness = down * down + up * up + self.kappa[j] * area * area
                step = excess / stiffness
                decrement += step * step * (down + up) ** 2 / (area * area)
                ahead = x[j] - min(max(step, -0.9 * up), 0.9 * down)
                x[j] = ahead if self.lower[j] < ahead < self.upper[j] else x[j]
            if not decrement > 1e-10:
                break


class Mamd(NamedTuple):
    """Projected gradient ascent on a one-point estimate. Every array has one entry per coordinate.

    With s = min(0.99, radius·t^-φ), it plays x + s·(reach·z - (x - centre)), which stays in the box, and
    steps by rate·t^-3φ times d·u·z/(s·reach). The safety ball is the ellipsoid with half-axes `reach`.
    """

    phi: float
    rate: Floats
    radius: float
    lower: Floats
    upper: Floats
    centre: Floats
    reach: Floats
    sides: Floats
    gain: Floats  # scratch, of length 1

    def play(self, t: int, x: Floats, z: Floats, played: Floats) -> None:
        decay = math.exp(-self.phi * math.log(t))
        share = min(0.99, self.radius * decay)
        self.gain[0] = decay**3 / share
        for j in range(len(x)):
            played[j] = x[j] + share * (self.reach[j] * z[j] + self.centre[j] - x[j])

    def update(self, t: int, x: Floats, z: Floats, feedback: Floats) -> None:
        gain = self.gain[0]
        for j in range(len(x)):
            step = gain * self.rate[j] * self.sides[j] * feedback[j] * z[j] / self.reach[j]
            x[j] = min(max(x[j] + step, self.lower[j]), self.upper[j])


@dataclass(frozen=True, eq=False)
class Scales:
    """What the defaults know about a game. They look at its clean equilibrium, and never at the attack."""

    x: Floats  # (size,) the clean equilibrium
    beta: Floats  # (size,) strong monotonicity, in each coordinate's own units
    utility: Floats  # (size,) the size of the owner's utility at the equilibrium
    settled: Floats  # (size,) the size of its feedback, less the baseline, near the equilibrium
    typical: Floats  # (size,) the same across the box
    baseline: Floats  # (players,) a constant taken off each utility
    sides: Floats  # (size,)


def scales_of(game: Game, x: Floats, noise: float, raw: bool) -> Scales:
    payoffs, owner = payoffs_of(game), game.owner

    def utilities(at: Floats) -> Floats:
        payoffs.observe(at, values := np.zeros(game.players))
        return values

    matrix, weights = game.curvature(x), game.weights
    if matrix.weighted(weights).definiteness() < 1:
        weights = monotone_weights(matrix, owner)[0]
    own, margin = matrix.row_scale, matrix.weighted(weights).balanced().least_eigenvalue()
    # Where the gradient flattens away from the equilibrium, steps must be longer to arrive at all.
    away = game.centre - x
    weighted = away if weights is None else weights * away
    if stiff := weighted @ (matrix @ away):
        secant = weighted @ (game.gradient(x) - game.gradient(game.centre)) / stiff
        margin *= float(np.clip(4 * secant, 1e-6, 1))
    beta = margin * own

    # A one-point estimate is as noisy as the utility is large, and a constant does not change the game.
    level = utilities(x)
    baseline = np.zeros(game.players) if raw else level
    typical = np.sqrt(np.mean([(utilities(at) - baseline) ** 2 for at in game.samples(x)], axis=0))
    # A utility may be zero at the equilibrium, and still not beside it.
    floor = game.per_player(beta * (game.upper - game.lower) ** 2) / 1000
    size = np.hypot(np.minimum(np.abs(level), np.inf if raw else typical), floor)
    # Less its baseline, the feedback near the equilibrium is only what exploration and an attack add.
    sizes = np.hypot([size, size * (1.0 if raw else 0.04), np.maximum(typical, size)], noise)[:, owner]
    return Scales(x, beta, sizes[0], sizes[1], sizes[2], baseline, game.sides.astype(float))


def md_scb(game: Game, scales: Scales, phi: float, step_scale: float) -> MdScb:
    # The cap keeps η·d·|u| below 1 while the players are still far from the equilibrium.
    rate = step_scale * 0.5 / (scales.sides * scales.utility)
    cap = step_scale * 0.75 / (scales.sides * scales.typical)
    scratch: Any = np.zeros((3, game.size))
    return MdScb(phi, rate, cap, scales.beta, game.lower, game.upper, scales.sides, *scratch)


def mamd(game: Game, scales: Scales, phi: float, step_scale: float) -> Mamd:
    rate = step_scale * 0.7 / scales.beta
    # Just short of the walls, where a utility such as x/Σx may be undefined.
    reach = 0.499 * (game.upper - game.lower)
    # At the horizon, a query share s leaves the iterate a variance noise/s² and a squared bias pull·s².
    # Bias weighs more, since a mean over seeds does not reduce it.
    noise = (scales.sides * (rate * scales.settled / reach) ** 2).sum() / HORIZON
    pull = 8 * ((scales.x - game.centre) ** 2).sum() + (reach**2).sum()
    radius = float(min((noise / pull) ** 0.25, 0.2) * HORIZON ** (1 / 3))
    bounds = game.lower, game.upper, game.centre
    return Mamd(phi, rate, radius, *bounds, reach, scales.sides, np.zeros(1))
