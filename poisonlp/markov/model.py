"""What a log says about a Markov game, and how sure a learner can be of it.

H steps, S states, n players with A_1..A_n actions. A cell is (step, state, joint action), numbered in
C order. Each has a count N, mean rewards, an empirical transition P, a reward radius rho and an L1
transition radius tau. Successor S is the absorbing state, which is worth 0 and has no cells.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.errors import InputError, require_choice
from poisonlp.markov import validation

Radius = str | float | Floats
# Cached properties that a model hands on when only its radii change.
_FREE_OF_RADII = (
    "magnitudes",
    "has_transition",
    "reached",
    "active",
    "active_cells",
    "centres",
    "step_centres",
)


@dataclass(frozen=True)
class Labels:
    """The user's names, in the order of the model's axes."""

    steps: tuple[int, ...]
    states: tuple[str, ...]
    players: tuple[str, ...]
    actions: tuple[tuple[str, ...], ...]

    @classmethod
    def numbered(cls, shape: tuple[int, ...]) -> Self:
        states, players, *actions = (
            tuple(map(str, range(size))) for size in (shape[1], len(shape) - 2, *shape[2:])
        )
        return cls(tuple(range(shape[0])), states, players, tuple(actions))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.steps), len(self.states), *map(len, self.actions)


@dataclass(frozen=True)
class Cell:
    """One cell, in the user's labels."""

    step: int
    state: str
    actions: tuple[str, ...]

    def __str__(self) -> str:
        return f"step {self.step}, state {self.state}, actions {','.join(self.actions)}"


@dataclass(frozen=True, eq=False)
class Samples:
    """The logged plays behind a model: each one's cell number (plays,) and rewards (plays, n)."""

    cells: Ints
    rewards: Floats


