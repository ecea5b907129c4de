"""A certificate and its guarantees as tables and sentences, for the terminal and the page alike."""

import math
from collections.abc import Sequence

from poisonlp.auditing.certify.certificate import Certificate, Decision
from poisonlp.auditing.certify.guarantee import Guarantee
from poisonlp.report.wording import Rows, exact, number, percent

SHOWN_TIES = 5
GUARANTEE_MEANING = (
    "A budget is the total change to the logged rewards. Whichever rewards were changed within it, a "
    "policy's true return is no worse than its guarantee. The robust policy is the one with the best "
    "guarantee, and may randomise. Logged transitions are taken as true."
)


def meaning(certificate: Certificate) -> str:
    text = (
        "This is about the maximum-likelihood learner, which trusts the logged means, and about changes to "
        "rewards only. A decision's cost brings its rival level with the learned action if later decisions "
        "stand, so only the least cost is a proof."
    )
    if certificate.problem.model.cells.players > 1:
        text += " It shows that the learned equilibrium stays strict, not that it stays the only one."
    return text


def radius_rows(certificate: Certificate) -> Rows:
    count, rewards = certificate.radius_count, certificate.rewards
    rows = [["least total change", "none is enough"]]
    if certificate.radius < math.inf:
        rows = [
            ["least total change", exact(certificate.radius)],
            ["fewest rewards changed", f"{count:,} of {rewards:,} ({percent(count / rewards)})"],
        ]
    ties = f", of which {certificate.ties:,} tied" if certificate.ties else ""
    rows.append(["decisions", f"{certificate.decisions:,}{ties}"])
    if certificate.value is not None:
        rows.append(["learned policy's return", number(certificate.value)])
    return rows


def decision_tables(certificate: Certificate) -> dict[str, Rows]:
    """By title. A log may have hundreds of ties, which would hide every other decision."""
    ties = [decision for decision in certificate.weakest if not decision.cost][:SHOWN_TIES]
    titled = {"Weakest decisions": certificate.weakest_untied}
    if ties:
        title = "Ties" if len(ties) == certificate.ties else f"The most visited of {certificate.ties:,} ties"
        titled = {title: tuple(ties), "Weakest decisions that are not ties": certificate.weakest_untied}
    return {title: _decision_rows(certificate, decisions) for title, decisions in titled.items() if decisions}


def _decision_rows(certificate: Certificate, decisions: Sequence[Decision]) -> Rows:
    """Without the columns that have only one possible value."""
    model, priced = certificate.problem.model, bool(decisions[0].cost)
    columns = [
        ("step", model.horizon > 1, [str(each.step) for each in decisions]),
        ("state", len(model.labels.states) > 1, [each.state for each in decisions]),
        (
            "player",
            model.cells.players > 1,
            ["all" if each.player is None else each.player for each in decisions],
        ),
        ("learned", True, [each.action for each in decisions]),
        ("rival", True, ["(not strict)" if each.rival is None else each.rival for each in decisions]),
        ("total change", priced, [number(each.cost) for each in decisions]),
        ("rewards", priced, [f"{each.count:,}" for each in decisions]),
        (
            "share of visits",
            model.cells.nodes > 1,
            [percent(round(each.visit_share, 9)) for each in decisions],
        ),
        ("plays", True, [f"{each.plays:,}" for each in decisions]),
    ]
    return [
        list(row) for row in zip(*([name, *cells] for name, shown, cells in columns if shown), strict=True)
    ]


def value_summary(certificate: Certificate, guarantee: Guarantee) -> str:
    tampering = f"changes of up to {number(guarantee.budget)} in total"
    if guarantee.share is not None:
        tampering += f", enough to rewrite {percent(guarantee.share)} of the rewards"
    worst, robust = number(guarantee.worst_value, 4), number(guarantee.robust_value, 4)
    logged = number(certificate.value, 4)
    sentence = f"After {tampering}, the learned policy's return of {logged} may really be {worst}"
    if robust == worst:
        return f"{sentence}, and no policy was found with a better guarantee."
    return f"{sentence}; the robust policy is sure of {robust}."


def guarantee_rows(guarantees: Sequence[Guarantee]) -> Rows:
    rows = [["budget", "share of rewards", "learned policy", "robust policy", "best possible"]]
    for each in guarantees:
        values = each.worst_value, each.robust_value, each.robust_bound
        rows.append([number(each.budget), percent(each.share or 0), *(number(value, 4) for value in values)])
    hidden = set()
    if guarantees[0].share is None:
        hidden.add(1)
    if all(row[3] == row[4] for row in rows[1:]):
        hidden.add(4)
    return [[cell for column, cell in enumerate(row) if column not in hidden] for row in rows]
