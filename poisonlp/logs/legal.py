"""The legal actions, from a side table or from the log's own `legal_actions` columns.

A legal action that was never played is an action all the same, so the model's labels gain it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from poisonlp.data.labels import NUMPY_SCALAR, identity
from poisonlp.data.layout import Layout, split
from poisonlp.data.plays import source
from poisonlp.data.table import Table
from poisonlp.data.turns import WAIT
from poisonlp.data.values import in_order, key
from poisonlp.logs.action_tables import Entries, action_entries, read_sets
from poisonlp.logs.estimate import Grid
from poisonlp.logs.lookup import Lookup
from poisonlp.logs.record import Record
from poisonlp.markov.goal.targets import FREE
from poisonlp.markov.model.labels import Labels
from poisonlp.markov.model.model import Model
from poisonlp.markov.model.rules import ActionSets

COLUMN = "legal_actions"


def legal_columns(table: Table, layout: Layout) -> dict[str, str]:
    """The log's columns of legal actions, by player; "" is whichever player the row is of."""
    names = {player: f"{COLUMN}_{player}" for player in layout.players}
    if len(layout.actions) == 1:
        names = {"": COLUMN}
    return {player: column for player, name in names.items() if (column := table.find(name))}


def listed_in_log(log: Record) -> pl.DataFrame | None:
    """A side table of every action that some row lists for its state."""
    table, layout, columns = log.table, log.layout, legal_columns(log.table, log.layout)
    if not columns:
        return None
    needed = [*columns.values(), *layout.state, *layout.player, *log.filter.columns]
    states = {"state": key(table, layout.state)} if layout.state else {}
    found = []
    for batch in map(log.filter.keep, table.batches(needed)):
        for player, column in columns.items():
            who = table.text(layout.player[0]) if layout.player else pl.lit(player or log.names.players[0])
            found.append(batch.select(**states, player=who, action=table.text(column)).unique())
    actions = _items(pl.col("action"), [action for own in log.names.actions for action in own])
    listed = pl.concat(found).unique().with_columns(actions).explode("action").drop_nulls().unique()
    return listed.sort(listed.columns) if len(listed) else None


def _items(cell: pl.Expr, played: list[str]) -> pl.Expr:
    """The actions in a cell.

    Spaces separate them only where nothing else does, since a name may hold some.
    """
    cell = cell.str.strip_chars()
    text = cell.str.replace_all(NUMPY_SCALAR, "$1").str.strip_chars("[](){} ")
    items = (
        pl.when(text.str.contains("""^['"]"""))
        .then(text.str.extract_all("""'[^']*'|"[^"]*\""""))
        .when(text.str.contains("[,;]") | text.is_in(played))
        .then(text.str.extract_all("[^,;]+"))
        .otherwise(text.str.extract_all(r"\S+"))
    )
    items = items.list.eval(pl.element().str.strip_chars(" '\""))
    return pl.when(cell.is_in(played)).then(pl.concat_list(cell)).otherwise(items)


def read_legal(log: Record, table: Any, labels: Labels, stepped: bool) -> tuple[Labels, ActionSets]:
    lookup = Lookup(log, table, labels, stepped)
    skipped = split(log.reading["skip_actions"])
    no_actions = set(map(identity, ["", FREE, *skipped]))

    def listed(entries: Entries | None) -> list[str]:
        if entries is None:
            return []
        texts = lookup.texts([entries.column]).filter(entries.rows & lookup.known).unique()
        return [text for text in texts if identity(text) not in no_actions]

    lookup.labels = with_actions(log, labels, list(map(listed, action_entries(lookup, every_player=False))))
    return lookup.labels, read_sets(lookup, strict=False, silent=skipped)


def with_actions(log: Record, labels: Labels, more: Sequence[list[str]] = ()) -> Labels:
    """The labels with these actions too.

    The players of a turn-based game share one list, which ends in waiting.
    """
    if not log.layout.turn_based:
        return replace(labels, actions=tuple(map(_joined, labels.actions, more))) if more else labels
    shared = _joined((), [text for own in (*labels.actions, *more) for text in own if text != WAIT])
    return replace(labels, actions=((*shared, WAIT),) * len(labels.players))


def _joined(known: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    spellings = {identity(text): text for text in (*more, *known)}
    return known if len(spellings) == len(known) else tuple(in_order(list(spellings.values())))


def rules_out_nothing(legal: ActionSets, labels: Labels, played_states: int) -> bool:
    """Whether every action is listed in every state that was played in."""
    return all(
        rules is None or len(rules) == len(actions) * (played_states if rules.columns else 1)
        for rules, actions in zip(legal.columns, labels.actions, strict=True)
    )


def require_legal_plays(log: Record, model: Model, grid: Grid, name: str) -> None:
    """Name the first row whose action is not legal."""
    statistics, cells = model.statistics, model.cells
    illegal = statistics.number[(cells.find(statistics.number) < 0) & statistics.visited]
    if not illegal.size:
        return
    play = log.first_play(lambda plays: np.isin(grid.numbers(plays), illegal))
    assert play is not None
    step, state, *actions = map(int, np.unravel_index(grid.numbers(play), model.shape))
    node = cells.node_keys.searchsorted([step * model.shape[1] + state])
    seats = [
        seat
        for seat, action in enumerate(actions)
        if cells.find_choices(seat, node, np.array([action]))[0] < 0
    ]
    seat = min(seats, key=lambda seat: model.labels.actions[seat][actions[seat]] == WAIT)
    row, column = source(play.rows, seat, log.layout.actions)
    cause = f"which {name} does not list as legal at {model.labels.node(step, state)}"
    raise log.table.fault(row, column, cause)
