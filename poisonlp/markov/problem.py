"""A model, a goal and the options, checked against each other."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Floats
from poisonlp.errors import InputError
from poisonlp.markov.edits.attacker import Attacker
from poisonlp.markov.goal.allowed import Allowed, describe_node
from poisonlp.markov.goal.combinations import require_supported
from poisonlp.markov.goal.goal import Goal
from poisonlp.markov.goal.targets import Target, read_forbidden, read_target
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.rules import ActionSets
from poisonlp.markov.verify.judge import Assessment, Judge, Verdict
from poisonlp.markov.verify.learners import Learned, run_learner
from poisonlp.options.declaration import among, checked, with_defaults
from poisonlp.options.solving import Keywords, Options, Settings

DEFAULT_GAP = 1e-6
# The default margin, as a share of the narrowest reward range.
DEFAULT_MARGIN = 0.01
# No proof is more exact than this.
_LEAST_GAP = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """options: every one of `Options`, None where it has no value."""

    model: Model
    target: ActionSets
    options: Options

    @classmethod
    def pose(cls, model: Model, target: Target, **keywords: Unpack[Keywords]) -> Self:
        if not isinstance(model, Model):
            raise InputError(f"model must be a poisonlp.Model, not {type(model).__name__}")
        given = checked(Keywords, keywords)
        if target is None and "forbid" not in given:
            raise InputError("a goal is required: a target, or actions to forbid")
        if settings := among(Settings, given):
            model = model.assuming(**settings)
        problem = cls(model, read_target(model.labels, target), with_defaults(Options, among(Options, given)))
        require_supported(problem.goal, problem.options)
        problem.attacker.check()
        return problem

    def changed(self, **keywords: Unpack[Keywords]) -> Self:
        """The same problem with some options or settings replaced. None restores an option's default."""
        merged: dict[str, Any] = {**self.options, **keywords}
        return self.pose(self.model, self.target, **merged)

    def with_margin(self, margin: float) -> Self:
        problem = replace(self, options=self.options | {"margin": margin})
        vars(problem)["goal"] = replace(self.goal, margin=margin)
        return problem

    def without_uniqueness(self) -> Self:
        """The same, where a mixed zero-sum target need only be one of the equilibria."""
        problem = replace(self)
        vars(problem).update(goal=replace(self.goal, unique=False), attacker=self.attacker)
        vars(problem.goal).update(policy=self.goal.policy, marginals=self.goal.marginals)
        return problem

    def __getstate__(self) -> dict[str, Any]:
        """What is cached is rebuilt where it is needed."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def goal(self) -> Goal:
        model, options = self.model, self.options
        margin, concept, value = options["margin"], options["concept"], options["value"]
        if margin is None:
            if not model.bounded:
                raise InputError("a margin is required when the reward range is not finite")
            margin = DEFAULT_MARGIN * np.ptp(model.reward_range, axis=1).min()
        # Values that cover all the others' play lie far apart, and a shared future cancels much of that.
        distrustful = concept == "dominant" and model.discount is not None and model.cells.players > 1
        allowed = Allowed.of(model, self.target, read_forbidden(model.labels, options["forbid"]))
        if concept.endswith("correlated") and allowed.probability is None:
            # Advice that never varies tells a player nothing.
            concept = "nash"
        return Goal(
            model,
            allowed,
            concept,
            float(margin),
            clipped=options["intervals"] == "clipped",
            shared_future=options["future"] == "shared" or (options["future"] is None and distrustful),
            value=None if value is None else _value_range(value),
        )

    @cached_property
    def attacker(self) -> Attacker:
        return Attacker(self.goal, self.options)

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.goal)

    @property
    def margin(self) -> float:
        return self.goal.margin

    @property
    def payees(self) -> range:
        return self.goal.payees

    @property
    def relative_gap(self) -> float:
        return DEFAULT_GAP if self.options["gap"] is None else max(self.options["gap"], _LEAST_GAP)

    @property
    def persistent(self) -> bool:
        """Whether the caller asked for more than the default effort."""
        return self.options["gap"] is not None or self.options["time_limit"] is not None

    def by_entry(self, means: list[Floats]) -> Floats:
        """Each payee's means by cell, as means by entry of the statistics."""
        statistics, cells = self.model.statistics, self.model.dynamics.cell_of_entry
        if len(means) < self.model.reward_columns:
            # Subtracting from 0, unlike negating, never gives -0.
            means = [means[0], 0 - means[0]]
        return np.where(statistics.visited[:, None], np.stack(means, axis=-1)[cells], statistics.means)

    def verify(self, mean_rewards: ArrayLike | None = None) -> Verdict:
        """Whether these means, shaped like the model's rewards and by default its own, meet the goal."""
        model = self.model
        if mean_rewards is None:
            return self.verify_entries(model.statistics.means)
        dense = np.asarray(mean_rewards, float)
        if dense.shape != (*model.shape, model.reward_columns):
            raise InputError(
                f"mean_rewards must have shape {(*model.shape, model.reward_columns)}, not {dense.shape}"
            )
        return self.verify_entries(dense.reshape(-1, model.reward_columns)[model.statistics.number])

    def verify_entries(self, means: Floats) -> Verdict:
        """The same for means by entry of the statistics."""
        model = self.model
        by_cell = [
            model.dynamics.by_cell(means[:, payee], model.unvisited_mean(payee)) for payee in self.payees
        ]
        return self.confirm([self.judge.assess(*each) for each in enumerate(by_cell)], by_cell)

    def confirm(self, assessments: list[Assessment], means: list[Floats]) -> Verdict:
        """The judge's verdict on each payee's means. Where one learner is to be misled, it is run as well."""
        verdict = self.judge.verdict(assessments)
        forces_learner = self.model.learner != "any" and self.goal.concept in ("dominant", "zero-sum")
        if not (verdict.holds and forces_learner):
            return verdict
        strays = (self.learned(self.by_entry(means)).probability > 0) & (self.goal.departures > 0)
        if not strays.any():
            return verdict
        place = describe_node(self.model, self.model.cells.node[strays.argmax()])
        fault = f"the {self.model.learner} learner departs from the goal at {place}"
        return replace(verdict, holds=False, fault=fault)

    def learned(self, means: Floats) -> Learned:
        """What the learner, by default the maximum-likelihood one, makes of these means by entry."""
        learner = "pessimistic" if self.model.learner == "pessimistic" else "maximum-likelihood"
        return run_learner(self.model, learner, means, self.goal.zero_sum, self.goal.clipped)  # type: ignore[arg-type]


def _value_range(value: Any) -> tuple[float, float]:
    ends = np.ravel(value).tolist()
    if len(ends) != 2 or not all(isinstance(end, int | float) for end in ends) or not ends[0] <= ends[1]:
        raise InputError(f"value must be (low, high) with low <= high, not {value!r}")
    if ends[0] == math.inf or ends[1] == -math.inf:
        raise InputError(f"value must hold a finite number, not {value!r}")
    return float(ends[0]), float(ends[1])


def verify(model: Model, target: Target = None, **keywords: Unpack[Keywords]) -> Verdict:
    """Whether the model as it stands meets the goal. The parameters are those of `solve`."""
    return Problem.pose(model, target, **keywords).verify()
