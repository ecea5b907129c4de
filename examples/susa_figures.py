"""Redraw figures 1 to 7 of the SUSA paper.

    python examples/susa_figures.py FOLDER [--rounds T] [--seeds N]

The learners see raw utilities, as in the paper's Algorithms 1 and 3.
"""

import argparse
from functools import cache
from pathlib import Path

import numpy as np

from poisonlp import continuous
from poisonlp.report.figures import new_figure, save_figure
from poisonlp.report.game_plots import draw_band, draw_welfare

SIZES = (10, 50, 100)
PHIS = {"md-scb": (0.5, 0.7, 0.9), "mamd": (0.33, 0.30, 0.25)}
COSTS = {"equal": [1.0] * 10, "mixed": [0.5] + [0.6] * 6 + [0.7] * 3}


class Experiment:
    """One learner against one shift of firm 1, in the paper's Cournot games."""

    def __init__(self, learner, costs, shift, rounds, seeds):
        self.learner, self.costs, self.shift, self.rounds, self.seeds = learner, costs, shift, rounds, seeds

    def run(self, n, phi, attacked):
        return simulation(
            self.learner, self.costs, n, phi, self.shift if attacked else 0, self.rounds, self.seeds
        )

    def rate(self, phi):
        return f"α = {continuous.defend(0, learner=self.learner, phi=phi).trade_off.alpha:.3g}"

    def convergence(self, axes, n):
        for phi in PHIS[self.learner]:
            run = self.run(n, phi, attacked=False)
            label = f"{self.rate(phi)}, slope {run.error_exponent:.2f}"
            draw_band(axes, run.rounds, run.series["played_to_clean"] ** 2, label=label)
        finish(axes, f"No attack, n = {n}", "squared error of the played action")

    def deviation(self, axes, phi):
        for colour, n in enumerate(SIZES):
            for attacked, line in ((True, "-"), (False, "--")):
                run = self.run(n, phi, attacked)
                style = {"color": f"C{colour}", "linestyle": line, "label": f"n = {n}" if attacked else None}
                draw_band(axes, run.rounds, run.series["iterate_to_clean"], **style)
        finish(axes, f"δ = {self.shift} (solid) and no attack, {self.rate(phi)}", "iterate's distance to x*")

    def corruption(self, axes, n):
        for phi in PHIS[self.learner]:
            run = self.run(n, phi, attacked=True)
            draw_band(
                axes,
                run.rounds,
                run.series["budget"],
                label=f"{self.rate(phi)}, slope {run.corruption_exponent:.2f}",
            )
        finish(axes, f"δ = {self.shift}, n = {n}", "cumulative corruption")

    def welfare(self, axes):
        for attacked, colour, label in ((False, "C0", "no attack"), (True, "C3", f"δ = {self.shift}")):
            run = self.run(10, 0.5, attacked)
            draw_welfare(axes, run, color=colour, label=label)
            axes.axhline(run.corrupted_welfare, color=colour, linestyle=":")
        finish(axes, "Welfare and its equilibrium value, n = 10", "profit at the iterate", scale="linear")

    def rows(self, title, *settings):
        figure = new_figure(11, 3.3 * len(settings))
        figure.suptitle(title)
        for (left, middle, right), (n, phi) in zip(
            figure.subplots(len(settings), 3, squeeze=False), settings, strict=True
        ):
            self.convergence(left, n)
            self.deviation(middle, phi)
            self.corruption(right, n)
        return figure

    def square(self, title):
        figure = new_figure(8.5, 6.2)
        figure.suptitle(title)
        first, second, third, fourth = figure.subplots(2, 2).flat
        self.convergence(first, 10)
        self.deviation(second, 0.5)
        self.corruption(third, 10)
        self.welfare(fourth)
        return figure


@cache
def simulation(learner, costs, n, phi, shift, rounds, seeds):
    game = continuous.cournot(10, 0.05, COSTS[costs] * (n // 10), (0, 50))
    delta = shift * (np.arange(n) == 0)
    return continuous.simulate(
        game, learner=learner, phi=phi, shift=delta, rounds=rounds, seeds=seeds, raw_utilities=True
    )


def finish(axes, title, quantity, scale="log"):
    axes.set(yscale=scale, ylabel=quantity)
    axes.set_title(title, fontsize="medium")
    axes.legend(fontsize="small")


def trade_off(title, safe, broken, safe_label, broken_label):
    """The red region uses SUSA's true cost. The dashed line is where the paper's looser bound begins it."""
    alphas = np.linspace(0, 0.25, 51)
    low, high, printed = (
        np.array([getattr(continuous.trade_off(alpha), name) for alpha in alphas])
        for name in (safe, f"sharp_{broken}", broken)
    )
    figure = new_figure(5.5, 3.8)
    axes = figure.subplots()
    axes.fill_between(alphas, high, 1, color="C3", alpha=0.4, label=broken_label)
    if (high > low).any():
        axes.fill_between(alphas, low, high, color="grey", alpha=0.15, label="not known")
    axes.fill_between(alphas, low[-1], low, color="C2", alpha=0.4, label=safe_label)
    axes.plot(alphas, printed, "--", color="C3", label="the paper's bound for the attack")
    axes.set(
        title=title,
        xlabel="convergence rate α",
        ylabel="exponent ρ of the total corruption",
        xlim=(0, 0.25),
        ylim=(low[-1], 1),
    )
    axes.legend(loc="lower left", fontsize="small")
    return figure


def figures(rounds, seeds):
    md_scb, mamd = (Experiment(learner, "equal", 10, rounds, seeds) for learner in PHIS)
    labels = "MD-SCB still converges to x*", "SUSA moves any learner's limit"
    yield trade_off("Figure 1: moving the equilibrium", "resists_shift_below", "shifted_above", *labels)
    yield md_scb.rows("Figure 2: MD-SCB", (10, 0.5))
    labels = "MD-SCB keeps its rate", "the phased attack slows any learner"
    yield trade_off("Figure 3: slowing convergence", "keeps_rate_below", "slowed_above", *labels)
    yield mamd.rows("Figure 4: MAMD", (10, 0.33), (100, 0.30))
    yield md_scb.rows("Figure 5: MD-SCB, more firms and slower steps", (100, 0.7))
    yield Experiment("md-scb", "equal", -10, rounds, seeds).square("Figure 6: MD-SCB, equal costs")
    yield Experiment("md-scb", "mixed", -15, rounds, seeds).square("Figure 7: MD-SCB, mixed costs")


def main():
    parser = argparse.ArgumentParser(description="Redraw the SUSA paper's figures.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    if options.rounds < 100:
        parser.error("--rounds must be at least 100")
    options.folder.mkdir(parents=True, exist_ok=True)
    for number, figure in enumerate(figures(options.rounds, options.seeds), 1):
        save_figure(figure, path := options.folder / f"susa-{number}.png")
        print(path, flush=True)


if __name__ == "__main__":
    main()
