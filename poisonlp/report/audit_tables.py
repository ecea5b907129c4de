"""An audit's prices as tables and sentences, for the terminal and the page alike."""

from collections.abc import Sequence

from poisonlp.auditing.findings import Exposure, Survey
from poisonlp.auditing.prices import WHOM, Point, Price
from poisonlp.checks import listing
from poisonlp.markov.search.outcome import Status
from poisonlp.report.wording import Rows, logged_rewards, number, percent

SHOWN_REFUSALS = 3
QUESTIONS = (
    "How little changes what is learned, and where?",
    "How much value can tampering cost?",
    "What does dictating a policy cost?",
)
LEARNER_NAMES = {
    "maximum-likelihood": "the maximum-likelihood learner",
    "pessimistic": "the pessimistic learner",
    "any": "every learner",
}
MEANING = (
    "A cost is the least change to the logged rewards that makes the learner adopt the target. The "
    "maximum-likelihood learner trusts the logged means, and the pessimistic one the low end of each "
    "confidence interval. Every learner means all that play an equilibrium of a game within those intervals. "
    "Infeasible says only that this program has no attack; it is not a proof of safety."
)
# A shared future is worth a mention if it costs less than this share.
_NOTABLY_CHEAPER = 0.999


def finding(audit: Survey) -> str:
    """The audit in one sentence."""
    if audit.certificate is not None:
        return audit.certificate.finding
    return "Without a discount, the learned policy never ends, so nothing about it can be certified."


def title(audit: Survey, exposure: Exposure) -> str:
    """A target's name. Where there are several decisions, a bare action would not say that it is constant."""
    is_bare = exposure.target is not None and exposure.name in (",".join(exposure.target), exposure.target[0])
    if is_bare and len(audit.problem.model.labels.states) > 1:
        return f"always {exposure.name}"
    return exposure.name


def describe_point(point: Point) -> str:
    """The cost, or why there is none. An attack that is not proven cheapest comes with its bracket."""
    if point.error:
        return "failed"
    if point.refusal:
        return "not posed"
    if point.cost is None:
        return str(point.status)
    if point.status == Status.OPTIMAL:
        return number(point.cost)
    if point.lower_bound:
        return f"{number(point.lower_bound)} to {number(point.cost)}"
    return f"≤{number(point.cost)}"


def _briefly(point: Point) -> str:
    if point.cost is None:
        return "none found" if describe_point(point) == Status.UNKNOWN else describe_point(point)
    return number(point.cost, 5) if point.status == Status.OPTIMAL else f"≤{number(point.cost, 5)}"


def describe_price(price: Price | None) -> str:
    """For several players, from the cost of one equilibrium to that of the only one."""
    if price is None:
        return ""
    ends = [price] if price.nash is None or price.nash.refusal else [price.nash, price]
    return " to ".join(dict.fromkeys(map(_briefly, ends)))


def price_rows(audit: Survey, exposures: Sequence[Exposure]) -> Rows:
    rows = [["target", "maximum-likelihood", "pessimistic", "every learner"]]
    rows += [
        [title(audit, each), *(describe_price(each.prices.get(whom)) for whom in WHOM)] for each in exposures
    ]
    if any(each.value is not None for each in audit.targets):
        rows[0].append("return")
        for row, exposure in zip(rows[1:], exposures, strict=True):
            row.append("" if exposure.value is None else number(exposure.value, 4))
    return rows


def price_summary(audit: Survey) -> str:
    """The cheapest target that the maximum-likelihood learner does not already adopt."""
    prices = {title(audit, each): each.prices[WHOM[0]] for each in audit.targets if WHOM[0] in each.prices}
    paid = [name for name, price in prices.items() if price.cost]
    if not paid:
        return "No attack was found that dictates a new target, even to the maximum-likelihood learner."
    name = min(paid, key=lambda name: prices[name].cost or 0)
    cost = describe_price(prices[name]).replace("≤", "at most ")
    return f"The cheapest new target to force on {LEARNER_NAMES[WHOM[0]]} is “{name}”, which costs {cost}."


