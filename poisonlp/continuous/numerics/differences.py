"""Derivatives by finite differences that never leave a box, with a step chosen for each coordinate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.tolerances import EPSILON

# The first step assumes that the function bends on the scale of the coordinate. These are tried if not.
STEP_FACTORS = (1, 1e-2, 1e2, 1e-4, 1e4, 1e-6, 1e6, 1e-8, 1e8, 1e10, 1e12)


@dataclass(frozen=True, eq=False)
class Stencil:
    central: Floats  # the weights of equally spaced values around the point
    forward: Floats  # of values from the point on
    step: float  # as a share of the coordinate
    roughness: float  # the most that the last difference may be, as a share of the first two


QUICK = Stencil(np.array([-1, 0, 1]) / 2, np.array([-3, 4, -1]) / 2, 1e-5, 1e-3)
FINE = Stencil(np.array([1, -8, 0, 8, -1]) / 12, np.array([-25, 48, -36, 16, -3]) / 12, 1e-4, 1e-5)


@dataclass(frozen=True, eq=False)
class Slope:
    values: Floats  # the derivative of each output
    noise: Floats  # what rounding in the outputs can add to it
    roughness: float


@dataclass(frozen=True, eq=False)
class Differences:
    """lengths: a typical size of each coordinate, for where its own value says nothing."""

    lower: Floats
    upper: Floats
    lengths: Floats

    def jacobian(self, function: Callable[[Floats], Floats], x: Floats) -> Floats:
        slopes = self.slopes(function, x, np.arange(len(x)), QUICK)
        return np.array([slope.values for slope in slopes]).T

    def gradient(self, function: Callable[[Floats], float], x: Floats) -> Floats:
        slopes = self.slopes(lambda y: np.array([function(y)]), x, np.zeros(len(x), int), FINE)
        return np.array([slope.values[0] for slope in slopes])

    def slopes(
        self,
        function: Callable[[Floats], Floats],
        x: Floats,
        watched: Ints,
        stencil: Stencil,
        along: slice = slice(None),
    ) -> Iterator[Slope]:
        """The slope along each coordinate j, with the step that suits the output watched[j]."""
        here = function(x)
        for j in range(len(x))[along]:
            widest = (self.upper[j] - self.lower[j]) / (2 * len(stencil.central))
            first = min(stencil.step * max(abs(x[j]), 1e-3 * self.lengths[j]), widest)
            best = self._slope(function, x, here, j, first, stencil, watched[j])
            for factor in STEP_FACTORS[1:]:
                if best.roughness <= stencil.roughness:
                    break
                if first * factor <= widest:
                    other = self._slope(function, x, here, j, first * factor, stencil, watched[j])
                    # At a kink every step is rough, and the first is as good as any.
                    best = other if other.roughness < best.roughness / 10 else best
            yield best

    def _slope(
        self,
        function: Callable[[Floats], Floats],
        x: Floats,
        here: Floats,
        j: int,
        step: float,
        stencil: Stencil,
        watched: int,
    ) -> Slope:
        count = len(stencil.central)
        # A shifted victim may stand outside the box, and then the steps lead back towards it.
        if x[j] + count // 2 * step > self.upper[j]:
            step, weights, nodes = -step, stencil.forward, range(count)
        elif x[j] - count // 2 * step < self.lower[j]:
            weights, nodes = stencil.forward, range(count)
        else:
            weights, nodes = stencil.central, range(-(count // 2), count // 2 + 1)
        step = (x[j] + step) - x[j] or step  # a step that floats can take exactly
        values, moved = np.empty((count, len(here))), x.copy()
        for at, node in enumerate(nodes):
            moved[j] = x[j] + node * step
            values[at] = function(moved) if node else here
        rounding = EPSILON * np.abs(values).max(axis=0)
        slopes = weights @ (values - here) / step
        if not (values[:, watched] - here[watched]).any():
            watched = int(np.abs(slopes).argmax())
        return Slope(slopes, 2 * rounding / abs(step), _roughness(values[:, watched], rounding[watched]))


def _roughness(values: Floats, rounding: float) -> float:
    """Large if the step is so short that rounding shows, or so long that the function bends within it."""
    differences, sizes = values.tolist(), []
    while len(differences) > 1:
        differences = [after - before for before, after in pairwise(differences)]
        sizes.append(max(map(abs, differences)))
    signal = sum(sizes[:-1][:2])
    return (sizes[-1] + 1e3 * rounding) / signal if 0 < signal < np.inf else np.inf
