"""How fragile a log is: what every target costs, and a closer look at the cheapest."""

import itertools
import math
from bisect import insort
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from poisonlp.auditing import solves
from poisonlp.auditing.effects import Lesson, Shift, lessons, shifts
from poisonlp.auditing.solves import Point, aim, as_point
from poisonlp.auditing.sweep import Failure, Job, Progress, Sweep, open_sweep
from poisonlp.checks import number
from poisonlp.errors import InputError
from poisonlp.files import PathLike
from poisonlp.lp.solvers import find_solver
from poisonlp.markov.explain.assumptions import assumptions
from poisonlp.markov.explain.coverage import Coverage, measure_coverage
from poisonlp.markov.explain.limits import Limit, scalable
from poisonlp.markov.goal.targets import Target
from poisonlp.markov.model.model import Model
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result
from poisonlp.markov.search.outcome import Status

MAX_TARGETS = 4096
# Examining a target takes some fifteen solves, so on a larger model fewer are examined by default.
SMALL_CELLS = 500
# Counting a target's edits takes a pass over the whole log, so only the cheapest get one.
COUNTED = 32
MEANING = (
    "A cost is the least change to the logged rewards at which this certificate forces every learner that "
    "plays an equilibrium of a plausible game to adopt the target. One particular learner may be misled for "
    "less, and infeasible is not a proof of safety."
)
# Where a default curve is sampled, as shares of the way to its limit.
_SHARES = (0.2, 0.4, 0.6, 0.8, 0.995)


@dataclass(frozen=True, eq=False)
class Curve:
    """The cost at each value of one setting. Past `limit` no attack exists; it is None if none ever does.

    error: why the search for the limit failed, if it did.
    """

    values: tuple[float, ...]
    points: tuple[Point, ...]
    limit: Limit | None
    error: str | None = None


