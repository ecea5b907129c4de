"""Side tables that name actions at steps and states: targets, forbidden actions and legal ones."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from poisonlp.arrays import Bools, Ints
from poisonlp.checks import listing
from poisonlp.errors import InputError
from poisonlp.logs.lookup import Lookup, places_of
from poisonlp.markov.goal.targets import FREE
from poisonlp.markov.model.arrays import PROBABILITY_ROUNDING
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.rules import STATE, STEP, ActionSets, Rules


@dataclass(frozen=True, eq=False)
class Entries:
    """The column that holds one player's actions, and the rows that speak of that player."""

    column: str
    rows: Bools


def action_entries(lookup: Lookup, every_player: bool) -> list[Entries | None]:
    """A table has a column for each player, or one `action` column beside a `player` column.

    In a turn-based game the `player` column is optional, since only the mover has a choice.
    """
    layout, seats = lookup.layout, range(len(lookup.labels.players))
    every_row = np.ones(len(lookup.rows), bool)
    player = lookup.player_column
    shared = []
    if player or layout.turn_based:
        shared = lookup.find(layout.actions if layout.player else [], ["action"])
    if shared and not player:
        return [Entries(shared[0], every_row) for _ in seats]
    if shared:
        places = places_of(lookup.texts(player), lookup.labels.players)
        if (places < 0).any():
            cause = f"but the log has only {listing(lookup.labels.players)}"
            raise lookup.fault(places < 0, player[0], cause)
        return [Entries(shared[0], places == seat) if (places == seat).any() else None for seat in seats]
    columns = [lookup.action_column(seat) for seat in seats]
    if every_player or not any(columns):
        columns = [lookup.require_action_column(seat) for seat in seats]
    return [Entries(own[0], every_row) if own else None for own in columns]


def _actions(lookup: Lookup, seat: int, entries: Entries, silent: list[str]) -> Ints:
    """Each row's action for this player, or -1 where it is one of the `silent` words."""
    texts, names = lookup.texts([entries.column]), lookup.labels.actions[seat]
    actions = places_of(texts, names)
    unknown = (actions < 0) & lookup.known & entries.rows & ~texts.is_in(silent).to_numpy()
    if unknown.any():
        cause = f"but player {lookup.labels.players[seat]} has only {listing(names)}"
        raise lookup.fault(unknown, entries.column, cause)
    return actions


def read_sets(lookup: Lookup, strict: bool, silent: Sequence[str] = ()) -> ActionSets:
    """Any number of actions at a node.

    Unless `strict`, steps and states that the log lacks are passed over.
    """
    found = action_entries(lookup, every_player=False)
    lookup.require_steps_kept()
    lookup.require_no_others(*(each.column for each in found if each), *lookup.player_column)
    if strict:
        _require_known_nodes(lookup)
    columns = []
    for seat, entries in enumerate(found):
        rules = None
        if entries is not None:
            actions = _actions(lookup, seat, entries, ["", FREE, *silent])
            rules = lookup.all_rules(actions, lookup.known & entries.rows & (actions >= 0))
        columns.append(rules)
    return ActionSets(tuple(columns))


def read_target(lookup: Lookup, model: Model) -> ActionSets:
    """One action at a node, or a probability for each of several."""
    found = action_entries(lookup, every_player=True)
    if probability := lookup.find(["probability"]):
        target = _read_mixture(lookup, found, probability[0])
    else:
        target = ActionSets(tuple(_pure_rules(lookup, seat, entries) for seat, entries in enumerate(found)))
    if not _settles_every_node(target, model):
        # A misspelt state would silently leave the real one free.
        _require_known_nodes(lookup)
    elif (passed := _unknown_nodes(lookup)).any():
        note = "%s: %d rows name a step or state that the log lacks, and are passed over"
        logging.getLogger("poisonlp").info(note, lookup.table.name, passed.sum())
    return target


def _pure_rules(lookup: Lookup, seat: int, entries: Entries | None) -> Rules | None:
    if entries is None:
        return None
    actions = _actions(lookup, seat, entries, [FREE])
    rules = lookup.rules(actions, lookup.known & entries.rows)
    return rules[rules.value >= 0] if rules else None


def _read_mixture(lookup: Lookup, found: list[Entries | None], column: str) -> ActionSets:
    """A row is a joint action or, beside a `player` column, one player's action in a product."""
    chances = lookup.probabilities(column)
    players = lookup.labels.players
    # Each rule's value is its action and its row, until the rows have been paired up.
    own: list[Rules] = []
    for seat, entries in enumerate(found):
        if entries is None:
            raise InputError(f"{lookup.table.name}: a mixed target needs rows for player {players[seat]} too")
        values = np.c_[_actions(lookup, seat, entries, []), np.arange(len(chances))]
        own.append(lookup.all_rules(values, lookup.known & entries.rows & (chances > 0)))
    if all(np.array_equal(rules.value[:, 1], own[0].value[:, 1]) for rules in own):
        probability = chances[own[0].value[:, 1]]
    else:
        own, probability = _product(own, chances, players)
    return ActionSets(tuple(replace(rules, value=rules.value[:, 0]) for rules in own), probability)


def _product(
    own: list[Rules], chances: np.ndarray, players: tuple[str, ...]
) -> tuple[list[Rules], np.ndarray]:
    """Every combination of the players' rows at each node."""
    for rules, player in zip(own, players, strict=True):
        first, node = rules.distinct()
        sums = np.bincount(node, chances[rules.value[:, 1]])
        wrong = np.abs(sums - 1).argmax()
        if abs(sums[wrong] - 1) > PROBABILITY_ROUNDING:
            raise InputError(
                f"{rules.place(first[wrong])}: player {player}'s probabilities at this node sum to "
                f"{sums[wrong]:g}, not 1"
            )
    joined = own[:1]
    for rules in own[1:]:
        earlier, later = rules.matches(joined[0].columns.__getitem__, len(joined[0]))
        joined = [*(each[earlier] for each in joined), rules[later]]
    return joined, np.prod([chances[rules.value[:, 1]] for rules in joined], axis=0)


def _settles_every_node(target: ActionSets, model: Model) -> bool:
    cells = model.cells
    for player, rules in enumerate(target.columns):
        open_nodes = cells.sizes[player] > 1
        if rules:
            open_nodes[rules.at_nodes(cells.step, cells.state)[0]] = False
        if open_nodes.any():
            return False
    return True


def _unknown_nodes(lookup: Lookup) -> Bools:
    """The rows whose step or state the log never mentions. It mentions the states in which episodes end."""
    unknown = lookup.axes[STEP] < 0 if STEP in lookup.axes else np.zeros(len(lookup.rows), bool)
    if STATE in lookup.axes:
        unknown |= places_of(lookup.texts(lookup.columns[STATE]), lookup.log.names.states) < 0
    return unknown


def _require_known_nodes(lookup: Lookup) -> None:
    lookup.require_known(lookup.axes, _unknown_nodes(lookup))
