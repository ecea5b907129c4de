"""Reduces a Newton system to the shared variables, and expands its solution again.

Each pair has a weight D = dual / slack and a right side e, with d(dual) = e - D·d(slack). Eliminating

1. a term's w, then its θ, leaves d(term) = gradient·dv + offset - compliance·d(price), where a column's
   price is its rows' duals summed, and leaves a Laplacian on the term's hinges;
2. a local variable leaves the same, with no gradient;
3. a group's rows leaves G' M⁻¹ G, where M = diag(1 / D) + Σ compliance·column·column'.
"""

from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.jit import kernel
from poisonlp.lp.structured.groups import GroupFactors, factor_groups, solve_groups
from poisonlp.lp.structured.layout import Layout, Rows
from poisonlp.lp.structured.pairs import Iterate


class Residuals(NamedTuple):
    """primal: each row's value + slack - limit. stationary: the Lagrangian's gradient."""

    primal: Floats
    stationary: Floats


class Factors(NamedTuple):
    """weight: by pair. resistance: by row, 1 / weight. compliance: by flexible column.

    stiffness, gradient: by hinge, once its w is gone. softness, excess: by term, 1 / Σ stiffness and the
    spare mass that the w do not take up. The rest is scratch, since fresh pages are slow.
    """

    groups: GroupFactors
    weight: Floats
    resistance: Floats
    compliance: Floats
    stiffness: Floats
    gradient: Floats
    softness: Floats
    excess: Floats
    by_term: Floats
    prices: Floats
    right_side: Floats
    by_row: Floats


def allocate(layout: Layout, pairs: int) -> Factors:
    rows, hinges, terms = len(layout.limit), len(layout.mass.value), len(layout.spare)
    columns = len(layout.flexible.start) - 1
    sizes = pairs, rows, columns, hinges, hinges, terms, terms, terms, terms
    return Factors(GroupFactors.empty(layout.groups), *map(np.zeros, (*sizes, rows, rows)))


@kernel
def add_product(matrix: Rows, vector: Floats, out: Floats) -> None:
    row, index, value = matrix.row, matrix.column, matrix.value
    for k in range(len(value)):
        out[row[k]] += value[k] * vector[index[k]]


@kernel
def add_transposed_product(matrix: Rows, vector: Floats, out: Floats) -> None:
    row, index, value = matrix.row, matrix.column, matrix.value
    for k in range(len(value)):
        out[index[k]] += value[k] * vector[row[k]]


