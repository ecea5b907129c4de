"""The shift and the equilibrium that it causes, as cvxpy objects for a program of the caller's own."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.balls import Allowed
from poisonlp.continuous.attack.pieces import MOST_ENTRIES, Piece
from poisonlp.continuous.attack.presolve import MOST_OPEN, enclose
from poisonlp.continuous.attack.ranges import Ranges, useful_shifts
from poisonlp.continuous.attack.trials import Attacker
from poisonlp.continuous.equilibria.monotonicity import brief
from poisonlp.continuous.equilibria.programs import require_quadratic
from poisonlp.continuous.equilibria.solving import Equilibrium, equilibrium
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.inputs import positive
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.numerics.matrices import Table
from poisonlp.continuous.tolerances import AGREEMENT, PROVEN
from poisonlp.errors import InputError, NoSolutionError

if TYPE_CHECKING:
    import cvxpy as cp

Parts: TypeAlias = "tuple[cp.Expression, cp.Expression, list[cp.Constraint]]"
"""The victims' shifts, the actions with the prices, and the constraints."""

DEFAULT_REACH = 10  # times a coordinate's own size, where the bounds do not say what shift is enough


@dataclass(frozen=True, eq=False)
class Embedding:
    """Where `constraints` hold, `actions` is the equilibrium under `shift`, and `multipliers` its prices."""

    game: Game
    shift: "cp.Expression"  # (size,) zero for players who are not victims
    actions: "cp.Expression"  # (size,)
    multipliers: "cp.Expression | None"  # None without rows
    constraints: "list[cp.Constraint]"
    max_shift: Floats  # (size,) the constraints keep each coordinate's shift within ± this

    def equilibrium(self) -> Equilibrium:
        """After a problem with the constraints is solved: its equilibrium, solved afresh and compared."""
        if self.shift.value is None:
            raise NoSolutionError("the shift has no value: solve a problem with these constraints first")
        shift = np.asarray(self.shift.value, float)
        claimed = np.asarray(self.actions.value, float)
        checked, matrix = equilibrium(self.game, shift), self.game.curvature(claimed)
        sizes = AGREEMENT * (np.abs(checked.actions) + np.abs(shift)) + PROVEN * self.max_shift
        if (np.abs(checked.actions - claimed) > matrix.size_times(sizes) / matrix.row_scale).any():
            raise NoSolutionError(
                f"the solver's actions {brief(claimed)} are not the equilibrium {brief(checked.actions)} "
                "under its shift. Check that the problem has all the constraints, or give a smaller max_shift"
            )
        return checked


def embed(
    game: Game,
    *,
    victims: Sequence[int] | None = None,
    max_shift: ArrayLike | None = None,
    convex: bool = False,
) -> Embedding:
    """The constraints are linear, with a binary for each bound or row that can start or stop binding.

    victims: the players who may be shifted, from 0; by default, everyone.
    max_shift: the most that each coordinate may be shifted either way, as one number or one per coordinate.
        Binaries need such a limit. By default it is enough to reach every equilibrium of a finite box, and
        otherwise ten times the coordinate's own size. A tight one makes the program easier.
    convex: allow only shifts under which the same bounds and rows bind as without one. No binaries are then
        needed, so any convex objective or norm may be added.
    """
    attacker = Attacker.on(require_quadratic(game, "an embedding"), victims, np.inf)
    reduced, movable = attacker.game, attacker.movable
    assert isinstance(reduced, QuadraticGame)
    if game.size * (len(movable) + game.rows.count) > MOST_ENTRIES:
        raise InputError(f"the game's coordinates times the victims' must be at most {MOST_ENTRIES:,}")
    if max_shift is None:
        reach = _default_reach(attacker)
    else:
        reach = positive("max_shift", max_shift, game.size)[movable]
    piece = Piece(reduced, movable, attacker.clean)
    can_bind = np.isfinite([piece.bounds.low, piece.bounds.high]).any()
    shift, z, constraints = (
        _on_region(attacker, reach) if can_bind and not convex else _on_piece(piece, reach)
    )
    prices = _placed(attacker.kept_rows, game.rows.count) @ z[game.size :] if game.rows.count else None
    whole = _placed(movable, game.size) @ shift
    return Embedding(game, whole, z[: game.size], prices, constraints, attacker.spread(reach))


def _placed(places: Ints, size: int) -> Table:
    """The matrix that puts values at these places among zeros."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(places)), (places, np.arange(len(places)))), shape=(size, len(places)))


def _default_reach(attacker: Attacker) -> Floats:
    game = attacker.game
    assert isinstance(game, QuadraticGame)
    enough = useful_shifts(game, attacker.movable, attacker.ball, game.box).magnitude
    own_size = attacker.own_sizes[attacker.movable]
    guessed = DEFAULT_REACH * np.where(own_size > 0, own_size, own_size.max() or 1.0)
    if np.isinf(enough).any():
        logging.getLogger("poisonlp").info(
            f"embed limits the shifts to {brief(guessed)}; max_shift changes that"
        )
    return np.where(np.isfinite(enough) & (enough > 0), enough, guessed)


def _on_piece(piece: Piece, reach: Floats) -> Parts:
    import cvxpy as cp

    u, walls = cp.Variable(len(reach), name="scaled_shift"), piece.walls(reach)
    constraints: list[cp.Constraint] = [u >= -1, u <= 1]
    if len(walls.room):
        constraints.append(walls.rows @ u <= walls.room)
    return cp.multiply(reach, u), piece.point.z + piece.levels_only(piece.per_shift * reach) @ u, constraints


def _on_region(attacker: Attacker, reach: Floats) -> Parts:
    import cvxpy as cp

    from poisonlp.continuous.attack.mixed_integer import program

    assert isinstance(attacker.game, QuadraticGame)
    allowed = Allowed(attacker.ball, float(reach.max()), Interval(-reach, reach))
    region = enclose(
        Ranges(attacker.game, attacker.clean, attacker.movable), allowed, attacker.clean, waste=True
    )
    if region is None:
        raise InputError(
            f"more than {MOST_OPEN:,} bounds or rows can start or stop binding, or the rows leave a price "
            "unbounded. Give a smaller max_shift or fewer victims, write rows that always bind as "
            "equalities, or pass convex=True"
        )
    count = len(region.box.low)
    rows = program(region, np.zeros(count))
    w = cp.Variable(count, name="scaled_shift_and_slips")
    constraints = [w >= region.box.low, w <= region.box.high]
    if len(rows.limit):
        used = rows.matrix[:, :count] @ w
        if rows.integer.any():
            used += rows.matrix[:, count:] @ cp.Variable(int(rows.integer.sum()), name="binds", boolean=True)
        constraints.append(used <= rows.limit)
    return region.shift[:, 1:] @ w, region.piece.point.z + region.moves @ w, constraints
