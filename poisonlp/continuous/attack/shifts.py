"""The least shift that makes a given point the equilibrium.

A coordinate inside its box needs a priced gradient of zero, and one on a bound needs it to point outward.
Only prices can do that for the players who are not victims. The shift does the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.trials import Attacker
from poisonlp.continuous.equilibria.programs import solve_closely, times
from poisonlp.continuous.games.constraints import Constraints, independent_rows
from poisonlp.continuous.games.game import UserGame
from poisonlp.continuous.games.quadratic import QuadraticGame
from poisonlp.continuous.numerics.intervals import Interval
from poisonlp.continuous.numerics.matrices import Matrix, Table, dense, or_one, rescaled
from poisonlp.continuous.numerics.newton import BoxProblem
from poisonlp.continuous.tolerances import FLAT, PROVEN, ROUNDING, SOLVED

MOST_HALVINGS = 55  # the bits of a float, and a few more


@dataclass(frozen=True, eq=False)
class Least:
    shift: Floats
    bound: float | None  # no shorter shift will do; None if that is not known


@dataclass(frozen=True, eq=False)
class Goal:
    """A point, with the sides of the box and the rows that it lies on."""

    attacker: Attacker
    x: Floats
    outward: Floats  # (size,) -1 on a lower bound, 1 on an upper one, and 0 between
    binding: Constraints

    @staticmethod
    def at(attacker: Attacker, x: Floats, tolerance: Floats | None = None) -> "Goal":
        """A row binds if moving x by the tolerance could make it do so."""
        game, rows = attacker.game, attacker.game.rows
        reach = SOLVED * rows.terms(x) + (0 if tolerance is None else abs(rows.matrix) @ tolerance)
        binding = rows.subset(np.flatnonzero(rows.is_equality | (rows.slack(x) <= reach)))
        return Goal(attacker, x, np.select([x <= game.lower, x >= game.upper], [-1.0, 1.0], 0.0), binding)

    def contentment(self, columns: Table, pull: Floats, slack: Floats) -> tuple[Ints, Table, Floats]:
        """Rows R u <= r that leave the non-victims a gradient `pull` - columns @ u, up to `slack`, at rest.

        The first array holds the coordinate of each row.
        """
        others = np.ones(len(self.x), bool)
        others[self.attacker.movable] = False
        may_rise, may_fall = (np.flatnonzero(others & (self.outward != side)) for side in (1, -1))
        coordinates = np.concatenate([may_rise, may_fall])
        signs = np.repeat([-1.0, 1.0], [len(may_rise), len(may_fall)])
        matrix = rescaled(columns[coordinates], signs, np.ones(columns.shape[1]))
        return coordinates, matrix, signs * pull[coordinates] + slack[coordinates]

    def restless(self, slack: Floats) -> Ints:
        """Non-victims whom no prices can all leave within `slack` of content; none if some prices can."""
        game, prices = self.attacker.game, self.binding
        with np.errstate(all="ignore"):
            coordinates, matrix, limits = self.contentment(prices.matrix.T, game.gradient(self.x), slack)
        if not prices.count:
            return np.unique(game.owner[coordinates[limits < 0]])
        if not np.isfinite(limits).all():
            return np.zeros(0, int)
        rows = Constraints(matrix, limits, len(limits))
        clash = rows.clash(np.arange(rows.count), prices.price_floor, np.full(prices.count, np.inf))
        return np.zeros(0, int) if clash is None else np.unique(game.owner[coordinates[clash]])


def least_shift(goal: Goal) -> Least | None:
    """Whether the non-victims are then content is for the caller to check."""
    game, ball = goal.attacker.game, goal.attacker.ball
    with np.errstate(all="ignore"):
        prices, prices_are_fixed = _fitted_prices(goal)
        shift = _under_prices(goal, prices)
    if shift is None:
        return None
    # With several coordinates, one of them on a bound, a victim has a cone of shifts to choose from.
    has_cone = (goal.outward != 0) & (game.sides > 1)
    has_choice = not prices_are_fixed or has_cone[goal.attacker.movable].any()
    if not shift.any():
        return Least(shift, 0.0)
    if not has_choice:
        # A utility with one peak has one shift that puts the peak at the goal.
        return Least(shift, None if isinstance(game, UserGame) else ball.length(shift))
    if isinstance(game, QuadraticGame):
        return _among_choices(goal, shift, prices)[0]
    for _ in range(8):
        shorter = _under_prices(goal, prices := _among_choices(goal, shift, prices)[1])
        if shorter is None or ball.length(shorter) >= ball.length(shift) * (1 - PROVEN):
            break
        shift = shorter
    return Least(shift, None)


def _fitted_prices(goal: Goal) -> tuple[Floats, bool]:
    """The binding rows' prices that leave the non-victims most nearly content, and whether no others do."""
    game, binding = goal.attacker.game, goal.binding
    if not binding.count:
        return np.zeros(0), True
    from scipy.optimize import linprog
    from scipy.sparse import csr_array, hstack

    pull, stiffness = np.nan_to_num(game.gradient(goal.x)), _stiffness(goal)
    unit = np.abs(pull / stiffness).max() or 1.0
    columns, units = _unit_columns(binding, stiffness)
    coordinates, matrix, limits = goal.contentment(columns, pull / stiffness / unit, np.zeros(game.size))
    felt = abs(matrix) @ np.ones(binding.count) > 0
    prices = np.zeros(binding.count)
    if felt.any():
        worst = hstack([csr_array(matrix)[felt], -np.ones((felt.sum(), 1))])
        bounds = [(floor, None) for floor in (*binding.price_floor, 0)]
        options = {"primal_feasibility_tolerance": FLAT}
        fit = linprog(np.append(prices, 1), worst, limits[felt], bounds=bounds, options=options).x
        prices = prices if fit is None else fit[:-1] * units * unit
    deciding = np.zeros(game.size, bool)
    deciding[coordinates[goal.outward[coordinates] == 0]] = True
    small = binding.count * game.size <= 10_000_000
    return prices, small and len(independent_rows(dense(columns).T, deciding)) == binding.count


