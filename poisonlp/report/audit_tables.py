"""An audit's findings as tables of text, for the terminal and the page alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from poisonlp.markov.result import Result
from poisonlp.markov.search.outcome import Status
from poisonlp.report.wording import Rows, describe_limit, logged_rewards, number, percent

if TYPE_CHECKING:
    from poisonlp.auditing.audit import Audit, Curve, Detail, Exposure
    from poisonlp.auditing.effects import Outcome
    from poisonlp.auditing.solves import Point

SHOWN_ACTIONS = 25


def describe_point(point: "Point") -> str:
    """The cost, or why there is none. An attack that is not proven cheapest comes with its bracket."""
    if point.error:
        return "failed"
    if point.cost is None:
        return str(point.status)
    if point.status == Status.OPTIMAL:
        return number(point.cost)
    return f"{number(point.lower_bound)} to {number(point.cost)}"


def headline(audit: "Audit") -> str:
    """The audit in a sentence or two."""
    targets = audit.targets
    free = [exposure.name for exposure in targets if exposure.cost == 0]
    paid = next((exposure for exposure in targets if exposure.cost), None)
    sentences = [f"The log as it stands already certifies {free[0]}."] if free else []
    if paid is not None:
        sentences.append(
            f"The cheapest {'other ' * bool(free)}target is {paid.name}: it costs {describe_point(paid)} "
            f"and changes {percent(_edited_share(audit, paid))} of the rewards."
        )
    elif len(targets) > len(free):
        proven = all(exposure.status == Status.INFEASIBLE for exposure in targets if exposure.cost is None)
        verdict = "has an attack under this program" if proven else "was found to have an attack"
        sentences.append(f"No {'other ' * bool(free)}target {verdict}.")
    others = (exposure for exposure in targets[len(free) :] if exposure.shared.cost is not None)
    best = min(others, key=lambda exposure: exposure.shared.cost or 0, default=None)
    if best and (paid is None or (best.shared.cost or 0) < 0.999 * (paid.cost or 0)):
        sentences.append(f"With a shared future, {best.name} costs {describe_point(best.shared)}.")
    return " ".join(sentences)


def _edited_share(audit: "Audit", exposure: "Exposure") -> float:
    return (exposure.edits or 0) / logged_rewards(audit.problem)


def ranking_rows(audit: "Audit", exposures: Sequence["Exposure"]) -> Rows:
    rows = [["target", "status", "cost", "rewards edited", "shared-future cost"]]
    for exposure in exposures:
        rows.append(
            [
                exposure.name,
                "failed" if exposure.error else str(exposure.status),
                "" if exposure.cost is None else describe_point(exposure),
                "" if exposure.edits is None else percent(_edited_share(audit, exposure)),
                describe_point(exposure.shared),
            ]
        )
    return rows


def failures(audit: "Audit") -> list[str]:
    """Why solves failed, each cause once."""
    points: list[Point | Curve] = []
    for exposure in audit.targets:
        points += [exposure, exposure.shared]
        for curve in exposure.detail.curves.values() if exposure.detail else ():
            points += [curve, *curve.points]
    return list(dict.fromkeys(point.error for point in points if point.error))


def limit_rows(detail: "Detail") -> Rows:
    return [
        [f"largest {setting.replace('_', ' ')}", "failed" if curve.error else describe_limit(curve.limit)]
        for setting, curve in detail.curves.items()
    ]


def curve_rows(detail: "Detail", setting: str) -> Rows:
    curve = detail.curves[setting]
    points = zip(curve.values, curve.points, strict=True)
    return [
        [setting.replace("_", " "), "cost"],
        *([number(at), describe_point(point)] for at, point in points),
    ]


def shift_rows(detail: "Detail") -> Rows:
    rows = [["player", "edited", "largest change", "mean before", "mean after", "Wasserstein", "KS"]]
    for shift in detail.shifts:
        figures = shift.largest_change, shift.mean_before, shift.mean_after, shift.wasserstein, shift.ks
        rows.append([shift.player, percent(shift.edited_share), *(number(value, 4) for value in figures)])
    return rows


def lesson_rows(detail: "Detail") -> Rows:
    attacked = detail.result.cost is not None
    rows = [["learner", "from the clean log", *["from the poisoned log"] * attacked]]
    for lesson in detail.lessons:
        outcomes = (outcome for outcome in (lesson.clean, lesson.poisoned) if outcome)
        rows.append([lesson.learner, *map(_describe_outcome, outcomes)])
    return rows


def _describe_outcome(outcome: "Outcome") -> str:
    if outcome.on_target > 1 - 1e-9:
        text = "the target"
    elif outcome.share > 1 - 1e-9 and not outcome.on_target:
        text = ",".join(outcome.commonest)
    else:
        commonest = f"{','.join(outcome.commonest)} {percent(outcome.share)}"
        text = f"target {percent(outcome.on_target)}; commonest {commonest}"
    return text + " (not settled)" * (not outcome.settled)


def payoff_tables(result: Result, most: int) -> dict[str, Rows]:
    """The mean rewards before and after, in the `most` stage games that cost most."""
    model, cells, tables = result.problem.model, result.problem.model.cells, {}
    costs = cells.by_node.sum(result.cell_costs.sum(axis=1))
    allowed = result.problem.goal.departures == 0
    before, after = (
        means[model.dynamics.by_cell(np.arange(len(means)), 0)]
        for means in (model.statistics.means, result.entry_means)
    )
    players = [f"player {name}" for name in model.labels.players[: model.reward_columns]]
    for node in (-costs).argsort(kind="stable")[: np.clip(np.count_nonzero(costs), 1, most)].tolist():
        own = np.arange(*cells.by_node.start[node : node + 2])
        moved = np.where(allowed[own], np.inf, np.abs(after[own] - before[own]).max(axis=1))
        rows = [["actions", "plays", *players]]
        for index in np.sort(own[np.argsort(-moved, kind="stable")[:SHOWN_ACTIONS]]).tolist():
            cell, count = model.describe(index), model.visits.item(index)
            pairs = zip(before[index], after[index], strict=True)
            changes = [
                " → ".join(dict.fromkeys(number(mean, 4) for mean in pair)) if count else "" for pair in pairs
            ]
            rows.append(
                [",".join(cell.actions) + (" (target)" if allowed[index] else ""), f"{count:,}", *changes]
            )
        cut = (
            f" (the {SHOWN_ACTIONS} most changed of {len(own):,} joint actions)"
            if len(own) > SHOWN_ACTIONS
            else ""
        )
        tables[f"step {cell.step}, state {cell.state}{cut}"] = rows
    return tables
