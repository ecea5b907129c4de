"""The library's answers as text for a person."""

from collections.abc import Mapping
from decimal import ROUND_DOWN, Context
from typing import Any

from poisonlp.cli.fields import remedy_options
from poisonlp.cli.output import print_paragraph, print_section, print_table, say
from poisonlp.markov.bounds import MEANINGS
from poisonlp.markov.certificate import Verdict
from poisonlp.markov.checking import Check
from poisonlp.markov.drivers import Drivers
from poisonlp.markov.limits import Purchase
from poisonlp.markov.obstacles import Obstacles
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result, Status
from poisonlp.report import wording
from poisonlp.report.wording import counted, exact, number, percent

SHOWN_DRIVERS = 5
BRACKETS = "The limits are brackets here; a (longer) --time-limit buys narrower ones."
_CAUSES = {"unvisited": "never played", "restricted": "locked or capped", "uncertain": "radii too wide"}


def attack(result: Result, edits: int | None) -> None:
    say(f"{result.status}: {result.status.meaning}", "bold")
    facts = [["cost", exact(result.cost)]] if result.cost is not None else []
    if result.lower_bound is not None:
        gap = "" if result.gap is None else f" (gap {percent(round(result.gap, 6))})"
        facts.append(["lower bound", exact(result.lower_bound) + gap])
    if edits is not None:
        rewards = wording.logged_rewards(result.problem)
        facts.append(["rewards edited", f"{edits:,} of {rewards:,} ({percent(edits / max(rewards, 1))})"])
        facts.append(["verified margin", number(result.margin)])
    print_table([*facts, ["data", wording.describe_model(result.problem.model)]])
    if result.cost:
        header, *rows = wording.cost_rows(result, "step")
        print_section("Cost by step and player", rows, header)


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
            player, cell, rival = vars(binding.constraint).values()
            contest = f"{','.join(cell.actions)} over {','.join(rival.actions)}"
            rows.append([player, cell.step, cell.state, contest, number(binding.price)])
        print_section("What drives the cost", rows, ["player", "step", "state", "must prefer", "price"])
        shown = f"these are the dearest of {len(found):,}; " * (len(found) > SHOWN_DRIVERS)
        say(f"A price is the cost of one more unit of margin; {shown}all sum to {number(found.slope)}.")


def obstacles(found: Obstacles | None) -> None:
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
    shown = f" (the worst {len(rows)} of {found.total:,})" * (found.total > len(rows))
    header = ["step", "state", "actions", "player", "count", "reward\nradius", "transition\nradius", "cause"]
    print_section(f"Blocking cells{shown}", rows, header)
    remedies = [[" ".join(remedy_options(remedy)) or remedy.text] for remedy in found.remedies]
    print_section("What would unblock it", remedies)


def check(found: Check) -> None:
    status = found.result.status
    meaning = "an attack exists" if found.feasible else status.meaning
    say(f"{found.verdict}: {meaning}", "bold")
    limits = {"largest margin": found.max_margin, "largest radius scale": found.max_radius_scale}
    facts = [[name, wording.describe_limit(limit)] for name, limit in limits.items()]
    if found.upper_bound is not None:
        ends = dict.fromkeys(map(exact, (found.lower_bound or 0, found.upper_bound)))
        facts.insert(0, ["cost", " to ".join(ends)])
    print_table([*facts, ["data", wording.describe_model(found.problem.model)]])
    if any(map(wording.is_bracket, limits.values())):
        say(BRACKETS)
    print_section("Coverage", wording.coverage_rows(found.coverage))
    bounds = [
        [side, exact(value), name.replace("_", " "), MEANINGS[name]]
        for side, named in (("≥", found.lower_bounds), ("≤", found.upper_bounds))
        for name, value in sorted(named.items(), key=lambda bound: bound[1])
    ]
    print_section("Bounds on the cost", bounds)
    obstacles(found.obstacles)


def verdict(found: Verdict, problem: Problem) -> None:
    if found.holds:
        say("holds: the log as it stands certifies the target", "bold")
    else:
        say("not certified: the log as it stands does not meet the margin", "bold")
    facts = [["margin", f"{number(found.margin)}, against {number(problem.margin)} required"]]
    facts += [["tightest", str(found.worst)]] if found.worst else []
    print_table([*facts, ["data", wording.describe_model(problem.model)]])


def exported(fields: Mapping[str, Any]) -> None:
    sizes = ", ".join(counted(fields[f"{noun}s"], noun) for noun in ("row", "column", "nonzero"))
    say(f"wrote {fields['out']}: {fields['kind']} with {sizes}", "bold")
    optimum = (
        "the square of the attack's cost" if fields["assumptions"]["cost"] == "l2" else "the attack's cost"
    )
    say(f"Its optimum is {optimum}.")
    if fields["binaries"]:
        say(
            f"Binary columns: {fields['binaries']:,}, one for each interval that may be clipped to the range."
        )


def assumptions(assumed: Mapping[str, Any]) -> None:
    rows = wording.assumption_rows(assumed)
    half = (len(rows) + 1) // 2
    print_section("Assumptions", wording.beside(rows[:half], rows[half:]))
    for text in assumed["notes"]:
        print_paragraph(f"Also: {text}.")
