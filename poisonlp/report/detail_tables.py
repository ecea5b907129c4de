"""The closer look at one target, as tables of text for the terminal and the page alike."""

from collections.abc import Sequence

import numpy as np

from poisonlp.auditing.curves import Setting
from poisonlp.auditing.effects import Outcome
from poisonlp.auditing.findings import Detail, Survey
from poisonlp.markov.goal.allowed import describe_node
from poisonlp.markov.model.model import Model
from poisonlp.markov.result import Result
from poisonlp.report.audit_tables import describe_point, title
from poisonlp.report.wording import Rows, cost_rows, describe_limit, number, percent

SHOWN_ACTIONS = 25
# A share of play this near to 1 is all of it.
_ALL = 1 - 1e-9


def worth_showing(audit: Survey) -> dict[str, Detail]:
    """By title, the examined targets that have an attack, or a curve of attacks at other settings."""
    return {
        title(audit, exposure): detail
        for exposure in audit.targets
        if (detail := exposure.detail) and (exposure.cost is not None or has_curve(detail))
    }


def has_curve(detail: Detail) -> bool:
    attacks = (
        [point for point in curve.points if point.cost is not None] for curve in detail.curves.values()
    )
    return any(len(points) > 1 for points in attacks)


def cost_tables(result: Result) -> dict[str, Rows]:
    """By title, where the cost falls. An axis with one value says nothing, and is left out."""
    model = result.problem.model
    sizes = {"step": model.horizon, "state": len(model.labels.states)}
    tables = {f"cost by {axis}": cost_rows(result, axis) for axis, size in sizes.items() if size > 1}
    if not tables and len(result.problem.payees) > 1:
        return {"cost by player": [row[1:] for row in cost_rows(result, "state")]}
    return tables


def limit_rows(detail: Detail) -> Rows:
    return [
        [f"largest {setting.replace('_', ' ')}", "failed" if curve.error else describe_limit(curve.limit)]
        for setting, curve in detail.curves.items()
    ]


def curve_rows(detail: Detail, setting: Setting) -> Rows:
    curve = detail.curves[setting]
    points = zip(curve.values, curve.points, strict=True)
    return [
        [setting.replace("_", " "), "cost"],
        *([number(at), describe_point(point)] for at, point in points),
    ]


def shift_rows(detail: Detail) -> Rows:
    rows = [["player", "edited", "largest change", "mean before", "mean after", "Wasserstein", "KS"]]
    for shift in detail.shifts:
        figures = shift.largest_change, shift.mean_before, shift.mean_after, shift.wasserstein, shift.ks
        rows.append([shift.player, percent(shift.edited_share), *(number(value, 4) for value in figures)])
    return rows


def lesson_rows(detail: Detail) -> Rows:
    model, rows = detail.result.problem.model, [["learner", "from the clean log"]]
    if detail.result.cost is not None:
        rows[0].append("from the poisoned log")
    for lesson in detail.lessons:
        outcomes = (outcome for outcome in (lesson.clean, lesson.poisoned) if outcome)
        rows.append([lesson.learner, *(_describe_outcome(model, outcome) for outcome in outcomes)])
    return rows


def _describe_outcome(model: Model, outcome: Outcome) -> str:
    commonest = _describe_actions(model, outcome.commonest)
    if outcome.on_target > _ALL:
        text = "the target"
    elif outcome.share > _ALL and not outcome.on_target:
        text = commonest
    else:
        text = f"target {percent(outcome.on_target)}; commonest {commonest} ({percent(outcome.share)})"
    return text if outcome.settled else f"{text} (not settled)"


def _describe_actions(model: Model, actions: Sequence[str]) -> str:
    """In a turn-based game, only the mover's."""
    if model.turn_based:
        actions = [
            action for action, own in zip(actions, model.labels.actions, strict=True) if action != own[-1]
        ]
    return ",".join(actions)


def payoff_tables(result: Result, most: int) -> dict[str, Rows]:
    """The mean rewards before and after, at the `most` nodes that cost most."""
    model, by_node, tables = result.problem.model, result.problem.model.cells.by_node, {}
    costs = by_node.sum(result.cell_costs.sum(axis=1))
    allowed = result.problem.goal.departures == 0
    entry = model.dynamics.by_cell(np.arange(len(result.entry_means)), 0)
    before, after = model.statistics.means[entry], result.entry_means[entry]
    header = [
        "actions",
        "plays",
        *(f"player {name}" for name in model.labels.players[: model.reward_columns]),
    ]
    if model.cells.players == 1:
        header = ["action", "plays", "mean reward"]
    mark = " (target)" if result.problem.goal.complete else " (allowed)"

    def row(cell: int) -> list[str]:
        name, count = _describe_actions(model, model.describe(cell).actions), model.visits.item(cell)
        pairs = zip(before[cell], after[cell], strict=True)
        changes = [
            " → ".join(dict.fromkeys(number(mean, 4) for mean in pair)) if count else "" for pair in pairs
        ]
        return [name + mark if allowed[cell] else name, f"{count:,}", *changes]

    for node in (-costs).argsort(kind="stable")[: np.clip(np.count_nonzero(costs), 1, most)].tolist():
        own = np.arange(*by_node.start[node : node + 2])
        moved = np.where(allowed[own], np.inf, np.abs(after[own] - before[own]).max(axis=1))
        shown = np.sort(own[np.argsort(-moved, kind="stable")[:SHOWN_ACTIONS]])
        caption = describe_node(model, node) if model.cells.nodes > 1 else ""
        if len(shown) < len(own):
            caption = f"{caption} (the {SHOWN_ACTIONS} most changed of {len(own):,} joint actions)".lstrip()
        tables[caption] = [header, *map(row, shown.tolist())]
    return tables
