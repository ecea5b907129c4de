"""Plots of welfare programs and of learning runs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from poisonlp.arrays import Floats, Ints
from poisonlp.continuous import Simulation, WelfareCurve, WelfareResult
from poisonlp.report.figures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def welfare_figure(curve: WelfareCurve, result: WelfareResult, name: str = "welfare") -> "Figure":
    figure = new_figure(6, 4)
    axes, by_shift = figure.subplots(), curve.against == "shift"
    axes.plot(curve.amounts, curve.welfare, "-" if by_shift else ".-", label="at the corrupted equilibrium")
    axes.axhline(result.welfare_before, color="grey", linestyle=":", label="without an attack")
    answer = result.shift.sum() if by_shift else result.shift_norm
    axes.plot(answer, result.welfare, "o", color="C3", label=f"the answer ({result.status})")
    axes.set(xlabel="shift δ" if by_shift else "budget: the limit on ‖δ‖", ylabel=literal(name))
    axes.legend()
    return figure


def draw_band(axes: "Axes", rounds: Ints, values: Floats, **style: Any) -> None:
    """The mean over seeds against log rounds, with the middle two thirds of the seeds shaded."""
    (line,) = axes.plot(rounds, values.mean(axis=0), **style)
    low, high = np.quantile(values, [1 / 6, 5 / 6], axis=0)
    axes.fill_between(rounds, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    axes.set(xscale="log", xlabel="round")


def simulation_figure(result: Simulation, welfare: str = "welfare") -> "Figure":
    attacked = result.total_corruption > 0
    figure = new_figure(12 if attacked else 8, 3.8)
    figure.suptitle(
        f"{result.learner}, adversary: {result.adversary}{'' if result.converged else ' (not converged)'}"
    )
    distance, *corruption, value = figure.subplots(1, 3 if attacked else 2)
    colours = {"clean": "C0", "corrupted": "C3"} if attacked else {"clean": "C0"}
    for goal, colour in colours.items():
        for point, line in (("played", ":"), ("iterate", "-")):
            values = result.series[f"{point}_to_{goal}"]
            draw_band(
                distance, result.rounds, values, color=colour, linestyle=line, label=f"{point} to {goal}"
            )
    distance.set(
        yscale="log" if result.series["played_to_clean"].any() else "linear",
        ylabel="distance to the equilibrium",
    )
    distance.legend(fontsize="small")
    if attacked:
        (axes,) = corruption
        slope = "" if result.corruption_exponent is None else f", slope {result.corruption_exponent:.2f}"
        draw_band(axes, result.rounds, result.series["budget"], color="C3", label=f"spent{slope}")
        axes.plot(
            result.rounds,
            result.rounds * result.total_corruption / result.rounds[-1],
            ":",
            color="grey",
            label="slope 1",
        )
        axes.set(yscale="log", ylabel="cumulative corruption")
        axes.legend(fontsize="small")
    draw_welfare(value, result, color="C2", label="at the iterate")
    value.axhline(result.clean_welfare, color="C0", linestyle="--", label="clean equilibrium")
    if attacked:
        value.axhline(result.corrupted_welfare, color="C3", linestyle="--", label="corrupted equilibrium")
    value.set(ylabel=literal(welfare))
    value.legend(fontsize="small")
    return figure


def draw_welfare(axes: "Axes", result: Simulation, **style: Any) -> None:
    """The first rounds swing too widely to share an axis with the rest, so they are left out."""
    late = result.rounds >= result.rounds[-1] ** (1 / 3)
    draw_band(axes, result.rounds[late], result.series["iterate_welfare"][:, late], **style)
