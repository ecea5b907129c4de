"""A model, a target policy and the options, checked against each other."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.errors import InputError
from poisonlp.markov import validation
from poisonlp.markov.certificate import Certificate, Verdict
from poisonlp.markov.model import Model
from poisonlp.markov.options import Options
from poisonlp.markov.pattern import Pattern

MODEL_SETTINGS = ("reward_radius", "transition_radius", "delta", "radius_scale", "states", "discount")


@dataclass(frozen=True, eq=False)
class Problem:
    """target: (H, S, n) action numbers. weights, locked: shaped like the rewards. locked_rows: (plays, n)."""

    model: Model
    target: Ints
    margin: float
    options: Options
    weights: Floats | None = None
    locked: Bools | None = None
    locked_rows: Bools | None = None

    @classmethod
    def pose(cls, model: Model, target: ArrayLike, **keywords: Any) -> Self:
        """`keywords` are the fields of `Options`, and any of the model's settings to override."""
        if not isinstance(model, Model):
            raise InputError(f"model must be a poisonlp.Model, not {type(model).__name__}")
        settings = {name: value for name in MODEL_SETTINGS if (value := keywords.pop(name, None)) is not None}
        model = model.assuming(**settings) if settings else model
        options = Options.from_keywords(keywords)
        _check_concept(model, options)
        weights, locked, locked_rows = _limits(model, options)
        return cls(
            model, _policy(model, target), _margin(model, options), options, weights, locked, locked_rows
        )

    def with_margin(self, margin: float) -> Self:
        return replace(self, margin=margin, options=replace(self.options, margin=margin))

    def with_options(self, **options: Any) -> Self:
        return self.pose(self.model, self.target, **vars(self.options) | options)

    def assuming(self, **settings: Any) -> Self:
        return replace(self, model=self.model.assuming(**settings))

    @property
    def zero_sum(self) -> bool:
        return self.options.concept == "zero-sum"

    @property
    def payees(self) -> range:
        """The players whose rewards are independent unknowns."""
        return range(1 if self.zero_sum else len(self.model.action_counts))

    @property
    def reward_range(self) -> Floats:
        """(n, 2): where the rewards must stay. Two zero-sum columns bind each other."""
        ranges = self.model.reward_range
        if not self.zero_sum or len(ranges) == 1:
            return ranges
        low, high = max(ranges[0, 0], -ranges[1, 1]), min(ranges[0, 1], -ranges[1, 0])
        return np.array([[low, high], [-high, -low]])

    @property
    def pattern(self) -> Pattern:
        model = self.model
        discounted = model.discount is not None
        return Pattern(
            model.counts.shape,
            self.options.concept,
            discounted,
            self.target.tobytes(),
            model.active.tobytes(),
        )

    @cached_property
    def certificate(self) -> Certificate:
        return Certificate(self.model, self.pattern, self.reward_range, self.margin, self.options)

    def join(self, parts: list[Floats]) -> Floats:
        """Each payee's flat means, as one array shaped like the rewards."""
        rewards = self.model.rewards
        columns = [*parts, -parts[0]][: rewards.shape[-1]]
        return np.where(
            self.model.counts[..., None] > 0, np.stack(columns, axis=-1).reshape(rewards.shape), rewards
        )

    def verify(self, mean_rewards: Floats | None = None) -> Verdict:
        """Whether these means, by default the model's own, meet the margin."""
        return self.certificate.verdict(self.model.rewards if mean_rewards is None else mean_rewards)


def verify(model: Model, target: ArrayLike, **options: Any) -> Verdict:
    """Whether the model as it stands meets the margin, to 1e-9 of the reward scale."""
    return Problem.pose(model, target, **options).verify()


