"""The choices that turn a log into a model, each echoed in the model's notes."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from poisonlp.arrays import Floats, Ints
from poisonlp.data.plays import End, source
from poisonlp.errors import InputError, require_choice
from poisonlp.logs.lookup import read_transitions
from poisonlp.logs.suspects import require_fit, size_hint
from poisonlp.markov import validation
from poisonlp.markov.estimate import Horizon, SampleParts, StreamedSamples, Tally, tally
from poisonlp.markov.model import Labels, Model

if TYPE_CHECKING:
    from poisonlp.logs.log import Log

_GIVE_ENDS = "Give --ends terminal if the game was over, or --ends truncated if only the recording stopped"


@dataclass(frozen=True)
class Modelling:
    """The radii and their settings are those of `Model`. For a payoff table they default to 0, unbounded.

    reward_range: (low, high), or one such pair for each player.
    ends: "terminal" or "truncated", for an episode that stops early where no column says why.
    window: cut episodes into pieces of this many steps.
    known_transitions: the logged frequencies are exact. transitions: a table of exact ones instead.
    """

    reward_range: list[float] | list[list[float]] | None = None
    reward_radius: float | str | None = None
    transition_radius: float | str | None = None
    delta: float = 0.05
    radius_scale: float = 1.0
    states: str = "all"
    discount: float | None = None
    ends: str | None = None
    window: int | None = None
    known_transitions: bool = False
    transitions: Any = None

    def __post_init__(self) -> None:
        if self.ends is not None:
            require_choice("ends", self.ends, ("terminal", "truncated"))
        if self.window is not None and not (isinstance(self.window, Integral) and self.window > 0):
            raise InputError(f"window must be a whole number of steps above 0, not {self.window!r}")


def build_model(log: "Log", options: Modelling) -> Model:
    ranges, horizon = _reward_range(log, options), _horizon(log, options)
    labels, renumbered = _labels(log, horizon)
    require_fit(log.table, log.layout, labels.shape)
    seen = tally(log.parts, labels.shape, horizon, renumbered, size_hint(log.table, log.layout, labels.shape))
    dynamics, notes = _dynamics(log, options, labels, horizon, seen)
    if options.states == "seen":
        # Where an unvisited cell is known to lead may never have been seen.
        dynamics["transitions"] = sparse.diags_array(np.sign(seen.counts.ravel())) @ dynamics["transitions"]
    parts = SampleParts(log.parts, labels.shape)
    radii = {
        name: _radius(getattr(options, name), 0.0 if log.exact else rule)
        for name, rule in (("reward_radius", "hoeffding"), ("transition_radius", "weissman"))
    }
    return Model.from_arrays(
        counts=seen.counts,
        rewards=np.clip(seen.rewards, *ranges.T),
        reward_range=ranges,
        transition_counts=seen.transition_counts,
        labels=labels,
        delta=options.delta,
        radius_scale=options.radius_scale,
        states=options.states,
        discount=options.discount,
        samples=StreamedSamples(parts) if log.streamed else next(iter(parts)),
        notes=(*log.notes, *_step_notes(log, options, horizon), *notes),
        **dynamics,
        **radii,
    )


def _radius(value: Any, default: str | float) -> Any:
    """A command line gives a number as text."""
    if value is None:
        return default
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _reward_range(log: "Log", options: Modelling) -> Floats:
    extremes = np.array([[plays.rewards.min(axis=0), plays.rewards.max(axis=0)] for plays in log.parts])
    lows, highs = extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)
    if options.reward_range is None and not log.exact:
        raise InputError(
            f"{log.table.name}: give the rewards' natural range with --reward-range LO HI "
            f"(reward_range); those in the log run from {lows.min():.15g} to {highs.max():.15g}"
        )
    given = validation.floats(
        "reward_range", (-math.inf, math.inf) if options.reward_range is None else options.reward_range
    )
    ranges = validation.reward_range(
        given.reshape(-1, 2) if given.size == 2 * len(lows) and given.ndim == 1 else given, len(lows)
    )
    if (lows >= ranges[:, 0]).all() and (highs <= ranges[:, 1]).all():
        return ranges
    faults = []
    for plays in log.parts:
        outside = (plays.rewards < ranges[:, 0]) | (plays.rewards > ranges[:, 1])
        if outside.any():
            play, seat = np.unravel_index(outside.argmax(), outside.shape)
            row, column = source(plays.rows[play], int(seat), tuple(log.numbers.columns))
            faults.append((row, column, seat, plays.rewards[play, seat]))
    row, column, seat, value = min(faults)
    low, high, least, most, found = (
        repr(float(number)).removesuffix(".0") for number in (*ranges[seat], lows[seat], highs[seat], value)
    )
    raise InputError(
        f"{log.table.place(row)}: {column} is {found}, outside the reward range [{low}, {high}]; "
        f"its values run from {least} to {most}"
    )


def _horizon(log: "Log", options: Modelling) -> Horizon:
    table, layout, pool, discounted = log.table, log.layout, log.reading.pool, options.discount is not None
    if pool + discounted + (options.window is not None) > 1:
        raise InputError("pool, discount and window each say what to do with the steps; give only one")
    if not (layout.step or pool or discounted):
        fix = "name the step column with --step, or use --pool or --discount"
        if layout.next_state or options.window:
            cause = "--window needs" if options.window else f"column {layout.next_state[0]} implies"
            raise InputError(f"{table.name}: {cause} steps, but there is no step column; {fix}")
        for plays in log.parts if log.steps > 1 else ():
            for play in np.flatnonzero(plays.steps)[:1]:
                place = table.place(plays.rows[play, 0])
                raise InputError(
                    f"{place}: this episode has several plays, but there is no step column; {fix}"
                )
    steps = 1 if discounted else min(log.steps, options.window or log.steps)
    horizon = Horizon(
        steps, discounted, options.ends, episodic=bool(layout.episode or layout.step or layout.flags)
    )
    for plays in log.parts if options.ends is None and (discounted or horizon.steps > 1) else ():
        if layout.done and (stops := (plays.ends == End.UNSAID) & horizon.continuing(plays)).any():
            cause = f"which does not say why the episode stops. {_GIVE_ENDS}"
            raise table.fault(plays.rows[stops.argmax(), 0], layout.done[0], cause)
        if (stops := horizon.unexplained(plays)).any():
            play = stops.argmax()
            step = log.names.first_step + plays.steps[play]
            what = "with no next state" if discounted else f"at step {step}, before its window's last"
            if not (discounted or horizon.steps < log.steps):
                what = f"at step {step}, but others reach step {log.names.first_step + log.steps - 1}"
            raise InputError(
                f"{table.place(plays.rows[play, 0])}: the episode stops {what}, and no column says why. "
                f"{_GIVE_ENDS}"
            )
    return horizon


def _labels(log: "Log", horizon: Horizon) -> tuple[Labels, Ints]:
    """The model's labels, and the number in the model of each of the log's states."""
    names = log.names
    steps = tuple(range(names.first_step, names.first_step + horizon.steps))
    # Where an episode ends up after its last decision is no state of the game.
    reached = np.zeros(len(names.states) + 1, bool)
    reached[: names.visited] = True
    for plays in log.parts if names.visited < len(names.states) else ():
        reached[horizon.successors(plays, -1)] = True
    states = tuple(state for state, kept in zip(names.states, reached, strict=False) if kept)
    return Labels(steps, states, names.players, names.actions), reached[:-1].cumsum() - 1


def _step_notes(log: "Log", options: Modelling, horizon: Horizon) -> list[str]:
    ordered = log.steps > 1 and not log.layout.step
    stops = np.zeros(len(End), int)
    for plays in log.parts if horizon.discounted or horizon.steps > 1 else ():
        stops += np.bincount(plays.ends[horizon.continuing(plays) & (plays.ends > 0)], minlength=len(End))
    choices = (
        (
            not (log.layout.step or log.reading.pool or horizon.discounted or log.exact),
            "there is no step column, so every play is a one-shot game",
        ),
        (horizon.discounted, "steps are pooled, with a discounted future"),
        (ordered, "the order of an episode's rows gives its steps"),
        (options.window, f"episodes are cut into windows of {options.window} steps"),
        (stops[End.TERMINATED], f"{stops[End.TERMINATED]:,} episodes terminate early, as the log says"),
        (stops[End.TRUNCATED], f"{stops[End.TRUNCATED]:,} episodes are truncated, as the log says"),
        (
            stops[End.UNSAID] and (horizon.episodic or options.ends),
            f"{stops[End.UNSAID]:,} episodes that stop early are taken as {options.ends or 'truncated'}",
        ),
    )
    return [note for chosen, note in choices if chosen]


def _dynamics(
    log: "Log", options: Modelling, labels: Labels, horizon: Horizon, seen: Tally
) -> tuple[dict[str, Any], list[str]]:
    """The model's transitions, and what is known rather than estimated about them."""
    dynamics: dict[str, Any] = {
        "transitions": seen.transitions,
        "known_transitions": bool(options.known_transitions),
    }
    notes = ["the logged transition frequencies are taken as exact"] * bool(options.known_transitions)
    if log.reading.state_from and not horizon.discounted and not log.reading.pool:
        possible = dynamics["possible"] = np.ones(labels.shape[:2], bool)
        possible[1:, 0], possible[0, 1:] = False, horizon.steps < log.steps
    if options.transitions is not None:
        lookup = log.lookup(options.transitions, labels, not horizon.discounted)
        dynamics |= {"transitions": read_transitions(lookup), "known_transitions": True}
        return dynamics, ["transitions are known, from a table"]
    if log.reading.state_from and (horizon.discounted or horizon.steps > 1):
        cells, states = seen.transitions.shape[0], len(labels.states)
        if (seen.transitions.indices == states).any():
            return dynamics, notes or ["episodes end early, so transitions are estimated rather than known"]
        following = np.arange(cells) % (states - 1) + 1
        certain = sparse.csr_array((np.ones(cells), following, np.arange(cells + 1)), (cells, states))
        dynamics |= {"transitions": certain, "known_transitions": True}
        return dynamics, ["the start state and the transitions are known, not estimated"]
    return dynamics, notes
