"""A lower bound on a quadratic objective over a region, by Shor's relaxation with products of bounds.

A complementary pair is two products: (level - lower)·field >= 0 and (level - upper)·field >= 0. The ball is
a sum of products. Any two inequalities also have a product that is not negative, and those that the relaxed
solution breaks are added in rounds.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous.attack.closed_forms import Quadratic
from poisonlp.continuous.attack.effort import Effort
from poisonlp.continuous.attack.regions import Region
from poisonlp.continuous.numerics.matrices import or_one
from poisonlp.continuous.numerics.semidefinite import Products, relax
from poisonlp.continuous.tolerances import BINDING, POLISHED, PROVEN, ROUNDING

MOST_ROUNDS = 8
USUAL_STEPS = 20
FEW_PRODUCTS = 150  # so few cost less to add at once than to find


class Side(IntEnum):
    """Where a pair's level is. Between its bounds, its field is zero."""

    LOWER = -1
    BETWEEN = 0
    UPPER = 1


@dataclass(frozen=True, eq=False)
class Bounded:
    bound: float
    moments: Floats  # stands for zzᵀ at the minimum, with z = (1, w)


class _Forms:
    """Affine forms in the unknowns that the fixed sides leave, and the products that are kept >= 0."""

    def __init__(self, basis: Floats) -> None:
        self.basis = basis
        self.rows = np.eye(1, basis.shape[1])
        self.inequalities = np.zeros(1, int)
        self.products = np.zeros((1, 2), int)
        self.sums: list[Ints] = []

    def add(self, forms: Floats, *, normalise: bool = True) -> Ints:
        reduced = forms @ self.basis
        if normalise:
            reduced = reduced / or_one(np.linalg.norm(forms, axis=1, keepdims=True))
        self.rows = np.vstack([self.rows, reduced])
        return np.arange(len(self.rows) - len(forms), len(self.rows))

    def add_inequalities(self, forms: Floats) -> Ints:
        added = self.add(forms)
        self.inequalities = np.concatenate([self.inequalities, added[self._vary(added)]])
        return added

    def multiply(self, left: Ints, right: Ints) -> None:
        pairs = np.column_stack(np.broadcast_arrays(left, right))
        lengths = np.linalg.norm(self.rows, axis=1)
        self.products = np.vstack([self.products, pairs[lengths[pairs].min(axis=1) > BINDING]])

    def _vary(self, forms: Ints) -> np.ndarray:
        return np.linalg.norm(self.rows[forms, 1:], axis=1) > BINDING

    def constraints(self, cuts: Ints) -> Products:
        single = np.vstack([self.products, cuts])
        terms = np.vstack([single, *self.sums])
        sizes = [1] * len(single) + [len(terms) for terms in self.sums]
        return Products(self.rows, terms[:, 0], terms[:, 1], np.cumsum([0, *sizes[:-1]]))


def lower_bound(
    region: Region, f: Quadratic, sides: Mapping[int, Side], enough: float, accuracy: float, effort: Effort
) -> Bounded:
    """Of f over the region's equilibria at which these pairs are on these sides."""
    basis = _basis(_fixed(region, sides))
    order = 1 + len(f.g)
    if basis is None:
        return Bounded(np.inf, np.eye(order))
    cost = np.block([[np.zeros((1, 1)), f.g[None] / 2], [f.g[:, None] / 2, f.H / 2]])
    rounding = ROUNDING * np.abs(cost).sum()
    forms = _forms(region, sides, basis)
    cuts = np.array(np.triu_indices(len(forms.inequalities), 1)).T
    cuts = forms.inequalities[cuts if len(cuts) <= FEW_PRODUCTS else cuts[:0]]
    best = Bounded(-np.inf, np.eye(order))
    for _ in range(MOST_ROUNDS):
        products = forms.constraints(cuts)
        work = step_work(basis.shape[1], len(products.left))
        if best.bound > -np.inf and not effort.affords(USUAL_STEPS * work):
            break
        relaxed = relax(
            basis.T @ cost @ basis, products, enough + rounding, accuracy, partial(effort.take, work)
        )
        gain = relaxed.bound - rounding - best.bound
        if gain > 0:
            best = Bounded(relaxed.bound - rounding, basis @ relaxed.moments @ basis.T)
        if best.bound >= enough or gain < (enough - best.bound) / 4 or effort.is_spent():
            break
        broken = _broken(forms, region, relaxed.moments)
        if not len(broken):
            break
        multipliers = relaxed.multipliers[len(forms.products) :][: len(cuts)]
        cuts = np.unique(np.vstack([cuts[multipliers > 1e-5 * multipliers.max(initial=0)], broken]), axis=0)
    return best


def first_work(region: Region) -> float:
    """About the work of a region's first bound."""
    unknowns = len(region.box.low)
    return USUAL_STEPS * step_work(unknowns, 2 * unknowns + 3 * len(region.pairs))


def step_work(order: int, products: int) -> float:
    """About the seconds that one step of the solver takes."""
    return 2.5e-4 + 2e-9 * order**3 + 2.5e-8 * products**2 + 1e-11 * products**3


