"""What an attack does: to the distribution of the logged rewards, and to the reference learners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.markov.edits import poison_parts
from poisonlp.markov.learners import LEARNERS, Learned, learn
from poisonlp.markov.model import Samples
from poisonlp.markov.problem import Problem
from poisonlp.markov.result import Result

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
    counts, means = model.counts.ravel(), model.rewards.reshape(model.counts.size, -1)
    plays = int(counts.sum())
    if result.cost is None or not plays or (model.samples is None and plays > MAX_IMAGINED_PLAYS):
        return ()
    if model.samples is None:
        cells = np.repeat(np.arange(len(counts)), counts)
        with_rows = replace(model, samples=Samples(cells, means[cells]))
        result = replace(result, problem=replace(result.problem, model=with_rows))
    # Untouched rewards cancel out of both distances, so only the edited ones are gathered.
    pairs: list[list[Floats]] = [[] for _ in means.T]
    for samples, poisoned in poison_parts(result):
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
    model, zero_sum = results[0].problem.model, results[0].problem.zero_sum
    clean = {learner: learn(model, learner, zero_sum=zero_sum) for learner in LEARNERS}

    def lesson(result: Result, learner: str) -> Lesson:
        before = _outcome(result.problem, clean[learner])
        if not result.cost:
            return Lesson(learner, before, None if result.cost is None else before)
        after = learn(model, learner, result.mean_rewards, zero_sum=zero_sum)
        return Lesson(learner, before, _outcome(result.problem, after))

    return [tuple(lesson(result, learner) for learner in LEARNERS) for result in results]


def _outcome(problem: Problem, learned: Learned) -> Outcome:
    model = problem.model
    policy, target = learned.policy[model.active], problem.target[model.active]
    on_target, play = policy[np.arange(len(policy)), *target.T].mean(), policy.mean(axis=0)
    return Outcome(
        float(on_target), model.cell(int(play.argmax())).actions, float(play.max()), learned.settled
    )