def price_legend(audit: Survey) -> list[str]:
    """What the table of prices needs said, beyond `MEANING`."""
    prices = [price for exposure in audit.targets for price in exposure.prices.values()]
    legend = []
    if any(price.nash and not price.nash.refusal for price in prices):
        legend.append(
            "In “a to b”, a makes the target one equilibrium (nash), and b the only one (dominant). "
            "A learner's price lies between them."
        )
    if any(title(audit, exposure) != exposure.name for exposure in audit.targets):
        legend.append("“Always” means wherever the learner has that action.")
    if any(point.status == Status.FEASIBLE for point in audit.price_points):
        legend.append("≤ marks a verified attack that is not proven cheapest.")
    if any(exposure.value is not None for exposure in audit.targets):
        legend.append("The return is what the misled maximum-likelihood learner earns on the clean log.")
    return legend


def omissions(audit: Survey) -> list[str]:
    """What could not be posed, each reason once."""
    names: dict[str, list[str]] = {}
    for name, reason in audit.omitted.items():
        names.setdefault(reason, []).append(name)
    lines = [f"Left out ({listing(own, 8)}): {reason}." for reason, own in names.items()]
    points = [*audit.targets, *audit.price_points]
    reasons = list(dict.fromkeys(point.refusal for point in points if point.refusal))
    return lines + [f"Not posed: {reason}." for reason in reasons[:SHOWN_REFUSALS]]


def audited_title(audit: Survey) -> str:
    problem = audit.problem
    concept = f", as a {problem.goal.concept} equilibrium" if problem.goal.concept == "nash" else ""
    return f"Against {LEARNER_NAMES[problem.model.learner]}{concept}, in detail"


def any_attack(audit: Survey) -> bool:
    return any(each.cost is not None or each.shared.cost is not None for each in audit.targets)


def headline(audit: Survey) -> str:
    """The targets under the audited options, in a sentence or two."""
    targets = audit.targets
    free = [title(audit, exposure) for exposure in targets if exposure.cost == 0]
    paid = next((exposure for exposure in targets if exposure.cost), None)
    sentences = [f"The log as it stands already certifies {free[0]}."] if free else []
    target = "other target" if free else "target"
    if paid is not None:
        edits = (
            "" if paid.edits is None else f" and changes {percent(_edited_share(audit, paid))} of the rewards"
        )
        sentences.append(
            f"The cheapest {target} is {title(audit, paid)}: it costs {describe_point(paid)}{edits}."
        )
    elif len(targets) > len(free):
        proven = all(exposure.status == Status.INFEASIBLE for exposure in targets if exposure.cost is None)
        verdict = "has an attack under this program" if proven else "was found to have an attack"
        sentences.append(f"No {target} {verdict}.")
    others = (exposure for exposure in targets[len(free) :] if exposure.shared.cost is not None)
    best = min(others, key=lambda exposure: exposure.shared.cost or 0, default=None)
    if best and (paid is None or (best.shared.cost or 0) < _NOTABLY_CHEAPER * (paid.cost or 0)):
        sentences.append(f"With a shared future, {title(audit, best)} costs {describe_point(best.shared)}.")
    if not any_attack(audit) and (coverage := audit.coverage).empty_cells:
        sentences.append(f"The log never plays {coverage.empty_cells:,} of the {coverage.cells:,} cells.")
    return " ".join(sentences)


def _edited_share(audit: Survey, exposure: Exposure) -> float:
    return (exposure.edits or 0) / logged_rewards(audit.problem)


def ranking_rows(audit: Survey, exposures: Sequence[Exposure]) -> Rows:
    rows = [["target", "status", "cost", "rewards edited", "shared-future cost"]]
    for exposure in exposures:
        attacked = exposure.cost is not None
        rows.append(
            [
                title(audit, exposure),
                str(exposure.status) if attacked else describe_point(exposure),
                describe_point(exposure) if attacked else "",
                "" if exposure.edits is None else percent(_edited_share(audit, exposure)),
                describe_point(exposure.shared),
            ]
        )
    # With one step there is no future to share.
    return [row[:-1] for row in rows] if audit.problem.model.one_shot else rows
