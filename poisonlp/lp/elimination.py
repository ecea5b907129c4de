"""Reduces a Newton system to the shared variables, and expands its solution again.

Each inequality has a weight D = dual / slack and a push e, with d(dual) = e - D·d(slack). Eliminating

1. a term's w, then its θ, leaves d(term) = gradient·dv + offset - compliance·d(price), where a column's
   price is its rows' duals summed, and leaves a Laplacian on the term's hinges;
2. a local variable leaves the same, with no gradient;
3. a group's rows leaves G' M⁻¹ G, where M = diag(1 / D) + Σ compliance·column·column'.

M is factored by positive rank-one updates, which lose no digits when its weights differ by 1e20.
"""

from typing import NamedTuple

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.jit import kernel
from poisonlp.lp.layout import Layout, Rows


class Factors(NamedTuple):
    """weight: by inequality. compliance: by column. lower, pivot: each group's M = L·diag(1 / pivot)·L'.

    stiffness, gradient: by hinge, once its w is gone. softness, excess: by term, 1 / Σ stiffness and the
    spare mass that the w do not take up. The rest is scratch, since fresh pages are slow.
    """

    weight: Floats
    compliance: Floats
    lower: Floats
    pivot: Floats
    stiffness: Floats
    gradient: Floats
    softness: Floats
    excess: Floats
    whitened: Floats
    by_column: Floats
    by_row: Floats


def allocate(layout: Layout) -> Factors:
    rows, hinges, terms = len(layout.limit), len(layout.hinged.value), len(layout.spare)
    pairs, columns = rows + hinges + len(layout.soft) + 2 * len(layout.cost), len(layout.transposed.start) - 1
    sizes = pairs, columns, layout.triangle[-1], rows, hinges, hinges, terms, terms, layout.panel[-1]
    return Factors(*map(np.zeros, (*sizes, (2, columns), rows)))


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
def _cleared(scratch: Floats) -> tuple[Floats, Floats]:
    scratch.fill(0.0)
    return scratch[0], scratch[1]


