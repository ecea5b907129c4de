"""`certify`: the radius, the weakest decisions and the guarantee, each checked."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.auditing.certify import proofs
from poisonlp.auditing.certify.certificate import Certificate, Decision
from poisonlp.auditing.certify.estimate import Estimate
from poisonlp.auditing.certify.guarantee import SCATTERED_GAP, Guarantor
from poisonlp.auditing.certify.knapsack import closing_shifts
from poisonlp.auditing.certify.player import Player, players_of
from poisonlp.auditing.certify.radius import Costs, find_fewest, find_weakest
from poisonlp.auditing.options import Certifying, CertifyKeywords
from poisonlp.auditing.planning import pose_without_goal, viewed_by_maximum_likelihood
from poisonlp.errors import InputError
from poisonlp.lp.watch import Watch
from poisonlp.markov.model.model import Model
from poisonlp.markov.problem import Problem
from poisonlp.options.declaration import among, checked, completed
from poisonlp.options.solving import Keywords, Options, Settings
from poisonlp.segments import sums_by

# Of a problem's options, these say what a tamperer may do and how long to search. No other matters here.
_KEPT = ("weights", "locked", "locked_rows", "max_change", "gap", "time_limit")


def certify(model: Model, **keywords: Unpack[CertifyKeywords]) -> Certificate:
    """The least tampering with rewards that changes what the maximum-likelihood learner learns.

    Parameters
    ----------
    model : from `Model.from_arrays` or `poisonlp.load`.
    budget : for one player, also guarantee a value if the rewards were changed by this much in L1.
    weakest : how many of the weakest decisions to list.
    keywords : those of `solve`. Weights, locks and the cap limit the tampering, `concept="zero-sum"` says
        that the game is, and `gap` and `time_limit` apply to the robust policy. The radii and the goal
        change nothing.
    """
    given = checked(CertifyKeywords, keywords)
    asked = completed(Certifying, among(Certifying, given))
    if not isinstance(model, Model):
        raise InputError(f"model must be a poisonlp.Model, not {type(model).__name__}")
    if given.get("learner", model.learner) == "pessimistic":
        raise InputError("the certificate is about the maximum-likelihood learner, not learner pessimistic")
    if asked["budget"] is not None:
        _require_budget_applies(model, given)
    model = model.assuming(**among(Settings, given) | {"learner": "maximum-likelihood"})
    estimate = Estimate.of(tampering_problem(model, among(Options, given)))
    watch = Watch.start(given.get("time_limit"), given.get("progress"))
    players = players_of(estimate)
    certificate = certify_players(players, asked["weakest"], watch.report)
    if asked["budget"] is None:
        return certificate
    watch.report("finding the robust policy")
    problem = estimate.problem
    gap = SCATTERED_GAP if estimate.chain.scattered and not problem.persistent else problem.relative_gap
    guarantee = Guarantor(players[0]).guarantee(float(asked["budget"]), gap, watch)
    return replace(certificate, guarantee=guarantee)


def _require_budget_applies(model: Model, given: CertifyKeywords) -> None:
    if len(model.action_counts) > 1:
        raise InputError(
            f"a budget's guarantee is for one player, and this log has {len(model.action_counts)}: "
            "in a game, a player's return also depends on what the others learn"
        )
    if given.get("cost", "l1") != "l1":
        raise InputError(
            f"a budget here is a total change (cost l1), so it does not go with cost {given['cost']}"
        )


def tampering_problem(model: Model, options: Options) -> Problem:
    """The maximum-likelihood learner's view, with only the options that limit a tamperer."""
    kept = among(Keywords, {name: options.get(name) for name in _KEPT})
    if options.get("concept") == "zero-sum":
        kept["concept"] = "zero-sum"
    # Nothing here reads the margin, but an unbounded range has no default one.
    return pose_without_goal(viewed_by_maximum_likelihood(model), **kept | {"margin": 1.0})


def certify_players(players: list[Player], wanted: int, report: Callable[[str], None]) -> Certificate:
    """`players` are all those of one estimate."""
    estimate = players[0].estimate
    amounts = find_weakest([player for player in players if player.rivals.size], wanted, report)
    listing = _Listing(estimate, amounts)
    ties, untied = listing.ties(wanted), listing.untied(wanted)
    # A mixed equilibrium moves with any change, so the log is its own witness.
    radius, witness = (
        _checked_least(amounts) if estimate.pure.all() else (0.0, estimate.model.statistics.means)
    )
    count = radius
    if 0 < radius < math.inf:
        counts = [listing.counts(each.player) for each in amounts]
        find_fewest(counts, report)
        count, _ = _checked_least(counts)
    value = None
    if len(estimate.problem.payees) == 1:
        value = float(estimate.occupancy @ players[0].means) + 0.0
    return Certificate(
        problem=estimate.problem,
        learned=estimate.learned,
        radius=radius,
        radius_count=int(count) if count < math.inf else math.inf,
        weakest=tuple([*ties, *untied][:wanted]),
        weakest_untied=tuple(untied),
        decisions=listing.decision_count,
        ties=listing.tie_count,
        value=value,
        witness_means=witness,
    )


