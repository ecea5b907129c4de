"""Bounded polytopes in a few dimensions, by Qhull."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.tolerances import BINDING, POLISHED, SEAM


@dataclass(frozen=True, eq=False)
class Polytope:
    """rows @ u <= limits, with rows of unit length and a size of about 1. `inside` need not be far inside."""

    rows: Floats
    limits: Floats
    inside: Floats

    def holds(self, point: Floats, tolerance: float) -> bool:
        return bool((self.rows @ point <= self.limits + tolerance).all())

    @cached_property
    def corners(self) -> Floats:
        """None at all if the polytope is too thin to tell."""
        from scipy.spatial import HalfspaceIntersection, QhullError

        if len(self.inside) == 1:
            ends, rising = self.limits / self.rows[:, 0], self.rows[:, 0] > 0
            return np.array([[ends[~rising].max()], [ends[rising].min()]])
        try:
            corners = HalfspaceIntersection(
                np.column_stack([self.rows, -self.limits]), self._deeper()
            ).intersections
        except QhullError:
            return np.zeros((0, len(self.inside)))
        is_sound = np.isfinite(corners).all() and (self.rows @ corners.T <= self.limits[:, None] + SEAM).all()
        return corners if is_sound else corners[:0]

    def _deeper(self) -> Floats:
        """Qhull wants a point well inside: back away from the nearest wall, part of the way to the next."""
        point = self.inside
        for _ in range(4 * len(point)):
            room = self.limits - self.rows @ point
            away = -self.rows[room.argmin()]
            closing = self.rows @ away
            point = point + 0.4 * away * (room[closing > POLISHED] / closing[closing > POLISHED]).min()
        return point

    def volume(self) -> float:
        """Zero if it is too thin to tell."""
        from scipy.spatial import ConvexHull, QhullError

        if len(self.inside) == 1:
            return float(np.ptp(self.corners))
        try:
            return float(ConvexHull(self.corners).volume) if len(self.corners) else 0.0
        except QhullError:
            return 0.0

    def facets(self) -> Iterator[tuple[Ints, Floats]]:
        """For each facet, the rows that are its wall, and a point inside it."""
        dimension = len(self.inside)
        touches = np.abs(self.rows @ self.corners.T - self.limits[:, None]) < SEAM
        walls: dict[bytes, list[int]] = {}
        for row in np.flatnonzero(touches.sum(axis=1) >= dimension):
            walls.setdefault(touches[row].tobytes(), []).append(int(row))
        for rows in walls.values():
            corners = self.corners[touches[rows[0]]]
            if dimension == 1 or np.linalg.matrix_rank(corners - corners[0], BINDING) >= dimension - 1:
                yield np.array(rows), corners.mean(axis=0)
