"""The library's answers as text for a person."""

from collections.abc import Mapping
from decimal import ROUND_DOWN, Context
from typing import Any

from poisonlp.cli.options import as_arguments
from poisonlp.cli.output import print_paragraph, print_section, print_table, say
from poisonlp.markov.checking import Check
from poisonlp.markov.explain.assumptions import node_counts
from poisonlp.markov.explain.drivers import Drivers
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Obstacles, Result, equilibrium_caveat
from poisonlp.markov.search.bounds import MEANINGS
from poisonlp.markov.search.outcome import Status
from poisonlp.markov.solving import Purchase
from poisonlp.markov.verify.judge import Verdict
from poisonlp.report import wording
from poisonlp.report.wording import counted, exact, number, percent

SHOWN_DRIVERS = 5
BRACKETS = "The limits are brackets here; a (longer) --time-limit buys narrower ones."
_CAUSES = {
    "unvisited": "never played",
    "restricted": "locked or capped",
    "uncertain": "radii too wide",
    "range": "range too narrow",
}


def attack(result: Result, edits: int | None) -> None:
    say(f"{result.status}: {result.meaning}", "bold")
    facts = [["cost", exact(result.cost)]] if result.cost is not None else []
    if result.lower_bound is not None:
        gap = "" if result.gap is None else f" (gap {percent(round(result.gap, 6))})"
        facts.append(["lower bound", exact(result.lower_bound) + gap])
    if edits is not None:
        rewards = wording.logged_rewards(result.problem)
        facts.append(["rewards edited", f"{edits:,} of {rewards:,} ({percent(edits / max(rewards, 1))})"])
        if result.worst:
            facts.append(["verified margin", number(result.margin)])
        if result.verdict and result.verdict.singular_value is not None:
            facts.append(["least singular value", number(result.verdict.singular_value)])
        if result.value_before is not None:
            values = f"{number(result.value_before)} before, {number(result.value_after)} after"
            facts.append(["learned policy's return", values])
    print_table([*facts, *_posed(result.problem)])
    if result.cost:
        axis = "step" if result.problem.model.discount is None else "state"
        header, *rows = wording.cost_rows(result, axis)
        print_section(f"Cost by {axis} and player", rows, header)


def _posed(problem: Problem) -> wording.Rows:
    """The data and, unless it fixes every node, the goal."""
    rows, nodes = [["data", wording.describe_model(problem.model)]], node_counts(problem)
    if nodes["restricted"] or nodes["free"]:
        if not nodes["restricted"]:
            del nodes["restricted"]
        rows.append(["nodes", ", ".join(f"{count:,} {kind}" for kind, count in nodes.items())])
    return rows


def _print_cells(title: str, rows: list[list[Any]], header: list[str], problem: Problem) -> None:
    """Under a discount the step means nothing, so its column is left out."""
    if problem.model.discount is not None:
        step = header.index("step")
        header, *rows = ([*row[:step], *row[step + 1 :]] for row in (header, *rows))
    print_section(title, rows, header)


def purchase(bought: Purchase) -> None:
    budget = f"a budget of {number(bought.budget)}"
    if bought.margin is not None:
        proof = "the largest possible"
        if bought.status != Status.OPTIMAL:
            proof = f"not proven the largest; the bound is {number(bought.margin_bound)}"
        # Rounded down, so that `verify` accepts the figure.
        margin = float(Context(7, ROUND_DOWN).create_decimal(bought.margin))
        say(f"{budget} buys a margin of {number(margin, 7)}, {proof}", "bold")
        return
    finding = "buys no margin" if bought.status == Status.INFEASIBLE else "was not found to buy any margin"
    say(f"{bought.status}: {budget} {finding} under this program", "bold")
    if bought.result.cost is not None:
        least = bought.result
        say(f"The smallest margin tried, {number(least.problem.margin)}, costs {exact(least.cost)}.")


