"""What the `game` commands print."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.cli.output import print_table, say
from poisonlp.continuous import Analysis, Constant, Defense, Game, Simulation, Steering, WelfareResult
from poisonlp.continuous.tolerances import PROVEN, TIED
from poisonlp.errors import InputError

MOST_ROWS = 20
MOST_HESSIAN_ROWS = 2_000
_MONOTONE = {
    "strict": "yes, strictly: the equilibrium is unique",
    "weak": "yes, but not strictly: there may be other equilibria",
    "sampled": "at the equilibrium and at every sampled point",
    "local": "at the equilibrium, but not everywhere",
    "no": "no: there may be other equilibria, and learners may not reach this one",
}


def _number(value: float | None, digits: int = 7) -> str:
    return "none" if value is None else f"{value + 0.0:.{digits}g}"


def _constant(constant: Constant) -> str:
    return f"{_number(constant.value)} ({'exact' if constant.exact else 'estimated'})"


def _without_rounding(values: Floats, sizes: Floats) -> Floats:
    """Zero in place of what is only rounding, beside the other numbers of its own row."""
    return np.where(np.abs(values) > TIED * sizes, values, 0.0)


def _show_actions(game: Game, columns: dict[str, Floats], interest: Floats) -> None:
    """One row per coordinate; of a large game, the rows of most interest."""
    shown = np.sort(np.argsort(-np.abs(interest), kind="stable")[:MOST_ROWS])
    sizes = np.max([np.abs(values[shown]) for name, values in columns.items() if name != "dW/dδ"], axis=0)
    cleaned = [
        _without_rounding(values[shown], np.abs(values).max() if name == "dW/dδ" else sizes)
        for name, values in columns.items()
    ]
    rows = []
    for j, *cells in zip(shown, *cleaned, strict=True):
        player = game.owner[j]
        place = "" if game.size == game.players else f"[{j - game.starts[player] + 1}]"
        node = [game.names[player]] if game.names else []
        rows.append([f"{player + 1}{place}", *node, *map(_number, cells)])
    say()
    print_table(rows, ["agent", *(["node"] if game.names else []), *columns])
    if game.size > MOST_ROWS:
        say(f"and {game.size - MOST_ROWS:,} more; --json lists them all")


def _show_prices(game: Game, columns: dict[str, Floats]) -> None:
    """One row per constraint; of many, the dearest."""
    if not game.rows.count:
        return
    shown = np.sort(np.argsort(-np.abs([*columns.values()]).max(axis=0), kind="stable")[:MOST_ROWS])
    rows = [[game.rows.name(row), *(_number(prices[row]) for prices in columns.values())] for row in shown]
    say()
    print_table(rows, ["", *columns])
    if game.rows.count > MOST_ROWS:
        say(f"and {game.rows.count - MOST_ROWS:,} more; --json lists them all")


def check_hessian_size(game: Game, wanted: bool) -> None:
    if wanted and game.size > MOST_HESSIAN_ROWS:
        raise InputError(
            f"--hessian prints up to {MOST_HESSIAN_ROWS:,} rows; use poisonlp.continuous.hessian"
        )


def analysis_fields(result: Analysis) -> dict[str, Any]:
    effect, solved = result.welfare, result.solved
    constants = {name: getattr(result, name) for name in ("beta", "smoothness", "safe_shift", "shift_bound")}
    return {
        "status": "solved" if solved else "unconverged",
        "shift": result.shift,
        "equilibrium": result.clean.actions if solved else None,
        "corrupted_equilibrium": result.corrupted.actions if solved else None,
        "multipliers": result.clean.multipliers if solved else None,
        "corrupted_multipliers": result.corrupted.multipliers if solved else None,
        "predicted_shift": result.predicted_shift,
        "true_shift": result.true_shift if solved else None,
        "residual": max(result.clean.residual, result.corrupted.residual),
        "relative_residual": max(result.clean.relative_residual, result.corrupted.relative_residual),
        "interior": result.clean.interior and result.corrupted.interior,
        "monotone": result.corrupted.monotone,
        **{name: constant and vars(constant) for name, constant in constants.items()},
        "welfare_before": effect and effect.before,
        "welfare": effect and effect.after,
        "welfare_gradient": effect and effect.gradient,
        "victim_ranking": effect and effect.ranking + 1,
        "welfare_guarantee": effect and effect.guarantee,
    }


def show_analysis(game: Game, result: Analysis, welfare: str, fields: dict[str, Any]) -> None:
    residual = f"residual {fields['residual']:.1e}, relative {fields['relative_residual']:.1e}"
    if not result.solved:
        say(f"No equilibrium was found ({residual}). The game may have none within its bounds.", "bold")
        return
    attacked, effect = bool(result.shift.any()), result.welfare
    moved = _number(float(np.linalg.norm(result.true_shift)))
    headline = f"The shift moves the equilibrium by {moved}" if attacked else "Equilibrium found"
    say(f"{headline} ({residual}).", "bold")
    columns = {"equilibrium": result.clean.actions}
    if attacked:
        columns |= {"shift": result.shift, "corrupted": result.corrupted.actions, "move": result.true_shift}
        if result.predicted_shift is not None:
            columns["first order"] = result.predicted_shift
    if effect:
        columns["dW/dδ"] = effect.gradient
    _show_actions(game, columns, result.true_shift if attacked or not effect else effect.gradient)
    prices = {"price": result.clean.multipliers}
    if attacked:
        prices["corrupted price"] = result.corrupted.multipliers
    _show_prices(game, prices)

    facts = [("monotone", _MONOTONE[result.corrupted.monotone]), *_constant_facts(result, fields["interior"])]
    facts += _welfare_facts(result, welfare)
    if "corruption" in fields:
        for player in game.victims_of(result.shift)[:MOST_ROWS]:
            seen = fields["corrupted_utilities"][player]
            added = float(_without_rounding(fields["corruption"][player], abs(seen)))
            observed = f"{_number(seen)}, of which {_number(added)} is corruption"
            facts.append((f"agent {player + 1} observes", observed))
    say()
    print_table(facts)
    if "hessian" in fields:
        say("\nGame Hessian")
        for row in fields["hessian"]:
            say(" ".join(f"{_number(value, 5):>11}" for value in row))


def _constant_facts(result: Analysis, interior: bool) -> Iterator[tuple[str, str]]:
    if not (result.beta and result.smoothness and result.safe_shift):
        return
    yield "β, strong monotonicity", _constant(result.beta)
    yield "L, smoothness", _constant(result.smoothness)
    yield "safe shift β/L", _constant(result.safe_shift).replace("inf ", "any ")
    if result.shift_bound:
        yield "SUSA's Theorem 1", f"the move is at least {_constant(result.shift_bound)}"
    elif result.shift.any():
        cause = "the shift is not below β/L" if interior else "a bound or a constraint binds"
        yield "SUSA's Theorem 1", f"does not apply: {cause}"


def _welfare_facts(result: Analysis, welfare: str) -> Iterator[tuple[str, str]]:
    if (effect := result.welfare) is None:
        return
    change = f" → {_number(effect.after)}" if result.shift.any() else ""
    yield f"welfare W, {welfare}", _number(effect.before) + change
    yield "steepest victims", ", ".join(str(player + 1) for player in effect.ranking[:10])
    if effect.guarantee is not None:
        verdict = "holds" if effect.guarantee_holds else "this shift is too large for it"
        yield "SUSA's Corollary 1", f"W ≤ {_number(effect.guarantee)} for a small shift: {verdict}"


def attack_fields(result: Steering | WelfareResult) -> dict[str, Any]:
    return {name: value for name, value in vars(result).items() if name != "agents"}


def _show_attack(game: Game, result: Steering | WelfareResult, norm: str, more: dict[str, Floats]) -> None:
    say(f"The shift's L{norm.replace('inf', '∞')} norm is {_number(result.shift_norm)}.")
    if result.gap is not None and result.gap > PROVEN:
        say(f"{_bound_in_words(result)} The gap is {100 * result.gap:.3g}%.")
    if result.reason:
        say(f"{'Not proven best' if result.status == 'local' else 'Why'}: {result.reason}.")
    columns = {
        "shift": result.shift,
        "equilibrium": result.equilibrium,
        "corrupted": result.corrupted_equilibrium,
    }
    move = np.abs(result.corrupted_equilibrium - result.equilibrium)
    _show_actions(game, columns | more, np.where(result.shift, move.max() + np.abs(result.shift), move))
    _show_prices(game, {"price": result.multipliers, "corrupted price": result.corrupted_multipliers})


def _bound_in_words(result: Steering | WelfareResult) -> str:
    bound = _number(result.bound)
    if result.bounded == "shift_norm":
        return f"Proven: no shift with a norm below {bound} will do."
    if result.bounded == "moved":
        return f"Proven: no allowed shift moves the equilibrium more than {bound}."
    if result.bounded == "miss":
        return f"Proven: no allowed shift comes nearer than {bound}."
    return f"Proven: no allowed shift takes welfare past {bound}."


def show_steering(game: Game, result: Steering, norm: str) -> None:
    if result.reached:
        goal = "" if result.goal is None else ", to the goal"
        say(f"{result.status}: the equilibrium moves by {_number(result.moved)}{goal}.", "bold")
    else:
        say(
            f"{result.status}: the nearest reachable point found is {_number(result.miss)} from the goal.",
            "bold",
        )
    _show_attack(game, result, norm, {} if result.goal is None or result.reached else {"goal": result.goal})


def show_welfare(game: Game, result: WelfareResult, welfare: str, norm: str) -> None:
    change = f"{welfare} goes from {_number(result.welfare_before, 9)} to {_number(result.welfare, 9)}"
    missed = "" if result.status in ("optimal", "local") else "the level was not reached; at best, "
    say(f"{result.status}: {missed}{change}.", "bold")
    _show_attack(game, result, norm, {})


def simulation_fields(result: Simulation) -> dict[str, Any]:
    names = "learner adversary phi converged predicted distance tolerance final_actions equilibrium "
    names += "corrupted_equilibrium budget budget_exponent error_exponent regret attack_rounds "
    names += "clean_welfare corrupted_welfare total_corruption corruption_exponent"
    means = {name: values.mean(axis=0) for name, values in result.series.items()}
    return {name: getattr(result, name) for name in names.split()} | {
        "rounds": result.rounds[-1],
        "seeds": len(result.final_iterates),
        "theory": vars(result.theory),
        "records": {"round": result.rounds, **means},
    }


def show_simulation(game: Game, result: Simulation) -> None:
    verdict = "Converged" if result.converged else "Not converged"
    where = f"{_number(result.distance, 3)} from the {result.predicted} equilibrium"
    say(f"{verdict}: after {result.rounds[-1]:,} rounds, {result.learner} is {where}.", "bold")
    seeds = len(result.final_iterates)
    runs = f"Mean of {seeds} seeds" if seeds > 1 else "One seed"
    say(f"{runs}; {_number(result.tolerance, 3)} counts as settled.")
    theory, attacked = result.theory, result.adversary != "none"
    rows = [["squared error", _number(result.error_exponent, 2), _number(theory.error_exponent, 2), ""]]
    if attacked:
        say(f"Total corruption: {_number(result.total_corruption, 4)} in {result.attack_rounds:,} rounds.")
        exponents = result.corruption_exponent, theory.budget_exponent, theory.paper_budget_exponent
        rows.append(["total corruption", *(_number(exponent, 2) for exponent in exponents)])
    say()
    print_table(rows, ["exponent of t", "fitted", "asymptotic bound", "the paper's" if attacked else ""])
    columns = {"final action": result.final_actions, "equilibrium": result.equilibrium}
    if attacked:
        columns["corrupted"] = result.corrupted_equilibrium
    _show_actions(game, columns, result.corrupted_equilibrium - result.equilibrium)


def defense_fields(result: Defense) -> dict[str, Any]:
    sharp = {name: getattr(result.trade_off, name) for name in ("sharp_shifted_above", "sharp_slowed_above")}
    return vars(result) | {"alpha": result.alpha, "trade_off": vars(result.trade_off) | sharp}


def show_defense(result: Defense) -> None:
    against = f"Against a total corruption O(t^{result.rho:.4g}), {result.learner} with φ = {result.phi:.4g}"
    if result.error_exponent is None:
        say(f"{against} has no guarantee of converging.", "bold")
    else:
        say(
            f"{against} keeps a squared error O(t^{result.error_exponent:.4g}), α = {result.alpha:.4g}.",
            "bold",
        )
    bounds = result.trade_off
    say(f"\nWithout an attack its rate is α = {bounds.alpha:.4g}. At that rate, by the exponent ρ:")
    rows = []
    for outcome, side, threshold, printed in zip(*bounds.table().values(), strict=True):
        sign = "<" if side == "below" else ">"
        note = "" if printed == threshold else f"(the SUSA paper proves it for ρ {sign} {printed:.4g})"
        rows.append([f"ρ {sign} {threshold:.4g}", outcome, note])
    print_table(rows)
