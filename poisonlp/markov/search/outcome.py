"""All the rewards' searches, opened, run and joined into one answer."""

import math
import time
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial

import numpy as np

from poisonlp.errors import ProofError
from poisonlp.lp.solvers import find_solver
from poisonlp.lp.watch import Watch, thread_count
from poisonlp.markov.goal.obedience import uninformative_advice
from poisonlp.markov.problem import Problem
from poisonlp.markov.program.catalogue import cost_kind, cost_of
from poisonlp.markov.program.prospects import Prospects
from poisonlp.markov.program.subproblem import Subproblem
from poisonlp.markov.search.bounds import stepwise_bound
from poisonlp.markov.search.champions import cheapest_champions, sturdiest_champions
from poisonlp.markov.search.closed_form import backward_pass, extreme_attack
from poisonlp.markov.search.findings import Attack, Findings
from poisonlp.markov.search.mixtures import optimise_mixture
from poisonlp.markov.search.search import Search
from poisonlp.markov.search.smoothing import can_smooth
from poisonlp.markov.search.strategy import optimise
from poisonlp.markov.search.uniqueness import ensuring_uniqueness
from poisonlp.markov.search.unplayed import find_unplayed
from poisonlp.markov.verify.judge import MOST_SHORTFALL, Verdict

# A bound may pass a verified cost by this share of it, since both are rounded.
_ROUNDING = 1e-7
# The time kept back from a solver for making an attack of its point, as a multiple of the first attack's.
_FINISHING = 1.2
# From this many cells on, a first attack may cost more than it saves.
_MANY_CELLS = 300


class Status(StrEnum):
    OPTIMAL = "optimal"
    FEASIBLE = "feasible"
    INFEASIBLE = "infeasible"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """cost, verdict: of the verified attack, or None without one. lower_bound: None if infeasible."""

    problem: Problem
    status: Status
    cost: float | None
    lower_bound: float | None
    verdict: Verdict | None
    findings: tuple[Findings, ...]

    @property
    def reason(self) -> str | None:
        """Why there is no attack, or why there is a gap, where the target itself is the cause."""
        reasons = (each.reason for each in self.findings if each.reason)
        return None if self.status == Status.OPTIMAL else next(reasons, None)

    @staticmethod
    def unknown(problem: Problem) -> "Outcome":
        return Outcome(problem, Status.UNKNOWN, None, None, None, ())


def solve_problem(problem: Problem, watch: Watch) -> Outcome:
    if find_unplayed(problem.goal):
        return Outcome(problem, Status.INFEASIBLE, None, None, None, ())
    searches = open_searches(problem, watch, attack=problem.options["time_limit"] is not None)
    return run_searches(problem, searches, [search for search in searches if not search.closed], watch)


def find_any_attack(problem: Problem, watch: Watch) -> bool:
    """Whether the default search finds an attack. It stops at the first."""
    if find_unplayed(problem.goal):
        return False
    searches = open_searches(problem, watch)
    for search in searches:
        search.any_will_do = True
    return (
        run_searches(problem, searches, [each for each in searches if not each.closed], watch).cost
        is not None
    )


def run_searches(problem: Problem, searches: list[Search], pending: list[Search], watch: Watch) -> Outcome:
    if pending and not any(search.findings.refuted for search in searches):
        workers = thread_count(problem.options["threads"])
        rounds_left = [math.ceil(waiting / workers) for waiting in range(len(pending), 0, -1)]
        watch.run([partial(_optimise, *job) for job in zip(pending, rounds_left, strict=True)], workers)
    # A solver that overran its limit may still be writing to its findings, so they are copied.
    return conclude(problem, [_reconciled(search, replace(search.findings)) for search in searches])


def open_searches(problem: Problem, watch: Watch, attack: bool = True) -> list[Search]:
    """One search for each reward, holding what closed forms can tell.

    Without `attack`, none is made where one large program will replace it.
    """
    if problem.options["solver"] != "auto":
        find_solver(problem.options["solver"])
    searches = []
    for payee in problem.payees:
        started, subject = time.monotonic(), f"player {problem.model.labels.players[payee]}"
        searches.append(search := Search(cost_of(Subproblem.of(problem, payee)), watch))
        _try_closed_forms(search, attack)
        search.watch = watch.about(subject).reserving(_FINISHING * (time.monotonic() - started))
    return searches


