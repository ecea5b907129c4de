"""The choices that turn a log into a model, each echoed in the model's notes."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.checks import floats
from poisonlp.data.plays import End, source
from poisonlp.errors import InputError
from poisonlp.logs import legal
from poisonlp.logs.cell_tables import assign_transitions, with_known_transitions
from poisonlp.logs.estimate import Grid, Horizon, estimate
from poisonlp.logs.lookup import Lookup
from poisonlp.logs.record import Record
from poisonlp.logs.suspects import require_fit, size_hint
from poisonlp.markov.model.arrays import read_range
from poisonlp.markov.model.labels import Labels
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.rules import ActionSets, Rules
from poisonlp.markov.model.statistics import Statistics
from poisonlp.options.declaration import among
from poisonlp.options.reading import Modelling
from poisonlp.options.solving import Settings

_GIVE_ENDS = "Give --ends terminal if the game was over, or --ends truncated if only the recording stopped"


def keeps_seen_only(options: Modelling) -> bool:
    """Whether the model will have only nodes that the log shows."""
    available, learner = options.get("available"), options.get("learner") or "any"
    return (
        options.get("states") == "seen"
        or learner != "any"
        or (isinstance(available, str) and available == "seen")
    )


def build_model(log: Record, options: Modelling) -> Model:
    """`options` holds those that were given."""
    ranges, horizon = _reward_range(log, options), _horizon(log, options)
    settings = among(Settings, options)
    if log.exact:
        settings = Settings(reward_radius=0.0, transition_radius=0.0) | settings
    labels, states = _labels(log, horizon)
    stepped = bool(log.layout.step) and not log.reading["pool"] and not horizon.discounted
    labels, settings["available"], legal_notes = _available(log, options.get("available"), labels, stepped)
    is_sparse = (
        keeps_seen_only(options) or isinstance(settings["available"], ActionSets) or log.layout.turn_based
    )
    require_fit(log.table, log.layout, labels.shape, is_sparse)

    grid = Grid(log.names, labels, states)
    statistics = estimate(log, grid, horizon, size_hint(log.table, log.layout, labels.shape))
    statistics = replace(statistics, means=np.clip(statistics.means, *ranges.T))
    known, transition_notes = _known_transitions(log, options, labels, horizon, statistics)
    if known is not None:
        statistics, settings["known_transitions"] = known, True
    model = Model(
        statistics,
        labels,
        ranges,
        settings,
        possible=_possible_states(log, labels, horizon),
        turn_based=log.layout.turn_based,
        pooled=log.reading["pool"] or horizon.steps < log.steps,
        locks_rows=bool(log.layout.lock_rows),
        notes=(*log.notes, *_step_notes(log, options, horizon), *legal_notes, *transition_notes),
    )
    if isinstance(available := settings["available"], ActionSets):
        name = next(rules.source for rules in available.columns if rules is not None)
        listing_all = model if model.learner == "any" else model.assuming(learner="any", radius_scale=0)
        legal.require_legal_plays(log, listing_all, grid, name)
    return model


def _available(log: Record, given: Any, labels: Labels, stepped: bool) -> tuple[Labels, Any, list[str]]:
    """The labels with every legal action, the model's setting, and a note if the log itself gave that."""
    is_word = isinstance(given, str) and given in ("all", "seen")
    if not (given is None or is_word or isinstance(given, np.ndarray)):
        if isinstance(given, str | Path) and not Path(given).suffix and not Path(given).exists():
            raise InputError(f"--available must be all, seen or a table's file, not {str(given)!r}")
        return *legal.read_legal(log, given, labels, stepped), []
    listed = legal.listed_in_log(log)
    if listed is None:
        return legal.with_actions(log, labels, [[] for _ in labels.players]), given, []
    labels, sets = legal.read_legal(log, listed, labels, stepped)
    if given is not None or legal.rules_out_nothing(sets, labels, log.names.visited):
        return labels, given, []
    named = tuple(rules and replace(rules, source=f"the column {legal.COLUMN}") for rules in sets.columns)
    return (
        labels,
        ActionSets(named),
        [f"a state's legal actions are those that its rows list in {legal.COLUMN}"],
    )