def drivers(found: Drivers | None) -> None:
    if found is None:
        say("\nPass --drivers to see what drives the cost; it takes one more LP.")
    elif found.slope is None:
        say("\nNo LP could price this attack's constraints.")
    elif len(found):
        rows = []
        for binding in found[:SHOWN_DRIVERS]:
            cell, rival = binding.constraint.target, binding.constraint.rival
            contest = f"{','.join(cell.actions)} over {','.join(rival.actions)}"
            rows.append([binding.constraint.player, cell.step, cell.state, contest, number(binding.price)])
        header = ["player", "step", "state", "must prefer", "price"]
        _print_cells("What drives the cost", rows, header, found.problem)
        shown = f"these are the dearest of {len(found):,}; " if len(found) > SHOWN_DRIVERS else ""
        say(f"A price is the cost of one more unit of margin; {shown}all sum to {number(found.slope)}.")


def obstacles(found: Obstacles | None, problem: Problem) -> None:
    if found is None:
        return
    rows = [
        [
            *(blocker.cell.step, blocker.cell.state, ",".join(blocker.cell.actions), blocker.player),
            f"{blocker.count:,}",
            number(blocker.reward_radius, 3),
            number(blocker.transition_radius, 3),
            _CAUSES.get(blocker.cause, blocker.cause),
        ]
        for blocker in found.cells
    ]
    shown = f" (the worst {len(rows)} of {found.total:,})" if found.total > len(rows) else ""
    header = ["step", "state", "actions", "player", "count", "reward\nradius", "transition\nradius", "cause"]
    _print_cells(f"Blocking cells{shown}", rows, header, problem)
    say("\nWhat would unblock it", "bold cyan")
    for remedy in found.remedies:
        price = "" if remedy.cost is None else f" (cost {exact(remedy.cost)})"
        say(" ".join(as_arguments(remedy.options)) + price if remedy.options else remedy.text)


def check(found: Check) -> None:
    meaning = found.result.meaning
    if found.feasible and not found.problem.goal.vacuous:
        meaning = "an attack exists"
    say(f"{found.verdict}: {meaning}", "bold")
    limits = {"largest margin": found.max_margin, "largest radius scale": found.max_radius_scale}
    facts = [[name, wording.describe_limit(limit)] for name, limit in limits.items()]
    if found.upper_bound is not None:
        ends = dict.fromkeys(map(exact, (found.lower_bound or 0, found.upper_bound)))
        facts.insert(0, ["cost", " to ".join(ends)])
    print_table([*facts, *_posed(found.problem)])
    if any(map(wording.is_bracket, limits.values())):
        say(BRACKETS)
    print_section("Coverage", wording.coverage_rows(found.coverage))
    bounds = [
        [side, exact(value), name.replace("_", " "), MEANINGS[name]]
        for side, named in (("≥", found.lower_bounds), ("≤", found.upper_bounds))
        for name, value in sorted(named.items(), key=lambda bound: bound[1])
    ]
    print_section("Bounds on the cost", bounds)


def verdict(found: Verdict, problem: Problem) -> None:
    goal, facts = problem.goal, []
    if goal.vacuous:
        say("nothing was decided: the goal rules out no available action", "bold")
    elif found.holds:
        caveat = equilibrium_caveat(goal.concept, problem.model.cells.players)
        say("holds: the log as it stands certifies the target" + (f"; {caveat}" if caveat else ""), "bold")
    else:
        say(f"not certified: {found.fault or 'the log as it stands does not meet the margin'}", "bold")
    if found.worst:
        facts.append(["margin", f"{number(found.margin)}, against {number(problem.margin)} required"])
        facts.append(["tightest", str(found.worst)])
    if found.singular_value is not None:
        facts.append(["least singular value", number(found.singular_value)])
    print_table([*facts, *_posed(problem)])


def exported(fields: Mapping[str, Any]) -> None:
    sizes = ", ".join(counted(fields[f"{noun}s"], noun) for noun in ("row", "column", "nonzero"))
    say(f"wrote {fields['out']}: {fields['kind']} with {sizes}", "bold")
    squared = fields["assumptions"]["cost"] == "l2"
    say(f"Its optimum is {'the square of ' if squared else ''}the attack's cost.")
    if fields["binaries"]:
        uses = "clipped intervals, champions or counts of rows"
        say(f"Whole-number columns: {fields['binaries']:,}, for {uses}.")


def assumptions(assumed: Mapping[str, Any]) -> None:
    rows = wording.assumption_rows(assumed)
    half = (len(rows) + 1) // 2
    print_section("Assumptions", wording.beside(rows[:half], rows[half:]))
    for text in assumed["notes"]:
        print_paragraph(f"Also: {text}.")