@kernel
def split_pairs(layout: Layout, pairs: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Rows, hinges, w >= 0, lower bounds, upper bounds."""
    rows = len(layout.limit)
    hinges = rows + len(layout.mass.value)
    soft = hinges + len(layout.soft)
    lower = soft + len(layout.cost) - layout.free
    return pairs[:rows], pairs[rows:hinges], pairs[hinges:soft], pairs[soft:lower], pairs[lower:]


@kernel
def split_variables(layout: Layout, variables: Floats) -> tuple[Floats, Floats, Floats]:
    """x, θ, w."""
    count, terms = len(layout.cost), len(layout.spare)
    return variables[:count], variables[count : count + terms], variables[count + terms :]


@kernel
def _term_prices(layout: Layout, factors: Factors, duals: Floats) -> Floats:
    factors.prices.fill(0.0)
    add_transposed_product(layout.uses, duals, factors.prices)
    return factors.prices


@kernel
def find_residuals(layout: Layout, factors: Factors, iterate: Iterate, residuals: Residuals) -> None:
    x, theta, w = split_variables(layout, iterate.point)
    at_x, at_theta, at_w = split_variables(layout, residuals.stationary)
    of_rows, of_hinges, of_w, of_lower, of_upper = split_pairs(layout, iterate.dual)
    start, index, mass = layout.mass.start, layout.mass.column, layout.mass.value
    for j in range(len(x)):
        at_x[j] = layout.cost[j] + layout.curvature[j] * x[j]
    at_boxed = at_x[layout.free :]
    for j in range(len(at_boxed)):
        at_boxed[j] += of_upper[j] - of_lower[j]
    add_transposed_product(layout.direct, of_rows, at_x)
    add_transposed_product(layout.local, of_rows, at_x[layout.shared :])

    values, prices = factors.by_term, _term_prices(layout, factors, of_rows)
    for t in range(len(theta)):
        price, value, taken = prices[t], 0.0, 0.0
        for k in range(start[t], start[t + 1]):
            value += mass[k] * x[index[k]]
            taken += of_hinges[k]
            at_x[index[k]] += price * mass[k] - of_hinges[k]
        values[t] = value - layout.spare[t] * theta[t]
        at_theta[t] = taken - layout.spare[t] * price
    for j, k in enumerate(layout.soft):
        t = layout.mass.row[k]
        values[t] += mass[k] * w[j]
        at_w[j] = prices[t] * mass[k] - of_hinges[k] - of_w[j]

    primal = residuals.primal
    for i in range(len(primal)):
        primal[i] = iterate.slack[i] - layout.limit[i]
    add_product(layout.direct, x, primal)
    add_product(layout.local, x[layout.shared :], primal)
    add_product(layout.uses, values, primal)


@kernel
def factor(
    layout: Layout, factors: Factors, iterate: Iterate, local_regularisation: float, row_regularisation: float
) -> None:
    weight, compliance, slack, dual = factors.weight, factors.compliance, iterate.slack, iterate.dual
    for i in range(len(weight)):
        weight[i] = dual[i] / slack[i]
    resistance = factors.resistance
    for i in range(len(resistance)):
        resistance[i] = slack[i] / dual[i]
    for i in layout.equalities:
        weight[i] = resistance[i] = 0.0

    _, _, _, of_lower, of_upper = split_pairs(layout, weight)
    first = layout.shared - layout.free
    of_lower, of_upper, curvature = of_lower[first:], of_upper[first:], layout.curvature[layout.shared :]
    for j in range(len(curvature)):
        compliance[j] = 1 / (of_lower[j] + of_upper[j] + curvature[j] + local_regularisation)
    _factor_terms(layout, factors, compliance[len(curvature) :])

    pivot = factors.groups.pivot
    for i in range(len(pivot)):
        pivot[i] = resistance[i] + row_regularisation
    factor_groups(layout.groups, layout.flexible, compliance, factors.groups)


@kernel
def _factor_terms(layout: Layout, factors: Factors, compliance: Floats) -> None:
    _, of_hinges, of_w, _, _ = split_pairs(layout, factors.weight)
    start, mass = layout.mass.start, layout.mass.value
    stiffness, gradient, excess = factors.stiffness, factors.gradient, factors.excess
    for k in range(len(mass)):
        stiffness[k], gradient[k] = of_hinges[k], mass[k]
    for t in range(len(excess)):
        excess[t], compliance[t] = layout.spare[t], 0.0
    for j, k in enumerate(layout.soft):
        t, inverse = layout.mass.row[k], 1 / (of_hinges[k] + of_w[j])
        stiffness[k] = of_hinges[k] * inverse * of_w[j]
        gradient[k] = mass[k] * inverse * of_w[j]
        excess[t] -= mass[k] * inverse * of_hinges[k]
        compliance[t] += mass[k] ** 2 * inverse
    for t in range(len(excess)):
        total = 0.0
        for k in range(start[t], start[t + 1]):
            total += stiffness[k]
        softness = factors.softness[t] = 1 / total
        compliance[t] += excess[t] ** 2 * softness
        for k in range(start[t], start[t + 1]):
            gradient[k] -= excess[t] * softness * stiffness[k]


@kernel
def condense(layout: Layout, factors: Factors, right: Floats, residuals: Residuals, step: Floats) -> None:
    """The reduced right side goes in the step's shared part. The rest of the step serves `expand`.

    An equality has no product to aim at, so its entry of `right` is set to 0.
    """
    dx, dtheta, dw = split_variables(layout, step)
    at_x, at_theta, at_w = split_variables(layout, residuals.stationary)
    on_rows, on_hinges, on_w, on_lower, on_upper = split_pairs(layout, right)
    _, of_hinges, of_w, _, _ = split_pairs(layout, factors.weight)
    start, index, mass = layout.mass.start, layout.mass.column, layout.mass.value
    for j in range(layout.free):
        dx[j] = -at_x[j]
    boxed, at_boxed = dx[layout.free :], at_x[layout.free :]
    for j in range(len(boxed)):
        boxed[j] = on_lower[j] - on_upper[j] - at_boxed[j]
    dz, compliance, offsets = dx[layout.shared :], factors.compliance, factors.by_term
    for j in range(len(dz)):
        dz[j] *= compliance[j]
    for t in range(len(dtheta)):
        dtheta[t], offsets[t] = -at_theta[t], 0.0
    for j, k in enumerate(layout.soft):
        t = layout.mass.row[k]
        dw[j] = (on_hinges[k] + on_w[j] - at_w[j]) / (of_hinges[k] + of_w[j])
        dtheta[t] += of_hinges[k] * dw[j]
        dx[index[k]] -= of_hinges[k] * dw[j]
        offsets[t] += mass[k] * dw[j]
    for t in range(len(dtheta)):
        total = dtheta[t]
        for k in range(start[t], start[t + 1]):
            total -= on_hinges[k]
        dtheta[t] = total * factors.softness[t]
        offsets[t] -= factors.excess[t] * dtheta[t]

    rows, duals, primal, resistance = factors.right_side, factors.by_row, residuals.primal, factors.resistance
    for i in layout.equalities:
        right[i] = 0.0
    for i in range(len(rows)):
        rows[i] = primal[i] + on_rows[i] * resistance[i]
    add_product(layout.local, dz, rows)
    add_product(layout.uses, offsets, rows)
    for i in range(len(duals)):
        duals[i] = -rows[i]
    solve_groups(layout.groups, factors.groups, duals)
    add_transposed_product(layout.direct, duals, dx)
    prices = _term_prices(layout, factors, duals)
    stiffness = factors.stiffness
    gradient = factors.gradient
    for t in range(len(dtheta)):
        shift, price = dtheta[t], prices[t]
        for k in range(start[t], start[t + 1]):
            dx[index[k]] += on_hinges[k] + stiffness[k] * shift + gradient[k] * price


@kernel
def expand(layout: Layout, factors: Factors, right: Floats, step: Iterate) -> None:
    """Complete a step from its shared part, but for the duals of the pairs that are not rows."""
    dx, dtheta, dw = split_variables(layout, step.point)
    in_rows, in_hinges, in_w, in_lower, in_upper = split_pairs(layout, step.slack)
    _, of_hinges, of_w, _, _ = split_pairs(layout, factors.weight)
    start, index, mass = layout.mass.start, layout.mass.column, layout.mass.value
    changes, stiffness, gradient = factors.by_term, factors.stiffness, factors.gradient
    for t in range(len(dtheta)):
        change = pull = 0.0
        for k in range(start[t], start[t + 1]):
            change += gradient[k] * dx[index[k]]
            pull += stiffness[k] * dx[index[k]]
        changes[t] = change
        dtheta[t] += pull * factors.softness[t]
    rows = factors.right_side
    add_product(layout.direct, dx, rows)
    add_product(layout.uses, changes, rows)
    solve_groups(layout.groups, factors.groups, rows)

    dz, local, compliance = dx[layout.shared :], layout.local, factors.compliance
    for k in range(len(local.value)):
        j = local.column[k]
        dz[j] -= compliance[j] * local.value[k] * rows[local.row[k]]
    prices, owner = _term_prices(layout, factors, rows), layout.mass.row
    for t in range(len(dtheta)):
        dtheta[t] += factors.excess[t] * factors.softness[t] * prices[t]
    for k in range(len(mass)):
        in_hinges[k] = dx[index[k]] - dtheta[owner[k]]
    for j, k in enumerate(layout.soft):
        dw[j] -= (of_hinges[k] * in_hinges[k] + mass[k] * prices[owner[k]]) / (of_hinges[k] + of_w[j])
        in_hinges[k] += dw[j]
        in_w[j] = dw[j]
    boxed = dx[layout.free :]
    for j in range(len(boxed)):
        in_lower[j], in_upper[j] = boxed[j], -boxed[j]

    resistance, dual_step = factors.resistance, step.dual
    for i in range(len(rows)):
        in_rows[i], dual_step[i] = (right[i] - rows[i]) * resistance[i], rows[i]