def _stiffness(goal: Goal) -> Floats:
    """Dividing a gradient by this puts every coordinate's in the same units."""
    return np.sqrt(goal.attacker.clean.curvature.row_scale[: len(goal.x)])


def _unit_columns(binding: Constraints, row_units: Floats) -> tuple[Table, Floats]:
    """Aᵀ, with its rows in these units and its columns of unit length; and each column's price."""
    squares = (binding.matrix * binding.matrix) @ row_units**-2.0
    units = or_one(squares) ** -0.5
    return rescaled(binding.matrix.T, 1 / row_units, units), units


def _under_prices(goal: Goal, prices: Floats) -> Floats | None:
    """A victim on a bound gets no shift, or one of a known sign. That is a problem on a box again, in δ."""
    attacker, x = goal.attacker, goal.x
    game, movable = attacker.game, attacker.movable
    paid, sides = (goal.binding.matrix.T @ prices)[movable], goal.outward[movable]
    box = Interval(np.where(sides < 0, 0, -np.inf), np.where(sides > 0, 0, np.inf))

    def field(values: Floats) -> Floats:
        return game.gradient(x, attacker.spread(values))[movable] - paid

    def curvature(values: Floats) -> Matrix:
        return game.curvature(x, attacker.spread(values)).own_blocks(game.owner).principal(movable)

    def terms(values: Floats, _: Matrix) -> Floats:
        shift = attacker.spread(values)
        matrix = game.curvature(x, shift)
        return (abs(matrix) @ np.abs(x) + game.gradient_terms(x, shift, matrix))[movable] + np.abs(paid)

    if not isinstance(game, QuadraticGame | UserGame):
        values = _bisected(field, box, np.abs(x[movable]) + attacker.own_sizes[movable])
        return None if values is None else attacker.spread(values)
    problem = BoxProblem(field, curvature, box.low, box.high, terms)
    # Where the goal is far from a victim's peak, it starts by seeing its clean action.
    starts = np.zeros(len(movable)), box.nearest((attacker.clean.x - x)[movable])
    solutions = (problem.solve(start) for start in starts)
    return next((attacker.spread(solution.z) for solution in solutions if solution.solved), None)


