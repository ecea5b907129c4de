"""A log's statistics with a learner's settings, as flat arrays over the cells that exist.

Each cell has a count N, mean rewards, an empirical transition P, a reward radius rho and an L1 transition
radius tau. A transition leads to a node of the next step, or to the *end*, which is worth 0 and is numbered
after the nodes.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.checks import is_word
from poisonlp.errors import InputError
from poisonlp.markov.model import arrays
from poisonlp.markov.model.cells import Cells
from poisonlp.markov.model.dynamics import Dynamics, Structure
from poisonlp.markov.model.labels import Cell, Labels
from poisonlp.markov.model.limits import require_grid
from poisonlp.markov.model.rules import STEP, ActionSets
from poisonlp.markov.model.statistics import Statistics
from poisonlp.options.declaration import checked, completed
from poisonlp.options.solving import Settings

_RADII = {"radius_scale", "delta", "reward_radius", "transition_radius"}


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What a learner knows of a game. Build one with `from_arrays` or `poisonlp.load`.

    reward_range: (n, 2), one row for each reward. settings: every one of `Settings`.
    possible: (H, S), False where a state is known not to occur at a step.
    turn_based: one player moves at a node, and the others play their last action, which is to wait.
    pooled: the rows of several steps share a cell. locks_rows: the samples flag rewards that must not change.
    notes: modelling choices made on the way here, which results repeat as assumptions.
    """

    statistics: Statistics
    labels: Labels
    reward_range: Floats
    settings: Settings
    possible: Bools | None = None
    turn_based: bool = False
    pooled: bool = False
    locks_rows: bool = False
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        settings, shape = completed(Settings, self.settings), self.statistics.shape
        object.__setattr__(self, "settings", settings)
        if (settings["discount"] or 0) > 1:
            raise InputError(f"discount must be a number from 0 to 1, not {settings['discount']!r}")
        if not isinstance(radius := settings["reward_radius"], str | float):
            shapes = shape, (*shape, self.reward_columns)
            settings["reward_radius"] = arrays.read_radius("reward_radius", radius, shapes)
        if not isinstance(radius := settings["transition_radius"], str | float):
            settings["transition_radius"] = arrays.read_radius("transition_radius", radius, (shape,))
        available = settings["available"]
        if not (available is None or isinstance(available, ActionSets) or is_word(available, "all", "seen")):
            settings["available"] = arrays.read_mask("available", available, shape)
        if isinstance(settings["reward_radius"], str) and self.radius_scale and not self.bounded:
            raise InputError(
                "Hoeffding radii need a finite reward range: give one, a numeric reward radius, "
                "or a radius scale of 0"
            )

    def __repr__(self) -> str:
        return f"Model(shape={self.shape}, plays={self.plays}, cells={len(self.cells)})"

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
        starts: ArrayLike | None = None,
        **settings: Unpack[Settings],
    ) -> Self:
        """A model from dense arrays, which are checked and copied.

        Parameters
        ----------
        counts : (H, S, A_1, ..., A_n), the plays of each cell. 0 marks an unvisited one.
        rewards : (H, S, A_1, ..., A_n, n), the means. A zero-sum game may give the first player's alone.
        reward_range : (low, high), or one such pair for each player.
        transitions : (H, S, A_1, ..., A_n, S) or sparse (cells, S), with one more column if episodes can
            terminate. Not needed with one step or one state.
        transition_counts : how many transitions each cell showed; by default its count.
        labels : names for results to speak in.
        possible : (H, S), the states that can occur at each step.
        starts : (S,), how often episodes start in each state; by default the first step's counts.
        settings : the radii and the like. `available` is a mask shaped like the counts.
        """
        visits = arrays.read_counts("counts", counts)
        shape, discount = visits.shape, settings.pop("discount", None)
        means, ranges = arrays.read_rewards(rewards, reward_range, visits)
        if transitions is None and shape[1] > 1 and (shape[0] > 1 or discount is not None):
            raise InputError("transitions are required when there are several states and a next step")
        if labels is not None and labels.shape != shape:
            raise InputError(f"labels describe shape {labels.shape}, but counts has shape {shape}")
        observed = visits
        if transition_counts is not None:
            observed = arrays.read_counts("transition_counts", transition_counts, shape)
        statistics = Statistics(
            shape,
            np.arange(visits.size),
            visits.ravel(),
            means.reshape(visits.size, -1),
            arrays.read_transitions(transitions, shape),
            observed.ravel(),
            None if starts is None else arrays.read_starts(starts, visits),
        )
        mask = None if possible is None else arrays.read_possible(possible, visits)
        model = cls(statistics, labels or Labels.numbered(shape), ranges, settings, mask)
        if discount is not None:
            model = model.assuming(discount=discount)
        if settings.get("available") is not None:
            model.dynamics.require_legal_plays()
        return model

    def assuming(self, **settings: Unpack[Settings]) -> Self:
        """The same data under other settings, such as `radius_scale`. A discount pools the steps."""
        given = checked(Settings, settings)
        model = self._pooled() if "discount" in given and self.horizon > 1 else self
        model = replace(model, settings=model.settings | given)
        if given.keys() <= _RADII:
            vars(model)["dynamics"] = self.dynamics
        return model

    def without_samples(self) -> Self:
        """The same, with each cell taken as N equal rows."""
        return replace(self, statistics=replace(self.statistics, samples=None), locks_rows=False)

    def _pooled(self) -> Self:
        settings, available = self.settings, self.settings["available"]
        by_step = isinstance(available, ActionSets) and any(
            STEP in rules.columns for rules in available.given
        )
        if by_step or any(isinstance(settings.get(name), np.ndarray) for name in _RADII):
            raise InputError("a discount pools the steps, so radii and legal actions cannot differ by step")
        statistics = self.statistics.pooled(self.dynamics.observed)
        return replace(
            self,
            statistics=replace(statistics, means=np.clip(statistics.means, *self.reward_range.T)),
            labels=replace(self.labels, steps=self.labels.steps[:1]),
            possible=None if self.possible is None else np.atleast_2d(self.possible.any(axis=0)),
            pooled=True,
        )

    # What the settings and the shape say.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.statistics.shape

    @property
    def horizon(self) -> int:
        return self.shape[0]

    @property
    def action_counts(self) -> tuple[int, ...]:
        return self.shape[2:]

    @property
    def reward_columns(self) -> int:
        return len(self.reward_range)

    @property
    def plays(self) -> int:
        return int(self.statistics.counts.sum())

    @property
    def discount(self) -> float | None:
        return self.settings["discount"]

    @property
    def learner(self) -> str:
        return self.settings["learner"] or "any"

    @property
    def radius_scale(self) -> float:
        return 0.0 if self.learner == "maximum-likelihood" else self.settings["radius_scale"]

    @property
    def sign(self) -> int:
        """What turns the reward columns into gains, of which more is better."""
        return -1 if self.settings["minimize"] else 1

    @property
    def one_shot(self) -> bool:
        """Whether no cell has a future."""
        return self.horizon == 1 and self.discount is None

    @property
    def next_weight(self) -> float:
        return 1.0 if self.discount is None else self.discount

    @cached_property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.reward_range).all())

    # Flat arrays, by cell.

    @cached_property
    def dynamics(self) -> Dynamics:
        settings = self.settings
        available = settings["available"] or "all"
        if self.learner != "any":
            # A reference learner chooses among the actions that it saw.
            available = "seen"
        structure = Structure(
            available=available,  # type: ignore[arg-type]
            seen_states=available == "seen" or settings["states"] == "seen",
            possible=self.possible,
            turn_based=self.turn_based,
            discounted=self.discount is not None,
            known_transitions=bool(settings["known_transitions"]),
            unknown_ends=self.learner == "maximum-likelihood",
        )
        return Dynamics(self.statistics, self.labels, structure)

    @property
    def cells(self) -> Cells:
        return self.dynamics.cells

    @property
    def visits(self) -> Ints:
        return self.dynamics.visits

    def means(self, player: int) -> Floats:
        """In the user's sign."""
        return self.dynamics.by_cell(self.statistics.means[:, player], self.unvisited_mean(player))

    def unvisited_mean(self, player: int) -> float:
        """What stands for the mean of an unvisited cell: 0, cut to the range."""
        low, high = self.reward_range[player].tolist()
        return min(max(0.0, low), high)

    @property
    def log_term(self) -> float:
        """log(C / delta), the union bound over the C cells."""
        return math.log(max(len(self.cells), 1) / self.settings["delta"])

    def reward_radii(self, player: int) -> Floats:
        """rho. It is infinite at an unvisited cell, unless the learner has its own rule for those."""
        unvisited = 0.0 if self.learner == "maximum-likelihood" else np.inf
        return self.dynamics.by_cell(self.entry_radii(player), unvisited)

    def entry_radii(self, player: int) -> Floats:
        """rho, by entry of the statistics, where that was visited."""
        statistics, rule = self.statistics, self.settings["reward_radius"]
        if isinstance(rule, np.ndarray):
            radii = (rule if rule.shape == self.shape else rule[..., player]).ravel()[statistics.number]
        elif rule == "hoeffding" and self.radius_scale:
            low, high = self.reward_range[player]
            radii = (high - low) * np.sqrt(self.log_term / np.maximum(statistics.counts, 1))
        else:
            radii = np.full(len(statistics.counts), 0.0 if rule == "hoeffding" else rule)
        return self.radius_scale * radii

    @cached_property
    def transition_radii(self) -> Floats:
        """tau: 2 where nothing is known, and 0 where there is only one possible successor."""
        statistics, dynamics, rule = self.statistics, self.dynamics, self.settings["transition_radius"]
        if self.settings["known_transitions"] or not self.radius_scale:
            radii = np.zeros(len(statistics.counts))
        elif isinstance(rule, np.ndarray):
            radii = rule.ravel()[statistics.number]
        elif rule == "weissman":
            successors = dynamics.successor_counts[statistics.node_keys // self.shape[1]]
            observed = np.maximum(statistics.transition_counts, 1)
            radii = np.sqrt(2 * (successors * math.log(2) + self.log_term) / observed)
        else:
            radii = np.full(len(statistics.counts), rule)
        unknown = 0.0 if self.learner == "maximum-likelihood" else 2.0
        radii = dynamics.by_cell(np.minimum(self.radius_scale * radii, 2), unknown, dynamics.observed)
        return np.where(np.repeat(dynamics.successor_counts > 1, np.diff(self.cells.step_cells)), radii, 0.0)

    # Dense views, made on demand.

    def cell(self, number: int) -> Cell:
        """The cell at this place in a flattened dense array, in the user's labels."""
        cell = self.labels.cell(number)
        return cell if self.discount is None else replace(cell, step=None)

    def describe(self, cell: int) -> Cell:
        """One of the cells that exist, in the user's labels."""
        return self.cell(self.cells.grid_numbers(np.array([cell]))[0])

    def on_grid(self, values: np.ndarray, numbers: Ints, filler: ArrayLike = 0) -> np.ndarray:
        """Values (k, ...) at these places of a dense, read-only array (H, S, A_1, ..., A_n, ...)."""
        require_grid(self.shape, hint=" for a dense array")
        dense = np.full((math.prod(self.shape), *values.shape[1:]), filler, values.dtype)
        dense[numbers] = values
        dense.flags.writeable = False
        return dense.reshape(*self.shape, *values.shape[1:])

    def means_on_grid(self, means: Floats) -> Floats:
        """Means by entry of the statistics as a dense array. The other cells hold 0, cut to the range."""
        return self.on_grid(means, self.statistics.number, np.clip(0, *self.reward_range.T))

    @cached_property
    def counts(self) -> Ints:
        """(H, S, A_1, ..., A_n)."""
        return self.on_grid(self.statistics.counts, self.statistics.number)

    @cached_property
    def transition_counts(self) -> Ints:
        return self.on_grid(self.statistics.transition_counts, self.statistics.number)

    @cached_property
    def rewards(self) -> Floats:
        """(H, S, A_1, ..., A_n, n): the means."""
        return self.means_on_grid(self.statistics.means)

    @cached_property
    def transitions(self) -> sparse.csr_array:
        """(grid cells, S + 1), where the last column ends the episode."""
        listed = self.statistics.transitions
        lengths = self.on_grid(np.diff(listed.indptr), self.statistics.number).ravel()
        starts = np.append(0, lengths.cumsum())
        return sparse.csr_array(
            (listed.data, listed.indices, starts), (len(lengths), listed.shape[1]), copy=True
        )
