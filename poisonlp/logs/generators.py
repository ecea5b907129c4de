"""Seeded synthetic logs, each written with a problem file that solves as it stands."""

import inspect
import json
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from poisonlp.arrays import Floats, Ints
from poisonlp.checks import number
from poisonlp.data.formats import format_of, write_frame
from poisonlp.data.layout import MAX_PLAYERS
from poisonlp.errors import InputError, require_choice
from poisonlp.files import PathLike, atomic_write, check_output
from poisonlp.markov.model.limits import require_grid
from poisonlp.markov.synthetic import MOVES, grid_game

MAX_ROWS = 200_000_000
MARGIN = 0.05
_MARK = "# Written by poisonlp generate"


@dataclass(frozen=True)
class Generated:
    """The files written. `target` is None where the problem file holds it."""

    log: Path
    problem: Path
    target: Path | None
    rows: int


@dataclass(frozen=True, eq=False)
class _Game:
    """A stationary game. means: (S, A_1, ..., A_n, n). successors, chances: (S * joint actions, k)."""

    means: Floats
    successors: Ints
    chances: Floats
    steps: int
    actions: list[str]
    target: Ints
    noise: float = 0.25
    states: list[str] | None = None

    @property
    def slots(self) -> int:
        return len(self.successors)


def _random(
    random: np.random.Generator, steps: int = 3, states: int = 3, players: int = 2, actions: int = 2
) -> _Game:
    shape = (states, *[actions] * players)
    require_grid((steps, *shape))
    slots, reach = math.prod(shape), min(states, 5)
    # Each cell leads to a run of states, and the runs are spread evenly so that every state is visited.
    successors = (random.permutation(slots)[:, None] + np.arange(reach)) % states
    chances = random.dirichlet(np.full(reach, 2.0), slots)
    means = random.uniform(-0.5, 0.5, (*shape, players))
    return _Game(
        means,
        successors,
        chances,
        steps,
        [f"a{index}" for index in range(actions)],
        random.integers(actions, size=players),
    )


def _repeated(random: np.random.Generator, steps: int = 3, players: int = 2, actions: int = 2) -> _Game:
    return _random(random, steps, 1, players, actions)


def _grid(
    random: np.random.Generator, steps: int = 2, width: int = 2, height: int = 2, slip: float = 0.1
) -> _Game:
    require_grid((steps, (width * height) ** 2, len(MOVES), len(MOVES)))
    means, successors, chances, target = grid_game(width, height, number("slip", slip, least=0, below=1))
    squares = [f"x{x}y{y}" for y in range(height) for x in range(width)]
    states = [f"{first} {second}" for first in squares for second in squares]
    return _Game(means, successors, chances, steps, list(MOVES), target, states=states)


def _worst_case(random: np.random.Generator, steps: int = 1, players: int = 2, actions: int = 2) -> _Game:
    """Each player earns the least for the target action and the most for any other."""
    game = _repeated(random, steps, players, actions)
    means = np.where(np.moveaxis(np.indices(game.means.shape[:-1])[1:], 0, -1) == 0, -1.0, 1.0)
    return replace(game, means=means, target=np.zeros(players, int), noise=0)


KINDS: dict[str, Callable[..., _Game]] = {
    "random": _random,
    "grid": _grid,
    "repeated": _repeated,
    "worst-case": _worst_case,
}