def _bisected(field: Callable[[Floats], Floats], box: Interval, sizes: Floats) -> Floats | None:
    """Where each entry of the field changes sign. Scalar victims are independent, and have one peak each."""
    sign = np.sign(field(np.zeros(len(sizes))))
    if np.isnan(sign).any():
        return None
    near, far = np.zeros(len(sizes)), box.nearest(sign * sizes / 8)
    for _ in range(MOST_HALVINGS):
        short = (far != 0) & (sign * field(far) > 0)
        if not short.any():
            break
        near, far = np.where(short, far, near), np.where(short, 2 * far, far)
    if short.any():
        return None
    for _ in range(MOST_HALVINGS):
        middle = (near + far) / 2
        short = sign * field(middle) > 0
        near, far = np.where(short, middle, near), np.where(short, far, middle)
    return np.where(np.abs(far) > ROUNDING * sizes, far, 0.0)


def _among_choices(goal: Goal, known: Floats, prices: Floats) -> tuple[Least, Floats]:
    """Minimise ‖δ‖ over the prices and the outward pushes, with the gradient linear around `known`."""
    attacker, binding, outward = goal.attacker, goal.binding, goal.outward
    game, movable, ball = attacker.game, attacker.movable, attacker.ball
    own = game.curvature(goal.x, known).own_blocks(game.owner)
    # With δ = lengths·u, and the gradients in matching units, every number is near 1.
    stiffness = np.sqrt(own.row_scale)
    size = float(np.abs(known * stiffness).max())
    lengths, row_units = size / stiffness, size * stiffness
    columns, units = _unit_columns(binding, row_units)
    need = (game.gradient(goal.x, known) + own @ known) / row_units
    # The non-victims keep whatever rounding of the goal the known prices leave them.
    left = need - columns @ (prices / units)
    left[movable] = 0
    need -= np.where(outward * left > 0, 0, left)
    response, costs = own.balanced(), lengths[movable] / ball.length(known)
    answer = _shortest(goal, response, columns, need, costs)
    if answer is None:
        return Least(known, 0.0), prices
    found, push, duals = answer
    rest = need - columns @ found - outward * push
    u = response.principal(movable).solve(rest[movable])
    shift = attacker.spread(lengths[movable] * np.where(np.abs(u) > SOLVED, u, 0))
    # Duals p that no push and no price can profit from give p·need <= (Bᵀp)·u for every shift that works.
    duals = np.where(outward * duals > 0, 0, duals)
    profit = columns.T @ duals
    profit = np.where(binding.is_equality, np.abs(profit), np.maximum(profit, 0))
    proven = duals @ need - 10 * profit @ (1 + np.abs(found))
    bound = proven / (ball.support((response.T @ duals)[movable] / lengths[movable]) or np.inf)
    return Least(shift, float(np.clip(bound, 0, ball.length(shift)))), found * units


def _shortest(
    goal: Goal, response: Matrix, columns: Table, need: Floats, costs: Floats
) -> tuple[Floats, Floats, Floats] | None:
    """The prices, pushes and duals that minimise ‖costs·u‖, where they and response @ u add up to `need`."""
    import cvxpy as cp

    binding, movable, size = goal.binding, goal.attacker.movable, len(need)
    u, push = cp.Variable(size), cp.Variable(size, nonneg=True)
    price = cp.Variable(max(binding.count, 1))
    paid = columns @ price if binding.count else 0 * price[0]
    balance = times(response, u) + paid + cp.multiply(goal.outward, push) == need
    limits = [price[: binding.inequalities] >= 0] if binding.inequalities else []
    if len(movable) < size:
        limits.append(u[np.setdiff1d(np.arange(size), movable)] == 0)
    length = cp.norm(cp.multiply(costs, u[movable]), goal.attacker.ball.order)
    solve_closely(cp.Problem(cp.Minimize(length), [balance, *limits]))
    if push.value is None or price.value is None:
        return None
    prices = np.maximum(np.asarray(price.value)[: binding.count], binding.price_floor)
    return prices, np.maximum(push.value, 0), -np.asarray(balance.dual_value, float)
