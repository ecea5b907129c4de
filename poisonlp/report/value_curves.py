"""The picture of the guaranteed return against the budget."""

from typing import TYPE_CHECKING

from poisonlp.auditing.findings import Survey
from poisonlp.report.figures import new_figure
from poisonlp.report.wording import number, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# More budgets than this would crowd each other's labels.
_LABELLED = 8


def value_curves(audit: Survey) -> "Figure | None":
    """One line for the learned policy, and one for the robust policy of each budget.

    Parameters
    ----------
    audit : what `poisonlp.audit` returned. Without a positive budget, or for a game, there is no figure.
    """
    values = audit.values
    if values is None or audit.certificate is None or not values.budgets.size:
        return None
    figure = new_figure(8, 4)
    axes = figure.subplots()
    solved = [each for each in values.guarantees if each.budget > 0]
    budgets = [each.budget for each in solved]
    marked = values.budgets.searchsorted(budgets).tolist()
    axes.axhline(
        audit.certificate.value or 0, label="learned policy, if nothing was changed", color="0.6", ls=":"
    )
    axes.plot(values.budgets, values.robust, "s-", label="robust policy", markevery=marked, fillstyle="none")
    axes.plot(values.budgets, values.learned, "o--", label="learned policy", markevery=marked, markersize=4)
    outcome = "guaranteed return" if audit.problem.model.sign > 0 else "guaranteed cost (less is better)"
    axes.set(xscale="log", xlabel="budget: the total change to the rewards", ylabel=outcome)
    if len(solved) <= _LABELLED:
        shares = ["" if each.share is None else f"\n{percent(each.share)}" for each in solved]
        axes.set_xticks(
            budgets, [number(budget, 4) + share for budget, share in zip(budgets, shares, strict=True)]
        )
        axes.minorticks_off()
        if any(shares):
            axes.set_xlabel("budget: the total change, and the share of the rewards that it can rewrite")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure
