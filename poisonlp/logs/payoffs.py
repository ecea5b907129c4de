"""Rewards from a payoff table, for a log that has only actions."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from poisonlp.checks import listing
from poisonlp.data.layout import split
from poisonlp.data.nfg import Payoffs
from poisonlp.data.spool import Spool
from poisonlp.data.values import Numbers
from poisonlp.errors import InputError
from poisonlp.logs.estimate import Grid, SampleParts, listed_cells
from poisonlp.logs.legal import with_actions
from poisonlp.logs.lookup import Lookup
from poisonlp.logs.record import Record
from poisonlp.logs.suspects import require_fit
from poisonlp.markov.model.labels import Labels
from poisonlp.markov.model.rules import MOVER, STEP, Rules

AnyRecord = TypeVar("AnyRecord", bound=Record)


def pay(log: AnyRecord, zero_sum: bool) -> AnyRecord:
    """Give each play the rewards of its cell. The `rewards` option names the columns that a copy gains."""
    names = log.names
    steps = tuple(range(names.first_step, names.first_step + log.steps))
    labels = with_actions(log, Labels(steps, names.states, names.players, names.actions))
    lookup = Lookup(log, log.reading["payoffs"], labels, log.stepped)
    rules = _read(lookup, lone=zero_sum and not log.layout.player)
    columns = _new_columns(log, rules.value.shape[1])

    if STEP not in lookup.axes:
        labels = replace(labels, steps=steps[:1])
    require_fit(log.table, log.layout, labels.shape, sparse=True)
    grid = Grid(names, labels, np.arange(len(names.states)))
    cells = SampleParts(log.parts, grid, listed_cells(log, grid))
    covered, rows = rules.at_numbers(cells.listed, labels.shape)
    payoffs = np.full((len(cells.listed), rules.value.shape[1]), np.nan)
    payoffs[covered] = rules.value[rows]

    parts = Spool(log.streamed)
    for number, plays in enumerate(log.parts):
        parts.append(number, replace(plays, rewards=payoffs[cells.of(plays).entry]))
    log = replace(log, parts=parts, numbers=Numbers(log.table, columns, log.reading["decimal"]))
    if (play := log.first_play(lambda plays: np.isnan(plays.rewards[:, 0]))) is not None:
        played = ",".join(labels.cell(int(grid.numbers(play))).actions)
        raise InputError(f"{log.place(play)}: {lookup.table.name} has no payoffs for this play of {played}")
    return log


def _read(lookup: Lookup, lone: bool) -> Rules:
    """Each row's rewards. lone: one reward may serve two players."""
    table, players = lookup.table, lookup.labels.players
    lookup.add_actions(required=True)
    if lookup.layout.turn_based:
        lookup.add_axis(MOVER, lookup.player_column, players)
    rewards = _reward_columns(lookup)
    if len(rewards) != len(players) and not (lone and len(rewards) == 1):
        raise InputError(
            f"{table.name}: a payoff table needs one reward column for each of the players "
            f"{listing(players)}, such as reward_{players[0]}; it has {listing(rewards) or 'none'}"
        )
    return lookup.rules(lookup.numbers(rewards), lookup.known)


def _reward_columns(lookup: Lookup) -> list[str]:
    """Those that the `rewards` option names, or else those named for the players, or else all that remain."""
    if not isinstance(lookup.table, Payoffs):
        by_player = [f"reward_{player}" for player in lookup.labels.players]
        for names in (split(lookup.log.reading["rewards"]), by_player):
            if found := [column for column in map(lookup.table.find, names) if column]:
                return found
    return lookup.other_columns()


def _new_columns(log: Record, rewards: int) -> list[str]:
    defaults = [f"reward_{player}" for player in log.names.players[:rewards]]
    if log.layout.row_per_player:
        defaults = ["reward"]
    columns = split(log.reading["rewards"]) or defaults
    if len(columns) != len(defaults):
        raise InputError(f"{log.table.name}: --rewards must name {len(defaults)} columns to add")
    if taken := [column for column in columns if log.table.find(column)]:
        raise InputError(
            f"{log.table.name}: it has a column {taken[0]} already; drop --payoffs to use its rewards"
        )
    return columns
