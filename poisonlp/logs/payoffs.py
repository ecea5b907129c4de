"""Rewards from a payoff table, for a log that has only actions."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from poisonlp.arrays import Floats
from poisonlp.checks import listing
from poisonlp.data.layout import split
from poisonlp.data.nfg import Payoffs
from poisonlp.data.spool import Spool
from poisonlp.data.table import ROW
from poisonlp.data.values import Numbers
from poisonlp.errors import InputError
from poisonlp.logs.lookup import Lookup
from poisonlp.logs.record import Record
from poisonlp.logs.suspects import require_fit
from poisonlp.markov.model.labels import Labels

AnyRecord = TypeVar("AnyRecord", bound=Record)


def pay(log: AnyRecord, zero_sum: bool) -> AnyRecord:
    """Give each play the rewards of its cell. The `rewards` option names the columns that a copy gains."""
    names, table, reading = log.names, log.table, log.reading
    steps = tuple(range(names.first_step, names.first_step + log.steps))
    labels = Labels(steps, names.states, names.players, names.actions)
    lookup = Lookup(log, reading["payoffs"], labels, bool(log.layout.step) and not reading["pool"])
    require_fit(table, log.layout, (log.steps if 0 in lookup.axes else 1, *labels.shape[1:]))
    columns = split(reading["rewards"])
    payoffs = _read(lookup, columns, lone=zero_sum and not log.layout.player)
    defaults = ["reward"] if log.layout.player else [f"reward_{player}" for player in names.players]
    defaults = defaults[: payoffs.shape[-1]]
    if columns and len(columns) != len(defaults):
        raise InputError(f"{table.name}: --rewards must name {len(defaults)} columns to add")
    for column in filter(table.find, columns or defaults):
        raise InputError(f"{table.name}: it has a column {column} already; drop --payoffs to use its rewards")

    payoffs = payoffs.reshape(*payoffs.shape[:2], names.joint_actions, -1)
    parts = Spool(log.streamed)
    for number, plays in enumerate(log.parts):
        states = plays.states if payoffs.shape[1] > 1 else 0
        rewards = payoffs[plays.steps % len(payoffs), states, plays.joint]
        for play in np.flatnonzero(np.isnan(rewards[:, 0]))[:1]:
            joint = np.unravel_index(plays.joint[play], labels.shape[2:])
            played = ",".join(actions[action] for actions, action in zip(labels.actions, joint, strict=True))
            place = table.place(plays.rows[play, 0])
            raise InputError(f"{place}: {lookup.table.name} has no payoffs for this play of {played}")
        parts.append(number, replace(plays, rewards=rewards))
    return replace(log, parts=parts, numbers=Numbers(table, columns or defaults, reading["decimal"]))


def _read(lookup: Lookup, columns: list[str], lone: bool) -> Floats:
    """Broadcasts to a model's rewards, with NaN where the table is silent. lone: one reward may serve two."""
    lookup.add_actions(required=True)
    table, players = lookup.table, lookup.labels.players
    choices = (columns, [f"reward_{player}" for player in players])
    named = ([*filter(None, map(table.find, names))] for names in choices)
    rewards = next(filter(None, named), [])
    if isinstance(table, Payoffs) or not rewards:
        keys = {ROW, *(column for names in lookup.columns.values() for column in names)}
        rewards = [column.name for column in lookup.rows if column.name not in keys and column.count()]
    if len(rewards) != len(players) and not (lone and len(rewards) == 1):
        raise InputError(
            f"{table.name}: a payoff table needs one reward column for each of the players "
            f"{listing(players)}, such as reward_{players[0]}; it has {listing(rewards) or 'none'}"
        )
    rules = lookup.rules(lookup.numbers(rewards), lookup.known)
    shape = [size if axis in rules.columns else 1 for axis, size in enumerate(lookup.labels.shape)]
    payoffs = np.full((*shape, len(rewards)), np.nan)
    payoffs[tuple(rules.columns.get(axis, 0) for axis in range(len(shape)))] = rules.value
    return payoffs
