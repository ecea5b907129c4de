"""What looks like a mistake in a log that is nonetheless valid. Each would show only as "infeasible"."""

from typing import TYPE_CHECKING

import numpy as np

from poisonlp.data.layout import Layout
from poisonlp.data.plays import source
from poisonlp.data.table import Table, listing
from poisonlp.markov.estimate import sums_by_cell
from poisonlp.markov.validation import require_size

if TYPE_CHECKING:
    from poisonlp.logs.log import Log

_NO_MOVE = {"none", "null", "nan", "na", "n/a", "#n/a", "timeout", "missing", "invalid", "-", "?", "-1"}
_MOST = 3


def size_hint(table: Table, layout: Layout, shape: tuple[int, ...]) -> str:
    """Name the column behind the longest axis."""
    axis = int(np.argmax(shape))
    if axis == 0:
        return f"; {table.name} has very long episodes: use --window, --pool or --discount"
    columns = layout.state if axis == 1 else [layout.actions[(axis - 2) % len(layout.actions)]]
    if not columns:
        return f"; {table.name} has too many joint actions for them to be states"
    return (
        f"; in {table.name}, column {listing(columns)} has at least {shape[axis]:,} values. "
        "If it is continuous or an id, bin it or name another column"
    )


def require_fit(table: Table, layout: Layout, shape: tuple[int, ...]) -> None:
    require_size(shape, hint=size_hint(table, layout, shape))


def suspects(log: "Log", conflicts: int) -> tuple[str, ...]:
    found = [] if log.exact else _rare_actions(log)
    sizes = {listing(log.layout.state): log.names.visited} if log.layout.state else {}
    sizes |= zip(log.layout.actions, map(len, log.names.actions), strict=False)
    found += [
        f"{log.table.name}: column {column} has {size:,} values in {log.plays:,} plays, so most cells are "
        "unvisited; if it is continuous or an id, bin it or name another column"
        for column, size in sizes.items()
        if size > max(100, log.plays / 2) and not log.exact
    ]
    if conflicts:
        found.append(
            f"{log.table.name}: in {conflicts:,} plays {listing(log.layout.next_state)} is not the state of "
            "the episode's next row; it is used as given"
        )
    return tuple(found)


def _rare_actions(log: "Log") -> list[str]:
    names = log.names
    found: list[str] = []
    shape = tuple(map(len, names.actions))
    joint = sum(sums_by_cell(plays.joint, None, names.joint_actions) for plays in log.parts)
    for seat, (player, labels) in enumerate(zip(names.players, names.actions, strict=True)):
        counts = np.moveaxis(np.reshape(joint, shape), seat, 0).reshape(len(labels), -1).sum(axis=1)
        usual = counts.max() if len(labels) <= 4 else np.median(counts)
        for action in np.argsort(counts, kind="stable")[:_MOST]:
            label, count = labels[action], int(counts[action])
            if 0 < count < usual / (4 if label.lower() in _NO_MOVE else 50) and len(found) < _MOST:
                row = min(
                    source(plays.rows[hits.argmax()], seat, log.layout.actions)[0]
                    for plays in log.parts
                    if (hits := plays.joint // int(np.prod(shape[seat + 1 :])) % len(labels) == action).any()
                )
                found.append(
                    f"{log.table.place(row)}: player {player} plays {label!r} in only {count:,} of "
                    f"{log.plays:,} plays, and so rare an action can make every target infeasible. "
                    f"If it is a timeout or a typo, leave those plays out with --skip-actions {label}"
                )
    return found