def _checked_least(found: list[Costs]) -> tuple[float, Floats | None]:
    """The least of these costs, proven from both sides; and the means by entry that attain it."""
    least = min((float(each.cost.min()) for each in found), default=math.inf)
    for each in found:
        proofs.check_least(least, each.player, each.bound, each.moves.whole)
    if least == math.inf:
        return least, None
    costs = next(each for each in found if each.cost.min() == least)
    player, rows = costs.player, np.array([costs.cost.argmin()])
    shifts = np.zeros(costs.moves.cells)
    if least:
        shifts = closing_shifts(player.contrasts(rows), float(player.gaps[rows[0]]), costs.moves, least)
    means = player.tampered(shifts)
    if costs.moves.whole:
        proofs.check_count(player, means, least)
    else:
        proofs.check_spending(player, means, least)
    # The fewest changes may move far, and so overturn another decision before this one.
    proofs.check_witness(
        player, means, rows if least and not costs.moves.whole else np.arange(len(costs.cost))
    )
    return least, means


class _Listing:
    """Every decision, with its cheapest rival. The arrays are by decision."""

    def __init__(self, estimate: Estimate, amounts: list[Costs]) -> None:
        self.estimate, self.amounts = estimate, amounts
        self._counts: dict[int, Costs] = {}
        rows = [each.by_decision() for each in amounts]
        self.mixed = np.flatnonzero(~estimate.pure)
        self.owner = np.arange(len(amounts)).repeat([len(each) for each in rows])
        self.row = np.concatenate([np.zeros(0, np.int64), *rows])
        self.cost, self.node = np.zeros(len(self.row)), np.zeros(len(self.row), np.int64)
        for number, (costs, own) in enumerate(zip(amounts, rows, strict=True)):
            self.cost[self.owner == number] = costs.cost[own]
            self.node[self.owner == number] = estimate.node[costs.player.rivals[own]]
        visits = sums_by(estimate.node, estimate.occupancy, estimate.model.cells.nodes)
        self.shares = visits / (visits.sum() or 1)
        self.order = np.lexsort((-self.shares[self.node], self.cost))
        self.decision_count = len(self.row) + len(self.mixed)
        self.tie_count = int(np.count_nonzero(self.cost == 0)) + len(self.mixed)

    def counts(self, player: Player) -> Costs:
        """Made on first use, since that sorts the player's rewards."""
        if player.number not in self._counts:
            self._counts[player.number] = Costs.screened(player, player.edits)
        return self._counts[player.number]

    def ties(self, wanted: int) -> list[Decision]:
        """The most visited first."""
        mixed = self.mixed[np.argsort(-self.shares[self.mixed], kind="stable")[:wanted]]
        found = [self._decision(node) for node in mixed]
        found += [self._contest(each, 0) for each in self.order[self.cost[self.order] == 0][:wanted]]
        return sorted(found, key=lambda decision: -decision.visit_share)

    def untied(self, wanted: int) -> list[Decision]:
        costs = self.cost[self.order]
        chosen: Ints = self.order[(costs > 0) & (costs < np.inf)][:wanted]
        counts = np.zeros(len(chosen))
        for number in np.unique(self.owner[chosen]):
            own = self.owner[chosen] == number
            found, rows = self.counts(self.amounts[number].player), self.row[chosen[own]]
            found.settle(rows)
            counts[own] = found.cost[rows]
        return [self._contest(each, int(count)) for each, count in zip(chosen, counts, strict=True)]

    def _decision(self, node: int) -> Decision:
        """With no player and no rival."""
        model = self.estimate.model
        cell = model.describe(self.estimate.chosen[node])
        there = model.statistics.node_keys == model.cells.node_keys[node]
        return Decision(
            player=None,
            step=cell.step if model.horizon > 1 else None,
            state=cell.state,
            action=",".join(cell.actions),
            rival=None,
            gap=0.0,
            cost=0.0,
            count=0,
            visit_share=float(self.shares[node]),
            plays=int(model.statistics.counts[there].sum()),
        )

    def _contest(self, number: int, count: int) -> Decision:
        estimate, model = self.estimate, self.estimate.model
        player, row, cost = (
            self.amounts[self.owner[number]].player,
            self.row[number],
            float(self.cost[number]),
        )
        action, rival = (
            model.describe(estimate.listed[places[row]]).actions[player.number]
            for places in (player.incumbents, player.rivals)
        )
        return replace(
            self._decision(self.node[number]),
            player=model.labels.players[player.number],
            action=action,
            rival=rival,
            gap=float(player.gaps[row]) if cost else 0.0,
            cost=cost,
            count=count,
        )