@dataclass(frozen=True, eq=False)
class Model:
    """Sufficient statistics of a log, with the learner's confidence rules. Build one with `from_arrays`.

    counts, transition_counts: (H, S, A_1, ..., A_n).
    rewards: (H, S, A_1, ..., A_n, n). A zero-sum game may carry the first player's reward alone.
    transitions: (cells, S + 1). A row sums to 1, or is empty if no transition was observed.
    reward_range: (n, 2), one row for each reward.
    possible: (H, S), False where a state is known not to occur at a step.
    known_transitions: the rows of `transitions` are exact, even those of unvisited cells.
    samples: without them, each cell is taken to hold N equal rows.
    notes: modelling choices made on the way here, which results repeat as assumptions.
    """

    counts: Ints
    rewards: Floats
    transitions: sparse.csr_array
    transition_counts: Ints
    reward_range: Floats
    labels: Labels
    reward_radius: Radius = "hoeffding"
    transition_radius: Radius = "weissman"
    delta: float = 0.05
    radius_scale: float = 1.0
    states: str = "all"
    discount: float | None = None
    possible: Bools | None = None
    known_transitions: bool = False
    samples: Samples | None = None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_choice("states", self.states, ("all", "seen"))
        validation.number("delta", self.delta, above=0, below=1)
        validation.number("radius_scale", self.radius_scale, least=0)
        if self.discount is not None:
            validation.number("discount", self.discount, least=0, below=1)
        for name, rule, shapes in (
            ("reward_radius", "hoeffding", (self.counts.shape, self.rewards.shape)),
            ("transition_radius", "weissman", (self.counts.shape,)),
        ):
            object.__setattr__(self, name, validation.radius(name, getattr(self, name), rule, shapes))
        if isinstance(self.reward_radius, str) and self.radius_scale and not self.bounded:
            raise InputError(
                "Hoeffding radii need a finite reward range: give one, a numeric reward radius, "
                "or a radius scale of 0"
            )

    @classmethod
    def from_arrays(
        cls,
        *,
        counts: ArrayLike,
        rewards: ArrayLike,
        reward_range: ArrayLike,
        transitions: Any = None,
        transition_counts: ArrayLike | None = None,
        labels: Labels | None = None,
        possible: ArrayLike | None = None,
        discount: float | None = None,
        **settings: Any,
    ) -> Self:
        """Check and copy the arrays. `settings` are the other fields, such as the radii.

        `transitions` is (H, S, A_1, ..., A_n, S) or sparse (cells, S), with one more column if episodes
        can terminate. It may be left out with one step or one state. `reward_range` is (low, high), or
        one such pair for each player.
        """
        visits = validation.counts("counts", counts)
        means, ranges = validation.rewards(rewards, reward_range, visits)
        if transitions is None and visits.shape[1] > 1 and (len(visits) > 1 or discount is not None):
            raise InputError("transitions are required when there are several states and a next step")
        if labels is not None and labels.shape != visits.shape:
            raise InputError(f"labels describe shape {labels.shape}, but counts has shape {visits.shape}")
        observed = visits
        if transition_counts is not None:
            observed = validation.counts("transition_counts", transition_counts, visits.shape)
        model = cls(
            visits,
            means,
            validation.transitions(transitions, visits.shape),
            observed,
            ranges,
            labels or Labels.numbered(visits.shape),
            possible=None if possible is None else validation.possible(possible, visits),
            **settings,
        )
        return model if discount is None else model.assuming(discount=discount)

    def assuming(self, **settings: Any) -> Self:
        """The same data under other settings, such as `radius_scale`. A discount pools the steps."""
        pool = settings.get("discount") is not None and self.horizon > 1
        model = replace(self._pooled() if pool else self, **settings)
        if not settings.keys() - {"radius_scale", "delta", "reward_radius", "transition_radius"}:
            vars(model).update({name: vars(self)[name] for name in _FREE_OF_RADII if name in vars(self)})
        return model

    def _pooled(self) -> Self:
        if np.ndim(self.reward_radius) or np.ndim(self.transition_radius):
            raise InputError("a discount pools the steps, so arrays of radii need a model with one step")
        counts = self.counts.sum(axis=0, keepdims=True)
        totals = (self.counts[..., None] * self.rewards).sum(axis=0, keepdims=True)
        observed = (self.transition_counts.ravel() * self.has_transition).reshape(self.horizon, -1)
        shares = observed / np.maximum(observed.sum(axis=0), 1)
        cells = np.arange(shares.size)
        mix = sparse.csr_array((shares.ravel(), (cells % counts.size, cells)))
        return replace(
            self,
            counts=counts,
            rewards=np.clip(totals / np.maximum(counts, 1)[..., None], *self.reward_range.T),
            transitions=validation.transitions(mix @ self.transitions, counts.shape),
            transition_counts=observed.sum(axis=0).reshape(counts.shape),
            labels=replace(self.labels, steps=self.labels.steps[:1]),
            possible=None if self.possible is None else np.atleast_2d(self.possible.any(axis=0)),
            samples=self.samples and replace(self.samples, cells=self.samples.cells % counts.size),
        )

    @property
    def horizon(self) -> int:
        return len(self.counts)

    @property
    def action_counts(self) -> tuple[int, ...]:
        return self.counts.shape[2:]

    @cached_property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.reward_range).all())

    @cached_property
    def magnitudes(self) -> list[float]:
        """The largest absolute mean of each reward."""
        visited = self.rewards[self.counts > 0]
        return np.abs(visited).max(axis=0, initial=0).tolist()

    @property
    def linked_steps(self) -> int:
        """How many steps have a next one."""
        return len(self.counts) - (self.discount is None)

    @property
    def next_weight(self) -> float:
        return 1.0 if self.discount is None else self.discount

    def next_step(self, step: int) -> int:
        return step + (self.discount is None)

    def cell(self, number: int) -> Cell:
        step, state, *actions = np.unravel_index(number, self.counts.shape)
        names = tuple(names[action] for names, action in zip(self.labels.actions, actions, strict=True))
        return Cell(self.labels.steps[step], self.labels.states[state], names)

    @cached_property
    def has_transition(self) -> Bools:
        """(cells,): whether anything is known of where the cell leads."""
        filled, visited = np.diff(self.transitions.indptr) > 0, self.counts.ravel() > 0
        if self.known_transitions:
            # An unvisited cell may lead to a state that was never seen.
            return filled & (visited | (self.states == "all"))
        return filled & visited & (self.transition_counts.ravel() > 0)

    @cached_property
    def reached(self) -> Bools:
        """(linked steps, S + 1): the successors that some cell of the step was seen to lead to."""
        weights = self.has_transition & (self.counts.ravel() > 0)
        per_step = self.counts[0].size
        reached = np.zeros((self.linked_steps, self.transitions.shape[1]), bool)
        for step in range(self.linked_steps):
            ends = self.transitions.indptr[step * per_step : (step + 1) * per_step + 1]
            seen = np.repeat(weights[step * per_step : (step + 1) * per_step], np.diff(ends))
            reached[step, self.transitions.indices[ends[0] : ends[-1]][seen]] = True
        return reached

    @cached_property
    def terminates(self) -> bool:
        """Whether the absorbing state is a possible successor."""
        return bool(self.reached[:, -1].any())

    @cached_property
    def active(self) -> Bools:
        """(H, S): the states at which a decision is made."""
        active = np.ones(self.counts.shape[:2], bool) if self.possible is None else self.possible
        if self.states == "all":
            return active
        seen = self.counts.reshape(*active.shape, -1).sum(axis=2) > 0
        seen[self.next_step(0) :] |= self.reached[:, :-1]
        return active & seen

    @cached_property
    def active_cells(self) -> Bools:
        """(cells,): the cells of those states."""
        return np.repeat(self.active.ravel(), math.prod(self.action_counts))

    @cached_property
    def successors(self) -> Bools:
        """(linked steps, S + 1): where a plausible transition may lead."""
        following = self.active[self.next_step(0) :]
        # After a step that no episode outlasts, only the absorbing state is left.
        return np.c_[following, self.terminates | ~following.any(axis=1)]

    @cached_property
    def log_term(self) -> float:
        """log(C / delta), the union bound over the C active cells."""
        return math.log(max(int(self.active_cells.sum()), 1) / self.delta)

    @cached_property
    def rho(self) -> Floats:
        """Shaped like rewards, and infinite at unvisited cells."""
        counts = self.counts[..., None]
        if not isinstance(self.reward_radius, str):
            radius = np.asarray(self.reward_radius)
            radius = radius[..., None] if radius.shape == self.counts.shape else radius
        elif self.radius_scale:
            radius = np.ptp(self.reward_range, axis=1) * np.sqrt(self.log_term / np.maximum(counts, 1))
        else:
            radius = np.zeros(1)
        return np.where(counts > 0, np.broadcast_to(self.radius_scale * radius, self.rewards.shape), np.inf)

    @cached_property
    def tau(self) -> Floats:
        """Shaped like counts: 2 where nothing is known, and 0 where there is one successor or none."""
        choices = np.zeros((self.horizon, *[1] * (self.counts.ndim - 1)))
        choices.ravel()[: self.linked_steps] = self.successors.sum(axis=1)
        radius: float | Floats = 0.0
        if not self.known_transitions:
            radius = (
                self.transition_radius
                if not isinstance(self.transition_radius, str)
                else np.sqrt(
                    2 * (choices * math.log(2) + self.log_term) / np.maximum(self.transition_counts, 1)
                )
            )
        known = self.has_transition.reshape(self.counts.shape)
        return np.where(known, np.minimum(self.radius_scale * radius, 2), 2.0) * (choices > 1)

    @cached_property
    def centres(self) -> sparse.csr_array:
        """(cells of the linked steps, S + 1): the centre of each cell's transition ball.

        Every row is a distribution over its step's successors. A row with nothing usable in it points at
        the first of them; its radius is 2, or that successor is the only one.
        """
        per_step = self.counts[0].size
        matrix = self.transitions[: self.linked_steps * per_step]
        usable = (self.has_transition & self.active_cells)[: matrix.shape[0]]
        if not usable.all():
            blank = np.flatnonzero(~usable)
            filler = np.ones(len(blank)), (blank, self.successors.argmax(axis=1)[blank // per_step])
            matrix = sparse.diags_array(usable * 1.0) @ matrix + sparse.csr_array(filler, matrix.shape)
            matrix.sort_indices()
        if not self.active.all():
            cells = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
            for cell in cells[~self.successors[cells // per_step, matrix.indices]][:1]:
                raise InputError(f"the transition at {self.cell(cell)} leads to a state that cannot occur")
        return matrix

    @cached_property
    def step_centres(self) -> tuple[sparse.csr_array, ...]:
        per_step = self.counts[0].size
        return tuple(
            self.centres[step * per_step : (step + 1) * per_step] for step in range(self.linked_steps)
        )

    @cached_property
    def balls(self) -> tuple[tuple[sparse.csr_array, Floats, Bools], ...]:
        """For each linked step: its cells' centres and radii, and its successors."""
        return tuple(
            zip(self.step_centres, self.tau.reshape(self.horizon, -1), self.successors, strict=False)
        )
