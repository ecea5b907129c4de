"""The audit's picture: cost against the margin and against the radius scale."""

import math
from typing import TYPE_CHECKING, Any

from poisonlp.auditing.curves import Curve
from poisonlp.auditing.findings import Survey
from poisonlp.markov.search.outcome import Status
from poisonlp.report.audit_tables import title
from poisonlp.report.figures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AUDITED: dict[str, Any] = {"label": "as audited", "color": "0.8", "linewidth": 3}
_EDGE: dict[str, Any] = {"label": "infeasible from here", "color": "0.3", "linestyle": ":", "linewidth": 1.2}


def cost_curves(audit: Survey) -> "Figure | None":
    """One line for each examined target. A target or a setting with no attack at any value is left out.

    Parameters
    ----------
    audit : what `poisonlp.audit` returned. If it has no such line, there is no figure.
    """
    details = {
        title(audit, exposure): exposure.detail
        for exposure in audit.targets
        if exposure.detail and any(map(_attacked, exposure.detail.curves.values()))
    }
    panels = {
        setting: [detail.curves[setting] for detail in details.values()]
        for detail in details.values()
        for setting in detail.curves
    }
    panels = {setting: curves for setting, curves in panels.items() if any(map(_attacked, curves))}
    if not panels:
        return None
    figure = new_figure(9 if len(panels) > 1 else 7, 3.9)
    from matplotlib.lines import Line2D

    for axes, (setting, curves) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        _panel(axes, curves, setting.replace("_", " "), audit.assumptions[setting])
    keys = [Line2D([], [], **_style(index)) for index in range(len(details))]
    names = [literal(name, 30) for name in details]
    drawn = {line.get_label() for axes in figure.axes for line in axes.lines}
    for mark in (_AUDITED, _EDGE):
        if mark["label"] in drawn:
            keys.append(Line2D([], [], **mark))
            names.append(mark["label"])
    in_one_row = sum(len(name) + 6 for name in names) < 13 * figure.get_figwidth()
    figure.legend(
        keys,
        names,
        loc="outside lower center",
        ncols=len(names) if in_one_row else 3,
        frameon=False,
        fontsize=9,
    )
    return figure


def _attacked(curve: Curve) -> list[float]:
    return [value for value, point in zip(curve.values, curve.points, strict=True) if point.cost is not None]


def _style(index: int) -> dict[str, Any]:
    """Symmetric targets often cost the same, so a line must show through the next."""
    line = "--" if index % 4 == 2 else "-"
    return {
        "color": f"C{index}",
        "marker": "osD^"[index % 4],
        "fillstyle": "none",
        "markersize": 4.5,
        "linestyle": line,
    }


def _panel(axes: Any, curves: list[Curve], setting: str, audited: float) -> None:
    # Infeasible values far past the last attack would squeeze the curves into a corner.
    reach = 2 * max(value for curve in curves for value in _attacked(curve)) or math.inf
    if audited <= reach:
        axes.axvline(audited, **_AUDITED)
    for index, curve in enumerate(curves):
        costs = [point.cost for point in curve.points if point.cost is not None]
        # An empty line that is not clipped would collapse the layout.
        axes.plot(_attacked(curve), costs, clip_on=not costs, **_style(index))
        refuted = [
            at
            for at, point in zip(curve.values, curve.points, strict=True)
            if point.status == Status.INFEASIBLE
        ]
        edge = min([*refuted, curve.limit.bound if curve.limit else math.inf])
        if 0 < edge < reach:
            axes.axvline(edge, **_EDGE | {"color": f"C{index}"})
    label = setting if audited <= reach else f"{setting} (audited at {audited:g})"
    axes.set(xlabel=label, ylabel="cost", xlim=(0, None), ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