def _reward_range(log: Record, options: Modelling) -> Floats:
    extremes = np.array([[plays.rewards.min(axis=0), plays.rewards.max(axis=0)] for plays in log.parts])
    lows, highs = extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)
    if options.get("reward_range") is None and not log.exact:
        raise InputError(
            f"{log.table.name}: give the rewards' natural range with --reward-range LO HI; "
            f"those in the log run from {lows.min():.15g} to {highs.max():.15g}"
        )
    given = floats(
        "reward_range",
        (-math.inf, math.inf) if options.get("reward_range") is None else options.get("reward_range"),
    )
    ranges = read_range(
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


def _horizon(log: Record, options: Modelling) -> Horizon:
    table = log.table
    layout = log.layout
    pool = log.reading["pool"]
    discounted = options.get("discount") is not None
    if pool + discounted + (options.get("window") is not None) > 1:
        raise InputError("pool, discount and window each say what to do with the steps; give only one")
    if not (layout.step or pool or discounted):
        fix = "name the step column with --step, or use --pool or --discount"
        if layout.next_state or options.get("window"):
            cause = "--window needs" if options.get("window") else f"column {layout.next_state[0]} implies"
            raise InputError(f"{table.name}: {cause} steps, but there is no step column; {fix}")
        for plays in log.parts if log.steps > 1 else ():
            for play in np.flatnonzero(plays.steps)[:1]:
                place = table.place(plays.rows[play, 0])
                raise InputError(
                    f"{place}: this episode has several plays, but there is no step column; {fix}"
                )
    steps = 1 if discounted else min(log.steps, options.get("window") or log.steps)
    horizon = Horizon(
        steps, discounted, options.get("ends"), episodic=bool(layout.episode or layout.step or layout.flags)
    )
    for plays in log.parts if options.get("ends") is None and (discounted or horizon.steps > 1) else ():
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


def _labels(log: Record, horizon: Horizon) -> tuple[Labels, Ints]:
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


def _step_notes(log: Record, options: Modelling, horizon: Horizon) -> list[str]:
    ordered = log.steps > 1 and not log.layout.step
    stops = np.zeros(len(End), int)
    for plays in log.parts if horizon.discounted or horizon.steps > 1 else ():
        stops += np.bincount(plays.ends[horizon.continuing(plays) & (plays.ends > 0)], minlength=len(End))
    choices = (
        (
            not (log.layout.step or log.reading["pool"] or horizon.discounted or log.exact),
            "there is no step column, so every play is a one-shot game",
        ),
        (horizon.discounted, "steps are pooled, with a discounted future"),
        (ordered, "the order of an episode's rows gives its steps"),
        (options.get("window"), f"episodes are cut into windows of {horizon.steps} steps"),
        (stops[End.TERMINATED], f"{stops[End.TERMINATED]:,} episodes terminate early, as the log says"),
        (stops[End.TRUNCATED], f"{stops[End.TRUNCATED]:,} episodes are truncated, as the log says"),
        (
            stops[End.UNSAID] and (horizon.episodic or options.get("ends")),
            f"{stops[End.UNSAID]:,} episodes that stop early are taken as {horizon.ends or 'truncated'}",
        ),
    )
    return [note for chosen, note in choices if chosen]


def _possible_states(log: Record, labels: Labels, horizon: Horizon) -> Bools | None:
    """Where the state is the previous action, the start state occurs at the first step only."""
    if not log.reading["state_from"] or horizon.discounted or log.reading["pool"]:
        return None
    possible = np.ones(labels.shape[:2], bool)
    possible[1:, 0], possible[0, 1:] = False, horizon.steps < log.steps
    return possible


def _known_transitions(
    log: Record, options: Modelling, labels: Labels, horizon: Horizon, statistics: Statistics
) -> tuple[Statistics | None, list[str]]:
    """The statistics with exact transitions, if those are known, and what to note of that."""
    unvisited = not keeps_seen_only(options)
    if (table := options.get("transitions")) is not None:
        lookup = Lookup(log, table, labels, not horizon.discounted)
        return with_known_transitions(statistics, lookup, unvisited), ["transitions are known, from a table"]
    notes = (
        ["the logged transition frequencies are taken as exact"] if options.get("known_transitions") else []
    )
    if not (log.reading["state_from"] and (horizon.discounted or horizon.steps > 1)):
        return None, notes
    states = len(labels.states)
    if (statistics.transitions.indices == states).any():
        return None, notes or ["episodes end early, so transitions are estimated rather than known"]
    # State 0 is the start, and the others are the logged joint actions in their order.
    joint = np.arange(states - 1)
    actions = {
        2 + seat: np.array([own.index(name) for name in logged])[log.names.action_of(seat, joint)]
        for seat, (logged, own) in enumerate(zip(log.names.actions, labels.actions, strict=True))
    }
    certain = sparse.eye_array(states - 1, states + 1, k=1, format="csr")
    known = assign_transitions(statistics, Rules(actions, joint, "state_from"), certain, unvisited)
    return known, ["the start state and the transitions are known, not estimated"]
