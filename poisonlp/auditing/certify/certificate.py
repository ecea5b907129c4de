"""What `certify` returns."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.auditing.certify.guarantee import Guarantee
from poisonlp.auditing.planning import assumptions_without_goal
from poisonlp.errors import NoSolutionError, import_extra
from poisonlp.files import PathLike, atomic_write
from poisonlp.markov.explain.assumptions import INDEPENDENCE
from poisonlp.markov.problem import Problem
from poisonlp.markov.verify.learners import Learned
from poisonlp.notebook import html_table

if TYPE_CHECKING:
    import pandas as pd

_ASSUMED = ("learner", "reward_range", "discount", "minimize", "max_change")


@dataclass(frozen=True)
class Decision:
    """One player's choice at one step and state, and the least tampering that brings a rival level with it.

    step: None where the model has no steps. gap: by how much `action` now beats `rival`.
    cost, count: in L1, and in rewards changed. Both assume that the later decisions stand.
    visit_share: of the learned policy's visits. plays: how many the log has there.
    Where a game has no pure equilibrium, `action` is the likeliest joint action, with no player or rival.
    """

    player: str | None
    step: int | None
    state: str
    action: str
    rival: str | None
    gap: float
    cost: float
    count: int
    visit_share: float
    plays: int


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """What no tampering with rewards can do to the maximum-likelihood learner.

    radius, radius_count: the least tampering that changes what is learned, in L1 and in rewards changed.
    Both are infinite if none does. weakest: the decisions that are cheapest to change, ties first.
    weakest_untied: the same without the `ties`. decisions: how many there are in all.
    value: the learned policy's return, for one player or zero-sum. guarantee: for the budget, if given.
    witness_means: by entry of the model's statistics, a tampering that attains the radius.
    """

    problem: Problem
    learned: Learned
    radius: float
    radius_count: int | float
    weakest: tuple[Decision, ...]
    weakest_untied: tuple[Decision, ...]
    decisions: int
    ties: int
    value: float | None
    witness_means: Floats | None
    guarantee: Guarantee | None = None

    def __repr__(self) -> str:
        return f"Certificate({', '.join(f'{name}={value}' for name, value in self.figures.items())})"

    @property
    def rewards(self) -> int:
        """How many logged rewards there are to change. A zero-sum play has one."""
        return self.problem.model.plays * len(self.problem.payees)

    @property
    def worst_value(self) -> float | None:
        return None if self.guarantee is None else self.guarantee.worst_value

    @property
    def robust_value(self) -> float | None:
        return None if self.guarantee is None else self.guarantee.robust_value

    @property
    def robust_policy(self) -> Learned:
        if self.guarantee is None:
            raise NoSolutionError("the robust policy depends on a budget, and none was given")
        return self.guarantee.robust_policy

    @property
    def witness(self) -> Floats:
        """Means that attain the radius, shaped like the model's rewards."""
        if self.witness_means is None:
            raise NoSolutionError("no tampering changes what is learned, so there is no witness")
        model = self.problem.model
        return model.on_grid(self.witness_means, model.statistics.number, np.clip(0, *model.reward_range.T))

    @property
    def figures(self) -> dict[str, float]:
        """Those of the headline numbers that apply."""
        names = "radius", "radius_count", "value", "worst_value", "robust_value"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def assumptions(self) -> dict[str, Any]:
        assumed = assumptions_without_goal(self.problem)
        notes = [note for note in assumed["notes"] if note != INDEPENDENCE]
        concept = "zero-sum" if self.problem.goal.zero_sum else None
        return {name: assumed[name] for name in _ASSUMED} | {"concept": concept, "notes": notes}

    def place(self, decision: Decision) -> str:
        """Where a decision is made, in words; nothing if the game has one step and one state."""
        parts = [] if decision.step is None else [f"step {decision.step}"]
        if len(self.problem.model.labels.states) > 1:
            parts.append(f"state {decision.state}")
        return ", ".join(parts)

    @property
    def finding(self) -> str:
        """The radius in one plain sentence."""
        if not self.decisions:
            return "The log never shows two actions in one situation, so no reward decides what is learned."
        if self.radius == math.inf:
            return "No change that the locks, the cap and the range allow can alter what is learned."
        several = self.problem.model.cells.players > 1
        if self.radius:
            effect = "upset the learned equilibrium" if several else "alter what is learned"
            return (
                f"It takes changes to {self.radius_count:,} of the {self.rewards:,} rewards to {effect}, "
                f"or changes that total {self.radius:.4g}{self._at(self.weakest[0])}."
            )
        cause = "no strict pure equilibrium" if several and not self.problem.model.turn_based else "a tie"
        sentence = (
            f"The slightest tampering can alter what is learned, since the log shows {cause} in "
            f"{self.ties:,} of the {self.decisions:,} decisions"
        )
        if not self.weakest_untied:
            return f"{sentence}."
        other = self.weakest_untied[0]
        return f"{sentence}; the next weakest{self._at(other)} takes changes that total {other.cost:.4g}."

    def _at(self, decision: Decision) -> str:
        place = self.place(decision)
        return f" (at {place})" if place else ""

    def to_frame(self) -> "pd.DataFrame":
        """One row for each of the weakest decisions, in the user's labels. `attrs` holds the figures."""
        header, rows = self._table()
        frame = import_extra("pandas", "pandas").DataFrame(rows, columns=header)
        frame.attrs.update(self.figures)
        return frame

    def _repr_html_(self) -> str:
        header, rows = self._table()
        return html_table(self.finding, self.figures.items()) + html_table("Weakest decisions", rows, header)

    def _table(self) -> tuple[list[str], list[list[object]]]:
        header = [each.name for each in fields(Decision)]
        if self.problem.model.horizon == 1:
            header.remove("step")
        decisions = dict.fromkeys([*self.weakest, *self.weakest_untied])
        return header, [[asdict(decision)[name] for name in header] for decision in decisions]

    def write_policy(self, path: PathLike, *, inputs: Iterable[PathLike] = ()) -> None:
        """Write the robust policy as a table of step, state, action and probability, atomically.

        Parameters
        ----------
        path : its suffix chooses the format: CSV, TSV, Parquet, JSON Lines or xlsx.
        inputs : files that must not be overwritten, such as `case.inputs`.
        """
        import polars as pl

        from poisonlp.data.formats import check_table_path, write_frame

        inputs, model = list(inputs), self.problem.model
        check_table_path(path, inputs)
        probability, labels = self.robust_policy.probability, model.labels
        # Nothing is decided in a state that the log never left.
        cells = np.flatnonzero((probability > 0) & (model.visits > 0))
        axes = {"step": labels.steps, "state": labels.states, "action": labels.actions[0]}
        columns = {
            name: pl.Series(names).gather(model.cells.coordinate(axis, cells))
            for axis, (name, names) in enumerate(axes.items())
            if len(names) > 1 or name == "action"
        }
        with atomic_write(path, inputs) as draft:
            write_frame(pl.LazyFrame(columns | {"probability": pl.Series(probability[cells])}), draft)