@kernel
def split_pairs(layout: Layout, pairs: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Rows, hinges, w >= 0, lower bounds, upper bounds."""
    rows, count = len(layout.limit), len(layout.cost)
    hinges = rows + len(layout.hinged.value)
    soft = hinges + len(layout.soft)
    return (
        pairs[:rows],
        pairs[rows:hinges],
        pairs[hinges:soft],
        pairs[soft : soft + count],
        pairs[soft + count :],
    )


@kernel
def split_variables(layout: Layout, variables: Floats) -> tuple[Floats, Floats, Floats]:
    """x, θ, w."""
    count, terms = len(layout.cost), len(layout.spare)
    return variables[:count], variables[count : count + terms], variables[count + terms :]


@kernel
def residuals(
    layout: Layout,
    scratch: Floats,
    point: Floats,
    slack: Floats,
    dual: Floats,
    primal: Floats,
    stationary: Floats,
) -> tuple[float, float, float, float]:
    """Fill in `primal`, each row's value + slack - limit, and `stationary`, the Lagrangian's gradient.

    Returns the objective, the sum of slack times dual, the worst row residual and the greatest row dual.
    """
    x, theta, w = split_variables(layout, point)
    at_x, at_theta, at_w = split_variables(layout, stationary)
    of_rows, of_hinges, of_w, of_lower, of_upper = split_pairs(layout, dual)
    shared, locals_ = layout.shared, len(x) - layout.shared
    start, index, mass = layout.hinged.start, layout.hinged.column, layout.hinged.value
    values, prices = _cleared(scratch)
    add_transposed_product(layout.entries, of_rows, prices)
    for j in range(len(x)):
        at_x[j] = layout.cost[j] + layout.curvature[j] * x[j] - of_lower[j] + of_upper[j]
    for j in range(locals_):
        at_x[shared + j] += prices[j]
        values[j] = x[shared + j]
    values_of_terms, prices_of_terms = values[locals_:], prices[locals_:]
    for t in range(len(theta)):
        price, value, taken = prices_of_terms[t], 0.0, 0.0
        for k in range(start[t], start[t + 1]):
            value += mass[k] * x[index[k]]
            taken += of_hinges[k]
            at_x[index[k]] += price * mass[k] - of_hinges[k]
        values_of_terms[t] = value - layout.spare[t] * theta[t]
        at_theta[t] = taken - layout.spare[t] * price
    for j, k in enumerate(layout.soft):
        t = layout.hinged.row[k]
        values_of_terms[t] += mass[k] * w[j]
        at_w[j] = prices_of_terms[t] * mass[k] - of_hinges[k] - of_w[j]
    add_product(layout.linear, x, values_of_terms)
    add_transposed_product(layout.linear, prices_of_terms, at_x)
    for i in range(len(primal)):
        primal[i] = slack[i] - layout.limit[i]
    add_product(layout.entries, values, primal)
    objective = slackness = worst = dearest = 0.0
    for j in range(len(x)):
        objective += (layout.cost[j] + layout.curvature[j] * x[j] / 2) * x[j]
    for i in range(len(slack)):
        slackness += slack[i] * dual[i]
    for i in range(len(primal)):
        worst, dearest = max(worst, abs(primal[i])), max(dearest, dual[i])
    return objective, slackness, worst, dearest


@kernel
def factor(
    layout: Layout, factors: Factors, slack: Floats, dual: Floats, regularisation: float, give: float
) -> None:
    """`regularisation` stiffens each local variable, and `give` softens each row."""
    weight, compliance = factors.weight, factors.compliance
    for i in range(len(weight)):
        weight[i] = dual[i] / slack[i]
    of_rows, _, _, of_lower, of_upper = split_pairs(layout, weight)
    locals_ = len(layout.cost) - layout.shared
    for j in range(locals_):
        k = layout.shared + j
        compliance[j] = 1 / (of_lower[k] + of_upper[k] + layout.curvature[k] + regularisation)
    _factor_terms(layout, factors, compliance[locals_:])
    columns, pivot = layout.transposed, factors.pivot
    for i in range(len(pivot)):
        pivot[i] = 1 / of_rows[i] + give
    for j in range(len(compliance)):
        k = columns.start[j]
        if columns.start[j + 1] - k == 1:
            pivot[columns.column[k]] += compliance[j] * columns.value[k] ** 2
    _factor_groups(layout, factors)
    for i in range(len(pivot)):
        pivot[i] = 1 / pivot[i]


@kernel
def _factor_terms(layout: Layout, factors: Factors, compliance: Floats) -> None:
    _, of_hinges, of_w, _, _ = split_pairs(layout, factors.weight)
    start, mass = layout.hinged.start, layout.hinged.value
    stiffness, gradient, excess = factors.stiffness, factors.gradient, factors.excess
    for k in range(len(mass)):
        stiffness[k], gradient[k] = of_hinges[k], mass[k]
    for t in range(len(excess)):
        excess[t], compliance[t] = layout.spare[t], 0.0
    for j, k in enumerate(layout.soft):
        t, give = layout.hinged.row[k], 1 / (of_hinges[k] + of_w[j])
        stiffness[k] = of_hinges[k] * give * of_w[j]
        gradient[k] = mass[k] * give * of_w[j]
        excess[t] -= mass[k] * give * of_hinges[k]
        compliance[t] += mass[k] ** 2 * give
    for t in range(len(excess)):
        total = 0.0
        for k in range(start[t], start[t + 1]):
            total += stiffness[k]
        softness = factors.softness[t] = 1 / total if total > 0 else 0.0
        compliance[t] += excess[t] ** 2 * softness
        for k in range(start[t], start[t + 1]):
            gradient[k] -= excess[t] * softness * stiffness[k]


@kernel
def _factor_groups(layout: Layout, factors: Factors) -> None:
    columns, spanning, lower, pivot = layout.transposed, layout.spanning, factors.lower, factors.pivot
    lower[:] = 0
    column = np.zeros(len(pivot))
    for group in range(len(layout.group_start) - 1):
        first, last = layout.group_start[group], layout.group_start[group + 1]
        for position in range(spanning.start[group], spanning.start[group + 1]):
            j = spanning.column[position]
            for k in range(columns.start[j], columns.start[j + 1]):
                column[columns.column[k]] = columns.value[k]
            scale, place = factors.compliance[j], layout.triangle[group]
            for i in range(first, last):
                lead, column[i] = column[i], 0.0
                if lead != 0:
                    updated = pivot[i] + scale * lead * lead
                    ratio, gain = pivot[i] / updated, scale * lead / updated
                    scale, pivot[i] = scale * ratio, updated
                    for below in range(i + 1, last):
                        entry, at = column[below], place + below - i - 1
                        column[below] = entry - lead * lower[at]
                        lower[at] = ratio * lower[at] + gain * entry
                place += last - i - 1


@kernel
def solve_groups(layout: Layout, factors: Factors, rows: Floats) -> None:
    """Overwrite `rows` with M⁻¹·rows."""
    lower, pivot, place = factors.lower, factors.pivot, 0
    for group in range(len(layout.group_start) - 1):
        last = layout.group_start[group + 1]
        for i in range(layout.group_start[group], last):
            value = rows[i]
            for below in range(i + 1, last):
                rows[below] -= lower[place] * value
                place += 1
            rows[i] = value * pivot[i]
    for group in range(len(layout.group_start) - 2, -1, -1):
        last = layout.group_start[group + 1]
        for i in range(last - 2, layout.group_start[group] - 1, -1):
            place -= last - i - 1
            for below in range(i + 1, last):
                rows[i] -= lower[place + below - i - 1] * rows[below]


@kernel
def condense(
    layout: Layout,
    factors: Factors,
    push: Floats,
    primal: Floats,
    stationary: Floats,
    step: Floats,
    rows: Floats,
) -> None:
    """The reduced right side goes in the step's shared part. The rest of it, and `rows`, serve `expand`."""
    dx, dtheta, dw = split_variables(layout, step)
    at_x, at_theta, at_w = split_variables(layout, stationary)
    on_rows, on_hinges, on_w, on_lower, on_upper = split_pairs(layout, push)
    of_rows, of_hinges, of_w, _, _ = split_pairs(layout, factors.weight)
    shared, locals_ = layout.shared, len(dx) - layout.shared
    start, index, mass = layout.hinged.start, layout.hinged.column, layout.hinged.value
    offsets, prices = _cleared(factors.by_column)
    offsets_of_terms = offsets[locals_:]
    for j in range(len(dx)):
        dx[j] = on_lower[j] - on_upper[j] - at_x[j]
    for j in range(locals_):
        offsets[j] = dx[shared + j] = dx[shared + j] * factors.compliance[j]
    for t in range(len(dtheta)):
        dtheta[t] = -at_theta[t]
    for j, k in enumerate(layout.soft):
        t = layout.hinged.row[k]
        dw[j] = (on_hinges[k] + on_w[j] - at_w[j]) / (of_hinges[k] + of_w[j])
        dtheta[t] += of_hinges[k] * dw[j]
        dx[index[k]] -= of_hinges[k] * dw[j]
        offsets_of_terms[t] += mass[k] * dw[j]
    for t in range(len(dtheta)):
        total = dtheta[t]
        for k in range(start[t], start[t + 1]):
            total -= on_hinges[k]
        dtheta[t] = total * factors.softness[t]
        offsets_of_terms[t] -= factors.excess[t] * dtheta[t]
    for i in range(len(rows)):
        rows[i] = primal[i] + on_rows[i] / of_rows[i]
    add_product(layout.entries, offsets, rows)
    duals = factors.by_row
    for i in range(len(duals)):
        duals[i] = -rows[i]
    solve_groups(layout, factors, duals)
    add_transposed_product(layout.entries, duals, prices)
    prices = prices[locals_:]
    add_transposed_product(layout.linear, prices, dx)
    stiffness, gradient = factors.stiffness, factors.gradient
    for t in range(len(dtheta)):
        shift, price = dtheta[t], prices[t]
        for k in range(start[t], start[t + 1]):
            dx[index[k]] += on_hinges[k] + stiffness[k] * shift + gradient[k] * price


@kernel
def expand(
    layout: Layout,
    factors: Factors,
    push: Floats,
    rows: Floats,
    slack: Floats,
    dual: Floats,
    step: Floats,
    slack_step: Floats,
    dual_step: Floats,
) -> tuple[float, float]:
    """Complete a step from its shared part. Returns how far the slacks, and the duals, can follow it."""
    dx, dtheta, dw = split_variables(layout, step)
    in_rows, in_hinges, in_w, in_lower, in_upper = split_pairs(layout, slack_step)
    of_rows, of_hinges, of_w, _, _ = split_pairs(layout, factors.weight)
    shared, locals_ = layout.shared, len(dx) - layout.shared
    start, index, mass = layout.hinged.start, layout.hinged.column, layout.hinged.value
    changes, prices = _cleared(factors.by_column)
    changes_of_terms, prices_of_terms = changes[locals_:], prices[locals_:]
    stiffness, gradient = factors.stiffness, factors.gradient
    for t in range(len(dtheta)):
        change = pull = 0.0
        for k in range(start[t], start[t + 1]):
            change += gradient[k] * dx[index[k]]
            pull += stiffness[k] * dx[index[k]]
        changes_of_terms[t] = change
        dtheta[t] += pull * factors.softness[t]
    add_product(layout.linear, dx, changes_of_terms)
    add_product(layout.entries, changes, rows)
    solve_groups(layout, factors, rows)
    add_transposed_product(layout.entries, rows, prices)
    for j in range(locals_):
        dx[shared + j] -= factors.compliance[j] * prices[j]
    for t in range(len(dtheta)):
        dtheta[t] += factors.excess[t] * factors.softness[t] * prices_of_terms[t]
    owner = layout.hinged.row
    for k in range(len(mass)):
        in_hinges[k] = dx[index[k]] - dtheta[owner[k]]
    for j, k in enumerate(layout.soft):
        dw[j] -= (of_hinges[k] * in_hinges[k] + mass[k] * prices_of_terms[owner[k]]) / (
            of_hinges[k] + of_w[j]
        )
        in_hinges[k] += dw[j]
        in_w[j] = dw[j]
    for j in range(len(dx)):
        in_lower[j], in_upper[j] = dx[j], -dx[j]
    for i in range(len(rows)):
        in_rows[i] = (push[i] - rows[i]) / of_rows[i]
    weight = factors.weight
    for i in range(len(push)):
        dual_step[i] = push[i] - weight[i] * slack_step[i]
    for i in range(len(rows)):
        dual_step[i] = rows[i]
    return _room(slack, slack_step), _room(dual, dual_step)


@kernel
def _room(values: Floats, step: Floats) -> float:
    room = 2.0
    for i in range(len(values)):
        if values[i] + room * step[i] < 0:
            room = -values[i] / step[i]
    return room
