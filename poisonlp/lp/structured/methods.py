"""The structured solver: which of its methods run, from the work that each would take."""

import math
from collections.abc import Iterator

from poisonlp.lp.program import Claim
from poisonlp.lp.robust import RobustProgram
from poisonlp.lp.structured import interior
from poisonlp.lp.structured.systems import MOST_WORK, Plan
from poisonlp.lp.watch import Watch

# A first-order solve takes this many dense operations for each nonzero. In a cyclic program, each of its
# steps has to iterate for the defined variables.
_FIRST_ORDER_WORK, _CYCLIC_FIRST_ORDER_WORK = 60_000, 200_000
# One that stalls can take this many times as much.
_LONGEST_TRY = 6
_INTERIOR_STEPS = 15
# A general solver would need minutes for factors of this much work.
_HOPELESS_WORK = 2e10
# The first-order method is worth a try from this gap on.
_LOOSE_GAP = 2e-3
# The last steps gain digits fast. They cost a small program little, and give it every printed one.
POLISHED_UP_TO, POLISHED_BELOW = 30_000, 1e-6
# At this gap, the moves that belong at 0 can be set to 0 without breaking a row.
_EXACT_GAP = 1e-13


def solve(program: RobustProgram, watch: Watch, gap: float) -> Iterator[Claim]:
    """Each method takes over if the claims of the one before were not good enough."""
    linear = not program.curvature.any()
    ceiling = MOST_WORK if linear else math.inf
    # The first-order method fails where transitions mix slowly, so it must be cheap enough to waste.
    worth_trying = math.inf
    if linear and gap >= _LOOSE_GAP:
        by_nonzero = _CYCLIC_FIRST_ORDER_WORK if program.cyclic else _FIRST_ORDER_WORK
        worth_trying = 2 * by_nonzero * program.size / _INTERIOR_STEPS
    plan = Plan(program, min(worth_trying, ceiling))
    first_order_leads = plan.work > ceiling or plan.likely_work > worth_trying
    if first_order_leads:
        # In a cyclic program, it starts slowly even where it does well in the end.
        on_trial = not program.cyclic and plan.ordering.work <= min(_LONGEST_TRY * worth_trying, ceiling)
        del plan
        yield from _first_order(program, watch, gap, on_trial)
        if watch.expired or (plan := Plan(program, ceiling)).work > ceiling:
            yield Claim(final=True)
            return
    yield from interior.solve(program, plan, watch, _interior_gap(program, gap))
    if plan.iterative and not watch.expired:
        # Conjugate gradients gave up, as they do among scattered states.
        plan.factor_exactly()
        if plan.work <= ceiling:
            yield from interior.solve(program, plan, watch, _interior_gap(program, gap))
        elif not first_order_leads:
            yield from _first_order(program, watch, gap)
    if plan.work > _HOPELESS_WORK:
        yield Claim(final=True)


def _first_order(program: RobustProgram, watch: Watch, gap: float, on_trial: bool = False) -> Iterator[Claim]:
    from poisonlp.lp.structured import first_order

    return first_order.solve(program, watch, gap, on_trial)


def _interior_gap(program: RobustProgram, gap: float) -> float:
    if program.averaging:
        return _EXACT_GAP
    return gap / 10_000 if program.size <= POLISHED_UP_TO and gap < POLISHED_BELOW else gap