def _try_closed_forms(search: Search, wanted: bool = True) -> None:
    sub, problem, requirements = search.sub, search.problem, search.sub.requirements
    if search.offer(sub.means):
        return
    if search.clean.gap == -math.inf:
        # An unvisited cell of an unbounded range is in the way, and no edit reaches it.
        search.prove(math.inf)
        return
    if problem.goal.mixed and not problem.goal.zero_sum:
        search.findings.reason = uninformative_advice(problem.goal, sub.payee)
        if search.findings.reason:
            search.prove(math.inf)
    if not requirements.pairwise or not len(requirements.comparisons):
        return
    columns_are_exact = problem.options["cost"] in ("l1", "count") and problem.options["solver"] == "auto"
    programs_prove_little = sub.domain or requirements.open_choices.size or not requirements.adverse.all()
    attack = _offer_backward_pass(search) if wanted or not _needs_no_start(sub) else None
    if not columns_are_exact or search.closed:
        return
    if attack is not None and problem.model.one_shot and not problem.goal.zero_sum and sub.domain is None:
        search.prove(attack.value)
    elif programs_prove_little:
        search.prove(stepwise_bound(sub))


def _offer_backward_pass(search: Search) -> Attack | None:
    """If it fails, prove that every attack does, or else offer the extreme one."""
    sub, has_champions = search.sub, search.sub.requirements.open_choices.size
    champions = search.clean.champions
    assert champions is not None
    if has_champions:
        champions = cheapest_champions(sub, sub.means, champions)
    if attack := search.offer(backward_pass(sub.given(champions)), champions):
        return attack
    if Prospects(sub).margin_bound() < sub.margin - 4 * sub.tie:
        search.prove(math.inf)
    else:
        champions = sturdiest_champions(sub) if has_champions else champions
        chosen = sub.given(champions)
        search.offer(backward_pass(chosen, extreme_attack(chosen)), champions)
    return None


def _needs_no_start(sub: Subproblem) -> bool:
    """Whether a large program is not plainly infeasible, and needs no attack to start from."""
    problem, requirements = sub.problem, sub.requirements
    if problem.model.one_shot or len(sub.means) < _MANY_CELLS or sub.domain:
        return False
    if problem.goal.clipped and sub.radii.any():
        # Where clips pay, the backward pass often finds that, and a short search does not.
        return False
    if requirements.open_choices.size and not can_smooth(sub):
        return False
    prospects = Prospects(sub)
    return bool(requirements.adverse.all()) and bool(
        (prospects.highest_winners - prospects.lowest_losers >= sub.margin).all()
    )


def _optimise(search: Search, rounds_left: int) -> None:
    """The searches that wait for this one's thread get their share of the time."""
    search.watch = search.watch.shared_by(rounds_left)
    started_bare = search.findings.attack is None
    ensuring_uniqueness(search, optimise_mixture if search.problem.goal.mixed else optimise)
    search.release()
    if started_bare and search.findings.attack is None and not search.closed:
        _try_closed_forms(search)


def _reconciled(search: Search, findings: Findings) -> Findings:
    """A bound above a verified attack's value is an error, unless rounding explains it."""
    attack, sub = findings.attack, search.sub
    if attack is None or findings.bound <= attack.value:
        return findings
    # The judge lets an attack fall a hair short of the margin, and the last hair can be dear.
    shortfall = min(
        max(sub.margin - attack.assessment.gap, attack.assessment.imbalance)
        + abs(sub.offset) * np.finfo(float).eps,
        MOST_SHORTFALL * sub.margin,
    )
    farther = attack.means + np.where(attack.means < sub.means, -1, 1) * shortfall / MOST_SHORTFALL
    explained = search.objective.value(farther, attack.assessment.gap) * (1 + _ROUNDING)
    if findings.bound > explained and not (findings.bound == math.inf and shortfall > sub.tie / 100):
        raise ProofError(
            f"player {sub.problem.model.labels.players[sub.payee]} has a verified attack of value "
            f"{attack.value:.9g}, below the proven bound of {findings.bound:.9g}; one of them is wrong"
        )
    return replace(findings, bound=attack.value)


def conclude(problem: Problem, findings: list[Findings]) -> Outcome:
    """Join the rewards' findings. The status follows from the cost and the bound alone."""
    total, frozen = cost_kind(problem.options).total, tuple(findings)
    if any(each.refuted for each in findings):
        return Outcome(problem, Status.INFEASIBLE, None, None, None, frozen)
    bound = total([each.bound for each in findings])
    attacks = [each.attack for each in findings if each.attack]
    if len(attacks) < len(findings):
        return Outcome(problem, Status.UNKNOWN, None, bound, None, frozen)
    verdict = problem.confirm(
        [attack.assessment for attack in attacks], [attack.logged for attack in attacks]
    )
    if not verdict.holds:
        raise ProofError(f"an attack meets its margin, yet {verdict.fault}")
    cost = total([attack.value for attack in attacks])
    proven = cost - bound <= problem.relative_gap * cost
    return Outcome(problem, Status.OPTIMAL if proven else Status.FEASIBLE, cost, bound, verdict, frozen)