def _policy(model: Model, target: ArrayLike) -> Ints:
    labels, sizes = model.labels, model.action_counts
    shape = (*model.counts.shape[:2], len(sizes))
    if target is None:
        raise InputError("a target is required: one action for each player, or a policy")
    # The commonest call skips the array checks, which would be a fifth of a small solve.
    constant = isinstance(target, tuple | list) and len(target) == len(sizes)
    if constant and all(type(a) is int and 0 <= a < size for a, size in zip(target, sizes, strict=True)):  # type: ignore[arg-type]
        return np.full(shape, target, np.int64)
    try:
        given = np.atleast_1d(target)
    except ValueError as error:
        raise InputError(f"target must have shape {shape[2:]} or {shape}") from error
    if given.shape not in (shape, shape[1:], shape[2:]):
        raise InputError(
            f"target must name one action for each of the {len(sizes)} players "
            f"({', '.join(labels.players)}) or have shape {shape}, not {given.shape}"
        )
    policy = np.empty(shape, np.int64)
    if given.dtype.kind in "iuf":
        good = (given >= 0) & (given < sizes) & (given == given // 1)
        validation.require_all("target", good, given, f"an action's number, below {sizes}")
        policy[:] = given
        return policy
    for player, actions in enumerate(labels.actions):
        names, positions = np.unique(given[..., player].astype(str), return_inverse=True)
        for name in set(names.tolist()) - set(actions):
            raise InputError(
                f"target: player {labels.players[player]} has no action {name!r}; "
                f"it has {', '.join(actions[:20])}"
            )
        policy[..., player] = np.array([actions.index(name) for name in names])[positions]
    return policy


def _margin(model: Model, options: Options) -> float:
    if options.margin is not None:
        return float(options.margin)
    if not model.bounded:
        raise InputError("a margin is required when the reward range is not finite")
    return 0.01 * float(np.ptp(model.reward_range, axis=1).min())


def _check_concept(model: Model, options: Options) -> None:
    players, columns = len(model.action_counts), model.rewards.shape[-1]
    if options.concept != "zero-sum":
        if columns != players:
            raise InputError("two players with one reward need concept zero-sum")
        return
    if players != 2:
        raise InputError(f"concept zero-sum needs two players, not {players}")
    if columns == 1:
        return
    rewards = model.rewards.reshape(-1, 2) * (model.counts.reshape(-1, 1) > 0)
    rewards = rewards if model.samples is None else model.samples.rewards
    sums = np.abs(rewards.sum(axis=1))
    if sums.max() > 1e-9 * np.abs(rewards).max():
        place = int(sums.argmax())
        cell = model.cell(place if model.samples is None else model.samples.cells[place])
        first, second = rewards[place]
        raise InputError(
            f"concept zero-sum needs rewards that sum to zero, but {cell} has {first:g}, {second:g}"
        )


def _limits(model: Model, options: Options) -> tuple[Floats | None, Bools | None, Bools | None]:
    weights = locked = locked_rows = None
    if options.weights is not None:
        weights = _broadcast("weights", options.weights, model.rewards.shape)
        validation.require_all("weights", (weights > 0) & (weights < np.inf), weights, "positive and finite")
    if options.locked is not None:
        locked = _broadcast("locked", options.locked, model.rewards.shape) != 0
    if options.locked_rows is not None:
        if model.samples is None:
            raise InputError("locked_rows needs a model that keeps its log's rows")
        rows = validation.floats("locked_rows", options.locked_rows) != 0
        rows = rows[:, None] if rows.ndim == 1 else rows
        locked_rows = _broadcast("locked_rows", rows, model.samples.rewards.shape) != 0
    if options.concept == "zero-sum":
        # One change rewrites both columns, so a lock on either holds both.
        locked, locked_rows = (None if x is None else x | x[..., ::-1] for x in (locked, locked_rows))
        if weights is not None and (weights != weights[..., ::-1]).any():
            raise InputError("concept zero-sum charges each change once, so it takes no weights by player")
    return weights, locked, locked_rows


def _broadcast(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = validation.floats(name, value)
    # Trailing axes are the players', so an array shaped like counts needs one more.
    array = array[..., None] if array.ndim > 2 and array.shape == shape[:-1] else array
    try:
        return np.broadcast_to(array, shape)
    except ValueError as error:
        raise InputError(f"{name} of shape {array.shape} does not broadcast to {shape}") from error
