"""An audit's three questions, asked in turn."""

import itertools
import math
from collections.abc import Iterable
from functools import partial
from typing import Unpack

import numpy as np

from poisonlp.auditing import aims, prices
from poisonlp.auditing.aims import Aim, Targets
from poisonlp.auditing.certify.certificate import Certificate
from poisonlp.auditing.certify.certifying import certify_players, tampering_problem
from poisonlp.auditing.certify.estimate import Estimate
from poisonlp.auditing.certify.player import players_of
from poisonlp.auditing.curves import Curve, Setting, has_radii, trace
from poisonlp.auditing.effects import Shift, lessons, shifts
from poisonlp.auditing.findings import Detail, Exposure, Survey
from poisonlp.auditing.options import Auditing, AuditKeywords, Numbers, read_numbers
from poisonlp.auditing.planning import pose_without_goal
from poisonlp.auditing.prices import Quote
from poisonlp.auditing.sweep import Failure, Sweep, open_sweep
from poisonlp.auditing.values import ValueCurves, trace_values
from poisonlp.auditing.views import Views
from poisonlp.blas import single_threaded_blas
from poisonlp.checks import number
from poisonlp.errors import InputError
from poisonlp.lp.solvers import find_solver
from poisonlp.markov.explain.coverage import measure_coverage
from poisonlp.markov.goal.targets import Target
from poisonlp.markov.model.model import Model
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result
from poisonlp.markov.search.outcome import Status
from poisonlp.options.declaration import among, checked, completed
from poisonlp.options.solving import Keywords

# Examining a target takes some fifteen solves, so on a larger model fewer are examined by default.
SMALL_CELLS = 500
# Only this many of the cheapest targets get every price, and a pass over the whole log to count their edits.
QUOTED = 32


def survey(model: Model, targets: Targets | None, focus: Target, **keywords: Unpack[AuditKeywords]) -> Survey:
    """See `poisonlp.audit`. All input is checked before anything is solved."""
    given = checked(AuditKeywords, keywords)
    progress = given.pop("progress", None)
    asked = completed(Auditing, among(Auditing, given))
    forbid = given.pop("forbid", None)
    base = pose_without_goal(model, **among(Keywords, given))
    if base.options["solver"] != "auto":
        find_solver(base.options["solver"])
    budgets = [number("budgets", each, least=0) for each in _numbers("budgets", asked["budgets"])]
    if budgets and base.model.cells.players > 1:
        raise InputError(
            "budgets are for one player: in a game, a return also depends on what the others learn"
        )
    grids = _grids(base, asked)
    views = Views(base)
    chosen = [] if targets is None else aims.given_aims(base.model, targets, forbid)
    focused = None
    if focus is not None or (forbid is not None and targets is None):
        focused = aims.given_aim(base.model, focus, forbid)
    for aim in [*chosen, *filter(None, [focused])]:
        views.pose(aim)

    # BLAS's own threads would spin against the workers, and make some audits several times slower.
    with single_threaded_blas(), open_sweep(views, asked["jobs"], asked["dask"], progress) as sweep:
        estimate = Estimate.of(tampering_problem(views.model("maximum-likelihood"), base.options))
        certified = sweep.meanwhile(partial(_certified, estimate, asked["weakest"], budgets))
        if targets is None:
            chosen = aims.default_aims(base.model, estimate)
        chosen, focused = aims.including(chosen, focused)
        quotes = _quoted(sweep, chosen, focused, max(QUOTED, asked["details"] or 0))
        certificate, values, omitted = certified()
        for aim in chosen:
            if reason := _refusal(quotes[aim]):
                omitted[aim.name] = reason
                del quotes[aim]
        details = asked["details"]
        if details is None:
            details = 4 if len(base.model.cells) <= SMALL_CELLS else 2
        exposures = _exposures(sweep, views, quotes, [*list(quotes)[:details], focused], grids)
    first = next((aim for aim, each in quotes.items() if not each.audited.refusal), None)
    coverage = measure_coverage(base if first is None else views.pose(first))
    return Survey(certificate, values, exposures, base, coverage, omitted)


def _numbers(name: str, given: Numbers) -> list[float]:
    return aims.listed(read_numbers(name, given))


def _grids(base: Problem, asked: Auditing) -> dict[Setting, list[float]]:
    """The settings that get a curve, each with the values that were given for it."""
    margins = [number("margins", each, above=0) for each in _numbers("margins", asked["margins"])]
    scales = [
        number("radius_scales", each, least=0) for each in _numbers("radius_scales", asked["radius_scales"])
    ]
    if scales and base.model.learner == "maximum-likelihood":
        raise InputError("radius_scales do not go with the maximum-likelihood learner, which has no radii")
    for scale in scales:
        base.model.assuming(radius_scale=scale)
    return {"margin": margins, "radius_scale": scales} if scales or has_radii(base) else {"margin": margins}


