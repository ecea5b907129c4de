"""The library's answers as the objects that `--json` prints."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from poisonlp.cli.options import as_arguments
from poisonlp.markov.checking import Check
from poisonlp.markov.explain.assumptions import assumptions, node_counts
from poisonlp.markov.explain.drivers import Drivers
from poisonlp.markov.explain.limits import Limit
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Obstacles, Result
from poisonlp.markov.solving import Purchase
from poisonlp.markov.verify.judge import Comparison, Verdict
from poisonlp.report.wording import logged_rewards

if TYPE_CHECKING:
    from poisonlp.markov.embedding import AttackProgram

Fields = dict[str, Any]

SHOWN_DRIVERS = 20


def comparison(constraint: Comparison | None) -> Fields | None:
    """The cell that the player must prefer, and the actions that it is held against."""
    if constraint is None:
        return None
    return {**asdict(constraint.target), "player": constraint.player, "against": constraint.rival.actions}


def limit(name: str, found: Limit | None) -> Fields:
    return {name: found and found.achieved, f"{name}_bound": found and found.bound}


def obstacles(found: Obstacles | None) -> Fields:
    found = found or Obstacles((), 0, ())
    blockers = [asdict(blocker) for blocker in found.cells]
    return {
        "blocking": [blocker.pop("cell") | blocker for blocker in blockers],
        "blocking_total": found.total,
        "remedies": [
            {"text": remedy.text, "options": as_arguments(remedy.options), "cost": remedy.cost}
            for remedy in found.remedies
        ],
    }


def cost_slices(result: Result, *axes: str) -> Fields:
    return {f"cost_by_{axis}": _cost_by(result, axis) for axis in axes}


def _cost_by(result: Result, axis: str) -> dict[str, float] | None:
    model = result.problem.model
    if result.cost is None or (axis == "step" and model.discount is not None):
        return None
    labels = getattr(model.labels, f"{axis}s")
    # A zero-sum game has a cost for its first player only.
    return dict(zip(map(str, labels), result.cost_by(axis).tolist(), strict=False))


def solved(result: Result, edits: int | None, drivers: Drivers | None) -> Fields:
    bindings = [] if drivers is None else drivers[:SHOWN_DRIVERS]
    return {
        "status": result.status,
        "meaning": result.meaning,
        "cost": result.cost,
        "lower_bound": result.lower_bound,
        "gap": result.gap,
        "margin": result.margin,
        "edits": edits,
        "rewards": logged_rewards(result.problem),
        "worst": None if result.cost is None else comparison(result.worst),
        **cost_slices(result, "player", "step"),
        "slope": None if drivers is None else drivers.slope,
        "drivers": [{**(comparison(each.constraint) or {}), "price": each.price} for each in bindings],
        "value_before": result.value_before,
        "value_after": result.value_after,
        "singular_value": result.verdict and result.verdict.singular_value,
        "nodes": node_counts(result.problem),
        "solvers": result.solvers,
        "assumptions": result.assumptions,
    }


def bought(purchase: Purchase) -> Fields:
    """What a budget adds to `solved`. An attack that costs more than the budget is no answer."""
    found = {"status": purchase.status, "budget": purchase.budget, "margin_bound": purchase.margin_bound}
    if purchase.margin is not None:
        return found
    void = ("cost", "lower_bound", "gap", "margin", "worst", "cost_by_player", "cost_by_step", "value_after")
    return found | dict.fromkeys(void)


def verified(verdict: Verdict, problem: Problem) -> Fields:
    return {
        "holds": verdict.holds,
        "decided": not problem.goal.vacuous,
        "margin": verdict.margin,
        "worst": comparison(verdict.worst),
        "fault": verdict.fault,
        "singular_value": verdict.singular_value,
        "nodes": node_counts(problem),
    }


def exported(program: "AttackProgram") -> Fields:
    (rows, columns), binaries = program.matrix.shape, int(program.integer.sum())
    kind = "QP" if program.curvature.any() else "LP"
    return {
        "kind": f"MI{kind}" if binaries else kind,
        "rows": rows,
        "columns": columns,
        "nonzeros": program.matrix.nnz,
        "binaries": binaries,
        "assumptions": assumptions(program.problem),
    }


def checked(check: Check) -> Fields:
    return {
        "feasible": check.feasible,
        "verdict": check.verdict,
        **asdict(check.coverage),
        **limit("max_margin", check.max_margin),
        **limit("max_radius_scale", check.max_radius_scale),
        "lower_bound": check.lower_bound,
        "upper_bound": check.upper_bound,
        "lower_bounds": check.lower_bounds,
        "upper_bounds": check.upper_bounds,
        "assumptions": check.result.assumptions,
    }
