"""The choices that turn a log into a model, each echoed in the model's notes."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from poisonlp.arrays import Bools, Floats, Ints
from poisonlp.checks import floats, is_word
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
from poisonlp.markov.model.rules import ActionSets, Rules, mover_of
from poisonlp.markov.model.statistics import Statistics
from poisonlp.options.declaration import among
from poisonlp.options.reading import Modelling
from poisonlp.options.solving import Settings

_GIVE_ENDS = "Give --ends terminal if the game was over, or --ends truncated if only the recording stopped"


def keeps_seen_only(options: Modelling) -> bool:
    """Whether the model will have only nodes that the log shows."""
    named_learner = options.get("learner", "any") != "any"
    return named_learner or options.get("states") == "seen" or is_word(options.get("available"), "seen")


def build_model(log: Record, options: Modelling) -> Model:
    """`options` holds those that were given."""
    ranges, horizon = _reward_range(log, options), _horizon(log, options)
    settings = among(Settings, options)
    if log.exact:
        settings = Settings(reward_radius=0.0, transition_radius=0.0) | settings
    labels, states = _labels(log, horizon)
    stepped = log.stepped and not horizon.discounted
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
    if not (given is None or is_word(given, "all", "seen") or isinstance(given, np.ndarray)):
        if isinstance(given, str | Path) and not Path(given).suffix and not Path(given).exists():
            raise InputError(f"--available must be all, seen or a table's file, not {str(given)!r}")
        return *legal.read_legal(log, given, labels, stepped), []
    listed = legal.listed_in_log(log)
    if listed is None:
        return legal.with_actions(log, labels), given, []
    labels, sets = legal.read_legal(log, listed, labels, stepped)
    if given is not None or legal.rules_out_nothing(sets, labels, log.names.visited):
        return labels, given, []
    named = tuple(rules and replace(rules, source=f"the column {legal.COLUMN}") for rules in sets.columns)
    note = f"a state's legal actions are those that its rows list in {legal.COLUMN}"
    return labels, ActionSets(named), [note]


def _reward_range(log: Record, options: Modelling) -> Floats:
    extremes = np.array([[plays.rewards.min(axis=0), plays.rewards.max(axis=0)] for plays in log.parts])
    lows, highs = extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)
    if "reward_range" not in options and not log.exact:
        raise InputError(
            f"{log.table.name}: give the rewards' natural range with --reward-range LO HI; "
            f"those in the log run from {lows.min():.15g} to {highs.max():.15g}"
        )
    given = floats("reward_range", options.get("reward_range", (-math.inf, math.inf)))
    if given.shape == (2 * len(lows),):
        given = given.reshape(-1, 2)
    ranges = read_range(given, len(lows))
    if (lows >= ranges[:, 0]).all() and (highs <= ranges[:, 1]).all():
        return ranges

    def outside(rewards: Floats) -> Bools:
        return (rewards < ranges[:, 0]) | (rewards > ranges[:, 1])

    play = log.first_play(lambda plays: outside(plays.rewards).any(axis=1))
    assert play is not None
    seat = int(outside(play.rewards).argmax())
    row, column = source(play.rows, seat, tuple(log.numbers.columns))
    low, high = map(_in_full, ranges[seat])
    raise InputError(
        f"{log.table.place(row)}: {column} is {_in_full(play.rewards[seat])}, outside the reward range "
        f"[{low}, {high}]; its values run from {_in_full(lows[seat])} to {_in_full(highs[seat])}"
    )


def _in_full(number: float) -> str:
    """With every digit, since a reward may leave its range by very little."""
    return repr(float(number)).removesuffix(".0")


def _horizon(log: Record, options: Modelling) -> Horizon:
    layout, pool = log.layout, log.reading["pool"]
    discounted = "discount" in options
    if [pool, discounted, "window" in options].count(True) > 1:
        raise InputError("--pool, --discount and --window each say what to do with the steps; give only one")
    if not (layout.step or pool or discounted):
        _require_one_shot(log, options)
    steps = 1 if discounted else min(log.steps, options.get("window") or log.steps)
    episodic = bool(layout.episode or layout.step or layout.flags)
    horizon = Horizon(steps, discounted, options.get("ends"), episodic)
    if horizon.ends is None and horizon.has_future:
        _require_explained_ends(log, horizon)
    return horizon


def _require_one_shot(log: Record, options: Modelling) -> None:
    """Refuse a log without a step column that shows signs of having steps."""
    lack = "there is no step column; name the step column with --step, or use --pool or --discount"
    if "window" in options:
        raise InputError(f"{log.table.name}: --window needs steps, but {lack}")
    if log.layout.next_state:
        raise InputError(f"{log.table.name}: column {log.layout.next_state[0]} implies steps, but {lack}")
    if log.steps > 1 and (play := log.first_play(lambda plays: plays.steps > 0)) is not None:
        raise InputError(f"{log.place(play)}: this episode has several plays, but {lack}")


def _require_explained_ends(log: Record, horizon: Horizon) -> None:
    if log.layout.done and (play := log.first_play(horizon.stops_early)) is not None:
        cause = f"which does not say why the episode stops. {_GIVE_ENDS}"
        raise log.table.fault(play.rows[0], log.layout.done[0], cause)
    if (play := log.first_play(horizon.unexplained)) is None:
        return
    first = log.names.first_step
    if horizon.discounted:
        where = "with no next state"
    elif horizon.steps < log.steps:
        where = f"at step {first + int(play.steps)}, before its window's last"
    else:
        where = f"at step {first + int(play.steps)}, but others reach step {first + log.steps - 1}"
    raise InputError(f"{log.place(play)}: the episode stops {where}, and no column says why. {_GIVE_ENDS}")


def _labels(log: Record, horizon: Horizon) -> tuple[Labels, Ints]:
    """The model's labels, and the number in the model of each of the log's states."""
    names = log.names
    steps = tuple(range(names.first_step, names.first_step + horizon.steps))
    # Where an episode ends up after its last decision is no state of the game.
    reached = np.zeros(len(names.states) + 1, bool)
    reached[: names.visited] = True
    if names.visited < len(names.states):
        for plays in log.parts:
            reached[horizon.successors(plays, -1)] = True
    states = tuple(state for state, kept in zip(names.states, reached, strict=False) if kept)
    return Labels(steps, states, names.players, names.actions), reached[:-1].cumsum() - 1


def _step_notes(log: Record, options: Modelling, horizon: Horizon) -> Iterator[str]:
    if horizon.discounted:
        yield "steps are pooled, with a discounted future"
    elif not (log.layout.step or log.reading["pool"] or log.exact):
        yield "there is no step column, so every play is a one-shot game"
    if log.steps > 1 and not log.layout.step:
        yield "the order of an episode's rows gives its steps"
    if "window" in options:
        yield f"episodes are cut into windows of {horizon.steps} steps"
    if not horizon.has_future:
        return
    stops = np.zeros(len(End), int)
    for plays in log.parts:
        early = horizon.continuing(plays) & (plays.ends != End.GOES_ON)
        stops += np.bincount(plays.ends[early], minlength=len(End))
    if stops[End.TERMINATED]:
        yield f"{stops[End.TERMINATED]:,} episodes terminate early, as the log says"
    if stops[End.TRUNCATED]:
        yield f"{stops[End.TRUNCATED]:,} episodes are truncated, as the log says"
    if stops[End.UNSAID] and (horizon.episodic or horizon.ends):
        yield f"{stops[End.UNSAID]:,} episodes that stop early are taken as {horizon.ends or 'truncated'}"


def _remembered_actions(log: Record, labels: Labels) -> list[Ints]:
    """By player: its action in each state but the start, where the state is the previous joint action."""
    return list(log.names.actions_among(labels.actions, log.names.playable))


def _possible_states(log: Record, labels: Labels, horizon: Horizon) -> Bools | None:
    """Where the state is the previous action, the start state occurs at the first step only."""
    if not log.reading["state_from"] or horizon.discounted or log.reading["pool"]:
        return None
    possible = np.ones(labels.shape[:2], bool)
    possible[1:, 0] = False
    # A window may open in the middle of an episode.
    possible[0, 1:] = horizon.steps < log.steps
    if log.layout.turn_based:
        possible[:, 1:] &= _follows_its_mover(log, labels, horizon)
    return possible


def _follows_its_mover(log: Record, labels: Labels, horizon: Horizon) -> Bools:
    """(H, S - 1): whether the player whose move the state remembers ever moves just before the step."""
    movers = mover_of(_remembered_actions(log, labels))
    moved_last = np.zeros((horizon.steps, len(labels.players)), bool)
    for plays in log.parts:
        later = plays.states > 0
        moved_last[plays.steps[later] % horizon.steps, movers[plays.states[later] - 1]] = True
        moved_last[(plays.steps + 1) % horizon.steps, movers[plays.following - 1]] = True
    return moved_last[:, movers]


def _known_transitions(
    log: Record, options: Modelling, labels: Labels, horizon: Horizon, statistics: Statistics
) -> tuple[Statistics | None, list[str]]:
    """The statistics with exact transitions, if those are known, and what to note of that."""
    # Most of a turn-based game's grid is moves out of turn, so only the cells that were played are filled in.
    unvisited = not (keeps_seen_only(options) or log.layout.turn_based)
    if (table := options.get("transitions")) is not None:
        lookup = Lookup(log, table, labels, not horizon.discounted)
        return with_known_transitions(statistics, lookup, unvisited), ["transitions are known, from a table"]
    notes = []
    if options.get("known_transitions"):
        notes.append("the logged transition frequencies are taken as exact")
    if not (log.reading["state_from"] and horizon.has_future):
        return None, notes
    states = len(labels.states)
    if (statistics.transitions.indices == states).any():
        return None, notes or ["episodes end early, so transitions are estimated rather than known"]
    # State 0 is the start, so joint action k leads to state k + 1.
    actions = dict(enumerate(_remembered_actions(log, labels), 2))
    rules = Rules(actions, np.arange(states - 1), "state_from")
    certain = sparse.eye_array(states - 1, states + 1, k=1, format="csr")
    known = assign_transitions(statistics, rules, certain, unvisited)
    return known, ["the start state and the transitions are known, not estimated"]
