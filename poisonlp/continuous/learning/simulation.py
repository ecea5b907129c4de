"""Simulate bandit learners under attack."""

import logging
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.checks import require_all
from poisonlp.continuous.equilibria.solving import equilibrium, strict_equilibrium
from poisonlp.continuous.games.game import Game
from poisonlp.continuous.games.objectives import Welfare, objective_for
from poisonlp.continuous.inputs import LARGEST, moderate, vector, whole
from poisonlp.continuous.learning import learners, theory
from poisonlp.continuous.learning.adversaries import AdversaryFunction, FunctionAdversary, ShiftingAdversary
from poisonlp.continuous.learning.payoffs import PythonPayoffs, payoffs_of
from poisonlp.continuous.learning.results import SERIES, Simulation, Theory
from poisonlp.continuous.learning.runs import Runs
from poisonlp.continuous.learning.susa import Offset, corruption, require_box, susa
from poisonlp.continuous.tolerances import SOLVED
from poisonlp.errors import InputError

MOST_ROUNDS = 10**11
MOST_SEEDS = 10_000
MOST_STORED = 10**8  # seeds × coordinates
RECORDS_PER_DECADE = 12


def simulate(
    game: Game,
    *,
    learner: theory.LearnerName | learners.Learner = "md-scb",
    rounds: float = 1_000_000,
    seeds: int = 8,
    phi: float | None = None,
    shift: ArrayLike | None = None,
    adversary: AdversaryFunction | None = None,
    rho: float | None = None,
    allowance: float | None = None,
    gamma: float | None = None,
    offset: Offset = "corrected",
    noise: float = 0.0,
    step_scale: float = 1.0,
    raw_utilities: bool = False,
    welfare: Welfare = "profit",
    start: ArrayLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Simulation:
    """Run `seeds` independent runs of a learner that sees only its own, perhaps corrupted, utility.

    learner: "md-scb", "mamd", or an object with the methods `play` and `update`.
    rounds, seeds: the length of each run, and how many runs there are.
    phi: the exponent of a built-in learner's step sizes.
    shift: one number per coordinate. With it, the adversary is SUSA.
    adversary: a function f(t, played, spent) that gives what to add to each utility, in place of SUSA.
    rho, allowance: keep SUSA's total corruption within allowance·t^rho.
    gamma: stop SUSA early, as in the paper's Corollary 3.
    offset: as for `corruption`.
    noise: the standard deviation of Gaussian noise on every observed utility.
    step_scale: a factor on the default step sizes.
    raw_utilities: subtract no constant from the utilities.
    welfare: what to record, as for `welfare`.
    start: the learners' first actions; by default, the centre of the box.
    seed, jobs: the same seed gives the same runs, on any number of threads.
    progress: called with the rounds played so far, and their total.
    """
    rounds = whole("rounds", rounds, 1, MOST_ROUNDS)
    seeds = whole("seeds", seeds, 1, MOST_SEEDS)
    whole("seeds × coordinates", seeds * game.size, 1, MOST_STORED)
    seed = whole("seed", seed, 0, 2**63)
    jobs = None if jobs is None else whole("jobs", jobs, 1, 1024)
    noise = moderate("noise", noise, least=0)
    step_scale = moderate("step_scale", step_scale, above=0, most=1e12)
    require_box(game, "the learners explore")
    if not np.isfinite(game.upper - game.lower).all():
        raise InputError(
            "bounds: learners explore a box, so every action needs a finite lower and upper bound"
        )
    delta = game.checked_shift(shift)
    first = game.centre if start is None else vector("start", start, game.size, spread=True)
    require_all("start", (game.lower < first) & (first < game.upper), first, "strictly inside the bounds")
    kind = _kind(adversary, delta, rho, allowance, gamma)
    known = game.has_utilities or welfare != "profit"
    worth = objective_for(game, welfare).value if known else lambda x: math.nan
    clean = strict_equilibrium(game).x
    corrupted = equilibrium(game, delta).actions if delta.any() else clean

    agent: learners.Learner
    name: str
    if isinstance(learner, str):
        phi = theory.checked_phi(learner, phi)
        scales = learners.scales_of(game, clean, noise, raw_utilities)
        agent = (learners.md_scb if learner == "md-scb" else learners.mamd)(game, scales, phi, step_scale)
        name, baseline, alpha = learner, scales.baseline, theory.clean_rate(learner, phi)
    elif not all(callable(getattr(learner, method, None)) for method in ("play", "update")):
        raise InputError("learner must be md-scb, mamd, or an object with the methods play and update")
    elif phi is not None or step_scale != 1 or kind == "phased":
        raise InputError("phi, step_scale and gamma need the rate of a built-in learner")
    else:
        agent, name, baseline, alpha = learner, "custom", np.zeros(game.players), math.nan

    stop = 0 if kind == "none" else rounds
    if gamma is not None:
        stop = math.ceil(rounds ** (1 - 2 * alpha * (1 - gamma)) - 1e-6)
    if rho is not None and allowance is None:
        allowance = float(np.abs(corruption(game, _probe(game, clean), delta, offset=offset)).sum())
    attack = susa(game, delta, offset)
    limit = math.inf if allowance is None else float(allowance)
    shifting = ShiftingAdversary(attack, stop, limit, float(rho or 0), np.zeros(len(attack.victims)))

    def record(x: Floats, played: Floats, spent: float) -> list[float]:
        gaps = [point - goal for point in (played, x) for goal in (clean, corrupted)]
        return [*(math.sqrt(gap @ gap) for gap in gaps), spent, worth(played), worth(x)]

    payoffs = payoffs_of(game)
    steps = np.arange(math.ceil(RECORDS_PER_DECADE * math.log10(rounds)))
    spaced = np.minimum(np.round(10 ** (steps / RECORDS_PER_DECADE)), rounds)
    recorded = np.unique([*spaced, rounds]).astype(np.int64)
    parts = payoffs, agent, FunctionAdversary(adversary) if callable(adversary) else shifting
    built_in = name != "custom" and kind != "custom" and not isinstance(payoffs, PythonPayoffs)
    runs = Runs(game, parts, first, baseline, noise, recorded, record)
    outcomes = runs.run(seed, seeds, built_in, jobs, progress)
    records, finals = (np.array(part) for part in zip(*outcomes, strict=True))

    expected = _theory(name, kind, phi, alpha, rho, gamma, offset)
    nearer = np.linalg.norm(finals.mean(axis=0) - corrupted) < np.linalg.norm(finals.mean(axis=0) - clean)
    result = Simulation(
        learner=name,
        adversary=kind,
        phi=phi,
        rounds=recorded,
        series=dict(zip(SERIES, np.moveaxis(records, 2, 0), strict=True)),
        final_iterates=finals,
        equilibrium=clean,
        corrupted_equilibrium=corrupted,
        clean_welfare=worth(clean),
        corrupted_welfare=worth(corrupted),
        predicted="corrupted" if kind == "susa" or (nearer and expected.error_exponent is None) else "clean",
        tolerance=_tolerance(game, clean, corrupted),
        attack_rounds=stop,
        theory=expected,
    )
    if not result.converged:
        logging.getLogger("poisonlp").info(
            f"the learners have not converged: they end {result.distance:.3g} from the {result.predicted} "
            f"equilibrium, where {result.tolerance:.3g} counts as settled. Try more rounds, or tighter bounds"
        )
    return result


def _kind(
    adversary: object, shift: Floats, rho: float | None, allowance: float | None, gamma: float | None
) -> str:
    """The adversary that the options describe."""
    if rho is not None and gamma is not None:
        raise InputError("give rho to limit the total corruption or gamma for the phased attack, not both")
    if allowance is not None and rho is None:
        raise InputError("allowance is the constant in allowance·t^rho, so it needs rho")
    for name, value, high in (("rho", rho, 1), ("gamma", gamma, 1), ("allowance", allowance, LARGEST)):
        if value is not None:
            moderate(name, value, least=0, most=high)
            if callable(adversary) or not shift.any():
                raise InputError(f"{name} restrains SUSA, so it needs a shift and no adversary of your own")
    if adversary is not None:
        if not callable(adversary):
            raise InputError("adversary must be a function f(t, played, spent); for SUSA, give a shift")
        return "custom"
    if rho is not None:
        return "limited"
    if gamma is not None:
        return "phased"
    return "susa" if shift.any() else "none"


def _probe(game: Game, clean: Floats) -> Floats:
    """A point near the clean equilibrium where the attack has a cost, even if that one does not move."""
    return clean + 0.01 * (game.centre - clean)


def _tolerance(game: Game, clean: Floats, corrupted: Floats) -> float:
    """A quarter of the equilibrium's move; without one, a tenth of its room in the box."""
    if (moved := float(np.linalg.norm(corrupted - clean))) > SOLVED * np.linalg.norm(clean):
        return moved / 4
    room = np.linalg.norm(np.minimum(clean - game.lower, game.upper - clean))
    return float(room or 0.05 * np.linalg.norm(game.upper - game.lower)) / 10


def _theory(
    learner: str,
    kind: str,
    phi: float | None,
    alpha: float,
    rho: float | None,
    gamma: float | None,
    offset: Offset,
) -> Theory:
    if phi is None or kind == "custom":
        return Theory()
    if kind == "none":
        return Theory(-2 * alpha)
    if rho is not None:
        return Theory(theory.attacked_error_exponent(learner, phi, rho), rho, rho)
    span = 1.0 if gamma is None else 1 - 2 * alpha * (1 - gamma)
    budget = span * (1 - alpha) if offset == "corrected" else None
    return Theory(-2 * alpha if gamma is None else None, budget, span * (1 - 2 * alpha / 3))