def _fixed(region: Region, sides: Mapping[int, Side]) -> Floats:
    """The forms that are zero."""
    places = np.searchsorted(region.pairs, list(sides))
    chosen = np.array(list(sides.values()), int)
    levels = region.levels[places].copy()
    levels[:, 0] -= np.where(chosen == Side.UPPER, region.bounds.high[places], region.bounds.low[places])
    forms = np.where((chosen == Side.BETWEEN)[:, None], region.fields[places], levels)
    # An equality's row must hold, if its price is not among those that see to it.
    no_field = region.fields[region.field_range.width == 0]
    # A victim that is on a bound with no field counts as between its bounds.
    on_bound = np.zeros(len(region.pairs), bool)
    on_bound[places] = chosen != Side.BETWEEN
    return np.vstack([forms, no_field, region.own_shifts(on_bound & region.exclusive)])


def _basis(zeros: Floats) -> Floats | None:
    """A matrix N with (1, w) = N·(1, y) on these forms' zeros, and ‖y‖ no larger than len(y) allows."""
    order = zeros.shape[1]
    sizes = np.linalg.norm(zeros[:, 1:], axis=1)
    zeros = zeros[sizes > 0] / sizes[sizes > 0, None]
    if not len(zeros):
        return np.eye(order)
    left, singular, right = np.linalg.svd(zeros[:, 1:])
    # Leaving out a nearly repeated equation only relaxes the problem.
    rank = int((singular > PROVEN).sum())
    foot = -right[:rank].T @ (left[:, :rank].T @ zeros[:, 0] / singular[:rank])
    if foot @ foot > order:
        return None  # every solution lies outside the box
    stretch = np.sqrt((order - 1) / max(order - 1 - rank, 1))
    return np.block(
        [[np.ones((1, 1)), np.zeros((1, order - 1 - rank))], [foot[:, None], stretch * right[rank:].T]]
    )


def _forms(region: Region, sides: Mapping[int, Side], basis: Floats) -> _Forms:
    forms, constant = _Forms(basis), np.eye(1, len(basis))
    unknowns = np.eye(len(basis))[1:]
    side = np.array([sides.get(pair, np.nan) for pair in region.pairs])
    free, levels, fields = region.piece.free[region.pairs], region.level_range, region.field_range
    # On a bound, the field points through it.
    field_low = np.where(side == Side.UPPER, 0, fields.low)
    field_high = np.where(side == Side.LOWER, 0, fields.high)
    undecided = np.isnan(side)
    limited = ~free | ~undecided
    for rows, low, high in (
        (unknowns, region.box.low, region.box.high),
        (region.levels[free], levels.low[free], levels.high[free]),
        (region.fields[limited], field_low[limited], field_high[limited]),
    ):
        above = forms.add_inequalities(rows - low[:, None] * constant)
        below = forms.add_inequalities(high[:, None] * constant - rows)
        forms.multiply(above, below)
    # A level that may leave its bound, and a field that may push through it, do not both.
    for chosen, bound in (
        (undecided & (fields.low < 0), region.bounds.low),
        (undecided & (fields.high > 0), region.bounds.high),
    ):
        forms.multiply(
            forms.add(region.levels[chosen] - bound[chosen, None] * constant),
            forms.add(region.fields[chosen]),
        )
    _add_ball(forms, region)
    exclusive = region.exclusive & undecided
    forms.multiply(forms.add(region.own_shifts(exclusive)), forms.add(region.fields[exclusive]))
    forms.multiply(forms.add(-region.own_shifts(exclusive)), forms.add(region.fields[exclusive]))
    return forms


def _add_ball(forms: _Forms, region: Region) -> None:
    allowed = region.allowed
    if not allowed.ball_cuts:
        return
    if allowed.ball.norm == 2:
        shift = region.shift / allowed.budget
        squares = np.column_stack([forms.add(shift, normalise=False), forms.add(-shift, normalise=False)])
        forms.sums.append(np.vstack([[0, 0], squares]))
        return
    left = forms.add_inequalities(allowed.budget * np.eye(1, len(region.spent)) - region.spent)
    parts = np.flatnonzero(region.shift[:, 1:].any(axis=0))
    forms.multiply(left, np.append(0, 1 + parts))
    # A shift does not both rise and fall.
    split = np.count_nonzero(region.shift[:, 1:], axis=1) == 2
    rows = region.shift[split] * (1 - np.eye(1, len(region.spent)))
    forms.multiply(forms.add(np.maximum(rows, 0)), forms.add(np.minimum(rows, 0)))


def _broken(forms: _Forms, region: Region, moments: Floats) -> Ints:
    """The products that the relaxed solution breaks most."""
    rows = forms.rows[forms.inequalities]
    values = np.triu(rows @ moments @ rows.T, 1)
    most = 3 * len(moments) + 30
    worst = np.argsort(values, axis=None)[:most]
    worst = worst[values.flat[worst] < -100 * POLISHED]
    cuts = forms.inequalities[np.column_stack(np.unravel_index(worst, values.shape))]
    if region.allowed.ball.norm != 2 or not region.allowed.ball_cuts:
        return cuts
    # Every tangent of the L2 ball is an inequality too. Each form is tried with the worst one.
    shift = region.shift / region.allowed.budget
    weighted = rows @ moments @ (shift @ forms.basis).T
    lengths = np.linalg.norm(weighted, axis=1)
    excess = lengths - rows @ moments[0]
    chosen = np.argsort(-excess)[: len(moments)]
    chosen = chosen[(excess[chosen] > PROVEN) & (lengths[chosen] > 0)]
    tangents = np.eye(1, shift.shape[1]) - weighted[chosen] / lengths[chosen, None] @ shift
    return np.vstack([cuts, np.column_stack([forms.inequalities[chosen], forms.add(tangents)])])