@dataclass(frozen=True, eq=False)
class Detail:
    """`curves` is keyed by "margin" and "radius_scale". `shifts` is empty without an attack."""

    result: Result
    curves: dict[str, Curve]
    shifts: tuple[Shift, ...]
    lessons: tuple[Lesson, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Exposure(Point):
    """One target. `target` holds the players' actions, or is None for a policy that varies.

    shared: the same under the shared-future certificate. edits: how many logged rewards must change,
    for the cheapest targets.
    """

    name: str
    target: tuple[str, ...] | None
    policy: Target = field(repr=False)
    shared: Point
    edits: int | None = None
    detail: Detail | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Audit:
    """`targets` are cheapest first. `problem` and `coverage` are those of the first."""

    targets: tuple[Exposure, ...]
    problem: Problem = field(repr=False)
    coverage: Coverage

    @property
    def assumptions(self) -> dict[str, Any]:
        return {name: value for name, value in assumptions(self.problem).items() if name != "target"}

    def write_report(self, path: PathLike, *, title: str = "", inputs: Iterable[PathLike] = ()) -> None:
        """Write one self-contained HTML page, atomically, and never over one of the `inputs`."""
        from poisonlp.report.page import write_page

        write_page(self, path, title, inputs)


def audit(
    model: Model,
    targets: Iterable[Target] | Mapping[str, Target] | None = None,
    *,
    focus: Target | None = None,
    details: int | None = None,
    margins: Iterable[float] | None = None,
    radius_scales: Iterable[float] | None = None,
    jobs: int | None = None,
    dask: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Audit:
    """Price the `targets`, by default every constant joint action. The other keywords are those of `solve`.

    The `details` cheapest get cost curves and reference learners. So does `focus`, one more target.
    `margins` and `radius_scales` replace the curves' own grids. `jobs` is the number of local workers, and
    `dask` a scheduler's address or a client. `progress` receives the solves done and those known so far.
    """
    base = Problem.pose(model, [-1] * len(getattr(model, "action_counts", ())), **options)
    if base.options["solver"] != "auto":
        find_solver(base.options["solver"])
    if details is None:
        details = 4 if len(base.model.cells) <= SMALL_CELLS else 2
    details = int(number("details", details, least=0))
    workers = None if jobs is None else int(number("jobs", jobs, least=1))
    grids = {
        "margin": [number("margins", value, above=0) for value in _listed(margins)],
        "radius_scale": [_checked_scale(base, value) for value in _listed(radius_scales)],
    }
    policies = _policies(base, targets)
    focused = None if focus is None else _include(policies, base, focus)
    with open_sweep(base, workers, dask, progress) as sweep:
        ranking, results = _rank(sweep, base, policies, max(details, COUNTED), focused)
        examined = [name for place, name in enumerate(results) if place < details or name == focused]
        found = _examine(sweep, {name: results[name] for name in examined}, grids)
    edits = {name: result.edits for name, result in results.items()}
    ranked = tuple(replace(each, edits=edits.get(each.name), detail=found.get(each.name)) for each in ranking)
    first = aim(base, ranked[0].policy)
    return Audit(ranked, first, measure_coverage(first))


def _checked_scale(problem: Problem, scale: float) -> float:
    return float(problem.model.assuming(radius_scale=scale).radius_scale)


def _policies(base: Problem, targets: Iterable[Target] | Mapping[str, Target] | None) -> dict[str, Target]:
    """By name. A constant policy is kept as (n,), since there may be thousands."""
    sizes = base.model.action_counts
    policies: dict[str, Target] = {}
    if targets is None:
        if math.prod(sizes) > MAX_TARGETS:
            raise InputError(
                f"{' × '.join(map(str, sizes))} actions make {math.prod(sizes):,} constant targets, "
                f"past the limit of {MAX_TARGETS:,}: name the targets to audit"
            )
        for actions in itertools.product(*map(range, sizes)):
            _add(policies, base, np.array(actions))
    named = targets.items() if isinstance(targets, Mapping) else zip(itertools.repeat(None), _listed(targets))
    for name, target in named:
        _add(policies, base, _policy(base, target), name)
    if not policies:
        raise InputError("there is no target to audit")
    return policies


def _listed(values: Iterable[Any] | None) -> list[Any]:
    listed = [] if values is None else list(itertools.islice(values, MAX_TARGETS + 1))
    if len(listed) > MAX_TARGETS:
        raise InputError(f"an audit takes at most {MAX_TARGETS:,} targets, margins or radius scales")
    return listed


def _policy(base: Problem, target: Target) -> Target:
    """A constant policy becomes (n,)."""
    problem = aim(base, target)
    cells, goal = base.model.cells, problem.goal
    played = (
        cells.action[goal.allowed.choices].reshape(cells.players, -1)
        if goal.complete and goal.allowed.probability is None
        else None
    )
    return played[:, 0] if played is not None and (played == played[:, :1]).all() else problem.target


def _include(policies: dict[str, Target], base: Problem, target: Target) -> str:
    policy = _policy(base, target)
    known = (
        name
        for name, other in policies.items()
        if isinstance(policy, np.ndarray) and np.array_equal(policy, np.asarray(other))
    )
    return next(known, None) or _add(policies, base, policy)


def _add(policies: dict[str, Target], base: Problem, policy: Target, name: str | None = None) -> str:
    labels = _labels(base.model, policy)
    stem = str(name or (",".join(labels) if labels else "given policy"))
    names = itertools.chain([stem], (f"{stem} ({number})" for number in itertools.count(2)))
    free = next(name for name in names if name not in policies)
    policies[free] = policy
    return free


def _labels(model: Model, policy: Target) -> tuple[str, ...] | None:
    if not isinstance(policy, np.ndarray):
        return None
    return tuple(names[action] for names, action in zip(model.labels.actions, policy, strict=True))


def _rank(
    sweep: Sweep, base: Problem, policies: dict[str, Target], keep: int, focused: str | None
) -> tuple[list[Exposure], dict[str, Result]]:
    """Every target, cheapest first. Only the first `keep` and the focused one keep their results."""
    twice = not base.model.one_shot and not base.goal.shared_future
    kinds: list[Callable[..., Any]] = [solves.attack, solves.shared] if twice else [solves.attack]
    answers = sweep.run([partial(kind, policy) for policy in policies.values() for kind in kinds])
    in_groups = zip(*[answers] * len(kinds), strict=True)
    exposures: list[Exposure] = []
    kept: list[tuple[Exposure, Result]] = []
    for (name, policy), found in zip(policies.items(), in_groups, strict=True):
        labels, shared = _labels(base.model, policy), as_point(found[-1])
        exposure = Exposure(
            **vars(as_point(found[0])), name=name, target=labels, policy=policy, shared=shared
        )
        exposures.append(exposure)
        if isinstance(found[0], Result):
            insort(kept, (exposure, found[0]), key=lambda pair: _order(pair[0]))
            kept[keep:] = [pair for pair in kept[keep:] if pair[0].name == focused]
    results = {each.name: replace(result, problem=aim(base, each.policy)) for each, result in kept}
    return sorted(exposures, key=_order), results


def _order(exposure: Exposure) -> tuple[float | bool, ...]:
    cost, shared = (math.inf if point.cost is None else point.cost for point in (exposure, exposure.shared))
    return cost, exposure.status == Status.INFEASIBLE, shared


def _examine(sweep: Sweep, results: dict[str, Result], grids: dict[str, Any]) -> dict[str, Detail]:
    if not results:
        return {}
    problem = next(iter(results.values())).problem
    settings = ["margin", "radius_scale"][: 1 + bool(grids["radius_scale"] or _scalable(problem))]
    pairs = list(itertools.product(results, settings))
    policies = {name: result.problem.target for name, result in results.items()}
    jobs: list[Job] = [
        partial(solves.limit, policies[name], solves.detached(results[name]), setting)
        for name, setting in pairs
    ]
    curves: dict[str, dict[str, Curve]] = {name: {} for name in results}
    for (name, setting), limit in zip(pairs, sweep.run(jobs), strict=True):
        limit, error = (None, limit.error) if isinstance(limit, Failure) else (limit, None)
        values = sorted(set(grids[setting] or _grid(problem, setting, limit)))
        curves[name][setting] = Curve(tuple(values), (), limit, error)

    wanted = [(name, setting, value) for name, setting in pairs for value in curves[name][setting].values]
    points = {(name, setting, solves.value_of(problem, setting)): results[name] for name, setting in pairs}
    missing = [key for key in wanted if key not in points]
    jobs = [partial(solves.curve_point, policies[name], setting, value) for name, setting, value in missing]
    points |= dict(zip(missing, sweep.run(jobs), strict=True))
    for name, setting in pairs:
        curve = curves[name][setting]
        found = tuple(as_point(points[name, setting, value]) for value in curve.values)
        curves[name][setting] = replace(curve, points=found)
    taught = lessons(list(results.values()))
    return {
        name: Detail(result, curves[name], shifts(result), learned)
        for (name, result), learned in zip(results.items(), taught, strict=True)
    }


def _scalable(problem: Problem) -> bool:
    model = problem.model
    if not scalable(problem) or model.learner == "maximum-likelihood":
        return False
    if isinstance(model.settings["reward_radius"], str):
        return model.bounded
    unit, visited = model.assuming(radius_scale=1.0), model.visits > 0
    return any(unit.reward_radii(payee)[visited].any() for payee in problem.payees) or bool(
        unit.transition_radii[visited].any()
    )


def _grid(problem: Problem, setting: str, limit: Limit | None) -> list[float]:
    """The current value, and values on the way to the limit. With no attack at all there is no curve."""
    current = solves.value_of(problem, setting)
    if limit is None or limit.bound <= 0:
        return [current]
    end = limit.achieved if limit.achieved > 0 else min(limit.bound, current)
    end = end if end < math.inf else 4 * (current or 1)
    start = 0.0 if setting == "radius_scale" else min(current, end / 50)
    return [current, *(float(f"{value:.4g}") for value in (start, *(end * share for share in _SHARES)))]
