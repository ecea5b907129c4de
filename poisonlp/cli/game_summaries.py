"""What the `game` commands print."""

from typing import Any

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.cli.output import print_table, say
from poisonlp.continuous import Analysis, Constant, Defense, Game, Simulation, Steering, WelfareResult
from poisonlp.errors import InputError

MOST_ROWS = 20
MOST_HESSIAN_ROWS = 2_000
_MONOTONE = {
    "strict": "yes, strictly: the equilibrium is unique",
    "weak": "yes, but not strictly: there may be other equilibria",
    "sampled": "at the equilibrium and at every sampled point",
    "local": "at the equilibrium, but not everywhere",
}


def _number(value: float | None, digits: int = 7) -> str:
    return "none" if value is None else f"{value + 0.0:.{digits}g}"


def _constant(constant: Constant) -> str:
    return f"{_number(constant.value)} ({'exact' if constant.exact else 'estimated'})"


def _show_actions(game: Game, columns: dict[str, Floats], interest: Floats) -> None:
    """One row per coordinate; of a large game, the rows of most interest."""
    shown = np.sort(np.argsort(-np.abs(interest), kind="stable")[:MOST_ROWS])
    dust = [1e-12 * np.abs(values).max() for values in columns.values()]
    rows = []
    for j in shown:
        player = game.owner[j]
        label = (
            f"{player + 1}" if game.size == game.players else f"{player + 1}[{j - game.starts[player] + 1}]"
        )
        cells = [
            values[j] * (abs(values[j]) > tiny) for values, tiny in zip(columns.values(), dust, strict=True)
        ]
        rows.append([label, *([game.names[player]] if game.names else []), *map(_number, cells)])
    say()
    print_table(rows, ["agent", *(["node"] if game.names else []), *columns])
    if game.size > MOST_ROWS:
        say(f"and {game.size - MOST_ROWS:,} more; --json lists them all")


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
    say(
        f"The shift moves the equilibrium by {moved} ({residual})."
        if attacked
        else f"Equilibrium found ({residual}).",
        "bold",
    )
    columns = {"equilibrium": result.clean.actions}
    if attacked:
        columns |= {"shift": result.shift, "corrupted": result.corrupted.actions, "move": result.true_shift}
        columns |= {} if result.predicted_shift is None else {"first order": result.predicted_shift}
    if effect:
        columns["dW/dδ"] = effect.gradient
    _show_actions(game, columns, result.true_shift if attacked or not effect else effect.gradient)

    facts = [("monotone", _MONOTONE[result.corrupted.monotone])]
    if result.beta and result.smoothness and result.safe_shift:
        facts += [
            ("β, strong monotonicity", _constant(result.beta)),
            ("L, smoothness", _constant(result.smoothness)),
        ]
        facts.append(("safe shift β/L", _constant(result.safe_shift).replace("inf ", "any ")))
        if result.shift_bound:
            facts.append(("Theorem 1", f"the move is at least {_constant(result.shift_bound)}"))
        elif attacked:
            cause = "the shift is not below β/L" if fields["interior"] else "a bound binds"
            facts.append(("Theorem 1", f"does not apply: {cause}"))
    if effect:
        facts.append((f"W, {welfare}", _number(effect.before) + f" → {_number(effect.after)}" * attacked))
        facts.append(("steepest victims", ", ".join(str(player + 1) for player in effect.ranking[:10])))
        if effect.guarantee is not None:
            verdict = "holds" if effect.guarantee_holds else "this shift is too large for it"
            facts.append(("Corollary 1", f"W ≤ {_number(effect.guarantee)} for a small shift: {verdict}"))
    for player in game.victims_of(result.shift)[:MOST_ROWS] if "corruption" in fields else ():
        seen, added = fields["corrupted_utilities"][player], fields["corruption"][player]
        added *= abs(added) > 1e-12 * abs(seen)
        facts.append(
            (f"agent {player + 1} observes", f"{_number(seen)}, of which {_number(added)} is corruption")
        )
    say()
    print_table(facts)
    if "hessian" in fields:
        say("\nGame Hessian")
        for row in fields["hessian"]:
            say(" ".join(f"{_number(value, 5):>11}" for value in row))


def _show_attack(game: Game, result: Steering | WelfareResult, norm: str, more: dict[str, Floats]) -> None:
    say(f"The shift's L{norm.replace('inf', '∞')} norm is {_number(result.shift_norm)}.")
    if result.reason:
        say(f"{'Not proven best' if result.status == 'local' else 'Why'}: {result.reason}.")
    columns = {
        "shift": result.shift,
        "equilibrium": result.equilibrium,
        "corrupted": result.corrupted_equilibrium,
    }
    move = np.abs(result.corrupted_equilibrium - result.equilibrium)
    _show_actions(game, columns | more, np.where(result.shift, move.max() + np.abs(result.shift), move))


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
    names += "clean_welfare corrupted_welfare"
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
        say(f"The attack spent {_number(result.budget, 4)} in {result.attack_rounds:,} rounds.")
        exponents = result.budget_exponent, theory.budget_exponent, theory.paper_budget_exponent
        rows.append(["budget", *(_number(exponent, 2) for exponent in exponents)])
    say()
    print_table(rows, ["exponent of t", "fitted", "asymptotic bound", "the paper's" * attacked])
    columns = {"final action": result.final_actions, "equilibrium": result.equilibrium}
    columns |= {"corrupted": result.corrupted_equilibrium} if attacked else {}
    _show_actions(game, columns, result.corrupted_equilibrium - result.equilibrium)


def show_defense(result: Defense) -> None:
    against = f"Against a budget O(t^{result.rho:.4g}), {result.learner} with φ = {result.phi:.4g}"
    if result.error_exponent is None:
        say(f"{against} has no guarantee of converging.", "bold")
    else:
        say(
            f"{against} keeps a squared error O(t^{result.error_exponent:.4g}), α = {result.alpha:.4g}.",
            "bold",
        )
    bounds = result.trade_off
    say(f"\nWithout an attack its rate is α = {bounds.alpha:.4g}. At that rate, by budget exponent ρ:")
    print_table(
        [
            (f"ρ < {bounds.keeps_rate_below:.4g}", "md-scb keeps its rate (Corollary 4)"),
            (f"ρ > {bounds.slowed_above:.4g}", "the phased attack slows any learner (Corollary 4)"),
            (
                f"ρ < {bounds.resists_shift_below:.4g}",
                "md-scb still finds the clean equilibrium (Corollary 2)",
            ),
            (f"ρ > {bounds.shifted_above:.4g}", "SUSA moves any learner's limit (Corollary 2)"),
        ]
    )
