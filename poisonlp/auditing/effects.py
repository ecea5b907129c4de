"""What an attack does: to the distribution of the logged rewards, and to the reference learners."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.auditing.certify.thin import is_thin
from poisonlp.auditing.planning import viewed_by_maximum_likelihood
from poisonlp.errors import InputError
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.statistics import Samples
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result
from poisonlp.markov.verify.learners import Learned, Learner, run_learner

# A model from arrays has no rows. Up to this many plays, each cell's N equal rows are spelt out.
MAX_IMAGINED_PLAYS = 5_000_000


@dataclass(frozen=True)
class Shift:
    """How one player's logged rewards move, taken together.

    wasserstein, ks: the earth mover's and the Kolmogorov-Smirnov distance from the clean rewards.
    """

    player: str
    edited_share: float
    largest_change: float
    mean_before: float
    mean_after: float
    wasserstein: float
    ks: float


@dataclass(frozen=True)
class Outcome:
    """A learned policy in brief. The shares are of its play, with each step and state counting equally."""

    on_target: float
    commonest: tuple[str, ...]
    share: float
    settled: bool


@dataclass(frozen=True)
class Lesson:
    """What one learner makes of the clean log, and of the poisoned one if there is an attack."""

    learner: str
    clean: Outcome
    poisoned: Outcome | None


def shifts(result: Result) -> tuple[Shift, ...]:
    model = result.problem.model
    counts, means = model.statistics.counts, model.statistics.means
    plays = int(counts.sum())
    if result.cost is None or not plays or (model.statistics.samples is None and plays > MAX_IMAGINED_PLAYS):
        return ()
    if model.statistics.samples is None:
        cells = np.repeat(np.arange(len(counts)), counts)
        with_rows = replace(
            model, statistics=replace(model.statistics, samples=[Samples(cells, means[cells])])
        )
        result = replace(result, problem=replace(result.problem, model=with_rows))
    # Untouched rewards cancel out of both distances, so only the edited ones are gathered.
    pairs: list[list[Floats]] = [[] for _ in means.T]
    for samples, poisoned in result.poisoned_parts():
        for found, old, new in zip(pairs, samples.rewards.T, poisoned.T, strict=True):
            edited = np.flatnonzero(old != new)
            found.append(np.array([old.take(edited), new.take(edited)]))
    players = zip(model.labels.players, pairs, (counts @ means / plays).tolist(), strict=False)
    return tuple(_shift(player, *np.hstack(found), mean=mean, plays=plays) for player, found, mean in players)


def _shift(player: str, old: Floats, new: Floats, *, mean: float, plays: int) -> Shift:
    largest, moved = float(np.abs(new - old).max(initial=0)), float((new - old).sum())
    old, new, ranks = np.sort(old), np.sort(new), np.arange(1, len(old) + 1)
    ahead = max((ranks - b.searchsorted(a, "right")).max(initial=0) for a, b in ((old, new), (new, old)))
    distances = float(np.abs(new - old).sum()) / plays, int(ahead) / plays
    return Shift(player, len(old) / plays, largest, mean, mean + moved / plays, *distances)


def lessons(results: Sequence[Result]) -> list[tuple[Lesson, ...]]:
    """For each of several results on one model."""
    problem = results[0].problem
    models, zero_sum = _learners_models(problem.model), problem.goal.zero_sum
    clean = {
        learner: run_learner(model, learner, model.statistics.means, zero_sum)
        for learner, model in models.items()
    }

    def lesson(result: Result, learner: Learner) -> Lesson:
        before = _outcome(result.problem, clean[learner])
        if not result.cost:
            return Lesson(learner, before, None if result.cost is None else before)
        after = run_learner(models[learner], learner, result.entry_means, zero_sum)
        return Lesson(learner, before, _outcome(result.problem, after))

    return [tuple(lesson(result, learner) for learner in models) for result in results]


def _learners_models(model: Model) -> dict[Learner, Model]:
    """The reference learners that can be run, each with its view, which is then built only once."""
    view = viewed_by_maximum_likelihood(model)
    if is_thin(view):
        return {}
    try:
        cautious = model.assuming(learner="pessimistic")
    except InputError:
        # Its radii need a finite range.
        return {"maximum-likelihood": view}
    # Without a discount, uncertain transitions let play go on for ever.
    if model.discount == 1 and cautious.transition_radii.any():
        return {"maximum-likelihood": view}
    return {"maximum-likelihood": view, "pessimistic": cautious, "optimistic": cautious}


def _outcome(problem: Problem, learned: Learned) -> Outcome:
    model, seen = problem.model, learned.model.cells
    # Nothing is learned in a state that the log never left.
    played = np.flatnonzero((learned.probability > 0) & seen.by_node.spread(learned.model.dynamics.left))
    numbers, shares = seen.grid_numbers(played), learned.probability[played]
    shares = shares / shares.sum()
    cells = model.cells.find(numbers)
    on_target = shares[(cells >= 0) & (problem.goal.departures[cells] == 0)].sum()
    joint, joint_of_cell = np.unique(numbers % math.prod(model.action_counts), return_inverse=True)
    play = np.bincount(joint_of_cell, shares)
    commonest = model.cell(joint[play.argmax()]).actions
    return Outcome(float(on_target), commonest, float(play.max()), learned.settled)
