"""Numbers and tables in words, for the terminal and the page alike."""

import math
from collections.abc import Mapping
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from poisonlp.markov.explain.coverage import Coverage
    from poisonlp.markov.explain.limits import Limit
    from poisonlp.markov.model.model import Model
    from poisonlp.markov.problem import Problem
    from poisonlp.markov.result import Result

Rows = list[list[str]]
"""A table. Where it has a header, that is its first row."""

SHOWN_SLICES = 10
_LISTED_PLAYERS = 5
# These are shown only where they narrow the question.
_UNREMARKABLE = ("reward_values", "available")


def number(value: float | None, digits: int = 6) -> str:
    if value is None:
        return "none"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e13 else f"{value + 0.0:.{digits}g}"


def exact(value: float | None) -> str:
    """A headline figure: six decimals, or as many digits as a small one needs."""
    if value is None or not 1 <= abs(value) < 1e9:
        return number(value, 7)
    text = f"{value:.6f}"
    # A round number drops its zeros; any other keeps all six places, which are significant.
    return text.rstrip("0").rstrip(".") if text.endswith("00") else text


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return ">99.9%" if 0.9995 <= share < 1 - 1e-9 else f"{100 * share:.3g}%"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def beside(*tables: Rows) -> Rows:
    """Tables of two columns, side by side."""
    joined = []
    for first, *others in zip_longest(*tables, fillvalue=["", ""]):
        joined.append([*first, *(cell for row in others for cell in ("", *row))])
    return joined


def describe_model(model: "Model") -> str:
    steps = counted(model.horizon, "step") if model.discount is None else "pooled steps"
    plays, states = counted(model.plays, "play"), counted(len(model.labels.states), "state")
    sizes = " × ".join(map(str, model.action_counts))
    actions = "1 action" if sizes == "1" else f"{sizes} actions"
    if len(model.action_counts) > _LISTED_PLAYERS and len(set(model.action_counts)) == 1:
        actions = f"{len(model.action_counts)} players with {counted(model.action_counts[0], 'action')} each"
    if model.turn_based:
        actions = (
            f"{len(model.action_counts)} players in turn, {counted(model.action_counts[0] - 1, 'action')}"
        )
    text = f"{plays}; {steps}, {states}, {actions}"
    if len(model.cells) == math.prod(model.shape):
        return text
    return f"{text}; {counted(len(model.cells), 'cell')} exist"


def logged_rewards(problem: "Problem") -> int:
    return problem.model.plays * problem.model.reward_columns


def is_bracket(limit: "Limit | None") -> bool:
    return limit is not None and limit.bound > 0 and not limit.exact


def describe_limit(limit: "Limit | None") -> str:
    if limit is None or limit.bound <= 0:
        return "none"
    if limit.achieved == math.inf:
        return "unlimited"
    if limit.exact:
        return number(limit.achieved)
    if limit.bound == math.inf:
        return f"at least {number(limit.achieved)}" if limit.achieved > 0 else "undecided"
    if limit.achieved <= 0:
        return f"at most {number(limit.bound)}"
    return f"between {number(limit.achieved)} and {number(limit.bound)}"


def assumption_rows(assumptions: Mapping[str, Any]) -> Rows:
    """Every assumption that is in force, under its option's name. The notes are left to the caller."""

    def text(value: Any) -> str:
        if isinstance(value, list):
            return ",".join(map(text, value))
        if value is True:
            return "yes"
        return value if isinstance(value, str) else number(value)

    def span(pair: list[float | None]) -> str:
        low, high = pair
        return f"{number(-math.inf if low is None else low)} to {number(math.inf if high is None else high)}"

    values = {name: value for name, value in assumptions.items() if value is not None and name != "notes"}
    values = {
        name: value
        for name, value in values.items()
        if not (name in _UNREMARKABLE and value in ("any", "all"))
    }
    ranges = values["reward_range"]
    values["reward_range"] = ", ".join(map(span, ranges if isinstance(ranges[0], list) else [ranges]))
    return [[name.replace("_", " "), text(value)] for name, value in values.items()]


def coverage_rows(coverage: "Coverage") -> Rows:
    empty = f"{coverage.empty_cells:,}"
    if coverage.unreachable_cells:
        empty += f", of which {coverage.unreachable_cells:,} in states that no logged path reaches"
    rows = [
        ["cells", f"{coverage.cells:,}"],
        ["least count", f"{coverage.min_count:,}"],
        ["empty cells", empty],
    ]
    if coverage.condition is None:
        return [*rows, ["theorem", "none applies to this program"]]
    rows.append(
        ["theorem", f"{'holds' if coverage.theorem_holds else 'does not hold'}: {coverage.condition}"]
    )
    if coverage.required_count is None:
        return [*rows, ["count needed", "no count meets the condition at these radii and this margin"]]
    short = f"; {coverage.short_cells:,} of {coverage.cells:,} below that" if coverage.short_cells else ""
    rows.append(["count needed", f"{coverage.required_count:,} in every cell{short}"])
    if coverage.more_episodes:
        never = ", for the cells that it visits at all" if coverage.empty_cells else ""
        rows.append(["more episodes", f"about {coverage.more_episodes:,} at the log's visit rates{never}"])
    return rows


def cost_rows(result: "Result", axis: str) -> Rows:
    """The cost by player along "step" or "state". Many steps are grouped; of many states the dearest show."""
    from poisonlp.markov.program.catalogue import cost_kind

    problem, labels = result.problem, result.problem.model.labels
    costs, norm = result.cost_by(axis, "player"), cost_kind(problem.options).order
    if axis == "step":
        length = math.ceil(len(costs) / SHOWN_SLICES)
        groups = np.split(np.arange(len(costs)), range(length, len(costs), length))
        names = [" to ".join(dict.fromkeys(str(labels.steps[end]) for end in run[[0, -1]])) for run in groups]
    else:
        order = np.argsort(-np.linalg.norm(costs, norm, axis=1), kind="stable")
        shown = len(order) if len(order) <= SHOWN_SLICES else SHOWN_SLICES - 1
        groups = list(order[:shown, None])
        names = [labels.states[state] for state in order[:shown]]
        if shown < len(order):
            groups.append(order[shown:])
            names.append(f"{len(order) - shown:,} others")
    if len(groups) > 1:
        groups, names = [*groups, np.arange(len(costs))], [*names, "all"]
    table = np.array([np.linalg.norm(costs[group], norm, axis=0) for group in groups])
    header = ["cost"]
    if len(problem.payees) > 1:
        header = [*(f"player {name}" for name in labels.players), "all"]
        table = np.c_[table, np.linalg.norm(table, norm, axis=1)]
    return [[axis, *header], *([name, *map(number, row)] for name, row in zip(names, table, strict=True))]