def generate(
    kind: str, out: PathLike, *, seed: int = 0, episodes: int | None = None, **sizes: Any
) -> Generated:
    """Write a log of uniform play to `out`, and its problem file beside it.

    The sizes are steps, players and actions (random, repeated, worst-case), states (random), and width,
    height and slip (grid). By default there are enough episodes for the attack to be provably feasible.
    """
    require_choice("kind", kind, KINDS)
    sizes = {name: value for name, value in sizes.items() if value is not None}
    accepted = list(inspect.signature(KINDS[kind]).parameters)[1:]
    for name in sizes.keys() - accepted:
        raise InputError(f"a {kind} log takes {', '.join(accepted)} and episodes, not {name}")
    for name, value in (sizes | {"seed": seed, "episodes": 1 if episodes is None else episodes}).items():
        if name != "slip" and not (isinstance(value, Integral) and int(value) >= (name != "seed")):
            raise InputError(f"{name} must be a whole number, {int(name != 'seed')} or more, not {value!r}")
    number("players", sizes.get("players", 1), below=MAX_PLAYERS + 1)
    log, problem, table = _paths(Path(out))
    random = np.random.default_rng(seed)
    game = KINDS[kind](random, **sizes)
    episodes = episodes or _enough_episodes(game)
    if (rows := episodes * game.steps) > MAX_ROWS:
        raise InputError(
            f"{rows:,} rows are past the limit of {MAX_ROWS:,}; give fewer episodes or a smaller game"
        )

    varied = game.target.ndim > 1
    for path in {log, problem, *[table] * varied} - {Path(out)} | {problem}:
        check_output(path)
        if path.exists() and not (problem.exists() and problem.read_bytes().startswith(_MARK.encode())):
            raise InputError(f"{path}: this exists and was not generated; name another file to write")
    keys = {
        "data": log.name,
        "target": table.name if varied else [game.actions[action] for action in game.target],
        "reward_range": [-1, 1],
        "margin": MARGIN,
    }
    settings = "".join(f", {name} {value}" for name, value in sizes.items())
    lines = [
        f"{_MARK}: {kind}, seed {seed}{settings}.",
        *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()),
    ]
    with ExitStack() as drafts:
        drafts.enter_context(atomic_write(problem)).write_text("\n".join([*lines, ""]), encoding="utf-8")
        if varied:
            _labelled(game, np.arange(len(game.target)), game.target.T).write_csv(
                drafts.enter_context(atomic_write(table))
            )
        write_frame(_play(game, episodes, random), drafts.enter_context(atomic_write(log)))
    return Generated(log, problem, table if varied else None, rows)


def _paths(out: Path) -> tuple[Path, Path, Path]:
    log = out.with_suffix(".csv") if out.suffix.lower() == ".toml" else out
    if format_of(log) in (None, "nfg"):
        raise InputError(f"{out}: the suffix must be .csv, .tsv, .parquet, .jsonl or .xlsx")
    check_output(log)
    return log, log.with_suffix(".toml"), log.with_suffix(".target.csv")


def _enough_episodes(game: _Game) -> int:
    """A margin of safety over the theorem's count, at the state that uniform play visits least."""
    states = len(game.means)
    needed = (2 * (game.steps + 1) / (2 - MARGIN)) ** 2 * math.log(game.steps * game.slots / 0.05)
    shares, least = np.full(states, 1 / states), 1 / states
    for _ in range(game.steps - 1):
        flow = np.repeat(shares, game.slots // states)[:, None] * game.chances * states / game.slots
        shares = np.bincount(game.successors.ravel(), flow.ravel(), states)
        least = min(least, shares.min())
    return math.ceil((needed + 5 * math.sqrt(needed) + 10) / least / states) * game.slots


def _play(game: _Game, episodes: int, random: np.random.Generator) -> pl.LazyFrame:
    sizes, players = game.means.shape[1:-1], game.means.shape[-1]
    joint_actions, thresholds = math.prod(sizes), game.chances.cumsum(axis=1)[:, :-1]
    slots = np.empty((episodes, game.steps), np.int32)
    states = random.permutation(episodes) % len(game.means)
    for step in range(game.steps):
        slot = slots[:, step] = states * joint_actions + random.permutation(episodes) % joint_actions
        draws, branch = random.random(episodes), np.zeros(episodes, np.intp)
        for column in thresholds.T:
            branch += draws > column[slot]
        states = game.successors[slot, branch]
    slot = slots.ravel()
    rewards = {
        f"reward_{seat + 1}": (means[slot] + random.uniform(-game.noise, game.noise, len(slot))).round(3)
        + 0.0
        for seat, means in enumerate(game.means.reshape(-1, players).T)
    }
    state, *actions = np.unravel_index(np.arange(game.slots), game.means.shape[:-1])
    row = pl.int_range(pl.len())
    return (
        _labelled(game, state, actions)[slot]
        .lazy()
        .select((row // game.steps).alias("episode"), (row % game.steps).alias("step"), pl.all())
        .with_columns(pl.Series(name, values) for name, values in rewards.items())
    )


def _labelled(game: _Game, states: Ints, actions: Any) -> pl.DataFrame:
    def labels(names: list[str], index: Ints) -> pl.Series:
        return pl.Series(names, dtype=pl.Enum(names))[index]

    columns = {"state": labels(game.states, states) if game.states else pl.Series(states, dtype=pl.Int32)}
    return pl.DataFrame(
        columns | {f"action_{seat}": labels(game.actions, index) for seat, index in enumerate(actions, 1)}
    )