def _certified(
    estimate: Estimate, weakest: int, budgets: list[float]
) -> tuple[Certificate | None, ValueCurves | None, dict[str, str]]:
    """A learned policy that never ends has no certificate, but other policies may still have a price."""
    players = players_of(estimate)
    try:
        certificate = certify_players(players, weakest, lambda text: None)
    except InputError as error:
        return None, None, {"certificate": str(error)}
    return certificate, trace_values(players[0], budgets) if len(players) == 1 else None, {}


def _quoted(sweep: Sweep, chosen: list[Aim], focused: Aim | None, in_full: int) -> dict[Aim, Quote]:
    """Cheapest first."""
    quotes: dict[Aim, Quote] = {}
    if len(chosen) > in_full:
        quotes = _ranked(_rough_quotes(sweep, chosen))
        chosen = [aim for place, aim in enumerate(quotes) if place < in_full or aim is focused]
    return _ranked(quotes | _run_quotes(sweep, chosen, in_full=True))


def _run_quotes(sweep: Sweep, chosen: list[Aim], in_full: bool) -> dict[Aim, Quote]:
    answers = sweep.run([partial(prices.quote, aim, in_full) for aim in chosen])
    return dict(zip(chosen, map(Quote.of, answers), strict=True))


def _rough_quotes(sweep: Sweep, chosen: list[Aim]) -> dict[Aim, Quote]:
    """Where the players' costs separate, each action is priced once, and not once in every joint action."""
    problem = sweep.views.problem
    constant = {aim: np.asarray(aim.policy).tolist() for aim in chosen if aim.actions and aim.forbid is None}
    if not prices.separates(problem):
        constant = {}
    alone = {}
    for player, action in {pair for actions in constant.values() for pair in enumerate(actions)}:
        actions = np.full(len(problem.payees), -1)
        actions[player] = action
        alone[player, action] = aims.constant_aim(problem.model, actions)
    found = _run_quotes(
        sweep, [*alone.values(), *(aim for aim in chosen if aim not in constant)], in_full=False
    )
    for aim, own in constant.items():
        found[aim] = prices.joined(problem, [found[alone[pair]] for pair in enumerate(own)])
    return {aim: found[aim] for aim in chosen}


def _ranked(quotes: dict[Aim, Quote]) -> dict[Aim, Quote]:
    def order(aim: Aim) -> tuple[float | bool, ...]:
        found = quotes[aim]
        points = found.audited, found.shared, found.prices.get("maximum-likelihood", found.audited)
        cost, shared, price = (math.inf if point.cost is None else point.cost for point in points)
        return cost, found.audited.status == Status.INFEASIBLE, shared, price

    return {aim: quotes[aim] for aim in sorted(quotes, key=order)}


def _refusal(found: Quote) -> str | None:
    """Why the goal could not be posed to any learner, if so. The least demanding one's reason says most."""
    points = [*found.prices.values(), found.audited]
    return points[0].refusal if all(point.refusal for point in points) else None


def _exposures(
    sweep: Sweep,
    views: Views,
    quotes: dict[Aim, Quote],
    examined: Iterable[Aim | None],
    grids: dict[Setting, list[float]],
) -> tuple[Exposure, ...]:
    results = {aim: each.solved.on(views.pose(aim)) for aim, each in quotes.items() if each.solved}
    closer = [aim for aim in dict.fromkeys(examined) if aim in results]
    rewritten = sweep.meanwhile(partial(_rewritten, results, closer))
    traced = list(itertools.product(closer, grids))
    answers = sweep.run(
        [partial(trace, aim, quotes[aim], setting, grids[setting]) for aim, setting in traced]
    )
    curves: dict[Aim, dict[Setting, Curve]] = {aim: {} for aim in closer}
    for (aim, setting), answer in zip(traced, answers, strict=True):
        curves[aim][setting] = Curve((), (), None, answer.error) if isinstance(answer, Failure) else answer
    taught = lessons([results[aim] for aim in closer]) if closer else []
    moved, edits = rewritten()
    details = {
        aim: Detail(results[aim], curves[aim], moved[aim], learned)
        for aim, learned in zip(closer, taught, strict=True)
    }
    return tuple(
        Exposure(
            **vars(found.audited),
            name=aim.name,
            target=aim.actions,
            policy=aim.policy,
            forbid=aim.forbid,
            shared=found.shared,
            prices=found.prices,
            value=found.value,
            edits=edits.get(aim),
            detail=details.get(aim),
        )
        for aim, found in quotes.items()
    )


def _rewritten(
    results: dict[Aim, Result], closer: list[Aim]
) -> tuple[dict[Aim, tuple[Shift, ...]], dict[Aim, int | None]]:
    """The examined targets' shifts, and every target's edits. Each target takes one pass over the log."""
    moved = {aim: shifts(results[aim]) for aim in closer}
    edits: dict[Aim, int | None] = {}
    for aim, result in results.items():
        if moved.get(aim):
            edits[aim] = round(sum(shift.edited_share for shift in moved[aim]) * result.problem.model.plays)
        else:
            edits[aim] = result.edits
    return moved, edits
