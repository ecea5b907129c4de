"""The audit's picture: cost against the margin and against the radius scale."""

import math
from typing import TYPE_CHECKING

from poisonlp.markov.result import Status
from poisonlp.report.figures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from poisonlp.report.audit import Audit


def cost_curves(audit: "Audit") -> "Figure | None":
    """One line for each examined target. A setting with no attack at any value gets no panel."""
    details = {exposure.name: exposure.detail for exposure in audit.targets if exposure.detail}
    drawn = (
        setting
        for detail in details.values()
        for setting, curve in detail.curves.items()
        if any(point.cost is not None for point in curve.points)
    )
    if not (settings := sorted(set(drawn))):
        return None
    figure = new_figure(9, 3.9)
    from matplotlib.lines import Line2D

    for axes, setting in zip(figure.subplots(1, len(settings), squeeze=False)[0], settings, strict=True):
        axes.axvline(audit.assumptions[setting], color="0.75", linewidth=3)
        for index, detail in enumerate(details.values()):
            curve, colour = detail.curves[setting], f"C{index}"
            costs = [math.nan if point.cost is None else point.cost for point in curve.points]
            axes.plot(curve.values, costs, "o-", color=colour, markersize=3.5, clip_on=False)
            for value, point in zip(curve.values, curve.points, strict=True):
                if point.status == Status.INFEASIBLE:
                    axes.plot(
                        value, 1, "x", color=colour, transform=axes.get_xaxis_transform(), clip_on=False
                    )
            if curve.limit and 0 < curve.limit.bound <= 2 * max(curve.values):
                axes.axvline(curve.limit.bound, color=colour, linestyle=":", linewidth=1.2)
        axes.set(xlabel=setting.replace("_", " "), ylabel="cost", xlim=(0, None), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    keys = [Line2D([], [], color=f"C{index}", marker="o", markersize=3.5) for index in range(len(details))]
    keys += [Line2D([], [], color="0.75", linewidth=3), Line2D([], [], color="0.3", linestyle=":")]
    names = [*(f"target {literal(name, 24)}" for name in details), "as audited", "infeasible beyond"]
    figure.legend(
        keys, names, loc="outside lower center", ncols=min(len(names), 6), frameon=False, fontsize=9
    )
    return figure
