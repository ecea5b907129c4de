"""The shifts that a budget allows: a ball of some norm, perhaps cut down to a box."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.tolerances import BINDING, POLISHED
from poisonlp.errors import InputError

Norm: TypeAlias = float | Literal["1", "2", "inf"]


@dataclass(frozen=True)
class Ball:
    norm: float  # 1, 2 or inf

    @staticmethod
    def named(norm: Norm) -> "Ball":
        if norm not in (1, 2, np.inf, "1", "2", "inf"):
            raise InputError(f"norm must be 1, 2 or inf, not {norm!r}")
        return Ball(float(norm))

    @property
    def order(self) -> int | str:
        """The norm, as cvxpy names it."""
        return "inf" if self.norm == np.inf else int(self.norm)

    def length(self, u: Floats) -> float:
        return float(np.linalg.norm(u, self.norm))

    def support(self, g: Floats) -> Floats:
        """The most that g·u reaches on the unit ball: the dual norm."""
        return np.linalg.norm(g, {1.0: np.inf, 2.0: 2, np.inf: 1}[self.norm], axis=-1)

    def steepest(self, g: Floats) -> Floats:
        """The point of the unit ball that minimises g·u."""
        if self.norm == 2:
            return -g / (np.linalg.norm(g) or 1.0)
        if self.norm == np.inf:
            return -np.sign(g)
        return np.where(np.arange(len(g)) == np.abs(g).argmax(), -np.sign(g), 0.0)


@dataclass(frozen=True, eq=False)
class Allowed:
    """The victims' shifts with a norm of at most `budget`, inside `box`."""

    ball: Ball
    budget: float
    box: Interval

    @property
    def centre(self) -> Floats:
        """The allowed shift nearest to none."""
        return self.box.nearest(0.0)

    @property
    def is_empty(self) -> bool:
        return self.ball.length(self.centre) > self.budget * (1 + POLISHED)

    @property
    def ball_cuts(self) -> bool:
        return self.ball.length(self.box.magnitude) > self.budget

    def within(self, box: Interval) -> "Allowed":
        """The part in this box. What the other coordinates must spend leaves less for each one."""
        box, norm = self.box & box, self.ball.norm
        if norm == np.inf:
            return replace(self, box=box)
        spent = np.abs(box.nearest(0.0) / self.budget) ** norm
        left = self.budget * np.maximum(1 + POLISHED - (spent.sum() - spent), spent) ** (1 / norm)
        return replace(self, box=Interval(box.nearest(-left), box.nearest(left)))

    def change(self, rows: Floats) -> Interval:
        """What rows @ (δ - centre) can be."""
        on_ball = Interval.around(-rows @ self.centre, self.budget * self.ball.support(rows))
        return ((self.box - self.centre).under(rows) & on_ball).with_zero()

    def fitted(self, shift: Floats) -> Floats:
        """Undo rounding that left a shift just outside."""
        shift = self.box.nearest(shift)
        return shift / max(self.ball.length(shift) / self.budget, 1.0)

    def project(self, shift: Floats, lengths: Floats) -> Floats:
        """The nearest allowed shift, with each coordinate measured in its own length. The box holds 0."""
        from scipy.optimize import brentq

        def shrunk(log_price: float) -> Floats:
            pull = np.exp(log_price) * (lengths / self.budget) ** 2
            if self.ball.norm == 2:
                return self.box.nearest(shift / (1 + pull))
            return self.box.nearest(np.sign(shift) * np.maximum(np.abs(shift) - pull * self.budget, 0))

        def excess(log_price: float) -> float:
            return self.ball.length(shrunk(log_price)) / self.budget - 1

        if self.ball.norm == np.inf or excess(-40) <= 0:
            return self.fitted(shift)
        high = 5.0
        while excess(high) > 0:
            high *= 2
        return self.fitted(shrunk(brentq(excess, -40, high, xtol=BINDING)))
