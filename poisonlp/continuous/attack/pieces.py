"""The equilibrium of a quadratic game as a piecewise affine function of the shift.

With u = δ/budget, each set of binding bounds holds on a polyhedron G u ≤ h, and there x = origin + S u.
Strong monotonicity makes these pieces meet face to face, so crossing every facet finds them all.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.balls import SLACK, Ball
from poisonlp.continuous.equilibria.solving import settle
from poisonlp.continuous.games.quadratic import QuadraticGame

MOST_SIDES = 6  # victims' coordinates, once a bound binds somewhere in the ball
MOST_PIECES = 3_000
MOST_ENTRIES = 30_000_000  # of all pieces' matrices S together


@dataclass(frozen=True, eq=False)
class Piece:
    origin: Floats  # (size,)
    S: Floats  # (size, m)
    G: Floats  # (walls, m), with rows of unit length
    h: Floats  # (walls,)


@dataclass(eq=False)
class Pieces:
    """Iterate to get every piece that meets the ball. Afterwards, `complete` says whether none was missed."""

    game: QuadraticGame
    movable: Ints
    budget: float
    ball: Ball
    complete: bool = False

    def __iter__(self) -> Iterator[Piece]:
        sides = len(self.movable)
        most = min(MOST_PIECES, MOST_ENTRIES // (self.game.size * sides))
        # Zero may lie on a wall, so start just beside it.
        inside = 1e-7 * np.random.default_rng(0).uniform(0.5, 1, sides) / sides
        if not most or not (first := self._around(inside)):
            return
        seen, waiting, sound = {first[0]}, [(first[1], inside)], True
        while waiting:
            piece, inside = waiting.pop(0)
            if len(piece.h) and sides > MOST_SIDES:
                yield piece
                return
            if (facets := _facets(piece, inside)) is None:
                yield piece
                sound = False
                continue
            walls = [wall for wall, _ in facets]
            yield Piece(piece.origin, piece.S, piece.G[walls], piece.h[walls])
            for wall, corners in facets:
                middle = corners.mean(axis=0)
                if (corners @ middle).min() > self.ball.support(middle) * (1 + SLACK):
                    continue  # this facet lies outside the ball
                beyond = self._across(middle, piece.G[wall])
                if beyond is None or (beyond[0] not in seen and len(seen) >= most):
                    sound = False
                elif beyond[0] not in seen:
                    seen.add(beyond[0])
                    waiting.append(beyond[1:])
        self.complete = sound

    def _across(self, point: Floats, normal: Floats) -> tuple[bytes, Piece, Floats] | None:
        """The neighbour that touches `point`. A step that jumps over a thin piece is shortened."""
        for step in (1e-6, 1e-8, 1e-10):
            found = self._around(inside := point + step * normal)
            if found and (found[1].G @ point <= found[1].h + step / 100).all():
                return *found, inside
        return None

    def _around(self, u: Floats) -> tuple[bytes, Piece] | None:
        game, sides = self.game, len(self.movable)
        spread = np.zeros((game.size, sides))
        spread[self.movable, np.arange(sides)] = self.budget
        point = settle(game, spread @ u)
        if not point.solved:
            return None
        free, pull = point.free, game.own @ spread
        S = -game.matrix.solve_on(free, pull)
        # A free coordinate must stay in its box. At a bound, the gradient must keep pointing outward.
        outward = np.where(point.target == game.lower, -1.0, 1.0)[~free] / game.matrix.row_scale[~free]
        rows = np.vstack([S[free], -S[free], outward[:, None] * (game.matrix @ S + pull)[~free]])
        room = np.concatenate(
            [(game.upper - point.x)[free], (point.x - game.lower)[free], outward * point.field[~free]]
        )
        lengths = np.linalg.norm(rows, axis=1)
        real = lengths > 1e-12 * self.budget
        G = rows[real] / lengths[real, None]
        h = np.maximum(room[real], 0) / lengths[real] + G @ u
        cuts = h < self.ball.support(G) - SLACK
        key = np.packbits(free).tobytes() + np.packbits(outward > 0).tobytes()
        return key, Piece(point.x - S @ u, S, G[cuts], h[cuts])


def _facets(piece: Piece, inside: Floats) -> list[tuple[int, Floats]] | None:
    """Each wall that bounds the piece within the unit cube, with its corners. None if that fails."""
    sides = len(inside)
    if not len(piece.h):
        return []
    if sides == 1:
        ends = [np.flatnonzero(sign * piece.G[:, 0] > 0) for sign in (1, -1)]
        nearest = [int(end[piece.h[end].argmin()]) for end in ends if end.size]
        return [(wall, piece.h[wall] * piece.G[wall][None]) for wall in nearest]
    from scipy.spatial import HalfspaceIntersection, QhullError

    G, h = np.vstack([piece.G, np.eye(sides), -np.eye(sides)]), np.concatenate([piece.h, np.ones(2 * sides)])
    for _ in range(4 * sides):
        # Qhull wants a point well inside: back away from the nearest wall, half way to the next.
        room = h - G @ inside
        away = -G[room.argmin()]
        closing = G @ away
        inside = inside + away * (room[closing > 1e-12] / closing[closing > 1e-12]).min() * 0.4
    try:
        corners = HalfspaceIntersection(np.column_stack([G, -h]), inside).intersections
    except QhullError:
        return None
    touches = np.abs(piece.G @ corners.T - piece.h[:, None]) < SLACK / 10
    # Identical players give identical walls; one of them will do.
    distinct = {touches[wall].tobytes(): int(wall) for wall in np.flatnonzero(touches.sum(axis=1) >= sides)}
    faces = [(wall, corners[touches[wall]]) for wall in distinct.values()]
    return [face for face in faces if np.linalg.matrix_rank(face[1] - face[1][0], SLACK) >= sides - 1]
