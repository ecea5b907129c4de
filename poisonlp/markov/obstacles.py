"""Why there is no attack: the few cells that block, and what would unblock them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.lp.watch import Watch
from poisonlp.markov.closed_form import extreme_attack
from poisonlp.markov.columns import HIGH, LOW
from poisonlp.markov.coverage import measure_coverage
from poisonlp.markov.limits import max_margin, max_radius_scale
from poisonlp.markov.model import Cell
from poisonlp.markov.part import Part
from poisonlp.markov.problem import Problem
from poisonlp.markov.search import Findings

SHOWN = 8


@dataclass(frozen=True)
class Blocker:
    """cause: "unvisited", "restricted" (a lock or a cap holds it), or "uncertain"."""

    cell: Cell
    player: str
    count: int
    reward_radius: float
    transition_radius: float
    cause: str


@dataclass(frozen=True)
class Remedy:
    """Where `option` is not "samples", setting it to `value` was verified to admit an attack."""

    option: str
    value: float | str | None
    text: str


@dataclass(frozen=True)
class Obstacles:
    """The worst few of `total` blocking cells."""

    cells: tuple[Blocker, ...]
    total: int
    remedies: tuple[Remedy, ...]


def find_obstacles(problem: Problem, findings: Sequence[Findings]) -> Obstacles:
    model = problem.model
    parts = {payee: Part.of(problem, payee) for payee, found in enumerate(findings) if found.attack is None}
    refuted = [payee for payee in parts if findings[payee].bound == math.inf]
    blames = np.zeros((len(findings), model.counts.size))
    for payee in refuted or parts:
        blames[payee] = _blame(parts[payee], findings[payee].blame)
    blame = blames.max(axis=0)
    blockers = []
    for cell in (-blame).argsort(kind="stable")[: min(SHOWN, np.count_nonzero(blame))].tolist():
        payee, count = int(blames[:, cell].argmax()), model.counts.item(cell)
        cause = (
            "restricted" if _withheld(parts[payee])[cell] > parts[payee].intervals.rho[cell] else "uncertain"
        )
        radii = model.rho[..., payee].item(cell), model.tau.item(cell)
        blockers.append(
            Blocker(
                model.cell(cell), model.labels.players[payee], count, *radii, cause if count else "unvisited"
            )
        )
    return Obstacles(tuple(blockers), int(np.count_nonzero(blame)), tuple(_remedies(problem, blockers)))


def _blame(part: Part, proof: Floats | None) -> Floats:
    """(cells,): each cell's share in the failure; 0 for the innocent."""
    columns, blocked = part.columns, part.blocked
    loss = part.intervals.rho + _withheld(part)
    blame = np.zeros(columns.cells)
    if blocked.any():
        pairs = np.array([columns.winners[blocked], columns.losers[blocked]])
        unvisited = part.counts[pairs] == 0
        if unvisited.any():
            blame[pairs[unvisited]] = 2
            return blame
        # A well-covered cell is not to blame for being compared with a thin one.
        guilty = pairs[loss[pairs] >= loss[pairs].max(axis=0) / 2]
        blame[guilty] = loss[guilty] + part.tolerance
    elif proof is not None:
        blame = proof.sum(axis=0) * (loss + part.unit * part.problem.model.tau.ravel() / 2 + part.tolerance)
        blame[blame < blame.max() / 20] = 0
    else:
        tightest = part.problem.certificate.tightest(part.payee, extreme_attack(part))
        blame[[tightest.target, tightest.rival]] = loss[[tightest.target, tightest.rival]] + part.tolerance
    return blame / blame.max()


def _withheld(part: Part) -> Floats:
    """(cells,): how much of the range a lock or a cap takes from each cell."""
    intervals, needed, (lo, hi) = part.intervals, part.columns.needed, part.problem.reward_range[part.payee]
    above = np.subtract(
        hi, intervals.ceiling, out=np.zeros(needed.shape[1]), where=needed[LOW] & (intervals.ceiling < hi)
    )
    below = np.subtract(
        intervals.floor, lo, out=np.zeros(needed.shape[1]), where=needed[HIGH] & (intervals.floor > lo)
    )
    return np.minimum(np.maximum(above, below), 10 * part.unit)


def _remedies(problem: Problem, blockers: list[Blocker]) -> Iterator[Remedy]:
    model, watch, coverage = problem.model, Watch(), measure_coverage(problem)

    def admits(other: Problem) -> bool:
        return max_margin(other, watch, solve=False).achieved >= problem.margin

    if coverage.required_count and coverage.short_cells:
        text = (
            f"more samples: {coverage.required_count:,} in every cell guarantee an attack "
            f"({coverage.short_cells:,} of {coverage.cells:,} below that)"
        )
        yield Remedy("samples", coverage.required_count, text)
    elif any(
        blocker.cause != "restricted" and (blocker.reward_radius or blocker.transition_radius)
        for blocker in blockers
    ):
        yield Remedy("samples", None, "more samples in these cells")
    if (margin := max_margin(problem, watch, solve=False).achieved) > 0:
        yield Remedy("margin", _round_down(margin), f"a smaller margin: {_round_down(margin):g} works")
    if (scale := max_radius_scale(problem, watch, solve=False)) and scale.achieved < model.radius_scale:
        value = _round_down(scale.achieved)
        yield Remedy("radius_scale", value, f"a smaller radius scale: {value:g} works")
    seen = problem.assuming(states="seen")
    if (seen.model.active != model.active).any():
        if admits(seen):
            yield Remedy("states", "seen", "counting only the states seen at each step works")
        elif scale := max_radius_scale(seen, watch, solve=False):
            value = _round_down(scale.achieved)
            text = f"counting only the states seen at each step works at radius scale {value:g}"
            yield Remedy("states+radius_scale", value, text)
    if (
        model.linked_steps
        and problem.options.future != "shared"
        and admits(problem.with_options(future="shared"))
    ):
        yield Remedy("future", "shared", "the shared-future certificate works")
    unrestricted = problem.with_options(locked=None, locked_rows=None, max_change=None)
    if problem.options.restricted and admits(unrestricted):
        yield Remedy("limits", None, "lifting the locks and the cap works")


def _round_down(value: float) -> float:
    """To three digits."""
    if not 0 < value < math.inf:
        return value
    step = 10.0 ** (math.floor(math.log10(value)) - 2)
    return float(f"{math.floor(value / step) * step:.3g}")
